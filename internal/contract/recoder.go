package contract

import (
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Recoder gives the categoricals of batches the recorded categories as their dictionary.
// It is not safe for concurrent use.
type Recoder struct {
	fields     []*arrowipc.Field
	ids        []int
	categories map[FieldKey]*Categories
	// strict refuses a value that is not a category. Otherwise its array is not changed.
	strict   bool
	mappings map[FieldKey]indexMapping
}

// indexMapping maps the indices into a dictionary to those into categories.
type indexMapping struct {
	dictionary *arrowipc.Array
	categories *Categories
	indices    []int // nil if both are identical
}

// NewRecoder returns a recoder of batches that start with some columns of s; nil means
// all. It returns nil if none of those has recorded categories.
func (s *Schema) NewRecoder(columns []int) *Recoder {
	if len(s.Categories) == 0 {
		return nil
	}
	r := &Recoder{fields: s.Fields, ids: s.IDs, categories: s.Categories}
	if columns != nil {
		r.fields, r.ids = nil, nil
		for _, column := range columns {
			r.fields, r.ids = append(r.fields, s.Fields[column]), append(r.ids, s.IDs[column])
		}
	}
	if !slices.ContainsFunc(r.fields, hasCategoricals) {
		return nil
	}
	return r
}

// Recode returns b with the recorded categories, which is b itself if it has them already.
func (r *Recoder) Recode(b *arrowipc.Batch) (*arrowipc.Batch, error) {
	result := b
	for i, f := range r.fields {
		column, err := replaceCategoricals(f, b.Columns[i], FieldKey{ColumnID: r.ids[i]}, r.recodeArray)
		if err != nil {
			return nil, newColumnError(f.Name, err)
		}
		if column != b.Columns[i] {
			if result == b {
				result = &arrowipc.Batch{Schema: b.Schema, Rows: b.Rows, Columns: slices.Clone(b.Columns), Recycle: b.Recycle}
			}
			result.Columns[i] = column
		}
	}
	return result, nil
}

// replaceCategoricals returns a with replace applied to each categorical, which is a
// itself if replace returns each as it is.
func replaceCategoricals(f *arrowipc.Field, a *arrowipc.Array, key FieldKey, replace func(FieldKey, *arrowipc.Array) (*arrowipc.Array, error)) (*arrowipc.Array, error) {
	if isCategorical(f) {
		return replace(key, a)
	}
	result := a
	for i, child := range a.Children { // the lengths of a list column have none
		if !canHoldNulls(f) || !hasCategoricals(f.Children[i]) {
			continue
		}
		replaced, err := replaceCategoricals(f.Children[i], child, key.child(i), replace)
		if err != nil {
			return nil, err
		}
		if replaced != child {
			if result == a {
				result = a.Slice(0, a.Len)
				result.Children = slices.Clone(a.Children)
			}
			result.Children[i] = replaced
		}
	}
	return result, nil
}

func (r *Recoder) recodeArray(key FieldKey, a *arrowipc.Array) (*arrowipc.Array, error) {
	categories := r.categories[key]
	if categories == nil {
		return a, nil
	}
	m := r.mappings[key]
	if m.dictionary != a.Dictionary || m.categories != categories {
		if m = (indexMapping{dictionary: a.Dictionary, categories: categories}); !arrowipc.Identical(a.Dictionary, categories.Values) {
			m.indices = categories.findAll(a.Dictionary)
		}
		if r.mappings == nil {
			r.mappings = map[FieldKey]indexMapping{}
		}
		r.mappings[key] = m
	}
	if m.indices == nil {
		return a, nil
	}
	indices := arrowipc.Allocate(a.Len * a.Field.Width)
	for i := range a.Len {
		if a.IsNull(i) {
			continue
		}
		switch index := m.indices[a.Index(i)]; {
		case index >= 0 && a.Field.HoldsIndex(index):
			arrowipc.PutInt(indices, a.Field.Width, i, int64(index))
		case !r.strict:
			return a, nil
		default:
			return nil, fmt.Errorf("has the value %s, which is not among its %d ordered categories; write an ordered dictionary that has them all, in order",
				formatValue(a.Dictionary, a.Index(i)), categories.Values.Len)
		}
	}
	result := newFixed(a.Field, a, indices)
	result.Dictionary = categories.Values
	return result, nil
}

// CategoricalColumns returns the positions of the columns that hold ordered dictionaries.
func (s *Schema) CategoricalColumns() (columns []int) {
	for i, f := range s.Fields {
		if hasCategoricals(f) {
			columns = append(columns, i)
		}
	}
	return columns
}

// HasUnrecordedCategories reports whether an ordered dictionary has no entry in
// Categories, as those of storage formats 1 and 2 do.
func (s *Schema) HasUnrecordedCategories() bool {
	return len(s.declaredCategories()) > len(s.Categories)
}

// A Scanner emits all rows of some columns of a table.
type Scanner func(columns []int, emit func(*arrowipc.Batch) error) error

// visitCategoricals calls visit with each stored array of each categorical.
func (s *Schema) visitCategoricals(scan Scanner, visit func(FieldKey, *arrowipc.Array) error) error {
	columns := s.CategoricalColumns()
	return scan(columns, func(b *arrowipc.Batch) error {
		for i, column := range columns {
			_, err := replaceCategoricals(s.Fields[column], b.Columns[i], FieldKey{ColumnID: s.IDs[column]}, func(key FieldKey, a *arrowipc.Array) (*arrowipc.Array, error) {
				return a, visit(key, a)
			})
			if err != nil {
				return newColumnError(s.Fields[column].Name, err)
			}
		}
		return nil
	})
}

// RecordCategories returns s with the categories of the stored dictionaries. Where their
// orders conflict, the earlier rows decide.
func (s *Schema) RecordCategories(scan Scanner) (*Schema, error) {
	categories, last := s.declaredCategories(), map[FieldKey]*arrowipc.Array{}
	err := s.visitCategoricals(scan, func(key FieldKey, a *arrowipc.Array) error {
		if last[key] == a.Dictionary {
			return nil
		}
		merged, err := categories[key].merge(a.Dictionary)
		if err != nil {
			merged, err = categories[key].appendMissing(a.Dictionary)
		}
		categories[key], last[key] = merged, a.Dictionary
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.withCategories(s.Metadata, categories, nil), nil
}

// RemoveUnusedCategories returns s without the categories that no row has, which is s
// itself if there are none. Those of a Polars Enum are part of its type, and remain.
func (s *Schema) RemoveUnusedCategories(scan Scanner) (*Schema, error) {
	categories, used := s.declaredCategories(), map[FieldKey][]bool{}
	s.mapCategoricals(func(key FieldKey, f *arrowipc.Field) [][2]string {
		if _, enumKey := parseEnum(f); enumKey == "" {
			used[key] = make([]bool, categories[key].Values.Len)
		}
		return nil
	})
	scanTrimmed := func(columns []int, emit func(*arrowipc.Batch) error) error {
		return scan(columns, func(b *arrowipc.Batch) error {
			b, err := new(arrowipc.Trimmer).Trim(b) // leaves the entries that its rows have
			if err != nil {
				return err
			}
			return emit(b)
		})
	}
	err := s.visitCategoricals(scanTrimmed, func(key FieldKey, a *arrowipc.Array) error {
		for _, index := range categories[key].findAll(a.Dictionary) {
			if index >= 0 && used[key] != nil {
				used[key][index] = true
			}
		}
		return nil
	})
	result := s
	for key, isUsed := range used {
		if err != nil || !slices.Contains(isUsed, false) {
			continue
		}
		var runs []arrowipc.Run
		for i := range isUsed {
			if isUsed[i] {
				runs = arrowipc.AppendRun(runs, arrowipc.Run{Start: i, Len: 1})
			}
		}
		categories[key], err = gatherCategories([]*arrowipc.Array{categories[key].Values}, runs)
		result = &Schema{Schema: s.Schema, IDs: s.IDs, NextID: s.NextID, Categories: categories}
	}
	return result, err
}
