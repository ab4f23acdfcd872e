package formats

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/fault"
)

// Types holds the types that a user can give a column of text, by name.
var Types = map[string]arrow.DataType{
	"text": arrow.BinaryTypes.String, "bool": arrow.FixedWidthTypes.Boolean,
	"int8": arrow.PrimitiveTypes.Int8, "int16": arrow.PrimitiveTypes.Int16,
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"uint8": arrow.PrimitiveTypes.Uint8, "uint16": arrow.PrimitiveTypes.Uint16,
	"uint32": arrow.PrimitiveTypes.Uint32, "uint64": arrow.PrimitiveTypes.Uint64,
	"float32": arrow.PrimitiveTypes.Float32, "float64": arrow.PrimitiveTypes.Float64,
	"date":        arrow.FixedWidthTypes.Date32,
	"timestamp":   &arrow.TimestampType{Unit: arrow.Microsecond},
	"timestamptz": &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
}

func isText(t arrow.DataType) bool {
	binary, ok := t.(arrow.BinaryDataType)
	return ok && binary.IsUtf8()
}

// An appender converts text and adds it to a column. It reports false if the
// column's type cannot hold the value.
type appender func(string) bool

// newAppender returns nil for a type that text does not convert to.
func newAppender(b array.Builder, r reading) appender {
	mark := byte('.')
	if r == asComma {
		mark = ','
	}
	switch b := b.(type) {
	case interface{ Append(string) }:
		return func(s string) bool { b.Append(s); return true }
	case *array.BooleanBuilder:
		return func(s string) bool {
			v, ok := parseBoolean(s)
			b.Append(v)
			return ok
		}
	case *array.Int8Builder:
		return integers(b.Append, mark, strconv.ParseInt, 8)
	case *array.Int16Builder:
		return integers(b.Append, mark, strconv.ParseInt, 16)
	case *array.Int32Builder:
		return integers(b.Append, mark, strconv.ParseInt, 32)
	case *array.Int64Builder:
		return integers(b.Append, mark, strconv.ParseInt, 64)
	case *array.Uint8Builder:
		return integers(b.Append, mark, strconv.ParseUint, 8)
	case *array.Uint16Builder:
		return integers(b.Append, mark, strconv.ParseUint, 16)
	case *array.Uint32Builder:
		return integers(b.Append, mark, strconv.ParseUint, 32)
	case *array.Uint64Builder:
		return integers(b.Append, mark, strconv.ParseUint, 64)
	case *array.Float32Builder:
		return floats(b.Append, mark, 32)
	case *array.Float64Builder:
		return floats(b.Append, mark, 64)
	case *array.Date32Builder:
		return func(s string) bool {
			m, ok := parseMoment(s, r != asMonthFirst)
			b.Append(arrow.Date32(m.Unix() / 86400))
			return ok && !m.zoned && m.Equal(m.Truncate(24*time.Hour))
		}
	case *array.TimestampBuilder:
		t := b.Type().(*arrow.TimestampType)
		tick := int64(t.Unit.Multiplier())
		return func(s string) bool {
			m, ok := parseMoment(s, r != asMonthFirst)
			nanos := int64(m.Nanosecond())
			b.Append(arrow.Timestamp(m.Unix()*(1e9/tick) + nanos/tick))
			return ok && m.zoned == (t.TimeZone != "") && nanos%tick == 0 && (tick > 1 || m.fitsNanoseconds())
		}
	}
	return newTableTypeAppender(b, mark, r)
}

func integers[T arrow.IntType | arrow.UintType, W int64 | uint64](add func(T), mark byte, parse func(string, int, int) (W, error), bits int) appender {
	return func(s string) bool {
		v, err := parse(s, 10, bits)
		if err != nil {
			n, ok := parseNumber(s, mark)
			if ok {
				s, ok = n.integer()
			}
			if v, err = parse(s, 10, bits); !ok || err != nil {
				return false
			}
		}
		add(T(v))
		return true
	}
}

func floats[T float32 | float64](add func(T), mark byte, bits int) appender {
	return func(s string) bool {
		n, ok := parseNumber(s, mark)
		v, err := strconv.ParseFloat(n.text, bits)
		add(T(v))
		// A fraction is rounded by nature, but an integer may be an id.
		return ok && err == nil && (!n.whole || math.Abs(v) < 1<<24 || strconv.FormatFloat(v, 'f', 0, 64) == n.text)
	}
}

// A target is a column of the table that a text file becomes.
type target struct {
	arrow.Field      // Type is nil until it is given or inferred
	source      int  // which of the file's columns fills it
	ids         bool // as in ReadOptions.Keys
}

// targets lays out the table for a file with the given columns, applying the
// options Keys, Like, Hints and Types. Columns without names match by position.
func (o *ReadOptions) targets(names []string, named bool) ([]target, error) {
	out := make([]target, len(names))
	for i, name := range names {
		out[i] = target{Name: name, Nullable: true, source: i}
	}
	if o.Keys != nil {
		for i, t := range o.Keys(names) {
			out[i].Type, out[i].Nullable, out[i].ids = t, false, t == nil
		}
	}
	if o.Like != nil {
		mismatch := fault.Invalid.Errorf("the file has the columns %.300q, but the table has %.300q",
			strings.Join(names, ", "), strings.Join(ColumnNames(o.Like), ", "))
		expected := o.listExpectedFields(names)
		if len(names) != len(expected) {
			return nil, mismatch
		}
		used := make([]bool, len(names))
		for i, f := range expected {
			if out[i].Field = f; named {
				out[i].source = FindColumn(names, f.Name)
			}
			if out[i].source < 0 || used[out[i].source] {
				return nil, mismatch
			}
			used[out[i].source] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Types)) {
		i := FindColumn(names, name)
		if i >= 0 {
			out[slices.IndexFunc(out, func(t target) bool { return t.source == i })].Type = o.Types[name]
		} else if !o.partial {
			return nil, fault.Invalid.Errorf("%s names the column %q, but the file has %.300q", o.formatTypeName(), name, strings.Join(names, ", "))
		}
	}
	for i, t := range out {
		out[i].Type = removeDictionaries(cmp.Or(t.Type, typeIn(o.Hints, t.Name), typeIn(o.unified, t.Name)))
	}
	return out, nil
}

func schemaOf(targets []target) *arrow.Schema {
	fields := make([]arrow.Field, len(targets))
	for i, t := range targets {
		fields[i] = t.Field
	}
	return arrow.NewSchema(fields, nil)
}
