package segment

import (
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/varlen"
)

// Column returns a view of column c of what Batch returns for columns, which
// must be binaries or lists with 32-bit offsets, and items as wide as T. Each batch
// is a chunk. The view is valid while s is retained, and need not be closed.
func Column[T varlen.Element](s *Segment, columns []int, c int) *varlen.View[T] {
	return varlen.NewView(s.Index, func(i int) (*varlen.Chunk[T], error) { return chunk[T](s, i, columns, c) }, nil)
}

// CachedColumn is Column for a view that is kept and read often. It remembers
// each chunk that it has found.
func CachedColumn[T varlen.Element](s *Segment, c int) *varlen.View[T] {
	known := make([]atomic.Pointer[varlen.Chunk[T]], s.NumBatches())
	return varlen.NewView(s.Index, func(i int) (found *varlen.Chunk[T], err error) {
		if found = known[i].Load(); found == nil {
			found, err = chunk[T](s, i, []int{c}, 0)
			known[i].Store(found)
		}
		return found, err
	}, nil)
}

func chunk[T varlen.Element](s *Segment, i int, columns []int, c int) (*varlen.Chunk[T], error) {
	b, err := s.Batch(i, columns)
	if err != nil {
		return nil, err
	}
	a := b.Columns[c]
	values := a.Buffers[len(a.Buffers)-1]
	if a.Field.IsList() {
		values = a.Children[0].Raw()
	}
	return &varlen.Chunk[T]{Offsets: arrow.GetData[int32](a.Buffers[1]), Values: arrow.GetData[T](values)}, nil
}
