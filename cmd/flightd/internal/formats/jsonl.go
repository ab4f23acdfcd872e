package formats

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/valyala/fastjson"

	"github.com/flightd/flightd/internal/fault"
)

// A shape is what the first pass learns of one place in the JSON objects.
type shape struct {
	path    string
	kind    fastjson.Type // TypeTrue stands for both booleans
	line    int           // where the kind was first seen
	clash   error         // a value of another kind, which matters unless the column is to be text
	numbers numbers
	item    *shape
	keys    []string
	fields  map[string]*shape
	visit   int // the last object that had this key, to catch duplicates
}

// A jsonSurvey is the state of the first pass.
type jsonSurvey struct {
	line, shapes, visits int
	scratch              []byte
}

var kindNouns = map[fastjson.Type]string{
	fastjson.TypeObject: "an object", fastjson.TypeArray: "an array", fastjson.TypeString: "text",
	fastjson.TypeNumber: "a number", fastjson.TypeTrue: "a boolean",
}

func (j *jsonSurvey) add(s *shape, v *fastjson.Value) error {
	kind := v.Type()
	if kind == fastjson.TypeFalse {
		kind = fastjson.TypeTrue
	}
	switch {
	case kind == fastjson.TypeNull:
		return nil
	case s.kind == fastjson.TypeNull:
		s.kind, s.line = kind, j.line
	case s.kind != kind:
		if s.clash == nil {
			s.clash = lineErrorf(j.line, "%q is %s, %s, but on line %d it is %s", s.path, kindNouns[kind], excerpt(scalarText(v)), s.line, kindNouns[s.kind])
		}
		return nil
	}
	switch kind {
	case fastjson.TypeNumber:
		j.scratch = v.MarshalTo(j.scratch[:0])
		n, ok := parseNumber(string(j.scratch), '.')
		if !ok {
			return lineErrorf(j.line, "invalid JSON: %s is not a number", excerpt(v.String()))
		}
		s.numbers.add(n, j.line)
	case fastjson.TypeArray:
		if s.item == nil {
			s.item = &shape{path: s.path + "[]"}
		}
		for _, item := range v.GetArray() {
			if err := j.add(s.item, item); err != nil {
				return err
			}
		}
	case fastjson.TypeObject:
		return j.addFields(s, v.GetObject())
	}
	return nil
}

func (j *jsonSurvey) addFields(s *shape, o *fastjson.Object) (err error) {
	j.visits++
	visit := j.visits
	o.Visit(func(key []byte, v *fastjson.Value) {
		if err != nil {
			return
		}
		field := s.fields[string(key)]
		if field == nil {
			if j.shapes++; j.shapes > maxColumns {
				err = lineErrorf(j.line, "more than %d different keys; each key becomes a column, so keys must not be data", maxColumns)
				return
			}
			if field = (&shape{path: string(key)}); s.path != "" {
				field.path = s.path + "." + field.path
			}
			if s.fields == nil {
				s.fields = map[string]*shape{}
			}
			s.fields[string(key)], s.keys = field, append(s.keys, string(key))
		}
		if field.visit == visit {
			err = lineErrorf(j.line, "the key %q occurs twice in one object", field.path)
			return
		}
		field.visit = visit
		err = j.add(field, v)
	})
	return err
}

// dataType returns the type that holds every value seen.
func (s *shape) dataType(opts *ReadOptions) (arrow.DataType, error) {
	if s.clash != nil {
		return nil, s.clash
	}
	switch s.kind {
	case fastjson.TypeNull:
		return arrow.Null, nil
	case fastjson.TypeTrue:
		return arrow.FixedWidthTypes.Boolean, nil
	case fastjson.TypeNumber:
		t, blame, why := s.numbers.dataType()
		if t != nil {
			return t, nil
		}
		opts.notef("%q is text, because %s on line %d %s", s.path, blame.value, blame.line, why)
	case fastjson.TypeArray:
		item, err := s.item.dataType(opts)
		if err != nil {
			return nil, err
		}
		return arrow.ListOf(item), nil
	case fastjson.TypeObject:
		fields := make([]arrow.Field, len(s.keys))
		for i, key := range s.keys {
			t, err := s.fields[key].dataType(opts)
			if err != nil {
				return nil, err
			}
			fields[i] = arrow.Field{Name: key, Type: t, Nullable: true}
		}
		return arrow.StructOf(fields...), nil
	}
	return arrow.BinaryTypes.String, nil
}

type jsonReader struct {
	root    *shape
	objects objects
	builder *array.RecordBuilder
	row     *jsonFields
}

func (s *Source) readJSON() (TableReader, error) {
	t, err := s.rewind()
	if err != nil {
		return nil, err
	}
	var root shape
	var survey jsonSurvey
	for in := (objects{text: t, opts: &s.opts}); ; {
		v, err := in.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if survey.line = in.at; err == nil {
			err = survey.add(&root, v)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(root.keys) == 0 {
		return nil, fault.Invalid.Errorf("the file has no JSON object with a key")
	}
	return root.read(s)
}

// read starts the second pass over a file of this shape.
func (s *shape) read(source *Source) (TableReader, error) {
	for _, f := range source.opts.listExpectedFields(s.keys) {
		if FindColumn(s.keys, f.Name) < 0 { // a key that no object has is null
			s.keys = append(s.keys, f.Name)
		}
	}
	targets, err := source.opts.targets(s.keys, true)
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(targets))
	for i := range targets {
		t := &targets[i]
		if keys[i] = s.keys[t.source]; t.Type == nil {
			if t.Type, err = s.fields[keys[i]].dataType(&source.opts); err != nil {
				return nil, fmt.Errorf("%w; correct the line, or pass %s", err, source.opts.formatType(t.Name, "text"))
			}
		}
	}
	r := &jsonReader{root: s, builder: array.NewRecordBuilder(memory.DefaultAllocator, schemaOf(targets))}
	r.row = newJSONFields(keys, r.Schema().Fields(), r.builder.Field, &source.opts)
	r.objects.opts = &source.opts
	r.objects.text, err = source.rewind()
	return r, err
}

func (r *jsonReader) Schema() *arrow.Schema { return r.builder.Schema() }

func (r *jsonReader) Read() (arrow.Record, error) {
	size := 0
	for size < batchBytes {
		v, err := r.objects.next()
		if errors.Is(err, io.EOF) && size > 0 {
			break
		}
		if err != nil {
			return nil, err
		}
		size += max(r.objects.size, 8*len(r.row.columns))
		if err := r.row.add(v); err != nil {
			return nil, lineErrorf(r.objects.at, "%v", err)
		}
		if r.objects.opts.RequireKeys && slices.Contains(r.row.values, nil) {
			name := r.Schema().Field(slices.Index(r.row.values, nil)).Name
			return nil, lineErrorf(r.objects.at, "the object has no key %q; give it the stored value, or null to erase that", name)
		}
	}
	return r.builder.NewRecord(), nil
}
