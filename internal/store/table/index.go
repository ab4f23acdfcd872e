package table

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

const (
	// indexRun is the rows that one batch of an index covers. Each is sorted on its
	// own, which bounds the memory that making an index takes.
	indexRun = 1 << 21
	// minIndexed is the rows from which a new part is worth a file for its index.
	minIndexed = 1024
)

var indexSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("code"), arrowipc.NumberField[uint32]("row"))

// IndexMemory is about the heap that WriteIndex takes.
func IndexMemory(p store.Part) int64 { return 28 * min(p.Rows, indexRun) }

// WriteIndex writes the layer that indexes a column of p.
func WriteIndex(ctx context.Context, st *store.Store, tx *store.Tx, p store.Part, column int) (store.Layer, error) {
	src, err := Open(ctx, st, p)
	if err != nil {
		return store.Layer{}, err
	}
	defer src.Release()
	w, err := tx.Create(int(p.File.Slot), p.File.Volatile, indexSchema)
	if err != nil {
		return store.Layer{}, err
	}
	entries := make([]entry, 0, min(p.Rows, indexRun))
	for start := int64(0); start < p.Rows; start += indexRun {
		entries = entries[:0]
		err := scanKeys(ctx, src, column, start, min(start+indexRun, p.Rows), func(first int64, keys keyArray) {
			for i, code := range keys.codes {
				if !keys.IsNull(i) {
					entries = append(entries, entry{code, first - start + int64(i)})
				}
			}
		})
		if err != nil {
			return store.Layer{}, err
		}
		if err := work.SortFunc(ctx, entries, byCode); err != nil {
			return store.Layer{}, err
		}
		codes, rows := make([]int64, len(entries)), make([]uint32, len(entries))
		for i, e := range entries {
			codes[i], rows[i] = e.code, uint32(e.number)
		}
		if err := w.Append(arrowipc.NewBatch(indexSchema, arrowipc.Numbers(codes), arrowipc.Numbers(rows))); err != nil {
			return store.Layer{}, err
		}
	}
	file, err := w.Finish()
	return store.Layer{File: file.File, FileSize: file.FileSize, Role: IndexLayer, Columns: []int{column}}, err
}

// scanKeys visits the values of a column in rows [start, stop), a batch at a time.
func scanKeys(ctx context.Context, src Source, column int, start, stop int64, visit func(first int64, keys keyArray)) error {
	return ScanSource(ctx, src, start, stop, Selection{Columns: []int{column}}, func(b *arrowipc.Batch) error {
		keys, err := readKeys(b.Columns[0])
		if err == nil {
			visit(start, keys)
		}
		start += int64(b.Rows)
		return err
	})
}

// Indexer runs WriteIndex for a transaction, where the part lies.
type Indexer func(ctx context.Context, tx store.ID, p store.Part, column int) (store.Layer, error)

// Index returns the edit that gives base an index on a column, or else drops it.
func (e *Editor) Index(ctx context.Context, base *store.Snapshot, column int, drop bool, write Indexer) (store.Edit, error) {
	edit, err := e.EachPart(base, func(p store.Part) (_ []store.Part, err error) {
		if i := indexOf(p, column); !drop {
			p, err = e.indexed(ctx, p, []int{column}, write)
		} else if i >= 0 {
			p = withLayers(p, slices.Delete(slices.Clone(p.Layers), i, i+1))
		}
		return []store.Part{p}, err
	})
	if err != nil {
		return edit, err
	}
	spec, err := ParseSpec(base)
	if err != nil {
		return edit, err
	}
	if spec.Indexes = slices.DeleteFunc(spec.Indexes, func(c int) bool { return c == column }); !drop {
		spec.Indexes = append(spec.Indexes, column)
	}
	edit.Spec, err = spec.Encode()
	return edit, err
}

// indexed returns p with an index on each of some columns.
func (e *Editor) indexed(ctx context.Context, p store.Part, columns []int, write Indexer) (store.Part, error) {
	for _, column := range columns {
		if indexOf(p, column) >= 0 {
			continue
		}
		layer, err := write(ctx, e.tx.ID(), p, column)
		if err != nil {
			return p, err
		}
		p.Layers = append(LayersOf(p, len(e.Schema.Fields)), layer)
	}
	return p, nil
}

// LacksIndexes reports whether FillIndexes has work to do on some indexed columns.
func LacksIndexes(snap *store.Snapshot, columns []int) bool {
	for p := range snap.Parts() {
		if p.Rows >= minIndexed && slices.ContainsFunc(columns, func(column int) bool { return indexOf(p, column) < 0 }) {
			return true
		}
	}
	return false
}

// FillIndexes indexes the parts that commits and compaction have made since a table
// got its indexes. Until then, lookups read their keys. It changes no version.
func FillIndexes(ctx context.Context, st *store.Store, name string, write Indexer) error {
	snap, err := st.Open(ctx, store.Ref{Name: name, Kind: store.Table})
	if err != nil {
		return err
	}
	defer snap.Release()
	columns, err := Indexes(snap)
	if len(columns) == 0 || !LacksIndexes(snap, columns) {
		return err
	}
	e, err := NewEditor(ctx, st, store.Update{Name: name, Kind: store.Table, Mode: store.Rearrange})
	if err != nil {
		return err
	}
	defer e.Close()
	_, err = e.Commit(ctx, func(base *store.Snapshot) (store.Edit, error) {
		if !slices.Equal(base.Spec, snap.Spec) {
			return store.Edit{}, errChanged
		}
		return e.EachPart(base, func(p store.Part) (_ []store.Part, err error) {
			// A part that came meanwhile waits for the next round, so that writers do not.
			// One that was edited cannot, or a stream of edits would keep it waiting.
			if _, tried := e.done[place{file: p.File}]; p.Rows >= minIndexed && (base == e.Base || tried) {
				p, err = e.indexed(ctx, p, columns, write)
			}
			return []store.Part{p}, err
		})
	})
	return ignoreChanged(err)
}
