package formats

import (
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/util"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flightd/flightd/internal/arrowipc"
)

const rowGroupBytes = 64 << 20

// parquetWriter writes each Arrow type as the nearest that Parquet has. The real
// schema goes into the file's metadata, from which Arrow readers restore it.
type parquetWriter struct {
	file     *parquet.GenericWriter[any]
	schema   *arrow.Schema
	values   [][]parquet.Value // of one column's leaves, for a few rows
	buffered int64
}

// An orderedGroup keeps the order of its fields, which parquet.Group sorts.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

type namedNode struct {
	parquet.Node
	name string
}

func (n namedNode) Name() string                      { return n.name }
func (n namedNode) Value(reflect.Value) reflect.Value { return reflect.Value{} } // only for writing Go structs

// A markedType has a logical type for which the library has no constructor.
type markedType struct {
	parquet.Type
	logical format.LogicalType
}

func (t *markedType) LogicalType() *format.LogicalType { return &t.logical }

// isOptional reports whether a field is written with room for nulls. Those of
// a dictionary may be among its values.
func isOptional(f arrow.Field) bool {
	return f.Nullable || f.Type.ID() == arrow.DICTIONARY || f.Type.ID() == arrow.NULL
}

// A parquetLayout turns Arrow fields into Parquet's nodes.
type parquetLayout struct {
	options []parquet.WriterOption
}

func (l *parquetLayout) group(fields []arrow.Field, path []string) (parquet.Node, error) {
	var g orderedGroup
	for _, f := range fields {
		node, err := l.field(f, append(slices.Clip(path), f.Name))
		if err != nil && path == nil {
			err = fmt.Errorf("cannot hold column %q: %w; write .arrow instead, or choose --columns", f.Name, err)
		}
		if err != nil {
			return nil, err
		}
		g.fields = append(g.fields, namedNode{node, f.Name})
	}
	return g, nil
}

func (l *parquetLayout) field(f arrow.Field, path []string) (node parquet.Node, err error) {
	if d, ok := f.Type.(*arrow.DictionaryType); ok && d.Ordered {
		return nil, fmt.Errorf("the order of %s would be lost", d)
	}
	if f.Type.ID() == arrow.RUN_END_ENCODED {
		return nil, fmt.Errorf("it has no %s", f.Type)
	}
	switch t := valueType(f.Type).(type) {
	case *arrow.MapType:
		var key, value parquet.Node
		if key, err = l.field(t.KeyField(), append(slices.Clip(path), "key_value", "key")); err == nil {
			value, err = l.field(t.ItemField(), append(slices.Clip(path), "key_value", "value"))
		}
		node = parquet.Map(key, value)
	case arrow.ListLikeType:
		node, err = l.field(t.ElemField(), append(slices.Clip(path), "list", "element"))
		node = parquet.List(node)
	case *arrow.StructType:
		if node, err = l.group(t.Fields(), path); t.NumFields() == 0 {
			err = fmt.Errorf("it has no struct without fields")
		}
	default:
		if node = leafNode(storedType(t)); node == nil {
			return nil, fmt.Errorf("it has no %s", t)
		}
		if t.ID() == arrow.FLOAT16 { // the library would order them as bytes
			l.options = append(l.options, parquet.SkipPageBounds(path...))
		}
		if t.ID() != arrow.BOOL && t.ID() != arrow.NULL {
			node = parquet.Encoded(node, &parquet.RLEDictionary)
		}
	}
	if isOptional(f) {
		node = parquet.Optional(node)
	}
	return node, err
}

// storedType returns the flat type to write in place of t.
func storedType(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.DurationType:
		return arrow.PrimitiveTypes.Int64
	case *arrow.Date64Type:
		return arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		return arrow.FixedWidthTypes.Time32ms
	case *arrow.TimestampType:
		return &arrow.TimestampType{Unit: max(t.Unit, arrow.Millisecond), TimeZone: t.TimeZone}
	}
	return t
}

var parquetUnits = map[arrow.TimeUnit]parquet.TimeUnit{
	arrow.Millisecond: parquet.Millisecond, arrow.Microsecond: parquet.Microsecond, arrow.Nanosecond: parquet.Nanosecond,
}

// leafNode returns nil for a type that Parquet lacks.
func leafNode(t arrow.DataType) parquet.Node {
	switch t := t.(type) {
	case *arrow.NullType:
		return parquet.Leaf(&markedType{parquet.Int32Type, format.LogicalType{Value: new(format.NullType)}})
	case *arrow.BooleanType:
		return parquet.Leaf(parquet.BooleanType)
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		return parquet.Int(t.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		return parquet.Uint(t.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Float16Type:
		return parquet.Leaf(&markedType{parquet.FixedLenByteArrayType(2), format.LogicalType{Value: new(format.Float16Type)}})
	case *arrow.Float32Type:
		return parquet.Leaf(parquet.FloatType)
	case *arrow.Float64Type:
		return parquet.Leaf(parquet.DoubleType)
	case arrow.DecimalType:
		if t.GetScale() >= 0 && t.GetScale() <= t.GetPrecision() {
			return parquet.Decimal(int(t.GetScale()), int(t.GetPrecision()), parquet.FixedLenByteArrayType(decimalBytes(t)))
		}
	case *arrow.Date32Type:
		return parquet.Date()
	case *arrow.Time32Type:
		return parquet.Time(parquet.Millisecond)
	case *arrow.Time64Type:
		return parquet.Time(parquetUnits[t.Unit])
	case *arrow.TimestampType:
		return parquet.TimestampAdjusted(parquetUnits[t.Unit], t.TimeZone != "")
	case *arrow.FixedSizeBinaryType:
		return parquet.Leaf(parquet.FixedLenByteArrayType(t.ByteWidth))
	case arrow.BinaryDataType:
		if t.IsUtf8() {
			return parquet.String()
		}
		return parquet.Leaf(parquet.ByteArrayType)
	}
	return nil
}

func writeParquet(w io.Writer, schema *arrow.Schema) (_ TableWriter, err error) {
	defer recoverParquet(&err)
	stored, err := arrowipc.NewSchema(schema)
	if err != nil {
		return nil, err
	}
	l := parquetLayout{[]parquet.WriterOption{
		parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(1), parquet.DictionaryMaxBytes(1 << 20),
	}}
	root, err := l.group(schema.Fields(), nil)
	if err != nil {
		return nil, err
	}
	p := &parquetWriter{file: parquet.NewGenericWriter[any](w, append(l.options, parquet.NewSchema("schema", root))...), schema: schema}
	for i, key := range schema.Metadata().Keys() {
		p.file.SetKeyValueMetadata(key, schema.Metadata().Values()[i])
	}
	p.file.SetKeyValueMetadata(arrowSchemaKey, base64.StdEncoding.EncodeToString(stored.Framed()))
	return p, nil
}

func (p *parquetWriter) Write(rec arrow.Record) (err error) {
	defer recoverParquet(&err)
	if p.buffered > rowGroupBytes {
		if err := p.file.Flush(); err != nil {
			return err
		}
		p.buffered = 0
	}
	p.buffered += util.TotalRecordSize(rec)
	writers := p.file.ColumnWriters()
	s := shredder{values: p.values}
	for i, column := range rec.Columns() {
		s.first, s.leaves = s.first+s.leaves, 0
		if err := s.write(column, isOptional(p.schema.Field(i)), writers[s.first:]); err != nil {
			return fmt.Errorf("column %q: %w", rec.ColumnName(i), err)
		}
	}
	p.values = s.values
	return nil
}

func (p *parquetWriter) Close() (err error) {
	defer recoverParquet(&err)
	return p.file.Close()
}
