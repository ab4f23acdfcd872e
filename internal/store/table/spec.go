package table

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// specMagic starts a spec that is more than a schema, as no schema can. A line of JSON
// follows it, then the categories, and then the schema.
const specMagic = "FLTD-TAB"

// specFormat is the version of specOptions. Version 2 had only indexes.
const specFormat = 3

type specOptions struct {
	Format  int   `json:"format"`
	Indexes []int `json:"indexes,omitempty"`
	// Without ColumnIDs, the columns are numbered from 1.
	ColumnIDs    []int              `json:"column_ids,omitempty"`
	NextColumnID int                `json:"next_column_id,omitzero"`
	Categories   []storedCategories `json:"categories,omitempty"`
	Binding      *Binding           `json:"binding,omitzero"`
}

type storedCategories struct {
	contract.FieldKey
	Size int `json:"size"`

	stream []byte
}

// Spec is everything that a table or a stage stores about its columns.
type Spec struct {
	*contract.Schema
	// Indexes are the positions of the indexed columns.
	Indexes []int
	// Binding is set on rows that were uploaded while their table existed.
	Binding *Binding
}

// Encode returns the stored form of s.
func (s Spec) Encode() ([]byte, error) {
	if len(s.Indexes)+len(s.Categories) == 0 && s.HasDefaultIDs() && s.Binding == nil {
		return s.Header(), nil
	}
	options := specOptions{Format: specFormat, Indexes: s.Indexes, Binding: s.Binding}
	if !s.HasDefaultIDs() {
		options.ColumnIDs, options.NextColumnID = s.IDs, s.NextID
	}
	var streams []byte
	for _, key := range slices.SortedFunc(maps.Keys(s.Categories), contract.FieldKey.Compare) {
		stream, err := s.Categories[key].Encode()
		if err != nil {
			return nil, err
		}
		options.Categories = append(options.Categories, storedCategories{FieldKey: key, Size: len(stream)})
		streams = append(streams, stream...)
	}
	line, err := json.Marshal(options)
	return slices.Concat([]byte(specMagic), line, []byte("\n"), streams, s.Header()), err
}

func splitSpec(snap *store.Snapshot) (options specOptions, header []byte, err error) {
	rest, extended := bytes.CutPrefix(snap.Spec, []byte(specMagic))
	if !extended {
		return options, rest, nil
	}
	line, rest, _ := bytes.Cut(rest, []byte("\n"))
	if json.Unmarshal(line, &options) != nil || options.Format < 2 || options.Format > specFormat {
		return specOptions{}, nil, fault.Corrupt.Errorf("table %q: the spec is not of format 2 to %d", snap.Name, specFormat)
	}
	for i, stored := range options.Categories {
		if stored.Size < 0 || stored.Size > len(rest) {
			return specOptions{}, nil, fault.Corrupt.Errorf("table %q: the spec is truncated", snap.Name)
		}
		options.Categories[i].stream, rest = rest[:stored.Size], rest[stored.Size:]
	}
	return options, rest, nil
}

// ParseSpec returns the spec of a table or a stage.
func ParseSpec(snap *store.Snapshot) (Spec, error) {
	options, header, err := splitSpec(snap)
	if err != nil {
		return Spec{}, err
	}
	schema, err := options.parseSchema(header)
	if err != nil {
		return Spec{}, fault.Corrupt.Errorf("table %q: %w", snap.Name, err)
	}
	return Spec{schema, options.Indexes, options.Binding}, nil
}

func (o specOptions) parseSchema(header []byte) (*contract.Schema, error) {
	columns, err := arrowipc.ParseSchema(header, arrowipc.Unlimited)
	if err != nil {
		return nil, err
	}
	schema := contract.New(columns)
	if o.NextColumnID > 0 {
		schema.IDs, schema.NextID = o.ColumnIDs, o.NextColumnID
	}
	if len(schema.IDs) != len(schema.Fields) {
		return nil, errors.New("the spec does not have an id for each column")
	}
	if len(o.Categories) > 0 {
		schema.Categories = map[contract.FieldKey]*contract.Categories{}
	}
	for _, stored := range o.Categories {
		if schema.Categories[stored.FieldKey], err = contract.DecodeCategories(stored.stream); err != nil {
			return nil, err
		}
	}
	if !schema.HasValidCategories() {
		return nil, errors.New("the spec has categories that belong to no ordered dictionary")
	}
	return schema, nil
}

// Schema returns a table's columns.
func Schema(snap *store.Snapshot) (*arrowipc.Schema, error) {
	spec, err := ParseSpec(snap)
	if err != nil {
		return nil, err
	}
	return spec.Schema.Schema, nil
}

// Indexes returns the positions of a table's indexed columns.
func Indexes(snap *store.Snapshot) ([]int, error) {
	options, _, err := splitSpec(snap)
	return options.Indexes, err
}

// IndexNames returns the names of a table's indexed columns.
func IndexNames(snap *store.Snapshot) (names []string, err error) {
	indexes, err := Indexes(snap)
	if len(indexes) == 0 {
		return nil, err
	}
	schema, err := Schema(snap)
	for i := 0; err == nil && i < len(indexes); i++ {
		names = append(names, schema.Fields[indexes[i]].Name)
	}
	return names, err
}

// inherit returns the spec of an overwrite of previous. Columns of the same names keep
// their ids, and their indexes if they can still have one.
func (s Spec) inherit(previous Spec) Spec {
	s = Spec{Schema: s.InheritIDs(previous.Schema)}
	for _, column := range previous.Indexes {
		if column, err := KeyColumn(s.Schema.Schema, previous.Fields[column].Name); err == nil {
			s.Indexes = append(s.Indexes, column)
		}
	}
	return s
}
