package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrInvalid is wrapped by the errors for types, names and values that cannot be
// used. Errors about shapes wrap [layout.ErrGeometry].
var ErrInvalid = errors.New("bad operation")

// Number is the Go types of cells.
type Number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Type is the type of a cell. The zero Type is none.
type Type uint8

// The cell types. Their text forms are NumPy's names, such as "uint16".
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Bool    // a byte that is 0 or 1, which Go sees as a uint8
	Float16 // IEEE 754 half precision, whose bits Go sees as a uint16
)

var typeNames = []string{
	"none", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "bool", "float16",
}

// TypeOf returns the Type of T.
func TypeOf[T Number]() Type {
	return Type(slices.Index(typeNames, fmt.Sprintf("%T", T(0))))
}

// ParseType returns the type with the given name.
func ParseType(name string) (Type, error) {
	i, err := lookUp("dtype", name, typeNames[1:])
	return Type(i + 1), err
}

// lookUp returns the index of name, or -1 and an error that lists the choices.
func lookUp(what, name string, names []string) (int, error) {
	i := slices.Index(names, name)
	if i < 0 {
		return i, fmt.Errorf("%w: unknown %s %.64q; use one of %s", ErrInvalid, what, name, strings.Join(names, ", "))
	}
	return i, nil
}

func (t Type) String() string { return typeNames[t] }

// MarshalText implements [encoding.TextMarshaler].
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}

// Size returns the bytes in one cell.
func (t Type) Size() int { return int("\x00\x01\x02\x04\x08\x01\x02\x04\x08\x04\x08\x01\x02"[t]) }

// IsFloat reports whether t is Float16, Float32 or Float64.
func (t Type) IsFloat() bool { return t == Float16 || t == Float32 || t == Float64 }

func (t Type) isUnsigned() bool { return t >= Uint8 && t <= Uint64 }

// wide returns the 64-bit type of t's kind.
func (t Type) wide() Type {
	switch {
	case t.IsFloat():
		return Float64
	case t.isUnsigned():
		return Uint64
	}
	return Int64
}

// float returns the smallest float that NumPy deems to hold every t.
func (t Type) float() Type {
	switch {
	case t.IsFloat():
		return t
	case t.Size() == 1:
		return Float16
	case t.Size() == 2:
		return Float32
	}
	return Float64
}

// native returns the nearest type that Go has and that holds every t.
func (t Type) native() Type {
	switch t {
	case Bool:
		return Uint8
	case Float16:
		return Float32
	}
	return t
}

// promote is numpy.promote_types.
func promote(a, b Type) Type {
	switch {
	case a == Bool:
		return b
	case b == Bool:
		return a
	case a.IsFloat() || b.IsFloat():
		if a, b = a.float(), b.float(); a.Size() < b.Size() {
			return b
		}
		return a
	case a.isUnsigned() == b.isUnsigned():
		return max(a, b)
	}
	signed, unsigned := min(a, b), max(a, b)
	if unsigned == Uint64 {
		return Float64
	}
	return max(signed, Int16+(unsigned-Uint8))
}
