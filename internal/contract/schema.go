package contract

import (
	"cmp"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Schema is a table's columns and their meaning. It is immutable.
type Schema struct {
	*arrowipc.Schema
	// IDs has an id for each field. An id survives a rename, and is not reused after a drop.
	IDs    []int
	NextID int
	// Categories has an entry for each ordered dictionary whose categories are recorded.
	Categories map[FieldKey]*Categories
}

// FieldKey identifies a column or one of its descendants.
type FieldKey struct {
	ColumnID int `json:"column_id"`
	// Path has "/" and a child index for each level below the column.
	Path string `json:"path,omitzero"`
}

// Compare orders keys by column id, then by path.
func (k FieldKey) Compare(other FieldKey) int {
	return cmp.Or(cmp.Compare(k.ColumnID, other.ColumnID), cmp.Compare(k.Path, other.Path))
}

// New numbers the columns of an Arrow schema from 1.
func New(schema *arrowipc.Schema) *Schema {
	s := &Schema{Schema: schema, IDs: make([]int, len(schema.Fields)), NextID: len(schema.Fields) + 1}
	for i := range s.IDs {
		s.IDs[i] = i + 1
	}
	return s
}

// HasDefaultIDs reports whether the ids are those that New assigns.
func (s *Schema) HasDefaultIDs() bool {
	return s.NextID == len(s.IDs)+1 && slices.IsSorted(s.IDs)
}

// InheritIDs returns s with the ids of the columns of previous that have the same
// names, and new ids for the other columns.
func (s *Schema) InheritIDs(previous *Schema) *Schema {
	available := make(map[string]int, len(previous.Fields))
	for i, f := range slices.Backward(previous.Fields) {
		available[f.Name] = previous.IDs[i]
	}
	ids, nextID := make([]int, len(s.Fields)), previous.NextID
	for i, f := range s.Fields {
		if ids[i] = available[f.Name]; ids[i] == 0 {
			ids[i], nextID = nextID, nextID+1
		}
		delete(available, f.Name)
	}
	return s.withIDs(ids, nextID)
}

func (s *Schema) withIDs(ids []int, nextID int) *Schema {
	result := &Schema{Schema: s.Schema, IDs: ids, NextID: nextID, Categories: map[FieldKey]*Categories{}}
	for key, categories := range s.Categories {
		key.ColumnID = ids[slices.Index(s.IDs, key.ColumnID)]
		result.Categories[key] = categories
	}
	return result
}

// AddColumns returns s followed by the columns of added, under new ids.
func (s *Schema) AddColumns(added *Schema) (*Schema, error) {
	ids := make([]int, len(added.Fields))
	for i := range ids {
		ids[i] = s.NextID + i
	}
	added = added.withIDs(ids, s.NextID+len(ids))
	maps.Copy(added.Categories, s.Categories)

	pandas, addedPandas := parsePandas(s.Schema), parsePandas(added.Schema)
	features, addedFeatures := parseFeatures(s.Schema), parseFeatures(added.Schema)
	pandas.addColumns(addedPandas, added.Fields)
	for _, f := range added.Fields {
		features.set(f.Name, addedFeatures.byName[f.Name])
	}
	fields := slices.Concat(s.Fields, added.Fields)
	schema, err := arrowipc.JoinFields(features.render(pandas.render(s.Metadata, fields), fields), fields)
	return &Schema{Schema: schema, IDs: slices.Concat(s.IDs, ids), NextID: added.NextID, Categories: added.Categories}, err
}

// Alter returns s without the columns in drop, and with the columns in rename under
// their new names.
func (s *Schema) Alter(drop []string, rename map[string]string) *Schema {
	dropped := make(map[string]bool, len(drop))
	for _, name := range drop {
		dropped[name] = true
	}
	result := &Schema{NextID: s.NextID, Categories: maps.Clone(s.Categories)}
	var fields []*arrowipc.Field
	newNames := map[string]string{} // of the remaining columns
	for i, f := range s.Fields {
		if dropped[f.Name] {
			maps.DeleteFunc(result.Categories, func(key FieldKey, _ *Categories) bool { return key.ColumnID == s.IDs[i] })
			continue
		}
		renamed := *f
		if name, ok := rename[f.Name]; ok {
			renamed.Name = name
		}
		newNames[f.Name] = renamed.Name
		fields, result.IDs = append(fields, &renamed), append(result.IDs, s.IDs[i])
	}
	pandas, features := parsePandas(s.Schema), parseFeatures(s.Schema)
	pandas.renameColumns(newNames)
	features.renameColumns(newNames)
	result.Schema = arrowipc.SchemaOf(features.render(pandas.render(s.Metadata, fields), fields), fields...)
	return result
}

// WithoutAnnotations returns the names and types of s, with no metadata of pandas,
// Hugging Face or Polars, and no categories.
func (s *Schema) WithoutAnnotations() *Schema {
	metadata := withoutKeys(s.Metadata, pandasKey, HuggingFaceKey)
	fields := s.mapCategoricals(func(_ FieldKey, f *arrowipc.Field) [][2]string { return withoutKeys(f.Metadata, enumKeys...) })
	return New(arrowipc.SchemaOf(metadata, fields...))
}

// WithoutPandasMetadata returns s with no dtypes or index of pandas.
func (s *Schema) WithoutPandasMetadata() *Schema {
	return &Schema{arrowipc.SchemaOf(withoutKeys(s.Metadata, pandasKey), s.Fields...), s.IDs, s.NextID, s.Categories}
}

// OptionalColumns returns the positions of the columns that a new row may omit, and
// then has null in: the unnamed levels of a pandas index.
func (s *Schema) OptionalColumns() (columns []int) {
	pandas := parsePandas(s.Schema)
	for i, f := range s.Fields {
		if f.Nullable && pandas.isUnnamedIndex(f.Name) {
			columns = append(columns, i)
		}
	}
	return columns
}

func getMetadata(metadata [][2]string, key string) string {
	for _, pair := range metadata {
		if pair[0] == key {
			return pair[1]
		}
	}
	return ""
}

func withMetadata(metadata [][2]string, key, value string) [][2]string {
	metadata = slices.Clone(metadata)
	if i := slices.IndexFunc(metadata, func(pair [2]string) bool { return pair[0] == key }); i >= 0 {
		metadata[i][1] = value
		return metadata
	}
	return append(metadata, [2]string{key, value})
}

func withoutKeys(metadata [][2]string, keys ...string) [][2]string {
	return slices.DeleteFunc(slices.Clone(metadata), func(pair [2]string) bool { return slices.Contains(keys, pair[0]) })
}
