package formats

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/fault"
)

const (
	pandasKey = "pandas"
	// unnamedIndexColumn is what pyarrow calls the column of an index that has no name.
	unnamedIndexColumn = "__index_level_0__"
)

// A rangeIndex is a pandas RangeIndex, which a file holds only in its metadata.
type rangeIndex struct {
	Name  any   `json:"name"`
	Start int64 `json:"start"`
	Stop  int64 `json:"stop"`
	Step  int64 `json:"step"`
}

func (x rangeIndex) countLabels() int64 {
	if x.Step < 0 {
		return max(0, -floorDiv(x.Stop-x.Start, -x.Step))
	}
	return max(0, -floorDiv(x.Start-x.Stop, x.Step))
}

// parseRangeIndex returns the index of a schema's pandas metadata, if that is a range.
func parseRangeIndex(schema *arrow.Schema) (rangeIndex, bool) {
	var pandas struct {
		Indexes []rangeIndex `json:"index_columns"` // any other index is a column's name
	}
	text, _ := schema.Metadata().GetValue(pandasKey)
	if json.Unmarshal([]byte(text), &pandas) != nil || len(pandas.Indexes) != 1 {
		return rangeIndex{}, false
	}
	return pandas.Indexes[0], pandas.Indexes[0].Step != 0
}

// An indexedReader appends a range's labels as a column, so that they stay with their rows.
type indexedReader struct {
	TableReader
	schema    *arrow.Schema
	index     rangeIndex
	row, stop int64 // positions in the range
}

// addRangeIndex wraps r if its file has a range that is more than the rows' numbers.
func (o *ReadOptions) addRangeIndex(r TableReader) (TableReader, error) {
	index, ok := parseRangeIndex(r.Schema())
	if !ok {
		return r, nil
	}
	column, isDefault := unnamedIndexColumn, index.Start == 0 && index.Step == 1
	if index.Name != nil {
		column = fmt.Sprint(index.Name)
	}
	// Like pandas, ignore a range that is left from before the table was sliced.
	if parquet, ok := r.(*parquetReader); ok && countRows(parquet.file.Metadata().RowGroups) != index.countLabels() {
		return r, nil
	}
	switch {
	case r.Schema().HasField(column):
		return r, nil
	case o.hasFixedColumns() && typeIn(o.Like, column) == nil && typeIn(o.Hints, column) == nil:
		if o.Like != nil && index.Name != nil && !isDefault {
			o.notef("left out the pandas index %q, which the table has no column for", column)
		}
		return r, nil
	case !o.hasFixedColumns() && index.Name == nil && (isDefault || o.partial): // shards count on from each other
		return r, nil
	}
	metadata, err := declareIndexColumn(r.Schema().Metadata(), column, index.Name)
	if err != nil {
		return nil, fault.Invalid.Errorf("invalid pandas metadata: %w", err)
	}
	fields := append(r.Schema().Fields(), arrow.Field{Name: column, Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	return &indexedReader{TableReader: r, schema: arrow.NewSchema(fields, &metadata), index: index, stop: index.countLabels()}, nil
}

// declareIndexColumn returns metadata by which pandas makes a column the index again.
func declareIndexColumn(metadata arrow.Metadata, column string, name any) (arrow.Metadata, error) {
	i, values := metadata.FindKey(pandasKey), slices.Clone(metadata.Values())
	var pandas map[string]any
	if err := json.Unmarshal([]byte(values[i]), &pandas); err != nil {
		return metadata, err
	}
	if name != nil {
		name = column
	}
	columns, _ := pandas["columns"].([]any)
	pandas["columns"] = append(columns, map[string]any{"name": name, "field_name": column, "pandas_type": "int64", "numpy_type": "int64", "metadata": nil})
	pandas["index_columns"] = []string{column}
	encoded, err := json.Marshal(pandas, json.Deterministic(true))
	values[i] = string(encoded)
	return arrow.NewMetadata(metadata.Keys(), values), err
}

func (r *indexedReader) Schema() *arrow.Schema { return r.schema }

func (r *indexedReader) Read() (arrow.Record, error) {
	rec, err := r.TableReader.Read()
	if errors.Is(err, io.EOF) && r.row < r.stop || err == nil && rec.NumRows() > r.stop-r.row {
		return nil, fault.Invalid.Errorf("the pandas index in the metadata has %d labels, which is not the number of rows; write the file again without that metadata", r.index.countLabels())
	}
	if err != nil {
		return nil, err
	}
	labels := array.NewInt64Builder(memory.DefaultAllocator)
	labels.Reserve(int(rec.NumRows()))
	for end := r.row + rec.NumRows(); r.row < end; r.row++ {
		labels.UnsafeAppend(r.index.Start + r.row*r.index.Step)
	}
	return array.NewRecord(r.schema, append(slices.Clone(rec.Columns()), labels.NewArray()), rec.NumRows()), nil
}

// splitReader returns readers of consecutive rows that can be decoded concurrently.
func splitReader(r TableReader) []TableReader {
	switch r := r.(type) {
	case *parquetReader:
		return r.split()
	case *indexedReader:
		if parquet, ok := r.TableReader.(*parquetReader); ok {
			parts, row := parquet.split(), int64(0)
			for i, group := range parquet.file.Metadata().RowGroups {
				parts[i] = &indexedReader{parts[i], r.schema, r.index, row, row + group.NumRows}
				row += group.NumRows
			}
			return parts
		}
	}
	return []TableReader{r}
}
