package arrowipc

import (
	"math"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/float16"

	"github.com/flightd/flightd/internal/fault"
)

// Column finds an input column by name, and returns it in Plain form.
func (b *Batch) Column(name string) (*Array, error) {
	i, err := b.Schema.Index(name)
	if err != nil {
		return nil, err
	}
	return b.Columns[i].Plain()
}

// PlainSize returns the bytes that Plain would make of all of a batch's dictionary arrays.
func (b *Batch) PlainSize() int64 { return plainSize(b.Columns) }

func plainSize(arrays []*Array) (size int64) {
	for _, a := range arrays {
		size += plainSize(a.Children)
		for i := 0; a.Dictionary != nil && i < a.Len && size < maxLength; i++ {
			if !a.IsNull(i) {
				size += a.Dictionary.size(a.index(i), a.index(i)+1, maxLength)
			}
		}
	}
	return size
}

// Plain returns the values that a dictionary stands for, and any other array as
// it is. Its children may still have dictionaries.
func (a *Array) Plain() (*Array, error) {
	if a.Dictionary == nil {
		return a, nil
	}
	f := *a.Dictionary.Field
	if a.Dictionary.Len == 0 || !f.Layout.hasValidity() {
		if a.Dictionary.Len > 0 {
			return nil, fault.Invalid.Errorf("column %.64q has the type %.200s, which cannot be used as input", a.Field.Name, a.Field)
		}
		return &Array{Field: NewField(a.Field.Name, Type{ID: TypeNull}), Len: a.Len}, nil
	}
	// A null takes the place of entry 0, and is masked afterwards.
	runs, size := make([]Run, a.Len), int64(0)
	for i := range runs {
		if runs[i].Len = 1; !a.IsNull(i) {
			runs[i].Start = a.index(i)
		}
		if size += a.Dictionary.size(runs[i].Start, runs[i].Start+1, DefaultMaxDecoded); size > DefaultMaxDecoded {
			return nil, fault.Invalid.Errorf("column %.64q takes more than %d bytes once decoded; send smaller batches", a.Field.Name, DefaultMaxDecoded)
		}
	}
	plain, err := gather([]*Array{a.Dictionary}, runs)
	if err != nil || a.Nulls() == 0 {
		return plain, err
	}
	valid := allocate((a.Len + 7) / 8)
	for i := range a.Len {
		bitutil.SetBitTo(valid, i, !a.IsNull(i) && !plain.IsNull(i))
	}
	return plain.WithValidity(valid), nil
}

// FirstNull returns the first value that is null, or -1.
func (a *Array) FirstNull() int {
	if a.Nulls() == 0 {
		return -1
	}
	i := 0
	for !a.IsNull(i) {
		i++
	}
	return i
}

// Raw returns the bytes of a Fixed array's values.
func (a *Array) Raw() []byte { return a.Buffers[1][a.Offset*a.Field.Width:][:a.Len*a.Field.Width] }

// Values returns a view of an array whose type is NumberType[T].
func Values[T Number](a *Array) []T { return cast[T](a.Raw()) }

// Int64s returns the values of any integer type: a view if that is int64. Nulls
// have any value.
func (a *Array) Int64s() ([]int64, error) {
	switch {
	case a.Field.Layout == Null && a.Len == 0:
		return nil, nil
	case !a.Field.IsInteger():
		return nil, fault.Invalid.Errorf("column %.64q has the type %.200s, and needs an integer type", a.Field.Name, a.Field)
	case a.Field.Width < 8:
		values := make([]int64, a.Len)
		for i := range values {
			values[i] = int64(a.index(i))
		}
		return values, nil
	}
	values := Values[int64](a)
	for i := 0; !a.Field.signed() && i < len(values); i++ {
		if values[i] < 0 && !a.IsNull(i) {
			return nil, fault.Invalid.Errorf("column %.64q, row %d: %d is above the greatest int64, %d", a.Field.Name, i, uint64(values[i]), math.MaxInt64)
		}
	}
	return values, nil
}

// Float64s returns the values of any floating type: a view if that is float64.
func (a *Array) Float64s() ([]float64, error) {
	if a.Field.Type.ID != TypeFloat {
		return nil, fault.Invalid.Errorf("column %.64q has the type %.200s, and needs a floating type", a.Field.Name, a.Field)
	}
	if a.Field.Width == 8 {
		return Values[float64](a), nil
	}
	values, raw := make([]float64, a.Len), a.Raw()
	for i := range values {
		if a.Field.Width == 4 {
			values[i] = float64(math.Float32frombits(le.Uint32(raw[4*i:])))
		} else {
			values[i] = halfToFloat(le.Uint16(raw[2*i:]))
		}
	}
	return values, nil
}

// halfToFloat is exact. Arrow Go's conversion is wrong for subnormal values.
func halfToFloat(bits uint16) float64 {
	if bits&0x7c00 != 0 {
		return float64(float16.FromBits(bits).Float32())
	}
	return math.Copysign(math.Ldexp(float64(bits&0x3ff), -24), float64(int16(bits)))
}

// Keys returns an input column of integers, none of which may be null.
func (b *Batch) Keys(name string) ([]int64, error) {
	column, err := b.Column(name)
	if err != nil {
		return nil, err
	}
	if row := column.FirstNull(); row >= 0 {
		return nil, fault.Invalid.Errorf("column %q, row %d is null, and needs an integer", name, row)
	}
	return column.Int64s()
}
