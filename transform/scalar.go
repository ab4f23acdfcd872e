package transform

import (
	"fmt"
	"math"
	"math/big"

	"github.com/flightd/flightd/internal/expr"
)

// maxScalarBits bounds the arithmetic of Python integers. No type holds a greater one.
const maxScalarBits = 2048

// common is numpy.result_type: a Python number decides the type only if it is of a
// higher kind than all the others.
func common(terms ...*term) Type {
	t := Bool
	for _, x := range terms {
		if x.scalar == nil {
			t = promote(t, x.typ)
		}
	}
	for _, x := range terms {
		switch x.scalar.(type) {
		case *big.Int:
			if t == Bool {
				t = Int64
			}
		case float64:
			if !t.IsFloat() {
				t = Float64
			}
		}
	}
	return t
}

// commonFloat is the type of a function that NumPy has only for floats. It is not
// the float of the common type: int16 with uint16 gives float32.
func commonFloat(terms ...*term) Type {
	t := Float16
	for _, x := range terms {
		if x.scalar != nil {
			t = promote(t, common(terms...).float())
		} else {
			t = promote(t, x.typ.float())
		}
	}
	return t
}

// integer returns a Python bool or int as an integer, and nil for anything else.
func integer(scalar any) *big.Int {
	switch x := scalar.(type) {
	case *big.Int:
		return x
	case bool:
		if x {
			return big.NewInt(1)
		}
		return new(big.Int)
	}
	return nil
}

// outside returns -1 or 1 if x is a Python int below or above all that the integer
// type t holds, and else 0.
func outside(x *term, t Type) int {
	i, ok := x.scalar.(*big.Int)
	if !ok || t.IsFloat() || t == Bool {
		return 0
	}
	bits, magnitude := 8*t.Size(), i
	if !t.isUnsigned() {
		if bits--; i.Sign() < 0 {
			magnitude = new(big.Int).Not(i)
		}
	}
	if magnitude.Sign() < 0 || magnitude.BitLen() > bits {
		return i.Sign()
	}
	return 0
}

// typed returns a Python number as a constant.
func (b *builder) typed(t Type, scalar any) *term {
	i := integer(scalar)
	x, _ := scalar.(float64)
	if i != nil {
		x, _ = i.Float64()
	}
	switch {
	case t.IsFloat() || t == Bool:
		return b.number(t, x)
	case i == nil && !math.IsNaN(x) && !math.IsInf(x, 0):
		i, _ = big.NewFloat(x).Int(nil)
	}
	if i == nil || outside(&term{scalar: i}, t) != 0 {
		b.fail("the number %.40s does not fit %v; cast the array to a wider type first", fmt.Sprint(scalar), t)
		return b.bits(t, 0)
	}
	if i.Sign() < 0 {
		return b.bits(t, uint64(i.Int64()))
	}
	return b.bits(t, i.Uint64())
}

// exactly returns a Go number as a constant. It is rounded to a float type, and any
// other must hold it.
func (b *builder) exactly(t Type, number any) *term {
	tree, err := expr.ParseFormula("x", map[string]any{"x": number})
	if err != nil {
		b.fail("%.40s is not a number", fmt.Sprint(number))
		return b.bits(t, 0)
	}
	x, isFloat := tree.Value.(float64)
	if i := integer(tree.Value); i != nil {
		x, _ = i.Float64()
	} else if !isFloat {
		b.fail("%.40q is not a number", tree.Value)
	}
	if !t.IsFloat() && x != math.Trunc(x) || t == Bool && x != 0 && x != 1 {
		b.fail("the number %v does not fit %v", x, t)
	}
	return b.typed(t, tree.Value)
}

// untyped returns a constant as a Python number.
func untyped(x *term) *term {
	cell := Block{Type: x.typ, Data: x.cell}
	switch {
	case x.typ == Bool:
		return &term{scalar: x.cell[0] == 1}
	case x.typ.IsFloat():
		return &term{scalar: Cells[float64](cell.as(Float64))[0]}
	case x.typ.isUnsigned():
		return &term{scalar: new(big.Int).SetUint64(Cells[uint64](cell.as(Uint64))[0])}
	}
	return &term{scalar: big.NewInt(Cells[int64](cell.as(Int64))[0])}
}

// python applies an operator to Python numbers, which gives another.
func (b *builder) python(op expr.Op, f function, args []*term) *term {
	x, y := integer(args[0].scalar), integer(args[len(args)-1].scalar)
	_, xBool := args[0].scalar.(bool)
	_, yBool := args[len(args)-1].scalar.(bool)
	logical := xBool && yBool && (op == expr.BitAnd || op == expr.BitOr || op == expr.BitXor)
	if x != nil && y != nil && !logical {
		if z := b.integers(op, x, y); z != nil {
			if z.BitLen() > maxScalarBits {
				b.fail("the number has more than %d bits", maxScalarBits)
				z.SetInt64(0)
			}
			return &term{scalar: z}
		}
		if op == expr.Divide || op == expr.Power {
			args = []*term{b.cast(Float64, args[0]), args[1]}
		}
	}
	return untyped(f.apply(b, args))
}

// integers returns the result of an operator, or nil if that is no integer.
func (b *builder) integers(op expr.Op, x, y *big.Int) *big.Int {
	z, count := new(big.Int), uint(maxScalarBits+1)
	if y.IsUint64() {
		count = uint(min(y.Uint64(), uint64(count)))
	}
	switch op {
	case expr.Plus:
		return z.Set(x)
	case expr.Negate:
		return z.Neg(x)
	case expr.Invert:
		return z.Not(x)
	case expr.Add:
		return z.Add(x, y)
	case expr.Subtract:
		return z.Sub(x, y)
	case expr.Multiply:
		return z.Mul(x, y)
	case expr.BitAnd:
		return z.And(x, y)
	case expr.BitOr:
		return z.Or(x, y)
	case expr.BitXor:
		return z.Xor(x, y)
	case expr.FloorDivide, expr.Remainder:
		if y.Sign() == 0 {
			b.fail("a number is divided by zero")
			return z
		}
		_, rest := z.QuoRem(x, y, new(big.Int))
		if rest.Sign() == -y.Sign() {
			z.Sub(z, big.NewInt(1))
			rest.Add(rest, y)
		}
		if op == expr.Remainder {
			return rest
		}
		return z
	case expr.ShiftLeft, expr.ShiftRight:
		if y.Sign() < 0 {
			b.fail("a number is shifted by a negative count")
		}
		if op == expr.ShiftLeft {
			return z.Lsh(x, count)
		}
		return z.Rsh(x, count)
	case expr.Power:
		switch {
		case y.Sign() < 0:
			return nil
		case (x.BitLen()-1)*int(count) > maxScalarBits:
			return z.Lsh(big.NewInt(1), maxScalarBits)
		}
		return z.Exp(x, y, nil)
	}
	return nil
}
