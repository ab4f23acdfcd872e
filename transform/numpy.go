package transform

import (
	"math"

	"github.com/flightd/flightd/transform/internal/kernel"
)

// function is a function of a formula, with NumPy's types and values.
type function struct {
	args  int
	apply func(b *builder, args []*term) *term
}

func unary(f func(b *builder, x *term) *term) function {
	return function{1, func(b *builder, args []*term) *term { return f(b, b.cast(common(args...), args[0])) }}
}

func binary(f func(b *builder, x, y *term) *term) function {
	return function{2, func(b *builder, args []*term) *term { return f(b, args[0], args[1]) }}
}

var functions = map[string]function{
	"add":      arithmetic(kernel.Add, kernel.Or),
	"multiply": arithmetic(kernel.Multiply, kernel.And),
	"minimum":  arithmetic(kernel.Minimum, kernel.And),
	"maximum":  arithmetic(kernel.Maximum, kernel.Or),
	"subtract": binary(func(b *builder, x, y *term) *term { return b.binary(kernel.Subtract, b.numeric(common(x, y)), x, y) }),
	"divide":   binary((*builder).divide),
	"power":    binary(func(b *builder, x, y *term) *term { return b.power(counting(common(x, y)), x, y) }),
	"fmin":     ignoringNaN(kernel.Minimum),
	"fmax":     ignoringNaN(kernel.Maximum),

	"floor_divide": counted(kernel.FloorDivide),
	"remainder":    counted(kernel.Remainder),
	"fmod":         counted(kernel.Fmod),
	"float_power":  binary(func(b *builder, x, y *term) *term { return b.power(Float64, x, y) }),
	"hypot":        binary(func(b *builder, x, y *term) *term { return b.binary(kernel.Hypot, commonFloat(x, y), x, y) }),
	"copysign":     binary((*builder).copySign),

	"positive":   unary(func(b *builder, x *term) *term { return b.cast(x.typ, x) }),
	"negative":   unary((*builder).negative),
	"absolute":   unary((*builder).absolute),
	"fabs":       unary(func(b *builder, x *term) *term { return b.absolute(b.cast(x.typ.float(), x)) }),
	"sign":       unary((*builder).sign),
	"square":     unary(func(b *builder, x *term) *term { return b.binary(kernel.Multiply, counting(x.typ), x, x) }),
	"reciprocal": unary(func(b *builder, x *term) *term { return b.cast(counting(x.typ), b.divide(b.bits(Bool, 1), x)) }),
	"sqrt":       unary(func(b *builder, x *term) *term { return b.binary(kernel.Sqrt, x.typ.float(), x, x) }),
	"deg2rad":    times(math.Pi, 180),
	"rad2deg":    times(180, math.Pi),

	"isnan":    unary((*builder).isNaN),
	"isinf":    beside(kernel.Equal),
	"isfinite": beside(kernel.Less),
	"signbit": unary(func(b *builder, x *term) *term {
		return b.compare(kernel.Less, b.copySign(b.bits(Bool, 1), x), b.bits(Bool, 0))
	}),

	"equal":         comparison(kernel.Equal, false),
	"not_equal":     comparison(kernel.NotEqual, false),
	"less":          comparison(kernel.Less, false),
	"less_equal":    comparison(kernel.LessEqual, false),
	"greater":       comparison(kernel.Less, true),
	"greater_equal": comparison(kernel.LessEqual, true),

	"logical_and": logical(kernel.And),
	"logical_or":  logical(kernel.Or),
	"logical_xor": logical(kernel.Xor),
	"logical_not": unary((*builder).not),
	"bitwise_and": ofBits(kernel.And),
	"bitwise_or":  ofBits(kernel.Or),
	"bitwise_xor": ofBits(kernel.Xor),
	"left_shift":  ofBits(kernel.ShiftLeft),
	"right_shift": ofBits(kernel.ShiftRight),
	"invert": unary(func(b *builder, x *term) *term {
		if b.integral(x.typ) == Bool {
			return b.not(x)
		}
		return b.bitwise(kernel.Xor, x, b.bits(x.typ, math.MaxUint64))
	}),

	"where": {3, func(b *builder, args []*term) *term { return b.where(args[0], args[1], args[2]) }},
	"clip":  {3, func(b *builder, args []*term) *term { return b.clip(args[0], args[1], args[2]) }},
}

