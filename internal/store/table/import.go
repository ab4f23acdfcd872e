package table

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// Import stores the segments of h in tx, points h's parts at them, and checks that every
// version is a readable table. Each file is stored once. Base files go round the slots,
// with their layers beside them; in a cluster, a large one that has no layers is split.
func Import(ctx context.Context, st *store.Store, tx *store.Tx, h *store.History, next store.SegmentStream) error {
	bases, layered := map[store.File]store.File{}, map[store.File]bool{}
	sizes := map[store.File]int64{}
	for _, v := range h.Versions {
		for _, p := range v.Put {
			if len(p.Layers) > 0 && (p.Layers[0].File != p.File || p.Layers[0].Role != ColumnsLayer) {
				return fault.Invalid.Errorf("the first layer of the part at row %d of version %d is not its own file", p.Key, v.Number)
			}
			for _, l := range LayersOf(p, 0) {
				bases[l.File], sizes[l.File], layered[l.File] = p.File, l.FileSize, layered[l.File] || len(p.Layers) > 0
			}
		}
	}
	copies, slots, nextSlot := map[store.File][]store.Part{}, map[store.File]int{}, rand.IntN(st.Slots())
	for _, f := range h.ListFiles() {
		schema, batches, err := next()
		if err != nil {
			return err
		}
		if _, placed := slots[bases[f]]; !placed {
			slots[bases[f]], nextSlot = nextSlot, (nextSlot+1)%st.Slots()
		}
		if st.Slots() > 1 && !layered[f] && sizes[f] > 2*sharedSegmentBytes {
			copies[f], err = splitSegment(NewWriter(tx, st.Slots(), false, schema), batches)
		} else {
			copies[f], err = copySegment(tx, slots[bases[f]], schema, batches)
		}
		if err != nil {
			return err
		} else if len(copies[f]) == 0 {
			return fault.Invalid.Errorf("file %s has no rows", f)
		}
	}
	h.MapParts(func(p store.Part) []store.Part {
		if len(copies[p.File]) > 1 {
			return selectRows(copies[p.File], p)
		}
		return []store.Part{replaceFiles(p, func(f store.File) store.Part { return copies[f][0] })}
	})
	return checkVersions(ctx, st, h)
}

func copySegment(tx *store.Tx, slot int, schema *arrowipc.Schema, batches store.Batches) ([]store.Part, error) {
	w, err := tx.Create(slot, false, schema)
	if err == nil {
		err = batches.Each(w.Append)
	}
	if err != nil {
		return nil, err
	}
	part, err := w.Finish()
	return []store.Part{part}, err
}

func splitSegment(w *Writer, batches store.Batches) ([]store.Part, error) {
	if err := batches.Each(w.Append); err != nil {
		return nil, err
	}
	return w.Finish()
}

// selectRows returns the rows of p from the segments into which its file was split.
func selectRows(segments []store.Part, p store.Part) (parts []store.Part) {
	key := p.Key - p.Row
	for _, s := range segments {
		s.Key, key = key, key+s.Rows
		if s = clip(s, p.Key, p.Key+p.Rows); s.Rows > 0 {
			parts = append(parts, s)
		}
	}
	return parts
}

func checkVersions(ctx context.Context, st *store.Store, h *store.History) error {
	var schema *arrowipc.Schema
	return h.Walk(func(v store.HistoryVersion, snap *store.Snapshot) (err error) {
		changed := v.Put
		if v.Spec != nil {
			changed = slices.Collect(snap.Parts())
			schema, err = checkSpec(snap)
		}
		var rows int64
		for p := range snap.Parts() {
			if p.Key != rows || p.Rows == 0 {
				err = fmt.Errorf("a part has %d rows from row %d, and row %d is expected", p.Rows, p.Key, rows)
				break
			}
			rows += p.Rows
		}
		for i := 0; i < len(changed) && err == nil; i++ {
			err = checkPart(ctx, st, schema, changed[i])
		}
		if err != nil && ctx.Err() == nil {
			return fault.Invalid.Errorf("version %d is malformed: %s", v.Number, err.Error())
		}
		return ctx.Err()
	})
}

func checkSpec(snap *store.Snapshot) (*arrowipc.Schema, error) {
	options, header, err := splitSpec(snap)
	if err != nil {
		return nil, err
	}
	// Schema applies no limits, since it trusts what is stored.
	if _, err := arrowipc.ParseSchema(header, store.ImportLimits); err != nil {
		return nil, err
	}
	schema, err := Schema(snap)
	if err == nil && slices.ContainsFunc(options.Indexes, func(column int) bool { return column < 0 || column >= len(schema.Fields) }) {
		err = fmt.Errorf("the indexes %v are not among the %d columns", options.Indexes, len(schema.Fields))
	}
	return schema, err
}

