package arrowipc

import (
	"bytes"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/fault"
)

// NewSchema converts a schema of Arrow Go.
func NewSchema(s *arrow.Schema) (*Schema, error) {
	var stream bytes.Buffer
	if err := ipc.NewWriter(&stream, ipc.WithSchema(s)).Close(); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	header, _, _, err := Unframe(stream.Bytes())
	if err != nil {
		return nil, err
	}
	return ParseSchema(header, Limits{})
}

// Arrow converts s to a schema of Arrow Go.
func (s *Schema) Arrow() (*arrow.Schema, error) {
	if err := knownToArrowGo(s.Fields); err != nil {
		return nil, err
	}
	reader, err := ipc.NewReader(bytes.NewReader(s.Framed()))
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	defer reader.Release()
	return reader.Schema(), nil
}

func knownToArrowGo(fields []*Field) error {
	for _, f := range fields {
		if f.Dictionary != nil {
			f = f.Dictionary
		}
		if f.Type.ID == TypeDecimal && f.Width < 16 {
			return fault.Invalid.Errorf("field %.64q has the type decimal%d, which Arrow Go v15 lacks", f.Name, 8*f.Width)
		}
		if err := knownToArrowGo(f.Children); err != nil {
			return err
		}
	}
	return nil
}

// Record returns a view of b for Arrow Go. schema is b.Schema.Arrow's.
func (b *Batch) Record(schema *arrow.Schema) arrow.Record {
	columns := make([]arrow.Array, len(b.Columns))
	for i, column := range b.Columns {
		columns[i] = column.Arrow(schema.Field(i).Type)
	}
	return array.NewRecord(schema, columns, int64(b.Rows))
}

// Arrow returns a view of a for Arrow Go, which need not be released.
func (a *Array) Arrow(t arrow.DataType) arrow.Array { return array.MakeFromData(a.rebased().data(t)) }

// rebased returns the same values with no Offset, offsets from zero, and no
// unused children. Arrow Go v15's IPC writer garbles or refuses other shapes.
func (a *Array) rebased() *Array {
	var l layout
	if l.add(a, 0, a.Len) != nil {
		return a // list views that overflow their offsets once unshared
	}
	return l.next(a)
}

func (a *Array) data(t arrow.DataType) *array.Data {
	storage := t
	if extension, ok := t.(arrow.ExtensionType); ok {
		storage = extension.StorageType()
	}
	var buffers []*memory.Buffer
	if !a.Field.Layout.hasValidity() {
		buffers = append(buffers, nil) // Arrow Go has a place for it in every layout
	}
	for i, buffer := range a.Buffers {
		switch layout := a.Field.Layout; {
		case i == 0 && layout.hasValidity() && len(buffer) == 0:
			buffers = append(buffers, nil)
		case i == 1 && a.Offset+a.Len == 0 && (layout == Binary || layout == List):
			buffers = append(buffers, memory.NewBufferBytes(allocate(a.Field.Width)))
		default:
			buffers = append(buffers, memory.NewBufferBytes(buffer))
		}
	}
	if dictionary, ok := storage.(*arrow.DictionaryType); ok {
		return array.NewDataWithDictionary(t, a.Len, buffers, a.Nulls(), a.Offset, a.Dictionary.rebased().data(dictionary.ValueType))
	}
	children := make([]arrow.ArrayData, len(a.Children))
	for i, child := range a.Children {
		children[i] = child.data(storage.(arrow.NestedType).Fields()[i].Type)
	}
	return array.NewData(t, a.Len, buffers, children, a.Nulls(), a.Offset)
}

// Importer makes views of Arrow Go's records. It gives a dictionary that
// several records share the same view, so that an Encoder sends it once.
type Importer struct {
	schema       *Schema
	arrow        *arrow.Schema
	dictionaries map[*Field]imported
}

type imported struct {
	from arrow.ArrayData
	view *Array
}

// NewImporter returns an importer of records with a schema.
func NewImporter(s *arrow.Schema) (*Importer, error) {
	schema, err := NewSchema(s)
	return &Importer{schema, s, map[*Field]imported{}}, err
}

// Schema is that of the batches.
func (m *Importer) Schema() *Schema { return m.schema }

// Batch returns a view of r, which is valid until r is released.
func (m *Importer) Batch(r arrow.Record) (*Batch, error) {
	if !slices.EqualFunc(r.Schema().Fields(), m.arrow.Fields(), func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }) {
		return nil, fault.Invalid.Wrap(errors.New("the record's schema is not the stream's"))
	}
	b := &Batch{Schema: m.schema, Rows: int(r.NumRows())}
	for i, column := range r.Columns() {
		b.Columns = append(b.Columns, m.view(m.schema.Fields[i], column.Data()).Slice(0, b.Rows))
	}
	return b, nil
}

// ViewColumn returns a view of an array that has the type of a column.
func (m *Importer) ViewColumn(column int, a arrow.Array) *Array {
	return m.view(m.schema.Fields[column], a.Data())
}

func (m *Importer) view(f *Field, data arrow.ArrayData) *Array {
	buffers := data.Buffers()
	if !f.Layout.hasValidity() && len(buffers) > 0 {
		buffers = buffers[1:]
	}
	count := bufferCounts[f.Layout]
	if f.Layout == View {
		count = max(count, len(buffers))
	}
	a := &Array{Field: f, Offset: data.Offset(), Len: data.Len(), Buffers: make([][]byte, count)}
	for i, buffer := range buffers[:min(count, len(buffers))] {
		if buffer != nil && (i > 0 || !f.Layout.hasValidity() || data.NullN() != 0) {
			a.Buffers[i] = buffer.Bytes()
		}
	}
	for i, child := range f.Children {
		a.Children = append(a.Children, m.view(child, data.Children()[i]))
	}
	if f.Dictionary != nil {
		if values := data.Dictionary(); m.dictionaries[f].from != values {
			m.dictionaries[f] = imported{values, m.view(f.Dictionary, values)}
		}
		a.Dictionary = m.dictionaries[f].view
	}
	return a
}
