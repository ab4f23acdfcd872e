package array

import (
	"iter"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	maxLayouts = 4
	// The parts of layout k have the keys from -k << layoutBits on. Those of the array's
	// own chunks are their numbers.
	layoutBits = 56
)

// newLayouts leaves out the shapes that the array has a copy in already.
func newLayouts(f protocol.ArrayFacts, t transform.Type) (grids []layout.Grid, err error) {
	for _, chunks := range f.Layouts {
		if slices.Equal(chunks, f.Chunks) || slices.ContainsFunc(grids, func(g layout.Grid) bool { return slices.Equal(g.Chunks(), chunks) }) {
			continue
		}
		grid, err := newGrid(f.Shape, chunks, t)
		switch {
		case err != nil:
			return nil, err
		case grid.Len() >= 1<<layoutBits:
			return nil, fault.Invalid.Errorf("chunks %v make %d chunks, and a layout has fewer than 2^%d", chunks, grid.Len(), layoutBits)
		case len(grids) == maxLayouts:
			return nil, fault.Invalid.Errorf("there are more than %d layouts, which is the limit", maxLayouts)
		}
		grids = append(grids, grid)
	}
	return grids, nil
}

// Layouts returns a spec for each copy of the cells. The first is s itself.
func (s Spec) Layouts() []Spec {
	all := []Spec{s}
	for i, grid := range s.layouts {
		all = append(all, Spec{Type: s.Type, Grid: grid, fill: s.fill, dims: s.dims, zstd: s.zstd, layout: i + 1})
	}
	return all
}

// Layout returns the place of s among its array's Layouts.
func (s Spec) Layout() int { return s.layout }

func (s Spec) key(chunk int64) int64 { return chunk - int64(s.layout)<<layoutBits }

// Lookup finds the part of a chunk, if that is stored.
type Lookup func(chunk int64) (store.Part, bool)

// In returns the Lookup of the chunks of s in a version.
func (s Spec) In(snap *store.Snapshot) Lookup {
	return func(chunk int64) (store.Part, bool) { return snap.Part(s.key(chunk)) }
}

// Stored yields the chunks of s that a version stores, from one on, with their parts.
func (s Spec) Stored(snap *store.Snapshot, from int64) iter.Seq2[int64, store.Part] {
	return func(yield func(int64, store.Part) bool) {
		for part := range snap.From(s.key(from)) {
			if part.Key >= s.key(s.Grid.Len()) || !yield(part.Key-s.key(0), part) {
				return
			}
		}
	}
}

// Written returns the chunks that some merged changes replace, in order, and their Lookup.
func Written(changes ...Change) ([]int64, Lookup) {
	var chunks []int64
	parts := map[int64]store.Part{}
	for _, c := range changes {
		for _, e := range c.Chunks {
			if chunks = append(chunks, e.Chunk); e.File != allFill {
				parts[e.Chunk] = c.part(e)
			}
		}
	}
	slices.Sort(chunks)
	return chunks, func(chunk int64) (store.Part, bool) { part, ok := parts[chunk]; return part, ok }
}

// Boxes returns few boxes that cover exactly some chunks, which are in order.
func Boxes(grid layout.Grid, chunks []int64) (boxes []layout.Box) {
	for _, chunk := range chunks {
		boxes = append(boxes, grid.Box(chunk))
		for last := len(boxes) - 1; last > 0 && extend(boxes[last-1], boxes[last]); last-- {
			boxes = boxes[:last]
		}
	}
	return boxes
}

// extend adds next to b, if the two make a box.
func extend(b, next layout.Box) bool {
	along := -1
	for d := range b.Shape {
		switch {
		case b.Start[d] == next.Start[d] && b.Shape[d] == next.Shape[d]:
		case along >= 0 || b.End(d) != next.Start[d]:
			return false
		default:
			along = d
		}
	}
	b.Shape[along] += next.Shape[along]
	return true
}
