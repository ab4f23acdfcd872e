package filter

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/flightd/flightd/internal/expr"
)

// maxBits bounds the work for one row of exact arithmetic.
const maxBits = 2048

var errTooLarge = fmt.Errorf("the result could have more than %d bits, which is the limit", maxBits)

// arithmetic applies +, -, *, / or %.
func arithmetic(op expr.Op, x, y *operand) (o *operand, err error) {
	if x.kind == null || y.kind == null {
		return nullOperand, nil
	}
	if x, err = x.termBeside(op, y); err != nil {
		return nil, err
	}
	if y, err = y.termBeside(op, x); err != nil {
		return nil, err
	}
	numeric := x.kind.isNumeric() && y.kind.isNumeric()
	if numeric && (op == expr.Divide || x.kind == float || y.kind == float) {
		o = floatArithmetic(op, x, y)
	} else if o, err = exactArithmetic(op, x, y); err != nil {
		return nil, err
	}
	if x.constant != nil && y.constant != nil {
		return o.folded(), nil
	}
	return o, nil
}

// termBeside reads a string constant as what can be added to another operand.
func (o *operand) termBeside(op expr.Op, other *operand) (*operand, error) {
	value, ok := o.quoted()
	if !ok || other.kind.isNumeric() || op != expr.Add && op != expr.Subtract {
		return o.beside(other)
	}
	if moment, err := parseMoment(value); err == nil {
		return moment, nil
	}
	if amount, err := parseNumber(value); err == nil {
		return amount, nil
	}
	return parseInterval(value)
}

func floatArithmetic(op expr.Op, x, y *operand) *operand {
	x, y, single := asFloats(x, y)
	return &operand{kind: float, single: single, eval: func(b *block, v *vector) {
		left, right := b.eval(x), b.eval(y)
		floatLoop(op, v.makeFloats(b.rows), left.floats, right.floats)
		if single {
			roundToSingle(v.floats)
		}
		v.addNulls(left.nulls)
		v.addNulls(right.nulls)
		b.pop()
		b.pop()
	}}
}

func floatLoop(op expr.Op, dst, x, y []float64) {
	x, y = x[:len(dst)], y[:len(dst)]
	switch op {
	case expr.Add:
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	case expr.Subtract:
		for i := range dst {
			dst[i] = x[i] - y[i]
		}
	case expr.Multiply:
		for i := range dst {
			dst[i] = x[i] * y[i]
		}
	case expr.Divide:
		for i := range dst {
			dst[i] = x[i] / y[i]
		}
	default:
		for i := range dst {
			dst[i] = math.Mod(x[i], y[i])
		}
	}
}

type signature struct {
	x  kind
	op expr.Op
	y  kind
}

// results has what exact arithmetic allows. Beside a date, a number is days.
var results = map[signature]kind{
	{number, expr.Add, number}: number, {number, expr.Subtract, number}: number,
	{number, expr.Multiply, number}: number, {number, expr.Remainder, number}: number,

	{date, expr.Add, number}: date, {date, expr.Subtract, number}: date, {date, expr.Subtract, date}: number,
	{date, expr.Add, duration}: timestamp, {date, expr.Subtract, duration}: timestamp,
	{timestamp, expr.Add, duration}: timestamp, {timestamp, expr.Subtract, duration}: timestamp,
	{timestamp, expr.Subtract, timestamp}: duration, {timestamp, expr.Subtract, date}: duration, {date, expr.Subtract, timestamp}: duration,

	{duration, expr.Add, duration}: duration, {duration, expr.Subtract, duration}: duration, {duration, expr.Multiply, number}: duration,
}

