package table

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/store"
)

// Purge rewrites each file of a table's newest version that holds a value which the
// version does not show: in a deleted row, a replaced cell, a dropped column, an
// index, a dictionary, the data behind a view, or under a null. It changes no row and
// no version.
func Purge(ctx context.Context, st *store.Store, name string) error {
	var trimmer arrowipc.Trimmer
	if err := noteAll(ctx, st, name, &trimmer); err != nil {
		return err
	}
	return rewriteChosen(ctx, st, name, newChanger(trimmer.Trim), func(schema *contract.Schema, p store.Part) (bool, error) {
		dropped := func(l store.Layer) bool { return l.Role == ColumnsLayer && slices.Contains(l.Columns, unused) }
		if waste(p) > 0 || slices.ContainsFunc(p.Layers, dropped) {
			return true, nil
		}
		return hidesValues(ctx, st, schema.Schema, p, &trimmer)
	})
}

// noteAll lets parts that share a dictionary keep sharing what is left of it.
func noteAll(ctx context.Context, st *store.Store, name string, trimmer *arrowipc.Trimmer) error {
	snap, err := st.Open(ctx, store.Ref{Name: name, Kind: store.Table})
	if err != nil {
		return err
	}
	defer snap.Release()
	schema, err := Schema(snap)
	if err != nil || !schema.HasDictionaries() {
		return err
	}
	encoded := slices.DeleteFunc(positions(0, len(schema.Fields)), func(column int) bool { return !schema.Project([]int{column}).HasDictionaries() })
	for p := range snap.Parts() {
		if err := Scan(ctx, st, p, Selection{Columns: encoded}, trimmer.Note); err != nil {
			return err
		}
	}
	return nil
}

var errHidden = errors.New("a batch holds values that none of its rows has")

// hidesValues looks through a part that has all the rows and columns of its files.
func hidesValues(ctx context.Context, st *store.Store, schema *arrowipc.Schema, p store.Part, trimmer *arrowipc.Trimmer) (bool, error) {
	// Each file is read alone, so that its batches are not cut by those of another.
	for _, l := range LayersOf(p, len(schema.Fields)) {
		if l.Role != ColumnsLayer {
			continue
		}
		err := Scan(ctx, st, store.Part{File: l.File, Rows: p.Rows}, Selection{}, func(b *arrowipc.Batch) error {
			trimmed, err := trimmer.Trim(b)
			if err == nil && trimmed != b {
				err = errHidden
			}
			return err
		})
		if errors.Is(err, errHidden) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}
