package contract

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

var (
	int32Field = arrowipc.NumberField[int32]("")
	int64Field = arrowipc.NumberField[int64]("")
)

func isSigned(f *arrowipc.Field) bool { return f.Type.Params[1] != 0 }
func isFloat(f *arrowipc.Field) bool  { return f.Type.ID == arrowipc.TypeFloat }
func isNumber(f *arrowipc.Field) bool { return f.IsInteger() || isFloat(f) }
func isExact(f *arrowipc.Field) bool  { return f.IsInteger() || f.Type.ID == arrowipc.TypeDecimal }

func newValueError(value any, to *arrowipc.Field) error {
	return fmt.Errorf("has the value %v, which %.200s cannot hold exactly", value, to)
}

// newFixed returns an array of the field to, with the length and nulls of like.
func newFixed(to *arrowipc.Field, like *arrowipc.Array, values []byte) *arrowipc.Array {
	return &arrowipc.Array{Field: to, Len: like.Len, Buffers: [][]byte{like.Validity(), values}}
}

// convertNumbers copies integers or floats to another type, and fails if a value would
// change. With round, a float may be rounded to a narrower one, but not to infinity.
func convertNumbers(a *arrowipc.Array, masked mask, to *arrowipc.Field, round bool) (*arrowipc.Array, error) {
	c := numberConversion{a, masked, to, round && isFloat(a.Field) && isFloat(to)}
	switch a.Field.Type {
	case arrowipc.NumberType[int8]():
		return convertFrom(c, arrowipc.Values[int8](a))
	case arrowipc.NumberType[int16]():
		return convertFrom(c, arrowipc.Values[int16](a))
	case arrowipc.NumberType[int32]():
		return convertFrom(c, arrowipc.Values[int32](a))
	case arrowipc.NumberType[int64]():
		return convertFrom(c, arrowipc.Values[int64](a))
	case arrowipc.NumberType[uint8]():
		return convertFrom(c, arrowipc.Values[uint8](a))
	case arrowipc.NumberType[uint16]():
		return convertFrom(c, arrowipc.Values[uint16](a))
	case arrowipc.NumberType[uint32]():
		return convertFrom(c, arrowipc.Values[uint32](a))
	case arrowipc.NumberType[uint64]():
		return convertFrom(c, arrowipc.Values[uint64](a))
	}
	values, err := a.Float64s()
	if err != nil {
		return nil, err
	}
	return convertFrom(c, values)
}

type numberConversion struct {
	input  *arrowipc.Array
	masked mask
	to     *arrowipc.Field
	round  bool
}

func convertFrom[S arrowipc.Number](c numberConversion, values []S) (*arrowipc.Array, error) {
	switch c.to.Type {
	case arrowipc.NumberType[int8]():
		return convertValues[S, int8](c, values)
	case arrowipc.NumberType[int16]():
		return convertValues[S, int16](c, values)
	case arrowipc.NumberType[int32]():
		return convertValues[S, int32](c, values)
	case arrowipc.NumberType[int64]():
		return convertValues[S, int64](c, values)
	case arrowipc.NumberType[uint8]():
		return convertValues[S, uint8](c, values)
	case arrowipc.NumberType[uint16]():
		return convertValues[S, uint16](c, values)
	case arrowipc.NumberType[uint32]():
		return convertValues[S, uint32](c, values)
	case arrowipc.NumberType[uint64]():
		return convertValues[S, uint64](c, values)
	case arrowipc.NumberType[float32]():
		return convertValues[S, float32](c, values)
	case arrowipc.NumberType[float64]():
		return convertValues[S, float64](c, values)
	}
	return convertToFloat16(c, values)
}

func convertValues[S, D arrowipc.Number](c numberConversion, values []S) (*arrowipc.Array, error) {
	// Conversion of a float outside an integer's range saturates on some processors, and
	// would then pass the round trip. So such values are excluded first.
	integer, limit := c.to, math.Inf(1)
	if isFloat(c.to) {
		integer = c.input.Field
	}
	mixed := isFloat(c.to) != isFloat(c.input.Field)
	if mixed {
		limit = math.Ldexp(1, 8*integer.Width-int(integer.Type.Params[1]))
	}
	converted := make([]D, len(values))
	for i, value := range values {
		result := D(value)
		converted[i] = result
		if S(result) == value && (value < 0) == (result < 0) && (!mixed || float64(value) < limit && float64(result) < limit) {
			continue
		}
		if c.masked.skips(c.input, i) {
			converted[i] = 0
		} else if !c.allowsInexact(float64(value), float64(result)) {
			return nil, c.newError(value)
		}
	}
	return newFixed(c.to, c.input, arrowipc.Numbers(converted).Raw()), nil
}

func (c numberConversion) allowsInexact(value, result float64) bool {
	return math.IsNaN(value) && isFloat(c.to) || c.round && !math.IsInf(result, 0)
}

func (c numberConversion) newError(value any) error {
	if isFloat(c.input.Field) && isFloat(c.to) && !c.round {
		return fmt.Errorf("%w; cast the input to %s to round it", newValueError(value, c.to), c.to)
	}
	return newValueError(value, c.to)
}

func convertToFloat16[S arrowipc.Number](c numberConversion, values []S) (*arrowipc.Array, error) {
	converted := make([]uint16, len(values))
	for i, value := range values {
		if c.masked.skips(c.input, i) {
			continue
		}
		var result float64
		if converted[i], result = roundToFloat16(float64(value)); result != float64(value) && !c.allowsInexact(float64(value), result) {
			return nil, c.newError(value)
		}
	}
	return newFixed(c.to, c.input, arrowipc.Numbers(converted).Raw()), nil
}

