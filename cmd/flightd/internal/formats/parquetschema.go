package formats

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flightd/flightd/internal/contract"
)

// arrowSchemaKey is where Arrow writers keep the types that Parquet lacks.
const arrowSchemaKey = "ARROW:schema"

// levels say which of a Parquet column's entries belong to a field. An entry
// starts a slot of the field if its repetition level is at most starts and its
// definition level is at least exists. The slot is null below present.
type levels struct{ starts, exists, present byte }

// items returns the levels of the items of a list.
func (l levels) items() levels { return levels{l.starts + 1, l.present + 1, l.present + 1} }

// A parquetField is an Arrow field, and where a Parquet file keeps it.
type parquetField struct {
	arrow.Field
	levels
	children []*parquetField
	column   int // of the field's first leaf

	// Of a leaf:
	physical    parquet.Type
	calendar    calendar
	words       bool // whether to keep its dictionary
	mayTruncate bool // whether INT96 may lose its nanoseconds
}

// parquetSchema names types as pyarrow does, by Parquet's rules for lists and
// maps, those of its older writers included.
type parquetSchema struct {
	elements    map[*parquet.Column]*format.SchemaElement
	spark       sparkFile
	int96       arrow.DataType
	mayTruncate bool // as in parquetField
}

// index pairs a column and those below it with their elements, which come in
// the same order, and returns the elements that are left.
func (p *parquetSchema) index(c *parquet.Column, elements []format.SchemaElement) []format.SchemaElement {
	p.elements[c], elements = &elements[0], elements[1:]
	for _, child := range c.Columns() {
		elements = p.index(child, elements)
	}
	return elements
}

func (p *parquetSchema) field(c *parquet.Column, at levels) *parquetField {
	if c.Repeated() {
		return listField(c.Name(), at, p.value(c, at.items()))
	}
	if c.Optional() {
		at.present++
	}
	f := p.value(c, at)
	f.Nullable = c.Optional() || f.Type.ID() == arrow.NULL
	return f
}

func listField(name string, at levels, item *parquetField) *parquetField {
	list := arrow.Field{Name: name, Type: arrow.ListOfField(item.Field)}
	return &parquetField{Field: list, levels: at, children: []*parquetField{item}, column: item.column}
}

// value is field for a column whose own repetition is accounted for.
func (p *parquetSchema) value(c *parquet.Column, at levels) *parquetField {
	f := &parquetField{Name: c.Name(), levels: at}
	switch inner := c.Columns(); {
	case c.Leaf():
		p.leaf(f, c)
	case p.wraps(c, deprecated.List), p.wraps(c, deprecated.Map) && len(inner[0].Columns()) == 1:
		repeated := inner[0]
		if len(repeated.Columns()) != 1 || repeated.Name() == "array" || repeated.Name() == c.Name()+"_tuple" || p.wraps(repeated, deprecated.List) {
			f = listField(c.Name(), at, p.value(repeated, at.items()))
		} else {
			f = listField(c.Name(), at, p.field(repeated.Columns()[0], at.items()))
		}
	case p.wraps(c, deprecated.Map) && len(inner[0].Columns()) == 2:
		entry := p.value(inner[0], at.items())
		f = listField(c.Name(), at, entry)
		f.Type = mapOf(entry.Type, false)
		entry.Type, entry.children[0].Nullable = f.Type.(*arrow.MapType).Elem(), false
	default:
		fields := make([]arrow.Field, len(inner))
		for i, child := range inner {
			f.children = append(f.children, p.field(child, at))
			fields[i] = f.children[i].Field
		}
		f.Type, f.column = arrow.StructOf(fields...), f.children[0].column
	}
	if id := p.elements[c].FieldID; id > 0 && !f.HasMetadata() {
		f.Metadata = arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(int(id))})
	}
	return f
}

// wraps reports whether a column is marked as a list or a map, and holds
// nothing but one repeated column.
func (p *parquetSchema) wraps(c *parquet.Column, kind deprecated.ConvertedType) bool {
	if len(c.Columns()) != 1 || !c.Columns()[0].Repeated() {
		return false
	}
	marked, old := c.Type().ConvertedType(), p.elements[c].ConvertedType
	return marked != nil && *marked == kind || kind == deprecated.Map && old.Valid && old.V == deprecated.MapKeyValue
}

var (
	physicalTypes = map[parquet.Kind]arrow.DataType{
		parquet.Boolean: arrow.FixedWidthTypes.Boolean, parquet.Int32: arrow.PrimitiveTypes.Int32, parquet.Int64: arrow.PrimitiveTypes.Int64,
		parquet.Float: arrow.PrimitiveTypes.Float32, parquet.Double: arrow.PrimitiveTypes.Float64, parquet.ByteArray: arrow.BinaryTypes.Binary,
	}
	timeUnits = map[time.Duration]arrow.TimeUnit{
		time.Millisecond: arrow.Millisecond, time.Microsecond: arrow.Microsecond, time.Nanosecond: arrow.Nanosecond,
	}
)

