package varlen

import (
	"fmt"
	"sync/atomic"
)

// View is a fixed run of rows in mapped chunks: one commit of an [Array], or a
// list column of a stored table. It is safe for concurrent use.
type View[T Element] struct {
	index Index
	chunk func(i int) (*Chunk[T], error)
	// An array's one chunk is verified block by block, as it is read.
	only            *Chunk[T]
	offsets, values *blocks

	closed  atomic.Bool
	users   atomic.Int64 // the view itself, and each Arrow buffer
	release func()
}

// NewView returns a view of chunks that lie elsewhere. It calls chunk at every
// read, and trusts the result to have the rows that index says. release, unless
// it is nil, is called once the view is closed and its Arrow arrays are released.
func NewView[T Element](index Index, chunk func(i int) (*Chunk[T], error), release func()) *View[T] {
	v := &View[T]{index: index, chunk: chunk, release: release}
	v.users.Store(1)
	return v
}

// Rows returns the number of rows.
func (v *View[T]) Rows() int64 { return v.index.Rows() }

func (v *View[T]) holds(start, stop int64) error {
	if v.closed.Load() {
		return ErrClosed
	}
	if start < 0 || stop < start || stop > v.Rows() {
		return fmt.Errorf("%w: asked for rows [%d, %d) of %d", ErrRange, start, stop, v.Rows())
	}
	return nil
}

// locate finds rows [start, stop), or as many of them as the first one's chunk
// has. They are rows [from, to) of c, and their offsets are sound.
func (v *View[T]) locate(start, stop int64) (c *Chunk[T], from, to int64, err error) {
	if err := v.holds(start, stop); err != nil {
		return nil, 0, 0, err
	}
	if v.Rows() == 0 {
		return &Chunk[T]{LargeOffsets: []int64{0}}, 0, 0, nil
	}
	i, first := v.index.Locate(min(start, v.Rows()-1))
	from, to = start-first, min(stop, v.index[i+1])-first
	if c, err = v.chunk(i); err == nil && v.offsets != nil {
		err = v.offsets.check(from, to+1)
	}
	return c, from, to, err
}

// read is like locate, but the values are sound too.
func (v *View[T]) read(start, stop int64) (c *Chunk[T], from, to int64, err error) {
	if c, from, to, err = v.locate(start, stop); err == nil && v.values != nil {
		err = v.values.check(c.offset(from), c.offset(to))
	}
	return c, from, to, err
}

// Row returns row i as a part of the mapping, and allocates nothing. The row
// must not be written, and is valid until Close.
func (v *View[T]) Row(i int64) ([]T, error) {
	if c := v.only; c != nil && uint64(i) < uint64(v.index[1]) && !v.closed.Load() && v.offsets.sound(i, i+2) {
		if from, to := c.LargeOffsets[i], c.LargeOffsets[i+1]; v.values.sound(from, to) {
			return c.Values[from:to:to], nil
		}
	}
	c, at, _, err := v.read(i, i+1)
	if err != nil {
		return nil, err
	}
	return c.Row(at), nil
}

// Len returns the number of values in row i, without reading them.
func (v *View[T]) Len(i int64) (int64, error) {
	c, at, _, err := v.locate(i, i+1)
	if err != nil {
		return 0, err
	}
	return c.offset(at+1) - c.offset(at), nil
}

// Lengths returns the number of values in each of rows [start, stop).
func (v *View[T]) Lengths(start, stop int64) ([]int64, error) {
	if err := v.holds(start, stop); err != nil {
		return nil, err
	}
	lengths := make([]int64, 0, stop-start)
	for start < stop {
		c, from, to, err := v.locate(start, stop)
		if err != nil {
			return nil, err
		}
		for start += to - from; from < to; from++ {
			lengths = append(lengths, c.offset(from+1)-c.offset(from))
		}
	}
	return lengths, nil
}

// Chunk returns rows [start, stop), or as many of them as lie in one chunk. Like
// a row, it is valid until Close. Its values begin with those of earlier rows,
// which have not been verified.
func (v *View[T]) Chunk(start, stop int64) (Chunk[T], error) {
	c, from, to, err := v.read(start, stop)
	if err != nil {
		return Chunk[T]{}, err
	}
	part := Chunk[T]{Values: c.Values[:c.offset(to)]}
	if c.LargeOffsets != nil {
		part.LargeOffsets = c.LargeOffsets[from : to+1]
	} else {
		part.Offsets = c.Offsets[from : to+1]
	}
	return part, nil
}

// Close lets the memory go. No other call may be under way, and no row may be
// used afterwards.
func (v *View[T]) Close() {
	if !v.closed.Swap(true) {
		v.leave()
	}
}

func (v *View[T]) leave() {
	if v.users.Add(-1) == 0 && v.release != nil {
		v.release()
	}
}
