package transform

import (
	"slices"

	"github.com/flightd/flightd/transform/internal/kernel"
)

// Func is a function of two cells.
//
// The built-in ones give the types and values of NumPy's functions of the same
// names: integers wrap, division is true division and NaN propagates. hypot may
// differ in its last bit, and in a [Join] gives float32 for two types of one byte.
type Func struct {
	name  string
	apply func(b *builder, args []*term) *term
}

var joinFuncs = []string{"add", "subtract", "multiply", "divide", "minimum", "maximum", "hypot"}

type hostName string

// NewFunc makes a function of your own. Both sides are converted to T, though
// never from floats to integers, and T is the result's type.
//
// loop sets each dst[i] from left[i] and right[i]. The slices are short and of
// one length. It is called from many goroutines at once, and must neither change
// left and right nor keep any of the three. If it panics, the computation fails.
func NewFunc[T Number](name string, loop func(dst, left, right []T)) Func {
	t := TypeOf[T]()
	bytewise := func(dst, left, right, _ []byte) {
		loop(kernel.Cast[T](dst), kernel.Cast[T](left), kernel.Cast[T](right))
	}
	return Func{name, func(b *builder, args []*term) *term {
		return b.make(hostName(name), t, bytewise, b.convert(t, args[0], name), b.convert(t, args[1], name))
	}}
}

// ParseFunc returns the function with the given name: add, subtract, multiply,
// divide, minimum, maximum, hypot, or one of more.
func ParseFunc(name string, more ...Func) (Func, error) {
	names := slices.Clone(joinFuncs)
	for _, f := range more {
		names = append(names, f.name)
	}
	switch i, err := lookUp("fn", name, names); {
	case err != nil:
		return Func{}, err
	case i >= len(joinFuncs):
		return more[i-len(joinFuncs)], nil
	}
	return Func{name, functions[name].apply}, nil
}

// String returns the function's name.
func (f Func) String() string { return f.name }
