package filter

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"github.com/flightd/flightd/internal/expr"
)

// orders has what each comparison gives when its left side is less than, equal
// to and greater than its right.
var orders = map[expr.Op][3]truth{
	expr.Less: {yes, no, no}, expr.LessEqual: {yes, yes, no},
	expr.Equal: {no, yes, no}, expr.NotEqual: {yes, no, yes},
	expr.Greater: {no, no, yes}, expr.GreaterEqual: {no, yes, yes},
}

// alike converts two operands so that they can be compared. Their units may
// still differ. If only y is constant, x is converted only when it has to be.
func alike(x, y *operand) (_, _ *operand, err error) {
	if x, err = x.beside(y); err != nil {
		return nil, nil, err
	}
	if y, err = y.beside(x); err != nil {
		return nil, nil, err
	}
	if value, ok := y.constant.(float64); ok && x.kind == number {
		if decimal, finite := new(big.Rat).SetString(strconv.FormatFloat(value, 'g', -1, 64)); finite {
			y = exactConstant(number, decimal)
		}
	}
	switch {
	case x.kind.isMoment() && y.kind.isMoment():
		return sameClock(x, y)
	case x.kind == y.kind && x.kind != nested, x.kind.isBytes() && y.kind.isBytes():
		return x, y, nil
	case x.kind.isNumeric() && y.kind.isNumeric():
		x, y, _ = asFloats(x, y)
		return x, y, nil
	}
	return nil, nil, fmt.Errorf("%s cannot be compared with %s", x.kind, y.kind)
}

// spanOf returns the values of x that equal a constant of its kind.
func spanOf(x *operand, constant any) span {
	switch value := constant.(type) {
	case float64:
		return span{Value{Int: floatKey(value)}, Value{Int: floatKey(value) + 1}}
	case []byte:
		next := append(slices.Clip(value), 0)
		return span{Value{Bytes: next[:len(value)]}, Value{Bytes: next}}
	}
	units := constant.(*big.Rat)
	if x.unit != one {
		units = new(big.Rat).Quo(units, x.unit)
	}
	below := floor(units)
	above := bigValue(new(big.Int).Add(below, one.Num()))
	if units.IsInt() {
		return span{bigValue(below), above}
	}
	return span{above, above}
}

func compare(op expr.Op, x, y *operand) (_ test, err error) {
	order := orders[op]
	if x.kind == null || y.kind == null {
		return always(unknown), nil
	}
	if x.constant != nil && y.constant == nil {
		x, y, order[0], order[2] = y, x, order[2], order[0]
	}
	if x, y, err = alike(x, y); err != nil {
		return nil, err
	}
	if y.constant == nil {
		if x.unit != nil && y.unit != nil {
			x, y = sameUnit(x, y)
		}
		return comparison{x: x, y: y, order: order}, nil
	}
	equal := spanOf(x, y.constant)
	switch {
	case op == expr.Equal:
		return among(x, []span{equal}), nil
	case op == expr.NotEqual:
		return not{among(x, []span{equal})}, nil
	case order[0] == order[1]:
		return newMember(x, set{order[0] == yes, []Value{equal.stop}}), nil
	}
	return newMember(x, set{order[0] == yes, []Value{equal.start}}), nil
}

// An inList gathers the items of IN into one set, as far as they are constants.
type inList struct {
	of      *operand
	spans   []span
	hasNull bool
	others  []test
}

func (l *inList) add(item *operand) error {
	if item.kind == null || l.of.kind == null {
		l.hasNull = true
		return nil
	}
	x, y, err := alike(l.of, item)
	if err != nil {
		return err
	}
	if x == l.of && y.constant != nil {
		l.spans = append(l.spans, spanOf(x, y.constant))
		return nil
	}
	equal, err := compare(expr.Equal, l.of, item)
	l.others = append(l.others, equal)
	return err
}

func (l *inList) test() test {
	tests := l.others
	if l.spans != nil {
		tests = append(tests, among(l.of, l.spans))
	}
	if l.hasNull {
		tests = append(tests, always(unknown))
	}
	if tests == nil {
		return always(no)
	}
	return or(tests...)
}

// A comparison is of two operands that are not constants.
type comparison struct {
	opaque
	x, y  *operand
	order [3]truth
}

func (c comparison) eval(b *block, dst []truth) {
	x, y := b.eval(c.x).keyed(), b.eval(c.y).keyed()
	switch {
	case c.x.kind.isBytes():
		for i := range dst {
			dst[i] = c.order[1+bytes.Compare(x.text(i), y.text(i))]
		}
	case x.ints != nil && y.ints != nil:
		xs, ys := x.ints[:len(dst)], y.ints[:len(dst)]
		for i := range dst {
			dst[i] = c.order[truthOf(xs[i] >= ys[i])&1+truthOf(xs[i] > ys[i])&1]
		}
	default:
		xs, ys := x.widen(), y.widen()
		for i := range dst {
			dst[i] = c.order[1+xs[i].Cmp(&ys[i])]
		}
	}
	markUnknown(dst, x.nulls)
	markUnknown(dst, y.nulls)
	b.pop()
	b.pop()
}
