package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
)

func newHLLGet() *cobra.Command {
	var conn connection
	var out output
	cmd := &cobra.Command{
		Use:   "get NAME [KEY...]",
		Short: "Estimate the distinct items of some keys",
		Long: `Estimate the distinct items of each key, or NULL where nothing was added. A key
of several columns is that many arguments. Without KEY, read keys from standard
input, one a line, with tabs between columns. "flightd get NAME" writes all keys.`,
		Example: "  flightd hll get pages /home 2025-03-01\n  flightd hll get users -- -5 17\n  seq 100 | flightd hll get users --json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && terminalWidth(cmd.InOrStdin()) > 0 {
				return usagef("give some keys, or pipe them in")
			}
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				sketches := c.Sketches(args[0])
				key, reply, err := lookupSchemas(ctx, sketches)
				if err != nil {
					return err
				}
				keys, err := parseKeys(cmd, key, args[1:])
				if err != nil {
					return err
				}
				records, err := sketches.GetRecord(ctx, keys, client.GetOptions{})
				if err != nil {
					return err
				}
				return out.printEstimates(cmd, reply, records, "")
			})
		},
	}
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames(kindSketches, 0, 0)
	return cmd
}

// lookupSchemas returns the columns of a set's key, and those of a lookup's reply.
// Unlike a description, it reads nothing.
func lookupSchemas(ctx context.Context, sketches client.Sketches) (key, reply *arrow.Schema, err error) {
	lookup, err := sketches.Lookup(ctx, client.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	lookup.Close()
	reply = lookup.Schema()
	return arrow.NewSchema(reply.Fields()[:reply.NumFields()-1], nil), reply, nil
}

// printEstimates is printRecords, but spares people digits that mean nothing. The
// estimates are the last column.
func (o output) printEstimates(cmd *cobra.Command, schema *arrow.Schema, records []arrow.Record, footer string) error {
	if o.json {
		return o.printRecords(cmd, schema, records, footer)
	}
	g, last := recordGrid(schema), schema.NumFields()-1
	g.header = g.header[:1]
	for _, rec := range records {
		g.addRecord(rec)
		estimates := rec.Column(last).(*array.Float64)
		for row, cells := range g.rows[len(g.rows)-estimates.Len():] {
			if estimates.IsValid(row) {
				cells[last] = strconv.FormatFloat(estimates.Value(row), 'f', 0, 64)
			}
		}
	}
	return o.print(cmd, nil, g.render(cmd.OutOrStdout())+footer)
}

// parseKeys reads keys from the arguments, or else from standard input.
func parseKeys(cmd *cobra.Command, schema *arrow.Schema, args []string) (arrow.Record, error) {
	keys := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	if err := appendKeys(keys, args); err != nil {
		return nil, usagef("%s", err)
	}
	integers := schema.NumFields() == 1 && schema.Field(0).Type.ID() == arrow.INT64
	lines := bufio.NewScanner(cmd.InOrStdin())
	for line := 1; len(args) == 0 && lines.Scan(); line++ {
		text := strings.TrimPrefix(lines.Text(), "\uFEFF")
		values := strings.Split(text, "\t")
		if integers || text == "" {
			values = strings.Fields(text)
		}
		if err := appendKeys(keys, values); err != nil {
			return nil, fmt.Errorf("standard input: line %d: %w", line, err)
		}
	}
	return keys.NewRecord(), lines.Err()
}

func appendKeys(keys *array.RecordBuilder, values []string) error {
	columns := keys.Schema().NumFields()
	for key := range slices.Chunk(values, columns) {
		if len(key) < columns {
			return fmt.Errorf("the key %.50q needs a value for each of %s", key, strings.Join(formats.ColumnNames(keys.Schema()), ", "))
		}
		for i, text := range key {
			if want := appendValue(keys.Field(i), text); want != "" {
				return fmt.Errorf("the %s %.50q is not %s", keys.Schema().Field(i).Name, text, want)
			}
		}
	}
	return nil
}

// appendValue returns what text would have to be, if it is not that.
func appendValue(column array.Builder, text string) (want string) {
	switch column := column.(type) {
	case *array.StringBuilder:
		column.Append(text)
	case *array.BinaryBuilder:
		column.AppendString(text)
	case *array.Int64Builder:
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return "a 64-bit integer"
		}
		column.Append(n)
	case *array.Date32Builder:
		day, err := time.Parse(time.DateOnly, text)
		if err != nil {
			return "a date such as 2025-03-01"
		}
		column.Append(arrow.Date32(day.Unix() / (24 * 60 * 60)))
	case *array.TimestampBuilder:
		moment, err := time.Parse(time.RFC3339, text)
		if err != nil || moment.Nanosecond()%1000 != 0 {
			return "a time such as 2025-03-01T09:30:00Z"
		}
		column.Append(arrow.Timestamp(moment.UnixMicro()))
	}
	return ""
}
