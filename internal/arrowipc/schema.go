package arrowipc

import (
	"slices"
	"strings"
	"sync"

	"github.com/flightd/flightd/internal/fault"
)

// Schema is the columns of a stream. It is immutable.
type Schema struct {
	Fields   []*Field
	Metadata [][2]string

	header func() []byte
	// dictionaries has the field of each dictionary's values, by id.
	dictionaries map[int64]*Field
}

// SchemaOf returns the schema of fields whose dictionaries have distinct ids.
func SchemaOf(metadata [][2]string, fields ...*Field) *Schema {
	s := &Schema{Fields: fields, Metadata: metadata, dictionaries: map[int64]*Field{}}
	s.header = sync.OnceValue(s.write)
	s.index(fields)
	return s
}

// JoinFields returns the schema of fields from several others, whose dictionaries may
// have the same ids.
func JoinFields(metadata [][2]string, fields []*Field) (*Schema, error) {
	schema := SchemaOf(metadata, fields...)
	if !schema.HasDictionaries() {
		return schema, nil
	}
	return ParseSchema(schema.Header(), Unlimited) // which renumbers them
}

func (s *Schema) index(fields []*Field) {
	for _, f := range fields {
		s.index(f.Children)
		if f.Dictionary != nil {
			s.dictionaries[f.DictionaryID] = f.Dictionary
			s.index(f.Dictionary.Children)
		}
	}
}

// Header returns the IPC Schema message. Do not modify it.
func (s *Schema) Header() []byte { return s.header() }

// Framed returns the schema as a stream or a FlightInfo holds it.
func (s *Schema) Framed() []byte { return Frame(s.Header()) }

// Overhead is the most that a batch's header and padding add to its Size.
func (s *Schema) Overhead() int64 { return overhead(s.Fields) }

func overhead(fields []*Field) (bytes int64) {
	const entry = 16 // a node or a buffer in the header
	for _, f := range fields {
		bytes += entry + int64(bufferCounts[f.Layout]+1)*(entry+Alignment) + overhead(f.Children)
	}
	return bytes
}

// HasDictionaries reports whether any field has a dictionary.
func (s *Schema) HasDictionaries() bool { return len(s.dictionaries) > 0 }

// Index finds the one column with a name.
func (s *Schema) Index(name string) (int, error) {
	named := func(f *Field) bool { return f.Name == name }
	i := slices.IndexFunc(s.Fields, named)
	if i < 0 {
		return 0, fault.Invalid.Errorf("there is no column %.64q; the columns are [%.400s]", name, s.names())
	}
	if slices.ContainsFunc(s.Fields[i+1:], named) {
		return 0, fault.Invalid.Errorf("more than one column is named %.64q", name)
	}
	return i, nil
}

// Indices finds distinct columns by their names; nil gives nil, which means all.
func (s *Schema) Indices(names []string) ([]int, error) {
	if names == nil {
		return nil, nil
	}
	const ambiguous, taken = -1, -2
	places := make(map[string]int, len(s.Fields))
	for i, f := range s.Fields {
		if _, seen := places[f.Name]; seen {
			i = ambiguous
		}
		places[f.Name] = i
	}
	columns := make([]int, len(names))
	for n, name := range names {
		i, found := places[name]
		if !found || i == ambiguous {
			_, err := s.Index(name)
			return nil, err
		}
		if i == taken {
			return nil, fault.Invalid.Errorf("column %.64q is asked for twice", name)
		}
		columns[n], places[name] = i, taken
	}
	return columns, nil
}

func (s *Schema) names() string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	return strings.Join(names, ", ")
}

// Project returns the schema of some distinct columns; nil means all.
func (s *Schema) Project(columns []int) *Schema {
	if columns == nil {
		return s
	}
	return SchemaOf(s.Metadata, pick(s.Fields, columns)...)
}

func pick[T any](all []T, indices []int) []T {
	picked := make([]T, len(indices))
	for i, index := range indices {
		picked[i] = all[index]
	}
	return picked
}

// HasSameColumns reports whether two schemas have the same names, types and nullability.
// They may differ in metadata, and in the names of list and map children.
func (s *Schema) HasSameColumns(other *Schema) bool {
	return slices.EqualFunc(s.Fields, other.Fields, func(a, b *Field) bool {
		return a.Name == b.Name && a.Nullable == b.Nullable && SameType(a, b)
	})
}

// Accepts reports why batches of another schema cannot be read as those of s, if so.
// They may differ in metadata, and in the names of list and map children.
func (s *Schema) Accepts(other *Schema) error {
	if !slices.EqualFunc(s.Fields, other.Fields, func(a, b *Field) bool { return a.Name == b.Name }) {
		return fault.Invalid.Errorf("the input has the columns [%.400s], and needs [%.400s]", other.names(), s.names())
	}
	for i, want := range s.Fields {
		switch have := other.Fields[i]; {
		case !sameType(want, have, true):
			return fault.Invalid.Errorf("column %.64q has the type %.400s, and needs %.400s", want.Name, have, want)
		case have.Nullable && !want.Nullable:
			return fault.Invalid.Errorf("column %.64q is nullable, and needs to be not null", want.Name)
		}
	}
	return nil
}
