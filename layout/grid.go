package layout

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
)

// ErrGeometry is wrapped by the errors for a shape, a chunk shape or a window
// that cannot be used.
var ErrGeometry = errors.New("bad geometry")

// Grid is the shape of an array, and the shape of the chunks it is cut into.
type Grid struct {
	shape, chunks []int64
	counts        []int64 // chunks along each axis
}

// NewGrid checks and copies its arguments. An axis may be empty, and a chunk
// may be longer than its axis. The number of cells must fit in an int64.
func NewGrid(shape, chunks []int64) (Grid, error) {
	if len(shape) < 1 || len(shape) > MaxRank {
		return Grid{}, fmt.Errorf("%w: shape has %d axes; give 1 to %d", ErrGeometry, len(shape), MaxRank)
	}
	if len(chunks) != len(shape) {
		return Grid{}, fmt.Errorf("%w: chunks has rank %d, but shape %v has rank %d", ErrGeometry, len(chunks), shape, len(shape))
	}
	g := Grid{slices.Clone(shape), slices.Clone(chunks), make([]int64, len(shape))}
	cells := int64(1)
	for d, n := range shape {
		switch {
		case n < 0:
			return Grid{}, fmt.Errorf("%w: shape %v has a negative length", ErrGeometry, shape)
		case chunks[d] < 1:
			return Grid{}, fmt.Errorf("%w: chunks %v must be at least 1 on every axis", ErrGeometry, chunks)
		case n > math.MaxInt64/cells:
			return Grid{}, fmt.Errorf("%w: shape %v overflows: an array has fewer than 2^63 cells", ErrGeometry, shape)
		}
		cells *= max(n, 1)
		g.counts[d] = ceilDiv(n, chunks[d])
	}
	return g, nil
}

// Rank returns the number of axes.
func (g Grid) Rank() int { return len(g.shape) }

// Shape returns the shape of the array.
func (g Grid) Shape() []int64 { return g.shape }

// Chunks returns the shape of a chunk that no edge clips.
func (g Grid) Chunks() []int64 { return g.chunks }

// Len returns the number of chunks.
func (g Grid) Len() int64 { return Box{Shape: g.counts}.Cells() }

// Window checks that a box lies inside the array, and returns it. A nil start
// is the origin, and a nil shape is all that is left from the start.
func (g Grid) Window(start, shape []int64) (Box, error) {
	if start != nil && len(start) != g.Rank() {
		return Box{}, fmt.Errorf("%w: start has rank %d, but the array has rank %d", ErrGeometry, len(start), g.Rank())
	}
	if shape != nil && len(shape) != g.Rank() {
		return Box{}, fmt.Errorf("%w: shape has rank %d, but the array has rank %d", ErrGeometry, len(shape), g.Rank())
	}
	b := newBox(g.Rank())
	copy(b.Start, start)
	copy(b.Shape, shape)
	for d, n := range g.shape {
		if b.Start[d] < 0 || b.Start[d] > n {
			return Box{}, fmt.Errorf("%w: start %v is out of bounds: the array's shape is %v", ErrGeometry, start, g.shape)
		}
		if shape == nil {
			b.Shape[d] = n - b.Start[d]
		} else if shape[d] < 0 || shape[d] > n-b.Start[d] {
			return Box{}, fmt.Errorf("%w: start %v with shape %v is out of bounds on axis %d: the array's shape is %v",
				ErrGeometry, b.Start, shape, d, g.shape)
		}
	}
	return b, nil
}

// Box returns the cells of a chunk.
func (g Grid) Box(chunk int64) Box {
	b := newBox(g.Rank())
	for d := g.Rank() - 1; d >= 0; d-- {
		b.Start[d] = chunk % g.counts[d] * g.chunks[d]
		b.Shape[d] = min(g.chunks[d], g.shape[d]-b.Start[d])
		chunk /= g.counts[d]
	}
	return b
}

// Locate returns the number of the chunk that holds a cell.
func (g Grid) Locate(cell []int64) int64 {
	var chunk int64
	for d, i := range cell {
		chunk = chunk*g.counts[d] + i/g.chunks[d]
	}
	return chunk
}

// span returns the chunks that b touches, as a box of chunk coordinates.
func (g Grid) span(b Box) Box {
	s := newBox(g.Rank())
	for d, n := range g.chunks {
		if s.Start[d] = b.Start[d] / n; b.Shape[d] > 0 {
			s.Shape[d] = (b.End(d)-1)/n - s.Start[d] + 1
		}
	}
	return s
}

// Count returns the number of chunks that hold cells of b.
func (g Grid) Count(b Box) int64 { return g.span(b).Cells() }

// Overlapping gives the chunks that hold cells of b, in ascending order.
func (g Grid) Overlapping(b Box) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if b.Cells() == 0 {
			return
		}
		span, chunk := g.span(b), g.Locate(b.Start)
		var at [MaxRank]int64
		for yield(chunk) {
			d, stride := g.Rank()-1, int64(1)
			for ; d >= 0 && at[d] == span.Shape[d]-1; d-- {
				chunk -= at[d] * stride
				at[d] = 0
				stride *= g.counts[d]
			}
			if d < 0 {
				return
			}
			at[d]++
			chunk += stride
		}
	}
}

// Split cuts b along chunk boundaries into n boxes that touch similar numbers
// of chunks, or into one box a chunk if b touches fewer. An empty box gives none.
func (g Grid) Split(b Box, n int) []Box {
	span := g.span(b)
	total := span.Cells()
	if total == 0 {
		return nil
	}
	parts := min(int64(n), total)
	if parts <= 1 {
		return []Box{b}
	}
	d := slices.IndexFunc(span.Shape, func(count int64) bool { return count > 1 })
	low := min(max(share(span.Shape[d], parts/2, parts), 1), span.Shape[d]-1)
	lowChunks := total / span.Shape[d] * low
	lowParts := max(share(parts, low, span.Shape[d]), 1, parts-(total-lowChunks))
	lowParts = min(lowParts, parts-1, lowChunks)
	cut := (span.Start[d] + low) * g.chunks[d]
	return append(
		g.Split(b.along(d, b.Start[d], cut-b.Start[d]), int(lowParts)),
		g.Split(b.along(d, cut, b.End(d)-cut), int(parts-lowParts))...)
}

// share returns n*part/whole, rounded to the nearest, for part <= whole.
func share(n, part, whole int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(part))
	quotient, rest := bits.Div64(hi, lo, uint64(whole))
	return int64(quotient + 2*rest/uint64(whole))
}

// Place assigns a chunk to one of n places. The answer depends on the chunk's
// coordinates alone, so it outlasts a change of the array's shape, and arrays
// with the same chunks are placed alike. Stored data relies on it.
func (g Grid) Place(chunk int64, n int) int {
	if n == 1 {
		return 0
	}
	// Chunks along the last axis take the places in turn. Each line of them
	// begins at a place that is a hash of its other coordinates.
	last := g.Rank() - 1
	turn, line := uint64(chunk%g.counts[last]), chunk/g.counts[last]
	var hash uint64
	for d := last - 1; d >= 0; d-- {
		hash = (hash ^ hash>>29 + uint64(line%g.counts[d])) * 0x9e3779b97f4a7c15
		line /= g.counts[d]
	}
	first, _ := bits.Mul64(hash, uint64(n))
	return int((first + turn) % uint64(n))
}
