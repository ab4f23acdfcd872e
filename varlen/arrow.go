package varlen

import (
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// Arrow returns rows [start, stop) as slices of list arrays over the mapping, one
// for each chunk that they lie in. They are large lists if the offsets are. The
// result keeps the mapping until it is released, even past Close. As with any
// Arrow slice, the ListValues begin with those of earlier rows; these have not
// been verified.
func (v *View[T]) Arrow(start, stop int64) (*arrow.Chunked, error) {
	var lists []arrow.Array
	for len(lists) == 0 || start < stop {
		list, err := v.list(start, stop)
		if err != nil {
			return nil, err
		}
		defer list.Release()
		lists, start = append(lists, list), start+int64(list.Len())
	}
	return arrow.NewChunked(lists[0].DataType(), lists), nil
}

// list returns as many of rows [start, stop) as lie in one chunk.
func (v *View[T]) list(start, stop int64) (arrow.Array, error) {
	c, from, to, err := v.read(start, stop)
	if err != nil {
		return nil, err
	}
	var t arrow.DataType
	var offsets *memory.Buffer
	if c.LargeOffsets != nil {
		t, offsets = arrow.LargeListOf(elementType[T]()), v.lend(arrow.GetBytes(c.LargeOffsets[:to+1]))
	} else {
		t, offsets = arrow.ListOf(elementType[T]()), v.lend(arrow.GetBytes(c.Offsets[:to+1]))
	}
	defer offsets.Release()
	count := c.offset(to)
	values := v.lend(arrow.GetBytes(c.Values[:count]))
	defer values.Release()
	child := array.NewData(elementType[T](), int(count), []*memory.Buffer{nil, values}, nil, 0, 0)
	defer child.Release()
	// A window whose first offset is not zero would be simpler than a slice, but
	// Arrow v15's IPC writer garbles those (apache/arrow#43176).
	list := array.NewData(t, int(to-from), []*memory.Buffer{nil, offsets}, []arrow.ArrayData{child}, 0, int(from))
	defer list.Release()
	return array.MakeFromData(list), nil
}

// lend returns a buffer that keeps v's memory until it is released.
func (v *View[T]) lend(b []byte) *memory.Buffer {
	v.users.Add(1)
	return memory.NewBufferWithAllocator(b, lent{memory.DefaultAllocator, v.leave})
}

// lent is the allocator of one buffer, which Arrow tells when it is freed.
type lent struct {
	memory.Allocator
	giveBack func()
}

func (l lent) Free([]byte) { l.giveBack() }

func elementType[T Element]() arrow.FixedWidthDataType {
	return arrow.GetDataType[T]().(arrow.FixedWidthDataType)
}
