package transform

import (
	"fmt"

	"github.com/flightd/flightd/transform/internal/kernel"
)

// loops is what there is to do with cells of one type. The table of them is the
// one place where a Type becomes a type parameter.
type loops interface {
	binary(op kernel.Op) func(dst, a, b []byte)
	compare(r kernel.Relation) func(dst, a, b []byte)
	apply(f func(x, y float64) float64) func(dst, a, b []byte)
	convertTo(t Type) conversion
	fromHalf(dst, src []byte)
	format(cell []byte) string
}

// Float16 has no loops: it is computed as float32, and rounded after each step.
var loopsOf = [...]loops{
	Int8: typed[int8]{}, Int16: typed[int16]{}, Int32: typed[int32]{}, Int64: typed[int64]{},
	Uint8: typed[uint8]{}, Uint16: typed[uint16]{}, Uint32: typed[uint32]{}, Uint64: typed[uint64]{},
	Float32: typed[float32]{}, Float64: typed[float64]{}, Bool: typed[uint8]{},
}

type typed[T Number] struct{}

func (typed[T]) binary(op kernel.Op) func(dst, a, b []byte)                { return kernel.Binary[T](op) }
func (typed[T]) compare(r kernel.Relation) func(dst, a, b []byte)          { return kernel.Compare[T](r) }
func (typed[T]) apply(f func(x, y float64) float64) func(dst, a, b []byte) { return kernel.Map[T](f) }

func (typed[T]) fromHalf(dst, src []byte)  { kernel.FromHalf[T](dst, src) }
func (typed[T]) format(cell []byte) string { return fmt.Sprint(kernel.Cast[T](cell)[0]) }

func (typed[T]) convertTo(t Type) conversion {
	switch t {
	case Bool:
		return conversion{cast: kernel.ToBool[T]}
	case Float16:
		return conversion{cast: kernel.ToHalf[T]}
	}
	return [...]func() conversion{
		Int8: convert[int8, T], Int16: convert[int16, T], Int32: convert[int32, T], Int64: convert[int64, T],
		Uint8: convert[uint8, T], Uint16: convert[uint16, T], Uint32: convert[uint32, T], Uint64: convert[uint64, T],
		Float32: convert[float32, T], Float64: convert[float64, T],
	}[t]()
}

type conversion struct {
	cast  func(dst, src []byte)
	exact func(dst, src []byte) (converted int) // only between native types
}

func convert[To, From Number]() conversion {
	return conversion{
		cast: kernel.Convert[To, From](),
		exact: func(dst, src []byte) int {
			return kernel.ConvertExact(kernel.Cast[To](dst), kernel.Cast[From](src))
		},
	}
}

// caster returns the loop that converts cells as NumPy's astype does.
func caster(to, from Type) func(dst, src []byte) {
	switch {
	case to == from:
		return func(dst, src []byte) { copy(dst, src) }
	case from == Float16 && to == Bool:
		return kernel.HalfToBool
	case from == Float16:
		return loopsOf[to].fromHalf
	}
	return loopsOf[from].convertTo(to).cast
}
