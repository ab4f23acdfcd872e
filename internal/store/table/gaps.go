package table

import (
	"context"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// smallLayer is the size under which a layer is always merged into the next of
// its kind. Larger ones are merged like a binary counter, so a part has few of
// them, and an edit costs what it changed, times a logarithm.
const smallLayer = 32 << 10

func worthMerging(older store.Layer, bytes int64) bool {
	return older.FileSize <= max(2*bytes, smallLayer)
}

var gapsSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("kept"), arrowipc.NumberField[int64]("deleted"))

// Gaps are runs of deleted rows. Gap i comes after kept[i] rows that remain, and
// deleted[i] rows are gone by its end.
type Gaps struct{ kept, deleted []int64 }

func readGaps(seg *segment.Segment) (Gaps, error) {
	b, err := seg.Batch(0, nil)
	if err != nil {
		return Gaps{}, err
	}
	return Gaps{arrowipc.Values[int64](b.Columns[0]), arrowipc.Values[int64](b.Columns[1])}, nil
}

// Add deletes rows [start, stop), which follow all that were added before.
func (g *Gaps) Add(start, stop int64) {
	last, gone := len(g.kept)-1, g.Rows()
	switch {
	case start == stop:
	case last >= 0 && g.kept[last] == start-gone:
		g.deleted[last] += stop - start
	default:
		g.kept, g.deleted = append(g.kept, start-gone), append(g.deleted, gone+stop-start)
	}
}

// Rows is the number of rows that are deleted.
func (g *Gaps) Rows() int64 { return g.before(len(g.kept)) }

// before is the number of rows in the first n gaps.
func (g *Gaps) before(n int) int64 {
	if n == 0 {
		return 0
	}
	return g.deleted[n-1]
}

// passed is the number of gaps before a row that remains.
func (g *Gaps) passed(row int64) int {
	n, _ := slices.BinarySearch(g.kept, row+1)
	return n
}

// deletions are gaps that were made one after another. An old row is numbered as
// before the first, and a new one as after the last.
type deletions []Gaps

func (d deletions) old(row int64) int64 {
	for i := len(d) - 1; i >= 0; i-- {
		row += d[i].before(d[i].passed(row))
	}
	return row
}

// renumber returns how many of the rows before an old one remain, and whether it
// does itself.
func (d deletions) renumber(row int64) (_ int64, remains bool) {
	remains = true
	for _, g := range d {
		n := sort.Search(len(g.kept), func(i int) bool { return g.kept[i]+g.deleted[i] > row })
		if row -= g.before(n); n < len(g.kept) && row >= g.kept[n] {
			row, remains = g.kept[n], false
		}
	}
	return row, remains
}

// runs visits the runs of old rows that make up the new rows [start, stop).
func (d deletions) runs(start, stop int64, visit func(start, stop int64)) {
	if len(d) == 0 {
		visit(start, stop)
		return
	}
	g, earlier := d[len(d)-1], d[:len(d)-1]
	for n := g.passed(start); start < stop; n++ {
		end := stop
		if n < len(g.kept) {
			end = min(stop, g.kept[n])
		}
		earlier.runs(start+g.before(n), end+g.before(n), visit)
		start = end
	}
}

// joined returns the one Gaps that does what d does, leaving so many rows.
func (d deletions) joined(rows int64) (all Gaps) {
	total, next := rows, int64(0)
	for _, g := range d {
		total += g.Rows()
	}
	d.runs(0, rows, func(start, stop int64) {
		all.Add(next, start)
		next = stop
	})
	all.Add(next, total)
	return all
}

// Delete returns what is left of p without some of its rows, counted from its
// first.
func (e *Editor) Delete(ctx context.Context, p store.Part, gaps Gaps) ([]store.Part, error) {
	rows := p.Rows - gaps.Rows()
	switch rows {
	case p.Rows:
		return []store.Part{p}, nil
	case 0:
		return nil, nil
	}
	layers := LayersOf(p, len(e.Schema.Fields))
	// Patches do not depend on the gaps before them, and other layers do.
	for i := len(layers) - 1; layers[i].Role == GapsLayer || layers[i].Role == PatchLayer; i-- {
		if layers[i].Role == PatchLayer {
			continue
		}
		if !worthMerging(layers[i], 16*int64(len(gaps.kept))) {
			break
		}
		seg, err := e.store.Segment(ctx, layers[i].File)
		if err != nil {
			return nil, err
		}
		defer seg.Release()
		older, err := readGaps(seg)
		if err != nil {
			return nil, err
		}
		gaps, layers = deletions{older, gaps}.joined(rows), slices.Delete(layers, i, i+1)
	}
	w, err := e.tx.Create(int(p.File.Slot), e.volatile, gapsSchema)
	if err != nil {
		return nil, err
	}
	if err := w.Append(arrowipc.NewBatch(gapsSchema, arrowipc.Numbers(gaps.kept), arrowipc.Numbers(gaps.deleted))); err != nil {
		return nil, err
	}
	written, err := w.Finish()
	p.Layers = append(layers, store.Layer{File: written.File, FileSize: written.FileSize, Role: GapsLayer})
	p.Rows, p.Bytes = rows, int64(float64(p.Bytes)*float64(rows)/float64(p.Rows))
	return []store.Part{p}, err
}
