package arrowipc

import (
	"fmt"
	"math"
	"sort"
	"strings"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
)

const (
	viewSize   = 16
	inlineSize = 12
)

// Array is Len values from Offset on, in buffers of its field's layout. As in
// Arrow, Offset also applies to the children of structs, fixed-size lists and
// sparse unions. Buffers[0] of a layout with validity is empty if no value is
// null.
type Array struct {
	Field       *Field
	Offset, Len int
	Buffers     [][]byte
	Children    []*Array
	Dictionary  *Array

	// origin is set on a dictionary that deltas have grown, to its first form.
	origin *Array
}

// Batch is columns of equal length.
type Batch struct {
	Schema  *Schema
	Rows    int
	Columns []*Array
	// Encoded, if set, stands in place of Columns. Such a batch can only be sent, whole
	// and uncompressed.
	Encoded *Message
	// Recycle, if set, lets a later batch reuse this one's memory. Whoever uses
	// the batch last may call it, once.
	Recycle func()
}

// NewBatch returns a batch of one or more columns, which must fit the schema.
func NewBatch(s *Schema, columns ...*Array) *Batch {
	for i, f := range s.Fields {
		if columns[i].Field.Type != f.Type || columns[i].Len != columns[0].Len {
			panic(fmt.Sprintf("column %q: %d of %s where %d of %s belong", f.Name, columns[i].Len, columns[i].Field, columns[0].Len, f))
		}
	}
	return &Batch{Schema: s, Rows: columns[0].Len, Columns: columns}
}

// Slice returns a view of rows [start, stop).
func (b *Batch) Slice(start, stop int) *Batch {
	if start == 0 && stop == b.Rows {
		return b
	}
	sliced := &Batch{Schema: b.Schema, Rows: stop - start, Columns: make([]*Array, len(b.Columns))}
	for i, column := range b.Columns {
		sliced.Columns[i] = column.Slice(start, stop)
	}
	return sliced
}

// Project returns a view of some distinct columns; nil means all.
func (b *Batch) Project(columns []int) *Batch {
	if columns == nil {
		return b
	}
	return &Batch{Schema: b.Schema.Project(columns), Rows: b.Rows, Columns: pick(b.Columns, columns)}
}

// Slice returns a view of values [start, stop).
func (a *Array) Slice(start, stop int) *Array {
	sliced := *a
	sliced.Offset, sliced.Len, sliced.origin = a.Offset+start, stop-start, nil
	return &sliced
}

func (a *Array) validity() []byte {
	if !a.Field.Layout.hasValidity() {
		return nil
	}
	return a.Buffers[0]
}

// IsNull reports whether value i is null. It does not look into dictionaries,
// unions or runs.
func (a *Array) IsNull(i int) bool {
	bits := a.validity()
	return a.Field.Layout == Null || len(bits) > 0 && bitutil.BitIsNotSet(bits, a.Offset+i)
}

// Nulls counts the values for which IsNull is true.
func (a *Array) Nulls() int { return a.nulls(0, a.Len) }

func (a *Array) nulls(start, stop int) int {
	switch bits := a.validity(); {
	case a.Field.Layout == Null:
		return stop - start
	case len(bits) == 0 || start == stop:
		return 0
	default:
		return stop - start - bitutil.CountSetBits(bits, a.Offset+start, stop-start)
	}
}

// offset returns entry i of the second buffer: an offset, or an index.
func (a *Array) offset(i int) int { return int(intAt(a.Buffers[1], a.Field.Width, a.Offset+i)) }

// index returns integer i. A uint64 past the range of int64 is negative.
func (a *Array) index(i int) int {
	v := a.offset(i)
	if width := a.Field.Width; !a.Field.signed() && width < 8 {
		v &= 1<<(8*width) - 1
	}
	return v
}

// Range returns where list i lies in Children[0], for any form of list or a map.
func (a *Array) Range(i int) (start, stop int) {
	switch a.Field.Layout {
	case FixedList:
		return (a.Offset + i) * a.Field.Width, (a.Offset + i + 1) * a.Field.Width
	case ListView:
		start = a.offset(i)
		return start, start + int(intAt(a.Buffers[2], a.Field.Width, a.Offset+i))
	}
	return a.offset(i), a.offset(i + 1)
}

