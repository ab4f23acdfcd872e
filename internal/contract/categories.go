package contract

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// Categories are the distinct values of an ordered dictionary, in order. They are immutable.
type Categories struct {
	Values *arrowipc.Array
	// getIndices maps the key of each value to its index.
	getIndices func() map[string]int
}

func newCategories(values *arrowipc.Array) *Categories {
	return &Categories{values, sync.OnceValue(func() map[string]int {
		indices := make(map[string]int, values.Len)
		for i, key := range iterateKeys(values) {
			indices[string(key)] = i
		}
		return indices
	})}
}

// iterateKeys yields the index and key of each value. A key is valid until the next one.
func iterateKeys(values *arrowipc.Array) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var key []byte
		for i := range values.Len {
			if key = values.AppendKey(key[:0], i); !yield(i, key) {
				return
			}
		}
	}
}

// findAll returns the index among the categories of each of values, or -1.
func (c *Categories) findAll(values *arrowipc.Array) []int {
	known, indices := c.getIndices(), make([]int, values.Len)
	for i, key := range iterateKeys(values) {
		index, ok := known[string(key)]
		if indices[i] = index; !ok {
			indices[i] = -1
		}
	}
	return indices
}

func (c *Categories) hasAll(values *arrowipc.Array) bool {
	return !slices.Contains(c.findAll(values), -1)
}

// merge returns the only order that agrees with both c and input, which is c itself if
// input adds nothing. It fails if they disagree, or leave a new category's position open.
func (c *Categories) merge(input *arrowipc.Array) (*Categories, error) {
	if arrowipc.Identical(c.Values, input) {
		return c, nil
	}
	const fromKnown, fromInput = 0, 1
	var runs []arrowipc.Run
	known, seen := c.getIndices(), make(map[string]bool, input.Len)
	next, lastNew := 0, -1 // the first known category not in runs; a new one just before it
	advance := func(stop int) error {
		if lastNew >= 0 && stop > next {
			return fmt.Errorf("has the new category %s, whose order relative to %s is unknown; give the input all the categories, in order",
				formatValue(input, lastNew), formatValue(c.Values, next))
		}
		end := min(stop+1, c.Values.Len)
		runs, next, lastNew = arrowipc.AppendRun(runs, arrowipc.Run{Source: fromKnown, Start: next, Len: end - next}), end, -1
		return nil
	}
	addedCount := 0
	for i, key := range iterateKeys(input) {
		if seen[string(key)] {
			continue
		}
		seen[string(key)] = true
		switch index, ok := known[string(key)]; {
		case !ok:
			runs, lastNew, addedCount = arrowipc.AppendRun(runs, arrowipc.Run{Source: fromInput, Start: i, Len: 1}), i, addedCount+1
		case index < next:
			return nil, fmt.Errorf("orders the category %s before %s, and needs the reverse order", formatValue(c.Values, next-1), formatValue(input, i))
		default:
			if err := advance(index); err != nil {
				return nil, err
			}
		}
	}
	if err := advance(c.Values.Len); err != nil || addedCount == 0 {
		return c, err
	}
	return gatherCategories([]*arrowipc.Array{c.Values, input}, runs)
}

// appendMissing returns c followed by the values of input that are not in c.
func (c *Categories) appendMissing(input *arrowipc.Array) (*Categories, error) {
	runs, seen := []arrowipc.Run{{Len: c.Values.Len}}, map[string]bool{}
	for i, key := range iterateKeys(input) {
		if _, known := c.getIndices()[string(key)]; !known && !seen[string(key)] {
			runs, seen[string(key)] = append(runs, arrowipc.Run{Source: 1, Start: i, Len: 1}), true
		}
	}
	return gatherCategories([]*arrowipc.Array{c.Values, input}, runs)
}

// gatherCategories copies runs of values, and so views nothing of sources.
func gatherCategories(sources []*arrowipc.Array, runs []arrowipc.Run) (*Categories, error) {
	values, err := arrowipc.GatherArray(sources, runs)
	if err == nil {
		err = (&arrowipc.Batch{Columns: []*arrowipc.Array{values}}).OwnDictionaries()
	}
	if err != nil {
		return nil, errTooLarge
	}
	return newCategories(values), nil
}

// formatValue describes value i for an error message.
func formatValue(a *arrowipc.Array, i int) string {
	if !a.IsNull(i) && a.Field.IsString() {
		return fmt.Sprintf("%.64q", a.Bytes(i))
	}
	if integers, err := a.Slice(i, i+1).Int64s(); err == nil && !a.IsNull(i) {
		return strconv.FormatInt(integers[0], 10)
	}
	return fmt.Sprintf("at index %d", i)
}

