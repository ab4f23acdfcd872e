package transform

import (
	"context"
	"fmt"

	"github.com/flightd/flightd/layout"
)

// side is an input, and how its cells map to those of a formula. Boxes here are
// the formula's, which starts at the origin, unless they are called hulls.
type side struct {
	name   string
	source Source
	grid   layout.Grid
	axes   []index
	dense  bool // the cells of any box fill a box of the source
}

// hull returns the box of a dense side's source that a box needs.
func (s *side) hull(box layout.Box) layout.Box {
	hull := layout.Box{Start: s.grid.Shape(), Shape: s.grid.Shape()}.Clone()
	for a := range s.axes {
		x := &s.axes[a]
		if hull.Start[a], hull.Shape[a] = x.start, 1; x.along != fixed {
			hull.Start[a], hull.Shape[a] = min(x.at(box.Start[x.along]), x.at(box.End(x.along)-1)), box.Shape[x.along]
		}
	}
	return hull
}

// chunkAt returns the chunk that holds the input of a cell.
func (s *side) chunkAt(cell []int64) int64 {
	var at [layout.MaxRank]int64
	for a := range s.axes {
		if x := &s.axes[a]; x.along == fixed {
			at[a] = x.start
		} else {
			at[a] = x.at(cell[x.along])
		}
	}
	return s.grid.Locate(at[:len(s.axes)])
}

// chunkLength returns about how many cells along an axis share a chunk, or 0 if
// the side is broadcast along it.
func (s *side) chunkLength(d int) int64 {
	for a := range s.axes {
		if x := &s.axes[a]; x.along == d {
			return max(s.grid.Chunks()[a]/abs(x.step), 1)
		}
	}
	return 0
}

// span is some cells along one axis.
type span struct{ start, end int64 }

// clip returns the part of a span along axis d whose input a block holds. The
// input must advance by its steps within the span.
func (s *side) clip(d int, in span, b layout.Box) span {
	out := in
	for a := range s.axes {
		x := &s.axes[a]
		if x.along != d {
			continue
		}
		// The block begins and ends this far from the span's first cell.
		first := x.at(in.start)
		near, far := b.Start[a]-first, b.End(a)-1-first
		if x.step < 0 {
			near, far = -far, -near
		}
		if far < 0 {
			return span{}
		}
		if near > 0 {
			out.start = max(out.start, in.start+(near-1)/abs(x.step)+1)
		}
		out.end = min(out.end, in.start+min(far/abs(x.step), in.end-in.start)+1)
	}
	return span{out.start, max(out.start, out.end)}
}

// holdsFixed reports whether a block has the cells on the axes that never move.
func (s *side) holdsFixed(b layout.Box) bool {
	for a := range s.axes {
		if x := &s.axes[a]; x.along == fixed && (x.start < b.Start[a] || x.start >= b.End(a)) {
			return false
		}
	}
	return true
}

// view is where the input of each cell of a box lies in memory.
type view struct {
	data    []byte
	size    int
	offset  int // of the input of the cell at start
	start   []int64
	strides [layout.MaxRank]int // in bytes
}

// look points v at a block of a dense side, which holds the input of box.
func (s *side) look(v *view, b Block, box layout.Box) {
	v.data, v.size, v.offset, v.start = b.Data, b.Type.Size(), 0, box.Start
	clear(v.strides[:box.Rank()])
	for a, stride := len(s.axes)-1, v.size; a >= 0 && !b.uniform(); a-- {
		x, first := &s.axes[a], s.axes[a].start
		if x.along != fixed {
			first, v.strides[x.along] = x.at(box.Start[x.along]), int(x.step)*stride
		}
		v.offset += int(first-b.Box.Start[a]) * stride
		stride *= int(b.Box.Shape[a])
	}
}

// cut calls use for each block of a dense side, with the part of box that it serves.
func (s *side) cut(ctx context.Context, box layout.Box, use func(Block, layout.Box) error) error {
	missing := box.Cells()
	err := s.source.Read(ctx, s.hull(box), func(b Block) error {
		part := box.Clone()
		for d := range part.Shape {
			held := s.clip(d, span{box.Start[d], box.End(d)}, b.Box)
			part.Start[d], part.Shape[d] = held.start, held.end-held.start
		}
		if part.Cells() == 0 || !s.holdsFixed(b.Box) {
			return nil
		}
		missing -= part.Cells()
		return use(b, part)
	})
	if err == nil && missing != 0 {
		return errCoverage(box, missing)
	}
	return err
}

func errCoverage(box layout.Box, missing int64) error {
	return fmt.Errorf("a source gave %d cells for the %d of box %v", box.Cells()-missing, box.Cells(), box)
}
