package formats

import (
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Arrow Go v15 does not support decimal32 and decimal64, so they are read as decimal128.
const decimal128Bytes = 16

func isNarrowDecimal(f *arrowipc.Field) bool {
	return f.Type.ID == arrowipc.TypeDecimal && f.Width < decimal128Bytes
}

// widenField returns f itself unless it contains a narrow decimal.
func widenField(f *arrowipc.Field) *arrowipc.Field {
	wide := *f
	wide.Children = widenFields(f.Children)
	switch {
	case isNarrowDecimal(f):
		wide.Type.Params[2], wide.Width = 8*decimal128Bytes, decimal128Bytes
	case f.Dictionary != nil && widenField(f.Dictionary) != f.Dictionary:
		wide.Dictionary = widenField(f.Dictionary)
	case slices.Equal(wide.Children, f.Children):
		return f
	}
	return &wide
}

func widenFields(fields []*arrowipc.Field) []*arrowipc.Field {
	wide := slices.Clone(fields)
	for i, f := range fields {
		wide[i] = widenField(f)
	}
	return wide
}

// widenArray converts a to field, which is widenField's result for a.Field.
func widenArray(a *arrowipc.Array, field *arrowipc.Field) *arrowipc.Array {
	if a.Field == field {
		return a
	}
	wide := &arrowipc.Array{Field: field, Offset: a.Offset, Len: a.Len, Buffers: slices.Clone(a.Buffers)}
	for i, child := range a.Children {
		wide.Children = append(wide.Children, widenArray(child, field.Children[i]))
	}
	if a.Dictionary != nil {
		wide.Dictionary = widenArray(a.Dictionary, field.Dictionary)
	}
	if isNarrowDecimal(a.Field) {
		width := a.Field.Width
		wide.Buffers[1] = make([]byte, (a.Offset+a.Len)*decimal128Bytes)
		for i := a.Offset; i < a.Offset+a.Len; i++ {
			value := wide.Buffers[1][i*decimal128Bytes:][:decimal128Bytes]
			copy(value, a.Buffers[1][i*width:][:width])
			for j := width; j < decimal128Bytes; j++ {
				value[j] = byte(int8(value[width-1]) >> 7)
			}
		}
	}
	return wide
}
