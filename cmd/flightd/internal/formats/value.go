package formats

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
)

// resolve looks through dictionaries, extensions and run-end encoding to the
// array that holds row i. It returns nil for a null.
func resolve(a arrow.Array, i int) (arrow.Array, int) {
	for {
		switch v := a.(type) {
		case *array.Null:
			return nil, 0
		case array.ExtensionArray:
			a = v.Storage()
			continue
		case *array.RunEndEncoded:
			a, i = v.Values(), v.GetPhysicalIndex(i)
			continue
		}
		if a.IsNull(i) {
			return nil, 0
		}
		d, ok := a.(*array.Dictionary)
		if !ok {
			return a, i
		}
		a, i = d.Dictionary(), d.GetValueIndex(i)
	}
}

// valueType is the type of the arrays that resolve returns.
func valueType(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return valueType(t.ValueType)
	case *arrow.RunEndEncodedType:
		return valueType(t.Encoded())
	case arrow.ExtensionType:
		return valueType(t.StorageType())
	}
	return t
}

// listRange returns which of a list array's values make up row i.
func listRange(a array.ListLike, i int) (start, end int) {
	from, to := a.ValueOffsets(i)
	return int(from), int(to)
}

// Display spells row i of a for people, in about limit bytes at most. The
// result may hold control characters.
func Display(a arrow.Array, i, limit int) (text string, null bool) {
	if a, i = resolve(a, i); a == nil {
		return "", true
	}
	if s, ok := a.(interface{ Value(int) string }); ok {
		return s.Value(i)[:min(len(s.Value(i)), limit)], false
	}
	switch a.(type) {
	case array.ListLike, *array.Struct:
		return string(appendJSON(nil, a, i, limit)), false
	}
	out, _ := appendScalar(nil, a, i)
	return string(out[:min(len(out), limit)]), false
}

// appendScalar spells a resolved value exactly, and reports whether the
// spelling is a JSON literal. Arrow's ValueStr rounds decimals and half floats.
func appendScalar(dst []byte, a arrow.Array, i int) (_ []byte, literal bool) {
	switch a := a.(type) {
	case *array.Int64:
		return strconv.AppendInt(dst, a.Value(i), 10), true
	case *array.Float64:
		return appendFloat(dst, a.Value(i), 64), true
	case *array.Float32:
		return appendFloat(dst, float64(a.Value(i)), 32), true
	case *array.Float16:
		return appendFloat(dst, halfToFloat(a.Value(i).Uint16()), 32), true
	case *array.Decimal128:
		return appendDecimal(dst, a.Value(i).BigInt(), a.DataType()), true
	case *array.Decimal256:
		return appendDecimal(dst, a.Value(i).BigInt(), a.DataType()), true
	case *array.Date32:
		return time.Unix(int64(a.Value(i))*86400, 0).UTC().AppendFormat(dst, time.DateOnly), false
	case *array.Date64:
		return time.UnixMilli(int64(a.Value(i))).UTC().AppendFormat(dst, time.DateOnly), false
	case *array.Time32:
		return instant(int64(a.Value(i)), a.DataType()).AppendFormat(dst, clockLayout), false
	case *array.Time64:
		return instant(int64(a.Value(i)), a.DataType()).AppendFormat(dst, clockLayout), false
	case *array.Timestamp:
		dst = instant(int64(a.Value(i)), a.DataType()).AppendFormat(dst, time.DateOnly+"T"+clockLayout)
		if a.DataType().(*arrow.TimestampType).TimeZone != "" {
			dst = append(dst, 'Z')
		}
		return dst, false
	case interface{ Value(int) string }:
		return append(dst, a.Value(i)...), false
	case interface{ Value(int) []byte }:
		return hex.AppendEncode(append(dst, "0x"...), a.Value(i)), false
	}
	id := a.DataType().ID()
	return append(dst, a.ValueStr(i)...), id == arrow.BOOL || arrow.IsInteger(id)
}

const clockLayout = "15:04:05.999999999"

func instant(ticks int64, t arrow.DataType) time.Time {
	tick := int64(t.(arrow.TemporalWithUnit).TimeUnit().Multiplier())
	return time.Unix(ticks/(1e9/tick), ticks%(1e9/tick)*tick).UTC()
}

// halfToFloat also converts subnormals, which Arrow Go v15 gets wrong.
func halfToFloat(bits uint16) float64 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	var f float64
	switch {
	case exponent == 0:
		f = math.Ldexp(fraction, -24)
	case exponent < 31:
		f = math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		f = math.Inf(1)
	default:
		return math.NaN()
	}
	return math.Copysign(f, 1-float64(bits>>15)*2)
}

// appendFloat writes the shortest digits that read back as f, and as a float.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-5 || size >= 1e16):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	start := len(dst)
	if dst = strconv.AppendFloat(dst, f, 'f', -1, bits); !bytes.ContainsRune(dst[start:], '.') {
		dst = append(dst, ".0"...)
	}
	return dst
}

func appendDecimal(dst []byte, n *big.Int, t arrow.DataType) []byte {
	scale := int(t.(arrow.DecimalType).GetScale())
	if scale < 0 || scale > 100 {
		return fmt.Appendf(dst, "%de%d", n, -scale)
	}
	text, negative := strings.CutPrefix(n.String(), "-")
	if negative {
		dst = append(dst, '-')
	}
	text = strings.Repeat("0", max(0, scale+1-len(text))) + text
	if dst = append(dst, text[:len(text)-scale]...); scale > 0 {
		dst = append(append(dst, '.'), text[len(text)-scale:]...)
	}
	return dst
}

// appendJSON writes row i of a as JSON, and stops listing items once dst is
// limit bytes long. A map is a list of its entries.
func appendJSON(dst []byte, a arrow.Array, i, limit int) []byte {
	a, i = resolve(a, i)
	switch a := a.(type) {
	case nil:
		return append(dst, "null"...)
	case array.ListLike:
		dst = append(dst, '[')
		for j, end := listRange(a, i); j < end && len(dst) < limit; j++ {
			dst = append(appendJSON(dst, a.ListValues(), j, limit), ',')
		}
		return closeWith(dst, ']')
	case *array.Struct:
		dst = append(dst, '{')
		t := a.DataType().(*arrow.StructType)
		for j := range a.NumField() {
			dst = append(appendJSONString(dst, t.Field(j).Name), ':')
			dst = append(appendJSON(dst, a.Field(j), i, limit), ',')
		}
		return closeWith(dst, '}')
	}
	out, literal := appendScalar(dst, a, i)
	if literal {
		return out
	}
	return appendJSONString(out[:len(dst)], string(out[len(dst):]))
}

// closeWith ends a JSON array or object, in place of any last comma.
func closeWith(dst []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), bracket)
}

// appendJSONString leaves invalid UTF-8 as it is, for the writer to refuse.
func appendJSONString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c < ' ' || c == utf8.RuneSelf-1:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}
