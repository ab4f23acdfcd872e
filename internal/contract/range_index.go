package contract

import (
	"encoding/json/jsontext"
	"math/big"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// unnamedIndexColumn is pyarrow's name for the column of an index that has none.
const unnamedIndexColumn = "__index_level_0__"

// RangeIndex is a pandas index that is only in the schema's metadata. Row i has the
// label Start + i*Step.
type RangeIndex struct {
	Name  jsontext.Value `json:"name"`
	Start int64          `json:"start"`
	Stop  int64          `json:"stop"`
	Step  int64          `json:"step"`
	// Field is the column that can hold the labels.
	Field *arrowipc.Field `json:"-"`
}

// FindRangeIndex returns the index of a table of rowCount rows, if it is a range whose
// labels are not the row numbers, and otherwise nil.
func (s *Schema) FindRangeIndex(rowCount int64) *RangeIndex {
	levels := parsePandas(s.Schema).indexLevels
	if len(levels) != 1 {
		return nil
	}
	index := decodeJSON[RangeIndex](levels[0])
	if index.Step == 0 || index.Start == 0 && index.Step == 1 || index.countLabels().Cmp(big.NewInt(rowCount)) != 0 {
		return nil // pandas too ignores a range of another length
	}
	for _, name := range []string{decodeJSON[string](index.Name), unnamedIndexColumn} {
		if name != "" && !slices.ContainsFunc(s.Fields, func(f *arrowipc.Field) bool { return f.Name == name }) {
			index.Field = arrowipc.NumberField[int64](name)
			return &index
		}
	}
	return nil
}

func (x *RangeIndex) countLabels() *big.Int {
	span, step := new(big.Int).Sub(big.NewInt(x.Stop), big.NewInt(x.Start)), big.NewInt(x.Step)
	span.Add(span, step).Sub(span, big.NewInt(int64(step.Sign()))) // rounds the quotient up
	return span.Quo(span, step)
}

// AddIndexColumn returns s with the column index.Field, which replaces the range as the index.
func (s *Schema) AddIndexColumn(index *RangeIndex) (*Schema, error) {
	result, err := s.AddColumns(New(arrowipc.SchemaOf(nil, index.Field)))
	if err != nil {
		return nil, err
	}
	pandas, name, null := parsePandas(s.Schema), encodeJSON(index.Field.Name), jsontext.Value("null")
	label := index.Name
	if label == nil {
		label = null
	}
	dtype := encodeJSON("int64")
	pandas.entries[index.Field.Name] = object{{"name", label}, {"field_name", name}, {"pandas_type", dtype}, {"numpy_type", dtype}, {"metadata", null}}
	pandas.indexLevels, pandas.changed = []jsontext.Value{name}, true
	result.Schema = arrowipc.SchemaOf(pandas.render(s.Metadata, result.Fields), result.Fields...)
	return result, nil
}
