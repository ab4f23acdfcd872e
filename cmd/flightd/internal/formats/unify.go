package formats

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
)

// A syntax says how a shard got its types. Those of text were inferred from the
// values that it happens to have, and it can be read again in others.
type syntax int

const (
	typed syntax = iota
	jsonText
	delimitedText
)

// A clash is a column that has two types, and no third holds both.
type clash struct {
	column string
	a, b   arrow.DataType
}

func (c *clash) Error() string { return fmt.Sprintf("column %q is %s and %s", c.column, c.a, c.b) }

// findField returns the index of a name, looking first at the index that it is
// likely to have, which also pairs names that repeat.
func findField(fields []arrow.Field, likely int, name string) int {
	if likely < len(fields) && fields[likely].Name == name {
		return likely
	}
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
}

// unifyFields matches fields by name. One that either side lacks may be null.
func (s syntax) unifyFields(a, b []arrow.Field) ([]arrow.Field, error) {
	out, met := slices.Clone(a), make([]bool, len(a))
	for j, f := range b {
		i := findField(a, j, f.Name)
		if i < 0 {
			f.Nullable = true
			out = append(out, f)
			continue
		}
		var ok bool
		if out[i], ok = s.unifyField(a[i], f); !ok || met[i] {
			return nil, &clash{f.Name, a[i].Type, f.Type}
		}
		met[i] = true
	}
	for i := range met {
		out[i].Nullable = out[i].Nullable || !met[i]
	}
	return out, nil
}

func (s syntax) unifyField(a, b arrow.Field) (_ arrow.Field, ok bool) {
	if a.Type.ID() == arrow.NULL && b.HasMetadata() {
		a.Metadata = b.Metadata
	}
	a.Nullable = a.Nullable || b.Nullable
	if a.Type = s.unify(a.Type, b.Type); a.Type == nil && s == delimitedText {
		a.Type = arrow.BinaryTypes.String
	}
	return a, a.Type != nil
}

// unify returns a type for the values of a and b, or nil. Where it may not hold
// them all, as with int64 and float64, the conversion refuses those that would change.
func (s syntax) unify(a, b arrow.DataType) arrow.DataType {
	x, aIsDictionary := a.(*arrow.DictionaryType)
	y, bIsDictionary := b.(*arrow.DictionaryType)
	switch {
	case b.ID() == arrow.NULL || arrow.TypeEqual(a, b):
		return a
	case a.ID() == arrow.NULL:
		return b
	case aIsDictionary && bIsDictionary && x.Ordered == y.Ordered:
		indices, values := s.unify(x.IndexType, y.IndexType), s.unify(x.ValueType, y.ValueType)
		if indices == nil || values == nil {
			return nil
		}
		return &arrow.DictionaryType{IndexType: indices, ValueType: values, Ordered: x.Ordered}
	case aIsDictionary:
		return s.unify(x.ValueType, b)
	case bIsDictionary:
		return s.unify(a, y.ValueType)
	case arrow.IsNested(a.ID()) || arrow.IsNested(b.ID()):
		return s.unifyNested(a, b)
	}
	if t := s.widen(a, b); t != nil {
		return t
	}
	return s.widen(b, a)
}

func (s syntax) unifyNested(a, b arrow.DataType) arrow.DataType {
	if a.ID() == arrow.STRUCT && b.ID() == arrow.STRUCT {
		fields, err := s.unifyFields(a.(*arrow.StructType).Fields(), b.(*arrow.StructType).Fields())
		if err != nil {
			return nil
		}
		return arrow.StructOf(fields...)
	}
	x, aIsList := a.(arrow.ListLikeType)
	y, bIsList := b.(arrow.ListLikeType)
	if !aIsList || !bIsList {
		return nil
	}
	item, ok := s.unifyField(x.ElemField(), y.ElemField())
	both := func(ids ...arrow.Type) bool { return slices.Contains(ids, a.ID()) && slices.Contains(ids, b.ID()) }
	switch {
	case !ok:
	case both(arrow.MAP):
		return mapOf(item.Type, false)
	case both(arrow.LIST):
		return arrow.ListOfField(item)
	case both(arrow.LIST, arrow.LARGE_LIST):
		return arrow.LargeListOfField(item)
	case both(arrow.FIXED_SIZE_LIST) && a.(*arrow.FixedSizeListType).Len() == b.(*arrow.FixedSizeListType).Len():
		return arrow.FixedSizeListOfField(a.(*arrow.FixedSizeListType).Len(), item)
	}
	return nil
}

// widen is unify for flat types, if a is the lesser.
func (s syntax) widen(a, b arrow.DataType) arrow.DataType {
	bits := func(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() }
	switch from, to := a.ID(), b.ID(); {
	case from == arrow.STRING && to == arrow.LARGE_STRING, from == arrow.BINARY && to == arrow.LARGE_BINARY,
		s != typed && from == arrow.INT64 && to == arrow.UINT64,
		s != typed && from == arrow.DATE32 && to == arrow.TIMESTAMP && b.(*arrow.TimestampType).TimeZone == "":
		return b
	case arrow.IsUnsignedInteger(from) && arrow.IsSignedInteger(to):
		return Types[fmt.Sprint("int", max(2*bits(a), bits(b)))]
	case arrow.IsInteger(from) && arrow.IsInteger(to):
		if arrow.IsSignedInteger(from) == arrow.IsSignedInteger(to) && bits(a) < bits(b) {
			return b
		}
	case (arrow.IsInteger(from) || from == arrow.FLOAT32) && (to == arrow.FLOAT32 || to == arrow.FLOAT64):
		return arrow.PrimitiveTypes.Float64
	case from == arrow.TIMESTAMP && to == arrow.TIMESTAMP:
		if x, y := a.(*arrow.TimestampType), b.(*arrow.TimestampType); x.TimeZone == y.TimeZone && x.Unit < y.Unit {
			return b
		}
	case arrow.IsDecimal(from) && arrow.IsDecimal(to):
		x, y := a.(arrow.DecimalType), b.(arrow.DecimalType)
		scale := max(x.GetScale(), y.GetScale())
		digits := scale + max(x.GetPrecision()-x.GetScale(), y.GetPrecision()-y.GetScale())
		if digits <= 38 && from == arrow.DECIMAL128 && to == arrow.DECIMAL128 {
			return &arrow.Decimal128Type{Precision: digits, Scale: scale}
		} else if digits <= 76 {
			return &arrow.Decimal256Type{Precision: digits, Scale: scale}
		}
	}
	return nil
}
