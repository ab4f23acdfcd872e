// Package cells puts the cells of arrays in Arrow's types, for the server and the
// Go client alike. Only bools change on the way: in memory each is a byte.
package cells

import (
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/transform"
)

var arrowTypes = map[transform.Type]arrowipc.Type{
	transform.Int8: arrowipc.NumberType[int8](), transform.Uint8: arrowipc.NumberType[uint8](),
	transform.Int16: arrowipc.NumberType[int16](), transform.Uint16: arrowipc.NumberType[uint16](),
	transform.Int32: arrowipc.NumberType[int32](), transform.Uint32: arrowipc.NumberType[uint32](),
	transform.Int64: arrowipc.NumberType[int64](), transform.Uint64: arrowipc.NumberType[uint64](),
	transform.Float32: arrowipc.NumberType[float32](), transform.Float64: arrowipc.NumberType[float64](),
	transform.Bool: {ID: arrowipc.TypeBool}, transform.Float16: {ID: arrowipc.TypeFloat},
}

// ArrowType returns the Arrow type of a cell.
func ArrowType(t transform.Type) arrowipc.Type { return arrowTypes[t] }

// TypeOf is the inverse of ArrowType. It returns 0 for any other type.
func TypeOf(arrow arrowipc.Type) transform.Type {
	for t, known := range arrowTypes {
		if known == arrow {
			return t
		}
	}
	return 0
}

// ToArrow returns cells as an Arrow array: a view, unless they are bools.
func ToArrow(t transform.Type, data []byte) *arrowipc.Array {
	if t != transform.Bool {
		return arrowipc.FixedOf(ArrowType(t), data)
	}
	bits := make([]byte, (len(data)+7)/8)
	for i, cell := range data {
		bits[i/8] |= min(cell, 1) << (i % 8)
	}
	return &arrowipc.Array{Field: arrowipc.NewField("item", ArrowType(t)), Len: len(data), Buffers: [][]byte{nil, bits}}
}

// FromArrow is the inverse of ToArrow.
func FromArrow(a *arrowipc.Array) []byte {
	if a.Field.Type.ID != arrowipc.TypeBool {
		return a.Raw()
	}
	data, bits := make([]byte, a.Len), a.Buffers[1]
	for i := range data {
		at := uint(a.Offset + i)
		data[i] = bits[at/8] >> (at % 8) & 1
	}
	return data
}
