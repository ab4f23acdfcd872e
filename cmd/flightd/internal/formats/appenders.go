package formats

import (
	"math"
	"math/big"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/decimal128"
	"github.com/apache/arrow/go/v15/arrow/decimal256"
	"github.com/apache/arrow/go/v15/arrow/float16"
)

// newTableTypeAppender is newAppender for the types that are never inferred,
// which text takes only from an existing table.
func newTableTypeAppender(b array.Builder, mark byte, r reading) appender {
	switch b := b.(type) {
	case *array.NullBuilder:
		return func(string) bool { return false }
	case *array.BinaryBuilder:
		return func(s string) bool { b.AppendString(s); return true }
	case *array.Decimal128Builder:
		return newDecimalAppender(b.Type(), mark, func(n *big.Int) { b.Append(decimal128.FromBigInt(n)) })
	case *array.Decimal256Builder:
		return newDecimalAppender(b.Type(), mark, func(n *big.Int) { b.Append(decimal256.FromBigInt(n)) })
	case *array.Date64Builder:
		return func(s string) bool {
			m, ok := parseMoment(s, r != asMonthFirst)
			b.Append(arrow.Date64(m.UnixMilli()))
			return ok && !m.timed
		}
	case *array.Float16Builder:
		return func(s string) bool {
			n, ok := parseNumber(s, mark)
			value, err := strconv.ParseFloat(n.text, 64)
			bits := roundToHalf(value)
			b.Append(float16.FromBits(bits))
			// As for wider floats, only a fraction may be rounded.
			rounded := halfToFloat(bits)
			return ok && err == nil && (rounded == value || !n.whole && !math.IsInf(rounded, 0))
		}
	}
	return nil
}

// isVerbatim reports whether a column of type t takes a field's text as it is.
func isVerbatim(t arrow.DataType) bool {
	_, ok := t.(arrow.BinaryDataType)
	return ok
}

// newDecimalAppender rejects a value that needs rounding or more digits than t has.
func newDecimalAppender(t arrow.DataType, mark byte, add func(*big.Int)) appender {
	decimal := t.(arrow.DecimalType)
	factor, isValid := new(big.Rat).SetString("1e" + strconv.Itoa(int(decimal.GetScale())))
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimal.GetPrecision())), nil)
	return func(s string) bool {
		n, ok := parseNumber(s, mark)
		// The range of float64 bounds the exponent, and with it the cost of the exact value.
		if approximate, err := strconv.ParseFloat(n.text, 64); !ok || !isValid || err != nil || approximate == 0 && significant(n.text) != "" {
			return false
		}
		value, ok := new(big.Rat).SetString(n.text)
		if !ok || !value.Mul(value, factor).IsInt() || value.Num().CmpAbs(limit) >= 0 {
			return false
		}
		add(value.Num())
		return true
	}
}

// roundToHalf rounds to the nearest float16. Arrow Go v15 truncates.
func roundToHalf(value float64) uint16 {
	sign, magnitude := uint16(math.Float64bits(value)>>48)&0x8000, math.Abs(value)
	switch {
	case math.IsNaN(value):
		return 0x7e00
	case magnitude >= 1<<16:
		return sign | 0x7c00
	}
	exponent := max(math.Ilogb(magnitude), -14)
	// The implicit leading bit, and any carry from rounding, add to the exponent field.
	return sign | (uint16(exponent+14)<<10 + uint16(math.RoundToEven(math.Ldexp(magnitude, 10-exponent))))
}

// removeDictionaries returns the type in which text is read for a column of type t.
// The table's categories and their order then apply when the values are written.
func removeDictionaries(t arrow.DataType) arrow.DataType {
	convertField := func(f arrow.Field) arrow.Field {
		f.Type = removeDictionaries(f.Type)
		return f
	}
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return removeDictionaries(t.ValueType)
	case *arrow.ListType:
		return arrow.ListOfField(convertField(t.ElemField()))
	case *arrow.LargeListType:
		return arrow.LargeListOfField(convertField(t.ElemField()))
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), convertField(t.ElemField()))
	case *arrow.StructType:
		fields := t.Fields()
		for i, f := range fields {
			fields[i] = convertField(f)
		}
		return arrow.StructOf(fields...)
	}
	return t
}
