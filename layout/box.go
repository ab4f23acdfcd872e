package layout

import (
	"fmt"
	"iter"
	"slices"
)

// MaxRank is the most axes that a box or a grid has.
const MaxRank = 32

// Box is the cells from Start up to, and not including, Start+Shape.
type Box struct {
	Start []int64 `json:"start"`
	Shape []int64 `json:"shape"`
}

// Whole returns the box of the given shape that starts at the origin.
func Whole(shape []int64) Box {
	return Box{Start: make([]int64, len(shape)), Shape: shape}
}

// newBox makes both slices with one allocation.
func newBox(rank int) Box {
	both := make([]int64, 2*rank)
	return Box{Start: both[:rank:rank], Shape: both[rank:]}
}

// Clone returns a box that shares no memory with b, and so may be changed.
func (b Box) Clone() Box {
	c := newBox(b.Rank())
	copy(c.Start, b.Start)
	copy(c.Shape, b.Shape)
	return c
}

// Rank returns the number of axes.
func (b Box) Rank() int { return len(b.Shape) }

// End returns the first index past the box along an axis.
func (b Box) End(axis int) int64 { return b.Start[axis] + b.Shape[axis] }

// Cells returns the number of cells.
func (b Box) Cells() int64 {
	cells := int64(1)
	for _, n := range b.Shape {
		cells *= n
	}
	return cells
}

// Equal reports whether both boxes have the same start and shape.
func (b Box) Equal(o Box) bool {
	return slices.Equal(b.Start, o.Start) && slices.Equal(b.Shape, o.Shape)
}

// Contains reports whether o lies inside b.
func (b Box) Contains(o Box) bool {
	for d := range b.Shape {
		if o.Start[d] < b.Start[d] || o.End(d) > b.End(d) {
			return false
		}
	}
	return true
}

// Intersect returns the cells that are in both boxes, which may be none.
func (b Box) Intersect(o Box) Box {
	c := newBox(b.Rank())
	for d := range b.Shape {
		c.Start[d] = max(b.Start[d], o.Start[d])
		c.Shape[d] = max(min(b.End(d), o.End(d))-c.Start[d], 0)
	}
	return c
}

// Without returns disjoint boxes that hold the cells of b that are not in o.
func (b Box) Without(o Box) []Box {
	if b.Cells() == 0 {
		return nil
	}
	hole := b.Intersect(o)
	if hole.Cells() == 0 {
		return []Box{b}
	}
	var parts []Box
	rest := b.Clone()
	for d := range b.Shape {
		if n := hole.Start[d] - b.Start[d]; n > 0 {
			parts = append(parts, rest.along(d, b.Start[d], n))
		}
		if n := b.End(d) - hole.End(d); n > 0 {
			parts = append(parts, rest.along(d, hole.End(d), n))
		}
		rest.Start[d], rest.Shape[d] = hole.Start[d], hole.Shape[d]
	}
	return parts
}

// along returns b with another range on one axis.
func (b Box) along(axis int, start, length int64) Box {
	c := b.Clone()
	c.Start[axis], c.Shape[axis] = start, length
	return c
}

// Slabs cuts b into boxes of at most limit cells, or of one if limit is less.
// In the order given, their cells are those of b in C order, so each is one
// run of a buffer that holds b.
func (b Box) Slabs(limit int64) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		if cells := b.Cells(); cells <= limit {
			_ = cells > 0 && yield(b)
			return
		}
		step, room := make([]int64, b.Rank()), limit
		for d := b.Rank() - 1; d >= 0; d-- {
			// Even steps, so that the last slab is not a sliver.
			step[d] = ceilDiv(b.Shape[d], ceilDiv(b.Shape[d], max(room, 1)))
			room /= b.Shape[d]
		}
		b.Tiles(b.Start, step)(yield)
	}
}

// Tiles cuts b along a lattice of boxes of the given shape, one of which starts
// at origin. It gives the parts that are not empty, in C order.
func (b Box) Tiles(origin, shape []int64) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		if b.Cells() == 0 {
			return
		}
		first := newBox(b.Rank())
		for d, n := range shape {
			phase := (b.Start[d] - origin[d]) % n
			if phase < 0 {
				phase += n
			}
			first.Start[d], first.Shape[d] = b.Start[d], min(n-phase, b.Shape[d])
		}
		tile := first.Clone()
		for yield(tile.Clone()) {
			d := b.Rank() - 1
			for ; d >= 0 && tile.End(d) == b.End(d); d-- {
				tile.Start[d], tile.Shape[d] = first.Start[d], first.Shape[d]
			}
			if d < 0 {
				return
			}
			tile.Start[d] = tile.End(d)
			tile.Shape[d] = min(shape[d], b.End(d)-tile.Start[d])
		}
	}
}

// String gives the box as NumPy would slice it, such as "[0:3, 2:4]".
func (b Box) String() string {
	text := []byte{'['}
	for d := range b.Shape {
		if d > 0 {
			text = append(text, ", "...)
		}
		text = fmt.Appendf(text, "%d:%d", b.Start[d], b.End(d))
	}
	return string(append(text, ']'))
}

// ceilDiv rounds a/b up without overflowing, for a >= 0 and b > 0.
func ceilDiv(a, b int64) int64 {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}