// checkPart checks what readers assume about the files of p.
func checkPart(ctx context.Context, st *store.Store, schema *arrowipc.Schema, p store.Part) error {
	sources := make([]int, len(schema.Fields)) // the ColumnsLayers that have each column
	rows := p.Row + p.Rows                     // as the layer at hand numbers them
	for _, l := range slices.Backward(LayersOf(p, len(schema.Fields))) {
		if slices.ContainsFunc(l.Columns, func(column int) bool { return column < unused || column >= len(sources) }) {
			return fmt.Errorf("a layer at row %d has the columns %v, and the table has %d", p.Key, l.Columns, len(sources))
		}
		seg, err := st.Segment(ctx, l.File)
		if err != nil {
			return err
		}
		rows, err = checkLayer(seg, schema, l, rows)
		if seg.Release(); err != nil {
			return fmt.Errorf("a layer with role %d at row %d: %w", l.Role, p.Key, err)
		}
		for _, column := range l.Columns {
			if l.Role == ColumnsLayer && column != unused {
				sources[column]++
			}
		}
	}
	if column := slices.IndexFunc(sources, func(count int) bool { return count != 1 }); column >= 0 {
		return fmt.Errorf("%d files at row %d have column %q", sources[column], p.Key, schema.Fields[column].Name)
	}
	return nil
}

// checkLayer checks a layer after which rows remain, and returns the rows before it.
func checkLayer(seg *segment.Segment, schema *arrowipc.Schema, l store.Layer, rows int64) (int64, error) {
	fields := seg.Schema().Fields
	switch l.Role {
	case GapsLayer:
		return checkGaps(seg, rows)
	case IndexLayer:
		if len(l.Columns) != 1 || l.Columns[0] == unused {
			return 0, fmt.Errorf("the index is on the columns %v", l.Columns)
		}
		return rows, indexSchema.Accepts(seg.Schema())
	case ColumnsLayer, PatchLayer:
		hasType := func(f *arrowipc.Field, column int) bool {
			return column == unused || haveSameLayout(f, schema.Fields[column])
		}
		if !slices.EqualFunc(fields, l.Columns, hasType) {
			return 0, errors.New("the file does not have the types of the table's columns")
		} else if l.Role == PatchLayer {
			return rows, checkPatch(seg, l)
		} else if seg.Rows() < rows {
			return 0, fmt.Errorf("the file has %d rows, and %d are expected", seg.Rows(), rows)
		}
		return rows, nil
	}
	return 0, errors.New("the role is unknown")
}

// haveSameLayout reports whether the buffers of one field can be read as the other's.
func haveSameLayout(a, b *arrowipc.Field) bool {
	if (a.Dictionary == nil) != (b.Dictionary == nil) || a.Dictionary != nil && !haveSameLayout(a.Dictionary, b.Dictionary) {
		return false
	}
	return a.Type.ID == b.Type.ID && a.Layout == b.Layout && a.Width == b.Width && slices.EqualFunc(a.Children, b.Children, haveSameLayout)
}

func checkGaps(seg *segment.Segment, rows int64) (int64, error) {
	if err := gapsSchema.Accepts(seg.Schema()); err != nil {
		return 0, err
	}
	g, err := readGaps(seg)
	if err != nil {
		return 0, err
	}
	const maxRows = 1 << 52
	for i, kept := range g.kept {
		if kept < 0 || i > 0 && kept < g.kept[i-1] || g.deleted[i] < g.before(i) || max(kept, g.deleted[i]) > maxRows {
			return 0, fmt.Errorf("gap %d is out of order or out of range", i)
		}
	}
	return min(deletions{g}.old(rows-1)+1, maxRows), nil
}

func checkPatch(seg *segment.Segment, l store.Layer) error {
	if len(l.Columns) == 0 || l.Columns[0] != unused || !haveSameLayout(seg.Schema().Fields[0], gapsSchema.Fields[0]) {
		return errors.New("the first column is not row numbers")
	}
	previous := int64(0)
	for i := range seg.NumBatches() {
		b, err := seg.Batch(i, firstColumn)
		if err != nil {
			return err
		}
		rows := arrowipc.Values[int64](b.Columns[0])
		if len(rows) == 0 || rows[0] < previous || !slices.IsSorted(rows) {
			return fmt.Errorf("the row numbers of batch %d do not ascend", i)
		}
		previous = rows[len(rows)-1]
	}
	return nil
}