// leaf finds a column's type. One that is marked with a logical type that Arrow
// lacks, or that is not known, has its physical type.
func (p *parquetSchema) leaf(f *parquetField, c *parquet.Column) {
	f.physical, f.column = c.Type(), c.Index()
	switch kind := f.physical.Kind(); kind {
	case parquet.FixedLenByteArray:
		f.Type = &arrow.FixedSizeBinaryType{ByteWidth: f.physical.Length()}
	case parquet.Int96:
		f.Type, f.calendar, f.mayTruncate = p.int96, p.spark.int96, p.mayTruncate
	default:
		f.Type = physicalTypes[kind]
	}
	logical := f.physical.LogicalType()
	if logical == nil {
		return
	}
	switch t := logical.Value.(type) {
	case *format.NullType:
		f.Type = arrow.Null
	case *format.StringType:
		f.Type = arrow.BinaryTypes.String
	case *format.JsonType:
		f.Type, f.Metadata = arrow.BinaryTypes.String, extension("arrow.json")
	case *format.UUIDType:
		f.Metadata = extension("arrow.uuid")
	case *format.Float16Type:
		f.Type = arrow.FixedWidthTypes.Float16
	case *format.IntType:
		name := fmt.Sprint("int", t.BitWidth)
		if !t.IsSigned {
			name = "u" + name
		}
		f.Type = Types[name]
	case *format.DecimalType:
		if f.Type = (&arrow.Decimal128Type{Precision: t.Precision, Scale: t.Scale}); t.Precision > 38 {
			f.Type = &arrow.Decimal256Type{Precision: t.Precision, Scale: t.Scale}
		}
	case *format.DateType:
		f.Type, f.calendar = arrow.FixedWidthTypes.Date32, p.spark.dates
	case *format.TimeType:
		unit := timeUnits[t.Unit.Value.Duration()]
		if f.Type = (&arrow.Time64Type{Unit: unit}); unit == arrow.Millisecond {
			f.Type = &arrow.Time32Type{Unit: unit}
		}
	case *format.TimestampType:
		stamp := &arrow.TimestampType{Unit: timeUnits[t.Unit.Value.Duration()]}
		if f.Type = stamp; t.IsAdjustedToUTC {
			stamp.TimeZone, f.calendar = "UTC", p.spark.timestamps
		}
	}
}

func extension(name string) arrow.Metadata {
	return arrow.NewMetadata([]string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}, []string{name, ""})
}

// mapOf makes the map type with the given struct of key and value.
func mapOf(entry arrow.DataType, sorted bool) *arrow.MapType {
	key, value := entry.(*arrow.StructType).Field(0), entry.(*arrow.StructType).Field(1)
	t := arrow.MapOfWithMetadata(key.Type, key.Metadata, value.Type, value.Metadata)
	t.SetItemNullable(value.Nullable)
	t.KeysSorted = sorted
	return t
}

// restore gives a field back what its writer's Arrow schema says of it.
func restore(f, origin arrow.Field) arrow.Field {
	if origin.HasMetadata() {
		f.Metadata = origin.Metadata
	}
	was := valueType(origin.Type)
	switch t := f.Type.(type) {
	case *arrow.MapType:
		if was, ok := was.(*arrow.MapType); ok {
			f.Type = mapOf(restore(t.ElemField(), was.ElemField()).Type, was.KeysSorted)
		}
	case *arrow.ListType:
		switch was := was.(type) {
		case *arrow.FixedSizeListType:
			f.Type = arrow.FixedSizeListOfField(was.Len(), restore(t.ElemField(), was.ElemField()))
		case *arrow.LargeListType:
			f.Type = arrow.LargeListOfField(restore(t.ElemField(), was.ElemField()))
		case arrow.ListLikeType:
			f.Type = arrow.ListOfField(restore(t.ElemField(), was.ElemField()))
		}
	case *arrow.StructType:
		if was, ok := was.(*arrow.StructType); ok && was.NumFields() == t.NumFields() {
			fields := t.Fields()
			for i := range fields {
				fields[i] = restore(fields[i], was.Field(i))
			}
			f.Type = arrow.StructOf(fields...)
		}
	case *arrow.TimestampType:
		if was, ok := was.(*arrow.TimestampType); ok && t.TimeZone != "" && was.TimeZone != "" {
			f.Type = &arrow.TimestampType{Unit: t.Unit, TimeZone: was.TimeZone}
		}
	default:
		if slices.Contains(storedAs[t.ID()], was.ID()) {
			f.Type = was
		}
		// Parquet's dictionaries omit unused values, but a Polars Enum has them all in its metadata.
		if d, ok := origin.Type.(*arrow.DictionaryType); ok && isText(f.Type) && slices.ContainsFunc(origin.Metadata.Keys(), contract.IsEnumKey) {
			f.Type = &arrow.DictionaryType{IndexType: d.IndexType, ValueType: f.Type, Ordered: d.Ordered}
		}
	}
	return f
}

// storedAs lists, for a Parquet type, the other Arrow types written as it.
var storedAs = map[arrow.Type][]arrow.Type{
	arrow.STRING:     {arrow.LARGE_STRING},
	arrow.BINARY:     {arrow.LARGE_BINARY},
	arrow.INT64:      {arrow.DURATION},
	arrow.DECIMAL128: {arrow.DECIMAL256},
}

// storedSchema returns the Arrow schema that a file's writer had, which is only
// a hint and is nil if it cannot be used, its IPC message, and the table's metadata.
func storedSchema(m *format.FileMetaData) (origin *arrow.Schema, encoded []byte, rest arrow.Metadata) {
	var keys, values []string
	for _, kv := range m.KeyValueMetadata {
		if kv.Key != arrowSchemaKey {
			keys, values = append(keys, strings.Clone(kv.Key)), append(values, strings.Clone(kv.Value))
		} else if framed, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(kv.Value, "=")); err == nil {
			if origin, _ = DecodeSchema(framed); origin != nil {
				encoded = framed
			}
		}
	}
	if origin != nil && origin.HasMetadata() {
		return origin, encoded, origin.Metadata()
	}
	return origin, encoded, arrow.NewMetadata(keys, values)
}
