package filter

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
)

// A kind is a type as a condition sees it. It is written as messages need it.
type kind string

const (
	null      kind = "NULL"
	boolean   kind = "a boolean"
	number    kind = "a number" // an integer or a decimal
	float     kind = "a float"
	text      kind = "a string"
	blob      kind = "a binary"
	date      kind = "a date"
	timestamp kind = "a timestamp"
	clock     kind = "a time"
	duration  kind = "an interval"
	nested    kind = "a list, map, struct or calendar interval"
)

func (k kind) isBytes() bool   { return k == text || k == blob }
func (k kind) isNumeric() bool { return k == number || k == float }
func (k kind) isMoment() bool  { return k == date || k == timestamp }

var kinds = map[arrowipc.TypeID]kind{
	arrowipc.TypeNull: null, arrowipc.TypeBool: boolean,
	arrowipc.TypeInt: number, arrowipc.TypeDecimal: number, arrowipc.TypeFloat: float,
	arrowipc.TypeString: text, arrowipc.TypeLargeString: text, arrowipc.TypeStringView: text,
	arrowipc.TypeBinary: blob, arrowipc.TypeLargeBinary: blob, arrowipc.TypeBinaryView: blob, arrowipc.TypeFixedBinary: blob,
	arrowipc.TypeDate: date, arrowipc.TypeTimestamp: timestamp, arrowipc.TypeTime: clock, arrowipc.TypeDuration: duration,
}

func kindOf(f *arrowipc.Field) kind {
	if k, ok := kinds[f.Type.ID]; ok {
		return k
	}
	return nested
}

// An operand is a typed expression. It is immutable.
type operand struct {
	kind kind
	eval func(*block, *vector)

	// An exact value is an integer of at most so many bits, times unit. Dates,
	// times and intervals are in seconds.
	unit *big.Rat
	bits int
	// single is set on a float of 32 bits or fewer.
	single bool
	// zone is set on a timestamp that is an instant, and not a wall clock's reading.
	zone func() (*time.Location, error)

	// leaf and field are set if the operand is read from a column as it is.
	leaf  *Leaf
	field *arrowipc.Field
	place int // of the column in a batch

	// constant is a *big.Rat, a float64 or a []byte, if the value is known.
	constant any
}

var one = big.NewRat(1, 1)

func powerOfTen(exponent int32) *big.Rat {
	power := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(int64(exponent), -int64(exponent))), nil))
	if exponent < 0 {
		power.Inv(power)
	}
	return power
}

// maxScale bounds the scale of a decimal, which Arrow does not.
const maxScale = 200

func leafOperand(l Leaf, place int, f *arrowipc.Field) (*operand, error) {
	values := valuesOf(f)
	o := &operand{kind: kindOf(values), unit: one, bits: max(8*values.Width, 1), leaf: &l, field: f, place: place}
	o.eval = func(b *block, v *vector) { l.load(b, b.columns[place], v) }
	switch p := values.Type.Params; {
	case l.length:
		o.kind, o.bits = number, 64
	case values.Type.ID == arrowipc.TypeUnion, values.Type.ID == arrowipc.TypeDecimal && (p[1] > maxScale || p[1] < -maxScale):
		return nil, fmt.Errorf("a condition cannot use the type %.200s", f)
	case values.Type.ID == arrowipc.TypeDecimal:
		o.unit = powerOfTen(-p[1])
	case o.kind == float:
		o.single = values.Width < 8
	case o.kind == date:
		o.unit = []*big.Rat{day, powerOfTen(-3)}[p[0]]
	case o.kind == timestamp || o.kind == clock || o.kind == duration:
		if o.unit = powerOfTen(-3 * p[0]); values.Type.Extra != "" {
			o.zone = zoneNamed(values.Type.Extra)
		}
	}
	return o, nil
}

var nullOperand = &operand{kind: null}

func exactConstant(k kind, value *big.Rat) *operand {
	integer := value.Num()
	o := &operand{kind: k, constant: value, unit: new(big.Rat).SetFrac(one.Num(), value.Denom()), bits: integer.BitLen()}
	o.eval = func(b *block, v *vector) {
		if integer.IsInt64() {
			fill(v.makeInts(b.rows), integer.Int64())
			return
		}
		for i := range v.makeBigs(b.rows) {
			v.bigs[i].Set(integer)
		}
	}
	return o
}

func floatConstant(value float64) *operand {
	return &operand{kind: float, constant: value, eval: func(b *block, v *vector) { fill(v.makeFloats(b.rows), value) }}
}

func bytesConstant(k kind, value []byte) *operand {
	return &operand{kind: k, constant: value, eval: func(b *block, v *vector) { fill(v.makeTexts(b.rows), value) }}
}

