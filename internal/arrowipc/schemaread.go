package arrowipc

import (
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/fault"
)

// schemaReader parses a Schema table. Dictionaries are numbered again in the
// order of their fields, so that equal schemas have equal ids.
type schemaReader struct {
	limits Limits
	fields int
	// budget bounds what is copied out: tables and strings may be shared, so a
	// small header can describe a huge schema.
	budget    int
	bigEndian bool
	version   int64
	// ids maps each id in the stream to ours. Fields may share a dictionary.
	ids  map[int64][]int64
	next int64
}

// ParseSchema validates an IPC Schema message. The result does not view header.
func ParseSchema(header []byte, limits Limits) (*Schema, error) {
	s, _, err := parseSchema(header, limits)
	return s, err
}

func parseSchema(header []byte, limits Limits) (s *Schema, r *schemaReader, err error) {
	r = &schemaReader{limits: limits.withDefaults(), budget: 8*len(header) + 1<<20, ids: map[int64][]int64{}}
	err = parse(func() error {
		e, err := readEnvelope(header)
		if err != nil {
			return err
		}
		if e.kind != SchemaMessage {
			return errors.New("an IPC stream must start with its schema")
		}
		r.version, r.bigEndian = e.version, e.header.int(0, 2, 0) != 0
		fields, err := r.readFields(e.header, 1, 1)
		if err != nil {
			return err
		}
		s = SchemaOf(r.readMetadata(e.header, 2), fields...)
		return r.overspent()
	})
	if err != nil {
		return nil, nil, fault.Invalid.Wrap(err)
	}
	return s, r, nil
}

func (r *schemaReader) overspent() error {
	if r.budget < 0 {
		return errors.New("the schema's names and metadata are many times the size of its message")
	}
	return nil
}

func (r *schemaReader) text(t table, field int) string {
	data := t.vector(field, 1)
	if r.budget -= 4 + len(data); r.budget < 0 {
		return ""
	}
	return string(data)
}

func (r *schemaReader) readMetadata(t table, field int) (metadata [][2]string) {
	for pair := range t.tables(field) {
		if r.budget < 0 {
			break
		}
		metadata = append(metadata, [2]string{r.text(pair, 0), r.text(pair, 1)})
	}
	return metadata
}

func (r *schemaReader) readFields(parent table, field, depth int) (fields []*Field, err error) {
	for t := range parent.tables(field) {
		if depth > r.limits.MaxDepth {
			return nil, fmt.Errorf("the schema nests more than %d deep, which is the limit", r.limits.MaxDepth)
		}
		if r.fields++; r.fields > r.limits.MaxFields {
			return nil, fmt.Errorf("the schema has more than %d columns and children, which is the limit", r.limits.MaxFields)
		}
		f, err := r.readField(t, depth)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, r.overspent()
}

func (r *schemaReader) readField(t table, depth int) (f *Field, err error) {
	f = &Field{Name: r.text(t, 0), Nullable: t.int(1, 1, 0) != 0, Metadata: r.readMetadata(t, 6)}
	id := TypeID(t.int(2, 1, 0))
	params, ok := t.child(3)
	if !ok || id < TypeNull || int(id) >= len(typeInfos) {
		return nil, fmt.Errorf("field %.64q has Arrow type number %d, which this release does not know", f.Name, id)
	}
	if f.Children, err = r.readFields(t, 5, depth+1); err != nil {
		return nil, err
	}
	f.Type = r.readType(id, params, len(f.Children))
	if err := f.resolve(); err != nil {
		return nil, err
	}
	if r.version < metadataV5 && id == TypeUnion || r.bigEndian && f.Layout == View {
		return nil, fmt.Errorf("field %.64q has the type %.200s, which needs a little-endian stream of metadata version V5", f.Name, f)
	}
	encoding, ok := t.child(4)
	if !ok {
		return f, nil
	}
	values := &Field{Name: f.Name, Nullable: true, Type: f.Type, Children: f.Children, Layout: f.Layout, Width: f.Width}
	f.Dictionary, f.Children, f.Ordered = values, nil, encoding.int(2, 1, 0) != 0
	f.Type = Type{ID: TypeInt, Params: [3]int32{32, 1}}
	if index, ok := encoding.child(1); ok {
		f.Type = r.readType(TypeInt, index, 0)
	}
	theirs := encoding.int(0, 8, 0)
	f.DictionaryID, r.ids[theirs] = r.next, append(r.ids[theirs], r.next)
	r.next++
	return f, f.resolve()
}

func (r *schemaReader) readType(id TypeID, t table, children int) Type {
	result := Type{ID: id}
	for i, p := range typeInfos[id].params {
		result.Params[i] = int32(t.int(i, p.bytes, int64(p.fallback)))
	}
	switch id {
	case TypeTimestamp:
		result.Extra = r.text(t, 1)
	case TypeUnion:
		given := t.vector(1, 4)
		codes := make([]byte, min(children, 129))
		for i := range codes {
			codes[i] = byte(i)
			if len(given) > 0 {
				codes[i] = byte(min(le.Uint32(given[4*i:]), 255))
			}
		}
		result.Extra = string(codes)
	}
	return result
}