var aliases = map[string]string{
	"true_divide": "divide", "mod": "remainder", "pow": "power", "abs": "absolute", "radians": "deg2rad", "degrees": "rad2deg",
	"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}

// numeric refuses bools, as NumPy does where they could mean two things.
func (b *builder) numeric(t Type) Type {
	if t == Bool {
		b.fail("this takes numbers, not bools; use ~ or ^, or cast as in int8(x)")
	}
	return t
}

func (b *builder) integral(t Type) Type {
	if t.IsFloat() {
		b.fail("this takes integers or bools, not %v; put comparisons in brackets, as in (a > 0) & (b > 0)", t)
	}
	return t
}

// counting returns the type of a function that NumPy lacks for bools.
func counting(t Type) Type {
	if t == Bool {
		return Int8
	}
	return t
}

func arithmetic(op, ofBools kernel.Op) function {
	return binary(func(b *builder, x, y *term) *term {
		if t := common(x, y); t != Bool {
			return b.binary(op, t, x, y)
		}
		return b.binary(ofBools, Bool, x, y)
	})
}

func counted(op kernel.Op) function {
	return binary(func(b *builder, x, y *term) *term { return b.binary(op, counting(common(x, y)), x, y) })
}

func ignoringNaN(op kernel.Op) function {
	return binary(func(b *builder, x, y *term) *term {
		t := common(x, y)
		x, y = b.cast(t, x), b.cast(t, y)
		return b.where(b.isNaN(x), y, b.where(b.isNaN(y), x, b.binary(op, t, x, y)))
	})
}

func logical(op kernel.Op) function {
	return binary(func(b *builder, x, y *term) *term { return b.binary(op, Bool, x, y) })
}

func ofBits(op kernel.Op) function {
	return binary(func(b *builder, x, y *term) *term {
		t := b.integral(common(x, y))
		if op == kernel.ShiftLeft || op == kernel.ShiftRight {
			t = counting(t)
		}
		return b.binary(op, t, x, y)
	})
}

// times multiplies by a ratio, which NumPy works out in the type that it computes in.
func times(numerator, denominator float64) function {
	return unary(func(b *builder, x *term) *term {
		t := x.typ.float().native()
		return b.cast(x.typ.float(), b.binary(kernel.Multiply, t, x, b.divide(b.number(t, numerator), b.number(t, denominator))))
	})
}

// beside relates a magnitude to infinity.
func beside(r kernel.Relation) function {
	return unary(func(b *builder, x *term) *term {
		t := x.typ.float()
		return b.relate(r, t, b.absolute(b.cast(t, x)), b.number(t, math.Inf(1)))
	})
}

func comparison(r kernel.Relation, swapped bool) function {
	return binary(func(b *builder, x, y *term) *term {
		if swapped {
			x, y = y, x
		}
		return b.compare(r, x, y)
	})
}

// compare is exact for integers, even where no type holds both.
func (b *builder) compare(r kernel.Relation, x, y *term) *term {
	t := common(x, y)
	// known returns the answer if x is on the given side of y.
	known := func(sign int) *term {
		if r == kernel.NotEqual || r != kernel.Equal && sign < 0 {
			return b.bits(Bool, 1)
		}
		return b.bits(Bool, 0)
	}
	switch i, j := integer(x.scalar), integer(y.scalar); {
	case i != nil && j != nil:
		return b.relate(r, Int8, b.number(Int8, float64(i.Cmp(j))), b.bits(Int8, 0))
	case outside(x, t) != 0:
		return known(outside(x, t))
	case outside(y, t) != 0:
		return known(-outside(y, t))
	case t != Float64 || common(x).IsFloat() || common(y).IsFloat():
		return b.relate(r, t, x, y)
	case x.typ == Uint64:
		return b.where(b.relate(kernel.Less, y.typ, y, b.bits(y.typ, 0)), known(1), b.relate(r, Uint64, x, y))
	}
	return b.where(b.relate(kernel.Less, x.typ, x, b.bits(x.typ, 0)), known(-1), b.relate(r, Uint64, x, y))
}

func (b *builder) divide(x, y *term) *term {
	if t := common(x, y); t.IsFloat() {
		return b.binary(kernel.Divide, t, x, y)
	}
	return b.binary(kernel.Divide, Float64, x, y)
}

func (b *builder) power(t Type, x, y *term) *term {
	x, y = b.cast(t, x), b.cast(t, y)
	switch negative := b.relate(kernel.Less, t, y, b.bits(t, 0)); {
	case y == b.number(t, 2):
		return b.binary(kernel.Multiply, t, x, x)
	case t.IsFloat() && y == b.number(t, 0.5):
		return b.binary(kernel.Sqrt, t, x, x)
	case t.IsFloat() && y == b.number(t, -1):
		return b.binary(kernel.Divide, t, b.number(t, 1), x)
	case t.IsFloat() || t.isUnsigned():
	case negative.cell == nil:
		run := loopsOf[t].binary(kernel.Power)
		made := b.make(kernel.Power, t, func(dst, a, b, _ []byte) { run(dst, a, b) }, x, y, negative)
		made.guarded = true
		return made
	case negative.cell[0] == 1:
		b.fail(negativePower)
	}
	return b.binary(kernel.Power, t, x, y)
}

func signBit(t Type) uint64 { return 1 << (8*t.Size() - 1) }

func (b *builder) negative(x *term) *term {
	if t := b.numeric(x.typ); !t.IsFloat() {
		return b.binary(kernel.Subtract, t, b.bits(t, 0), x)
	}
	return b.bitwise(kernel.Xor, x, b.bits(x.typ, signBit(x.typ)))
}

func (b *builder) absolute(x *term) *term {
	switch t := x.typ; {
	case t.IsFloat():
		return b.bitwise(kernel.And, x, b.bits(t, signBit(t)-1))
	case t == Bool || t.isUnsigned():
		return x
	}
	return b.binary(kernel.Maximum, x.typ, x, b.negative(x))
}

func (b *builder) copySign(x, y *term) *term {
	t := commonFloat(x, y)
	return b.bitwise(kernel.Or, b.absolute(b.cast(t, x)), b.bitwise(kernel.And, b.cast(t, y), b.bits(t, signBit(t))))
}

func (b *builder) sign(x *term) *term {
	t := b.numeric(x.typ)
	zero := b.bits(t, 0)
	return b.where(b.isNaN(x), x, b.binary(kernel.Subtract, t, b.relate(kernel.Less, t, zero, x), b.relate(kernel.Less, t, x, zero)))
}

// clip needs no bound that the type already keeps.
func (b *builder) clip(x, low, high *term) *term {
	t := common(x, low, high)
	if x = b.cast(t, x); outside(low, t) >= 0 {
		x = b.binary(kernel.Maximum, t, low, x)
	}
	if outside(high, t) <= 0 {
		x = b.binary(kernel.Minimum, t, high, x)
	}
	return x
}