func exactArithmetic(op expr.Op, x, y *operand) (o *operand, err error) {
	if _, swapped := results[signature{y.kind, op, x.kind}]; swapped && (op == expr.Add || op == expr.Multiply) {
		x, y = y, x
	}
	result, ok := results[signature{x.kind, op, y.kind}]
	switch {
	case !ok:
		return nil, fmt.Errorf("%s cannot be applied to %s and %s", op, x.kind, y.kind)
	case x.kind == date && y.kind == number:
		y = y.times(day)
	case x.kind.isMoment() && y.kind.isMoment():
		if x, y, err = sameClock(x, y); err != nil {
			return nil, err
		}
	}
	if op == expr.Multiply {
		o = exactOperation(op, x, y, new(big.Rat).Mul(x.unit, y.unit), x.bits+y.bits)
	} else {
		x, y = sameUnit(x, y)
		o = exactOperation(op, x, y, x.unit, max(x.bits, y.bits)+1)
	}
	if x.kind == date && result == number {
		o = o.times(new(big.Rat).Inv(day))
	}
	if o.kind = result; result == timestamp {
		o.zone = x.zone
	}
	if max(o.bits, o.unit.Num().BitLen(), o.unit.Denom().BitLen()) > maxBits {
		return nil, errTooLarge
	}
	return o, nil
}

// times multiplies an exact operand by changing its unit.
func (o *operand) times(factor *big.Rat) *operand {
	return &operand{kind: o.kind, eval: o.eval, bits: o.bits, unit: new(big.Rat).Mul(o.unit, factor)}
}

// sameUnit gives two exact operands the greatest unit that divides both of theirs.
func sameUnit(x, y *operand) (_, _ *operand) {
	ratio := new(big.Rat).Quo(x.unit, y.unit)
	unit := new(big.Rat).Quo(y.unit, new(big.Rat).SetInt(ratio.Denom()))
	convert := func(o *operand, factor *big.Int) *operand {
		if factor.BitLen() == 1 {
			return o
		}
		scaled := exactOperation(expr.Multiply, o, exactConstant(number, new(big.Rat).SetInt(factor)), unit, o.bits+factor.BitLen())
		scaled.zone = o.zone
		return scaled
	}
	return convert(x, ratio.Num()), convert(y, ratio.Denom())
}

var bigOperations = map[expr.Op]func(dst, x, y *big.Int) *big.Int{
	expr.Add: (*big.Int).Add, expr.Subtract: (*big.Int).Sub, expr.Multiply: (*big.Int).Mul, expr.Remainder: (*big.Int).Rem,
}

func exactOperation(op expr.Op, x, y *operand, unit *big.Rat, bits int) *operand {
	wide := bigOperations[op]
	return &operand{kind: x.kind, unit: unit, bits: bits, eval: func(b *block, v *vector) {
		left, right := b.eval(x), b.eval(y)
		v.addNulls(left.nulls)
		v.addNulls(right.nulls)
		if op == expr.Remainder {
			v.nullWhereZero(right)
		}
		if left.ints == nil || right.ints == nil || !intLoop(op, v.makeInts(b.rows), left.ints, right.ints) {
			xs, ys := left.widen(), right.widen()
			for i := range v.makeBigs(b.rows) {
				if !v.isNull(i) {
					wide(&v.bigs[i], &xs[i], &ys[i])
				}
			}
		}
		b.pop()
		b.pop()
	}}
}

func (v *vector) nullWhereZero(divisor *vector) {
	if slices.Contains(divisor.ints, 0) {
		nulls := v.makeNulls(len(divisor.ints))
		for i, x := range divisor.ints {
			nulls[i] = nulls[i] || x == 0
		}
	}
	for i := range divisor.bigs {
		if divisor.bigs[i].Sign() == 0 {
			v.makeNulls(len(divisor.bigs))[i] = true
		}
	}
}

// intLoop reports whether every result fitted.
func intLoop(op expr.Op, dst, x, y []int64) bool {
	x, y = x[:len(dst)], y[:len(dst)]
	var overflow int64
	switch op {
	case expr.Add:
		for i := range dst {
			dst[i] = x[i] + y[i]
			overflow |= (x[i] ^ dst[i]) & (y[i] ^ dst[i]) >> 63
		}
	case expr.Subtract:
		for i := range dst {
			dst[i] = x[i] - y[i]
			overflow |= (x[i] ^ y[i]) & (x[i] ^ dst[i]) >> 63
		}
	case expr.Multiply:
		for i := range dst {
			high, low := bits.Mul64(uint64(x[i]), uint64(y[i]))
			dst[i] = int64(low)
			overflow |= (int64(high) - x[i]>>63&y[i] - y[i]>>63&x[i]) ^ dst[i]>>63
		}
	default:
		for i := range dst {
			if y[i] != 0 {
				dst[i] = x[i] % y[i]
			}
		}
	}
	return overflow == 0
}
