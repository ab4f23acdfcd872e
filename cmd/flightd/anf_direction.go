package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/spf13/cobra"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/arrowipc"
)

// minOrderedEdges is the number of edges from which it is no chance that all ascend or all descend.
const minOrderedEdges = 16

// checkTableDirection is checkDirection for a table, whose edges the server counts.
func checkTableDirection(cmd *cobra.Command, table client.Table, source, target string) error {
	quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	var counts [2]int64
	for i, operator := range []string{" < ", " > "} {
		var err error
		if counts[i], err = table.Count(cmd.Context(), quote(source)+operator+quote(target), nil); errors.Is(err, client.ErrInvalid) {
			return nil // hll.anf explains what is wrong with the columns
		} else if err != nil {
			return err
		}
	}
	return checkDirection(cmd, counts)
}

// checkInputDirection passes records of src and dst on, and ends with the error of checkDirection.
func checkInputDirection(cmd *cobra.Command, schema *arrow.Schema, records iter.Seq2[arrow.Record, error]) iter.Seq2[arrow.Record, error] {
	return func(yield func(arrow.Record, error) bool) {
		importer, err := arrowipc.NewImporter(schema)
		var counts [2]int64
		for record, readErr := range records {
			if !yield(record, readErr) || readErr != nil {
				return
			}
			if err == nil && min(counts[0], counts[1]) == 0 {
				err = countOrderedEdges(importer, record, &counts)
			}
		}
		if err != nil {
			return // hll.anf explains what is wrong with the columns
		}
		if err := checkDirection(cmd, counts); err != nil {
			yield(nil, err)
		}
	}
}

// countOrderedEdges adds the edges of record that ascend to counts[0], and those that descend to counts[1].
func countOrderedEdges(importer *arrowipc.Importer, record arrow.Record, counts *[2]int64) error {
	batch, err := importer.Batch(record)
	if err != nil {
		return err
	}
	source, sourceErr := batch.Column("src")
	target, targetErr := batch.Column("dst")
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	compare := func(row int) int { return bytes.Compare(source.Bytes(row), target.Bytes(row)) }
	if !holdsBytes(source.Field) || !holdsBytes(target.Field) {
		sources, sourceErr := source.Int64s()
		targets, targetErr := target.Int64s()
		if err := cmp.Or(sourceErr, targetErr); err != nil {
			return err
		}
		compare = func(row int) int { return cmp.Compare(sources[row], targets[row]) }
	}
	for row := range batch.Rows {
		switch compare(row) {
		case -1:
			counts[0]++
		case 1:
			counts[1]++
		}
	}
	return nil
}

func holdsBytes(f *arrowipc.Field) bool {
	return f.Layout == arrowipc.Binary || f.Layout == arrowipc.View || f.Type.ID == arrowipc.TypeFixedBinary
}

// checkDirection rejects the default direction for edges that all ascend or all descend, which
// is how a file lists each edge of an undirected graph once. counts has the number of each.
func checkDirection(cmd *cobra.Command, counts [2]int64) error {
	edgeCount, order := counts[0]+counts[1], "from a smaller id to a larger one"
	if min(counts[0], counts[1]) > 0 || edgeCount < 2 {
		return nil
	}
	if counts[0] == 0 {
		order = "from a larger id to a smaller one"
	}
	err := fmt.Errorf("all %s go %s, as when each edge of an undirected graph is listed once; "+
		"pass --direction both if it is undirected, and otherwise --direction in or --direction out", counted(edgeCount, "edge"), order)
	if edgeCount < minOrderedEdges {
		note(cmd, "%v", err)
		return nil
	}
	return err
}