// Encode returns the categories as an IPC stream of one column.
func (c *Categories) Encode() ([]byte, error) {
	schema, err := arrowipc.JoinFields(nil, []*arrowipc.Field{{
		Nullable: true, Type: c.Values.Field.Type, Children: c.Values.Field.Children, Layout: c.Values.Field.Layout, Width: c.Values.Field.Width,
	}})
	if err != nil {
		return nil, err
	}
	stream := schema.Framed()
	err = arrowipc.NewEncoder(schema, arrowipc.Uncompressed).Encode(arrowipc.NewBatch(schema, c.Values), func(m arrowipc.Message) error {
		stream = append(append(stream, arrowipc.Frame(m.Header)...), slices.Concat(m.Body...)...)
		return nil
	})
	return stream, err
}

// DecodeCategories returns a view of the result of Encode.
func DecodeCategories(stream []byte) (*Categories, error) {
	decoder := arrowipc.NewDecoder(arrowipc.Unlimited)
	for len(stream) > 0 {
		header, body, rest, err := arrowipc.Unframe(stream)
		if err != nil {
			return nil, err
		}
		if b, err := decoder.Decode(header, body); err != nil {
			return nil, err
		} else if b != nil && len(b.Columns) == 1 {
			return newCategories(b.Columns[0]), nil
		}
		stream = rest
	}
	return nil, fault.Invalid.Errorf("the stream of categories has no batch")
}

// isCategorical reports whether the order of f's dictionary has meaning.
func isCategorical(f *arrowipc.Field) bool {
	return f.Ordered || f.Dictionary != nil && slices.ContainsFunc(f.Metadata, func(pair [2]string) bool { return IsEnumKey(pair[0]) })
}

// hasCategoricals reports whether f is categorical, or a struct, list or map that holds such a field.
func hasCategoricals(f *arrowipc.Field) bool {
	return isCategorical(f) || canHoldNulls(f) && slices.ContainsFunc(f.Children, hasCategoricals)
}

// mapCategoricals returns the fields of s with the metadata that getMetadata gives each categorical.
func (s *Schema) mapCategoricals(getMetadata func(FieldKey, *arrowipc.Field) [][2]string) []*arrowipc.Field {
	var visit func(key FieldKey, f *arrowipc.Field) *arrowipc.Field
	visit = func(key FieldKey, f *arrowipc.Field) *arrowipc.Field {
		if !hasCategoricals(f) {
			return f
		}
		copied := *f
		if copied.Children = slices.Clone(f.Children); isCategorical(f) {
			copied.Metadata = getMetadata(key, f)
		}
		for i, child := range f.Children {
			copied.Children[i] = visit(key.child(i), child)
		}
		return &copied
	}
	fields := make([]*arrowipc.Field, len(s.Fields))
	for i, f := range s.Fields {
		fields[i] = visit(FieldKey{ColumnID: s.IDs[i]}, f)
	}
	return fields
}

// declaredCategories returns the categories of every categorical: those recorded, or else
// those of its Enum, or else none.
func (s *Schema) declaredCategories() map[FieldKey]*Categories {
	declared := map[FieldKey]*Categories{}
	if !s.HasDictionaries() {
		return declared
	}
	s.mapCategoricals(func(key FieldKey, f *arrowipc.Field) [][2]string {
		if declared[key] = s.Categories[key]; declared[key] == nil {
			declared[key] = newCategories(arrowipc.Empty(f.Dictionary))
			if values, _ := parseEnum(f); values != nil {
				if distinct, err := declared[key].merge(values); err == nil {
					declared[key] = distinct
				}
			}
		}
		return nil
	})
	return declared
}

// HasValidCategories reports whether each entry of Categories has the type of an ordered dictionary of s.
func (s *Schema) HasValidCategories() bool {
	validCount := 0
	if len(s.Categories) > 0 {
		s.mapCategoricals(func(key FieldKey, f *arrowipc.Field) [][2]string {
			if categories := s.Categories[key]; categories != nil && arrowipc.SameType(categories.Values.Field, f.Dictionary) {
				validCount++
			}
			return nil
		})
	}
	return validCount == len(s.Categories)
}

// withCategories returns s with other metadata and categories, which each Enum then lists.
// newEnums has the metadata key of each field that becomes an Enum.
func (s *Schema) withCategories(metadata [][2]string, categories map[FieldKey]*Categories, newEnums map[FieldKey]string) *Schema {
	fields := s.mapCategoricals(func(key FieldKey, f *arrowipc.Field) [][2]string {
		_, enumKey := parseEnum(f)
		if enumKey == "" {
			enumKey = newEnums[key]
		}
		if enumKey == "" {
			return f.Metadata
		}
		return withMetadata(f.Metadata, enumKey, formatEnum(categories[key].Values))
	})
	return &Schema{Schema: arrowipc.SchemaOf(metadata, fields...), IDs: s.IDs, NextID: s.NextID, Categories: categories}
}
