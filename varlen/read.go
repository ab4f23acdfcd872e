package varlen

import (
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// publish makes the last commit the one that readers see.
func (a *Array[T]) publish() {
	offsets, values := a.offsets.blocks(offsetSize), a.values.blocks(a.width)
	c := &Chunk[T]{LargeOffsets: arrow.GetData[int64](offsets.bytes()), Values: arrow.GetData[T](values.bytes())}
	a.visible.Store(commitView(c, offsets, values, nil))
}

func commitView[T Element](c *Chunk[T], offsets, values *blocks, release func()) *View[T] {
	v := NewView(Index{0, max(offsets.length/offsetSize-1, 0)}, func(int) (*Chunk[T], error) { return c, nil }, release)
	v.only, v.offsets, v.values = c, offsets, values
	return v
}

// Rows returns the number of committed rows, or 0 after Close. A follower that
// cannot find the newest commit counts those of the last; View tells why.
func (a *Array[T]) Rows() int64 {
	if v, _ := a.newest(); v != nil {
		return v.Rows()
	}
	return 0
}

// having returns a commit that has row i, or else the newest.
func (a *Array[T]) having(i int64) (*View[T], error) {
	if v := a.visible.Load(); v != nil && i < v.Rows() {
		return v, nil
	}
	return a.newest()
}

// Row returns row i as a view of the mapping. It must not be written, and is
// valid until Close.
func (a *Array[T]) Row(i int64) ([]T, error) {
	v, err := a.having(i)
	if err != nil {
		return nil, err
	}
	return v.Row(i)
}

// Len returns the number of values in row i, without reading them.
func (a *Array[T]) Len(i int64) (int64, error) {
	v, err := a.having(i)
	if err != nil {
		return 0, err
	}
	return v.Len(i)
}

// View returns the rows of the newest commit. They stay valid until the view is
// closed, even if the array is closed first or meanwhile.
func (a *Array[T]) View() (*View[T], error) { return a.viewHaving(math.MaxInt64) }

func (a *Array[T]) viewHaving(row int64) (*View[T], error) {
	if _, err := a.having(row); err != nil {
		return nil, err
	}
	a.closing.RLock()
	defer a.closing.RUnlock()
	newest := a.visible.Load()
	if newest == nil {
		return nil, ErrClosed
	}
	offsets, values := newest.offsets.retain(), newest.values.retain()
	return commitView(newest.only, offsets, values, func() {
		offsets.release()
		values.release()
	}), nil
}

// Arrow returns rows [start, stop) as a slice of a list array over the mapping.
// The result keeps the mapping until it is released, even past Close. As with
// any Arrow slice, its ListValues begin with those of earlier rows; these have
// not been verified.
func (a *Array[T]) Arrow(start, stop int64) (*array.LargeList, error) {
	v, err := a.viewHaving(stop - 1)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	list, err := v.list(start, stop)
	if err != nil {
		return nil, err
	}
	return list.(*array.LargeList), nil
}

// Verify checks every committed byte anew.
func (a *Array[T]) Verify() error {
	v, err := a.View()
	if err != nil {
		return err
	}
	defer v.Close()
	for _, b := range []*blocks{v.offsets, v.values} {
		for block := int64(0); block*blockSize < b.length; block++ {
			if err := b.verify(block); err != nil {
				return err
			}
		}
	}
	return nil
}