// Bytes returns value i of any form of string or binary. It must not be null.
func (a *Array) Bytes(i int) []byte {
	if a.Field.Layout == Binary {
		return a.Buffers[2][a.offset(i):a.offset(i+1)]
	}
	value := a.Buffers[1][(a.Offset+i)*a.Field.Width:][:a.Field.Width]
	if a.Field.Layout == Fixed {
		return value
	}
	n := le.Uint32(value)
	if n <= inlineSize {
		return value[4 : 4+n]
	}
	return a.Buffers[2+le.Uint32(value[8:])][le.Uint32(value[12:]):][:n]
}

// member returns the child that holds value i of a union, and its place there.
func (a *Array) member(i int) (child, place int) {
	child = strings.IndexByte(a.Field.Type.Extra, a.Buffers[0][a.Offset+i])
	if a.Field.Layout == DenseUnion {
		return child, a.offset(i)
	}
	return child, a.Offset + i
}

// runs returns the runs that cover values [start, stop), which are not empty.
func (a *Array) runs(start, stop int) (first, end int) {
	ends := a.Children[0]
	find := func(i int) int {
		return sort.Search(ends.Len, func(run int) bool { return ends.offset(run) > a.Offset+i })
	}
	return find(start), find(stop-1) + 1
}

// Size is about the bytes that the batch takes in a message, without its
// dictionaries.
func (b *Batch) Size() int64 { return b.size(0, b.Rows, math.MaxInt64) }

// Fit returns how many rows from start on fit in a number of bytes: at least one.
func (b *Batch) Fit(start int, bytes int64) int {
	fits := func(rows int) bool { return b.size(start, start+rows, bytes) <= bytes }
	rest, rows := b.Rows-start, 1
	for rows < rest && fits(min(2*rows, rest)) {
		rows = min(2*rows, rest)
	}
	return rows + sort.Search(min(rows, rest-rows), func(more int) bool { return !fits(rows + more + 1) })
}

func (b *Batch) size(start, stop int, limit int64) int64 {
	size := int64(0)
	if len(b.Columns) == 0 {
		size = int64(stop-start) / 8
	}
	for _, column := range b.Columns {
		size += column.size(start, stop, limit-size)
	}
	return size
}

// size may stop counting once it is past limit. Every value counts a bit, so
// that values which take no bytes are bounded too.
func (a *Array) size(start, stop int, limit int64) int64 {
	n, width := int64(stop-start), int64(a.Field.Width)
	size := (n + 7) / 8
	if n == 0 || size > limit {
		return size
	}
	switch a.Field.Layout {
	case Bits:
		size *= 2
	case Fixed:
		size += n * width
	case Binary:
		size += n*width + int64(a.offset(stop)-a.offset(start))
	case List:
		size += n*width + a.Children[0].size(a.offset(start), a.offset(stop), limit)
	case FixedList:
		size += a.Children[0].size((a.Offset+start)*a.Field.Width, (a.Offset+stop)*a.Field.Width, limit)
	case Struct, SparseUnion:
		if a.Field.Layout == SparseUnion {
			size += n
		}
		for _, child := range a.Children {
			size += child.size(a.Offset+start, a.Offset+stop, limit-size)
		}
	case RunEnd:
		first, end := a.runs(start, stop)
		size += a.Children[0].size(first, end, limit) + a.Children[1].size(first, end, limit)
	case View, ListView, DenseUnion:
		for i := start; i < stop && size <= limit; i++ {
			size += a.scatteredSize(i, limit-size)
		}
	}
	return size
}

func (a *Array) scatteredSize(i int, limit int64) int64 {
	switch {
	case a.Field.Layout == DenseUnion:
		child, place := a.member(i)
		return 5 + a.Children[child].size(place, place+1, limit)
	case a.IsNull(i):
		return viewSize
	case a.Field.Layout == ListView:
		start, stop := a.Range(i)
		return 2*int64(a.Field.Width) + a.Children[0].size(start, stop, limit)
	}
	return viewSize + int64(len(a.Bytes(i)))
}
