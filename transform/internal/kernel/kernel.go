// Package kernel holds the inner loops of formulas and reductions.
//
// Each exported loop gives the leading whole vectors of its input to assembly,
// where there is any, and the rest to its plain Go twin. Both give the same
// bits, except in the order of a sum's terms and in the payload of a NaN.
package kernel

import "unsafe"

// Integer is the integer cell types.
type Integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Number is all cell types.
type Number interface {
	Integer | float32 | float64
}

// Size returns the bytes in a T.
func Size[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Cast views bytes as numbers.
func Cast[T Number](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Size[T]())
}

// Bytes views numbers as bytes.
func Bytes[T Number](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*Size[T]())
}

func isSigned[T Number]() bool {
	zero := T(0)
	return zero-1 < 0
}

// IsFloat reports whether T is a floating-point type.
func IsFloat[T Number]() bool { return T(1)/2 != 0 }
