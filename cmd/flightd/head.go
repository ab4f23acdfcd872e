package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/cells"
	"github.com/flightd/flightd/transform"
)

func init() { register(newHead) }

func newHead() *cobra.Command {
	var (
		conn connection
		part selection
		out  output
		n    uint32
	)
	cmd := &cobra.Command{
		Use:   "head NAME",
		Short: "Show the first rows or cells of a dataset",
		Long: `Show the first rows of a table, the first keys of sketches, or a corner of an
array's last two axes. With --json, print one object a row, uncut.`,
		Example: "  flightd head visits -n 3 --columns user,page\n  flightd head visits --rows 5000:\n  flightd head wind --start 100,200",
		GroupID: groupData,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.run(cmd, func(ctx context.Context, c *client.Client) error {
				d, err := part.describe(ctx, c, args[0])
				if err != nil {
					return err
				}
				if d.Kind == kindArray {
					return headOfArray(cmd, c, &part, d, int64(n), out)
				}
				r, err := part.scan(ctx, c, d, int64(n))
				if err != nil {
					return err
				}
				var records []arrow.Record
				var rows int64
				for rec, err := range r.All() {
					if err != nil {
						return err
					}
					// A slice retains its record.
					records = append(records, rec.NewSlice(0, min(rec.NumRows(), int64(n)-rows)))
					if rows += records[len(records)-1].NumRows(); rows == int64(n) {
						break
					}
				}
				show := out.printRecords
				if d.Kind == kindSketches {
					show = out.printEstimates
				}
				return show(cmd, r.Schema(), records, fmt.Sprintf("%s of %s\n", humanCount(rows), contents(d)))
			})
		},
	}
	cmd.Flags().Uint32VarP(&n, "lines", "n", 10, "how many `rows` to show")
	part.addFlags(cmd)
	out.addFlags(cmd)
	conn.addFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames("", 0, 0)
	return cmd
}

// printRecords prints a grid and a footer, or JSON Lines.
func (o output) printRecords(cmd *cobra.Command, schema *arrow.Schema, records []arrow.Record, footer string) error {
	if !o.json {
		g := recordGrid(schema)
		for _, rec := range records {
			g.addRecord(rec)
		}
		_, err := io.WriteString(cmd.OutOrStdout(), g.render(cmd.OutOrStdout())+footer)
		return err
	}
	return writeFile(cmd, "-", formats.WriteOptions{Preview: true}, formats.JSONLines, "rows", func(sink *formats.Sink, _ *progress) error {
		w, err := sink.Table(schema)
		for i := 0; i < len(records) && err == nil; i++ {
			err = w.Write(records[i])
		}
		if err != nil {
			return err
		}
		return w.Close()
	})
}

// headOfArray shows a corner as a table, with the indices as its labels.
func headOfArray(cmd *cobra.Command, c *client.Client, part *selection, d client.Description, n int64, out output) error {
	box, err := part.box(d)
	if err != nil {
		return err
	}
	box = box.Clone()
	down, across := max(0, box.Rank()-2), box.Rank()-1
	for axis, length := range box.Shape {
		switch {
		case axis == down:
			box.Shape[axis] = min(length, n)
		case axis != across:
			box.Shape[axis] = min(length, 1)
		case part.shape == nil:
			box.Shape[axis] = min(length, 8)
		}
	}
	footer := fmt.Sprintf("%v of %s\n", box, contents(d))
	if box.Cells() == 0 {
		return out.printRecords(cmd, arrow.NewSchema([]arrow.Field{{Name: "index", Type: arrow.PrimitiveTypes.Int64}}, nil), nil, footer)
	}
	block, err := c.Array(d.Name).At(d.Version).Read(cmd.Context(), box)
	if err != nil {
		return err
	}
	rec := cornerRecord(block, down, across)
	return out.printRecords(cmd, rec.Schema(), []arrow.Record{rec}, footer)
}

func cornerRecord(block transform.Block, down, across int) arrow.Record {
	rows, size := block.Box.Shape[down], int64(block.Type.Size())
	width := block.Box.Cells() / rows
	indices := make([]int64, rows)
	for row := range rows {
		indices[row] = block.Box.Start[down] + row
	}
	names, columns := []string{"index"}, []arrow.Array{flatArray(arrow.PrimitiveTypes.Int64, arrow.Int64Traits.CastToBytes(indices))}
	for column := range width {
		var data []byte
		for row := range rows {
			data = append(data, block.Data[(row*width+column)*size:][:size]...)
		}
		name := strconv.FormatInt(block.Box.Start[across]+column, 10)
		if down == across {
			name = "value"
		}
		names, columns = append(names, name), append(columns, cellArray(block.Type, data))
	}
	return recordOf(names, columns...)
}

// cellArray returns an array's cells as a column.
func cellArray(t transform.Type, data []byte) arrow.Array {
	if t == transform.Float16 {
		return flatArray(arrow.FixedWidthTypes.Float16, data)
	}
	return cells.ToArrow(t, data).Arrow(formats.Types[t.String()])
}

// flatArray views bytes as numbers of type t.
func flatArray(t arrow.DataType, values []byte) arrow.Array {
	n := len(values) / t.(arrow.FixedWidthDataType).Bytes()
	return array.MakeFromData(array.NewData(t, n, []*memory.Buffer{nil, memory.NewBufferBytes(values)}, nil, 0, 0))
}

// recordOf names columns of equal length.
func recordOf(names []string, columns ...arrow.Array) arrow.Record {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: columns[i].DataType(), Nullable: true}
	}
	return array.NewRecord(arrow.NewSchema(fields, nil), columns, -1)
}
