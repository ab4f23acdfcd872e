package mount

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/varlen"
)

// Column is a named array of any element type. The zero value has no array.
type Column struct {
	field  *arrowipc.Field
	id     [16]byte
	memory varlen.Memory
	pin    func() (*pinned, error)
}

// NewColumn returns a column of large lists.
func NewColumn[T varlen.Element](name string, a *varlen.Array[T]) Column {
	if a == nil {
		return Column{}
	}
	field := arrowipc.NewField(name, arrowipc.Type{ID: arrowipc.TypeLargeList}, arrowipc.NumberField[T]("item"))
	return Column{field, a.ID(), a.Memory(), func() (*pinned, error) { return pin(field, a) }}
}

// pinned is one commit of a column.
type pinned struct {
	view
	// whole and offsets are all the rows. Only those that have been through verify,
	// or for offsets through the view, may be trusted.
	whole   *arrowipc.Array
	offsets []int64
	verify  func(start, stop int64) error
}

// view is the part of a varlen.View that is the same for every element type.
type view interface {
	Rows() int64
	Len(i int64) (int64, error)
	Lengths(start, stop int64) ([]int64, error)
	Close()
}

func pin[T varlen.Element](field *arrowipc.Field, a *varlen.Array[T]) (*pinned, error) {
	v, err := a.View()
	if err != nil {
		return nil, err
	}
	// The buffers of a slice hold all the rows before it.
	end, err := v.Arrow(v.Rows(), v.Rows())
	if err != nil {
		v.Close()
		return nil, err
	}
	defer end.Release()
	list := end.Chunk(0).Data()
	offsets, values := arrow.GetData[int64](list.Buffers()[1].Bytes()), list.Children()[0].Buffers()[1].Bytes()
	whole := arrowipc.Lists(offsets, arrowipc.FixedOf(field.Children[0].Type, values))
	whole.Field = field
	return &pinned{v, whole, offsets, func(start, stop int64) (err error) {
		if stop == start+1 { // which is quicker
			_, err = v.Row(start)
		} else {
			_, err = v.Chunk(start, stop)
		}
		return err
	}}, nil
}

// bytes returns the size of rows [start, stop).
func (p *pinned) bytes(start, stop int64) int64 {
	return 8*(stop-start) + (p.offsets[stop]-p.offsets[start])*int64(p.whole.Children[0].Field.Width)
}

// lastBytes touches the ends of both files, which a truncation removes first.
//
//go:noinline
func (p *pinned) lastBytes() byte {
	last := byte(p.offsets[len(p.offsets)-1])
	if values := p.whole.Children[0].Raw(); len(values) > 0 {
		last ^= values[len(values)-1]
	}
	return last
}

// window returns rows [start, stop), with their offsets from 0 in the space given.
func (p *pinned) window(start, stop int64, space []int64) *arrowipc.Array {
	first := p.offsets[start]
	rebase(space, p.offsets[start:stop+1], first)
	return &arrowipc.Array{
		Field: p.whole.Field, Len: int(stop - start), Buffers: [][]byte{nil, arrow.GetBytes(space[:stop-start+1])},
		Children: []*arrowipc.Array{p.whole.Children[0].Slice(int(first), int(p.offsets[stop]))},
	}
}

// rebase subtracts first from each offset. With short rows it is most of what a
// scan does besides sending, so it takes a cache line at a time.
func rebase(dst, src []int64, first int64) {
	for ; len(src) >= 8; dst, src = dst[8:], src[8:] {
		d, s := (*[8]int64)(dst), (*[8]int64)(src)
		d[0], d[1], d[2], d[3] = s[0]-first, s[1]-first, s[2]-first, s[3]-first
		d[4], d[5], d[6], d[7] = s[4]-first, s[5]-first, s[6]-first, s[7]-first
	}
	for i, offset := range src {
		dst[i] = offset - first
	}
}