// roundToFloat16 returns the bits and the value of the nearest float16. Arrow Go's
// conversion truncates.
func roundToFloat16(value float64) (bits uint16, rounded float64) {
	const infinity, quietNaN, minExponent, mantissaBits = 0x7c00, 0x7e00, -14, 10
	sign, magnitude := uint16(math.Float64bits(value)>>48)&0x8000, math.Abs(value)
	switch {
	case math.IsNaN(value):
		return quietNaN, value
	case magnitude >= 65520:
		return sign | infinity, math.Copysign(math.Inf(1), value)
	}
	exponent := max(math.Ilogb(magnitude), minExponent)
	mantissa := math.RoundToEven(math.Ldexp(magnitude, mantissaBits-exponent))
	// The mantissa's leading bit adds 1 to the exponent field, unless the value is subnormal.
	bits = sign | uint16((exponent-minExponent)<<mantissaBits+int(mantissa))
	return bits, math.Copysign(math.Ldexp(mantissa, exponent-mantissaBits), value)
}

// getTickNanoseconds returns the unit of a date, time, timestamp or duration, or else 0.
func getTickNanoseconds(f *arrowipc.Field) int64 {
	switch unit := f.Type.Params[0]; f.Type.ID {
	case arrowipc.TypeDate:
		return []int64{86400e9, 1e6}[unit]
	case arrowipc.TypeTime, arrowipc.TypeTimestamp, arrowipc.TypeDuration:
		return []int64{1e9, 1e6, 1e3, 1}[unit]
	}
	return 0
}

// convertTimes changes the unit of values, and fails if one would be cut or overflow.
func convertTimes(a *arrowipc.Array, masked mask, to *arrowipc.Field) (*arrowipc.Array, error) {
	fromTick, toTick := getTickNanoseconds(a.Field), getTickNanoseconds(to)
	if fromTick == toTick {
		return withField(a, to), nil
	}
	storage := int64Field
	if a.Field.Width == 4 {
		storage = int32Field
	}
	ticks, err := withField(a, storage).Int64s()
	if err != nil {
		return nil, err
	}
	multiplier, divisor := max(fromTick/toTick, 1), max(toTick/fromTick, 1)
	limit := int64(math.MaxInt64) >> (64 - 8*to.Width) / multiplier
	converted := arrowipc.Allocate(a.Len * to.Width)
	for i, value := range ticks {
		if quotient := value / divisor; quotient*divisor == value && quotient <= limit && quotient >= -limit {
			arrowipc.PutInt(converted, to.Width, i, quotient*multiplier)
		} else if !masked.skips(a, i) {
			return nil, newValueError(fmt.Sprintf("%d of the type %s", value, a.Field), to)
		}
	}
	return newFixed(to, a, converted), nil
}

// maxScaleChange is twice the digits of the widest decimal. No value but zero survives more.
const maxScaleChange = 2 * 76

// planDecimals converts between decimals, or a decimal and an integer. It returns nil if
// their scales are too far apart.
func planDecimals(from, to *arrowipc.Field) step {
	scaleChange := getScale(to) - getScale(from)
	if max(scaleChange, -scaleChange) > maxScaleChange {
		return nil
	}
	factor := raiseTen(max(scaleChange, -scaleChange))
	lowest, limit := getUnscaledRange(to)
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*to.Width))
	return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
		converted := arrowipc.Allocate(a.Len * to.Width)
		var value, result, remainder big.Int
		for i := range a.Len {
			if masked.skips(a, i) {
				continue
			}
			if readUnscaled(&value, a, i); scaleChange >= 0 {
				result.Mul(&value, factor)
			} else {
				result.QuoRem(&value, factor, &remainder)
			}
			if remainder.Sign() != 0 || result.Cmp(lowest) < 0 || result.Cmp(limit) >= 0 {
				return nil, newValueError(fmt.Sprintf("%se%d", &value, -getScale(from)), to)
			}
			slices.Reverse(result.Mod(&result, modulus).FillBytes(converted[i*to.Width:][:to.Width]))
		}
		return newFixed(to, a, converted), nil
	}
}

func raiseTen(exponent int64) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(exponent), nil)
}

func getScale(f *arrowipc.Field) int64 {
	if f.IsInteger() {
		return 0
	}
	return int64(f.Type.Params[1])
}

// getUnscaledRange returns the range [lowest, limit) of the integers that f stores.
func getUnscaledRange(f *arrowipc.Field) (lowest, limit *big.Int) {
	if !f.IsInteger() {
		limit = raiseTen(int64(f.Type.Params[0]))
		return new(big.Int).Sub(big.NewInt(1), limit), limit
	}
	if !isSigned(f) {
		return new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(8*f.Width))
	}
	limit = new(big.Int).Lsh(big.NewInt(1), uint(8*f.Width-1))
	return new(big.Int).Neg(limit), limit
}

// readUnscaled sets value to the little-endian integer i of a.
func readUnscaled(value *big.Int, a *arrowipc.Array, i int) {
	var buffer [32]byte
	digits := buffer[:copy(buffer[:], a.Bytes(i))]
	slices.Reverse(digits)
	negative := digits[0] >= 0x80 && (!a.Field.IsInteger() || isSigned(a.Field))
	for n := 0; negative && n < len(digits); n++ {
		digits[n] = ^digits[n]
	}
	if value.SetBytes(digits); negative {
		value.Not(value)
	}
}