// literal types the value of an expr.Literal.
func literal(value any) (*operand, error) {
	switch value := value.(type) {
	case nil:
		return nullOperand, nil
	case bool:
		if value {
			return exactConstant(boolean, one), nil
		}
		return exactConstant(boolean, new(big.Rat)), nil
	case *big.Int:
		return exactConstant(number, new(big.Rat).SetInt(value)), nil
	case *big.Rat:
		return exactConstant(number, value), nil
	case float64:
		return floatConstant(value), nil
	case string:
		return bytesConstant(text, []byte(value)), nil
	case []byte:
		return bytesConstant(blob, value), nil
	}
	return nil, errors.New("a list can only follow IN")
}

// folded returns the value of an operand that reads no column, as a constant.
func (o *operand) folded() *operand {
	b := newBlock(context.Background(), nil)
	defer b.release()
	b.rows = 1
	var result *operand
	switch v := b.eval(o); {
	case v.isNull(0):
		return nullOperand
	case o.kind == float:
		result = floatConstant(v.floats[0])
	default:
		value := new(big.Rat).SetInt(&v.widen()[0])
		result = exactConstant(o.kind, value.Mul(value, o.unit))
	}
	result.single, result.zone = o.single, o.zone
	return result
}

// quoted returns the text of a string constant.
func (o *operand) quoted() (string, bool) {
	value, ok := o.constant.([]byte)
	return string(value), ok && o.kind == text
}

// beside reads a string constant as a value of another operand's kind, as SQL
// does. It returns any other operand as it is.
func (o *operand) beside(other *operand) (*operand, error) {
	value, ok := o.quoted()
	switch {
	case !ok:
		return o, nil
	case other.kind.isNumeric():
		return parseNumber(value)
	case other.kind.isMoment():
		return parseMoment(value)
	case other.kind == boolean && (strings.EqualFold(value, "true") || strings.EqualFold(value, "false")):
		return literal(strings.EqualFold(value, "true"))
	case other.kind == clock:
		return parseClock(value)
	case other.kind == duration:
		return parseInterval(value)
	case other.field != nil && other.field.Extension() == "arrow.uuid":
		id, err := hex.DecodeString(strings.ReplaceAll(value, "-", ""))
		if err != nil || len(id) != 16 {
			return nil, fmt.Errorf("%.64q is not a UUID", value)
		}
		return bytesConstant(blob, id), nil
	}
	return o, nil
}

var decimalPattern = regexp.MustCompile(`^[-+]?(\d{1,200}\.?\d{0,200}|\.\d{1,200})$`)

func parseNumber(value string) (*operand, error) {
	if decimalPattern.MatchString(value) {
		decimal, _ := new(big.Rat).SetString(value)
		return exactConstant(number, decimal), nil
	}
	x, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return nil, fmt.Errorf("%.64q is not a number", value)
	}
	return floatConstant(x), nil
}

// asFloat converts a numeric operand. With single, an exact one is rounded to 32
// bits, so that 0.1 equals the float32 that prints as 0.1.
func (o *operand) asFloat(single bool) *operand {
	if o.kind == float {
		return o
	}
	if value, ok := o.constant.(*big.Rat); ok {
		x, _ := value.Float64()
		if rounded, _ := value.Float32(); single && !math.IsInf(float64(rounded), 0) {
			x = float64(rounded)
		}
		result := floatConstant(x)
		result.single = single
		return result
	}
	times, _ := o.unit.Num().Float64()
	over, _ := o.unit.Denom().Float64()
	return &operand{kind: float, single: single, eval: func(b *block, v *vector) {
		exact, floats := b.eval(o), v.makeFloats(b.rows)
		defer b.pop()
		for i, x := range exact.ints {
			floats[i] = float64(x) * times / over
		}
		var value big.Rat
		for i := range exact.bigs {
			if x := &exact.bigs[i]; x.IsInt64() { // as it would be in any other block
				floats[i] = float64(x.Int64()) * times / over
			} else {
				floats[i], _ = value.Mul(value.SetInt(x), o.unit).Float64()
			}
		}
		v.addNulls(exact.nulls)
		if single {
			roundToSingle(floats)
		}
	}}
}

// asFloats converts two numeric operands to the float that SQL would.
func asFloats(x, y *operand) (_, _ *operand, single bool) {
	single = (x.single || y.single) && (x.single || x.kind != float) && (y.single || y.kind != float)
	return x.asFloat(single), y.asFloat(single), single
}

func roundToSingle(floats []float64) {
	for i, x := range floats {
		floats[i] = float64(float32(x))
	}
}
