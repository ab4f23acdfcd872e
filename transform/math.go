package transform

import (
	"math"
)

// mathFunctions are computed cell by cell as float64, and then rounded.
var mathFunctions = map[string]func(float64) float64{
	"cbrt": math.Cbrt, "exp": exp, "exp2": math.Exp2, "expm1": math.Expm1,
	"log": log, "log2": log2, "log10": log10, "log1p": math.Log1p,
	"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "arcsin": arcsin, "arccos": arccos, "arctan": math.Atan,
	"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh, "arcsinh": math.Asinh, "arccosh": math.Acosh, "arctanh": math.Atanh,
	"rint": math.RoundToEven,
}

// roundings leave integers as they are.
var roundings = map[string]func(float64) float64{"floor": math.Floor, "ceil": math.Ceil, "trunc": math.Trunc, "round": math.RoundToEven}

type mathName string

// builtin returns NumPy's function, or the cast, of the given name.
func builtin(name string) (f function, ok bool) {
	if alias, ok := aliases[name]; ok {
		name = alias
	}
	mapped := func(b *builder, f func(x, y float64) float64, x, y *term) *term {
		return b.pair(mathName(name), commonFloat(x, y), x, y, func(l loops) func(dst, a, b []byte) { return l.apply(f) })
	}
	g, rounds := roundings[name]
	if !rounds {
		g = mathFunctions[name]
	}
	switch t, err := ParseType(name); {
	case err == nil:
		return function{1, func(b *builder, args []*term) *term { return b.cast(t, args[0]) }}, true
	case name == "arctan2":
		return binary(func(b *builder, x, y *term) *term { return mapped(b, arctan2, x, y) }), true
	case g != nil:
		return unary(func(b *builder, x *term) *term {
			if rounds && !x.typ.IsFloat() && (name != "round" || x.typ != Bool) {
				return x
			}
			return mapped(b, func(x, _ float64) float64 { return g(x) }, x, x)
		}), true
	}
	f, ok = functions[name]
	return f, ok
}

// These mend package math's functions where those lose digits that NumPy's keep.

func exp(x float64) float64 {
	if x > 709 { // where math.Exp overflows early
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p64) - 64*math.Ln2
	}
	return math.Log(x)
}

func log2(x float64) float64 {
	if x > 0.5 && x < 2 {
		return log(x) / math.Ln2
	}
	return math.Log2(x)
}

// log10 is exact for powers of ten, so that floor(log10(x)) counts digits.
func log10(x float64) float64 {
	y := log(x) / math.Ln10
	if whole := math.Round(y); math.Abs(y-whole) < 1e-12 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func arcsin(x float64) float64 { return arctan2(x, math.Sqrt((1-x)*(1+x))) }
func arccos(x float64) float64 { return 2 * math.Atan2(math.Sqrt(1-x), math.Sqrt(1+x)) }

// arctan2 keeps the sign of y even if y/x vanishes.
func arctan2(y, x float64) float64 { return math.Copysign(math.Atan2(math.Abs(y), x), y) }
