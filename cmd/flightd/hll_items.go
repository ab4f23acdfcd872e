package main

import (
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/cmd/flightd/internal/formats"
)

// trimItemColumn applies trimFloatItems to the named column of source's current record.
func trimItemColumn(rec arrow.Record, name string, source *formats.Input) arrow.Record {
	indices := rec.Schema().FieldIndices(name)
	if name == "" || len(indices) != 1 {
		return rec
	}
	columns := slices.Clone(rec.Columns())
	columns[indices[0]] = trimFloatItems(columns[indices[0]], source.GetFileType(name))
	return array.NewRecord(rec.Schema(), columns, rec.NumRows())
}

// trimFloatItems makes files count together as they would one by one. If one file's items
// are text, those of all are read as text, so a file whose own type is float64 would give
// "7.0" where the server converts the float to "7".
func trimFloatItems(items arrow.Array, fileType arrow.DataType) arrow.Array {
	numbers, isText := items.(*array.String)
	if !isText || !arrow.TypeEqual(fileType, arrow.PrimitiveTypes.Float64) {
		return items
	}
	trimmed := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range numbers.Len() {
		whole, fraction, _ := strings.Cut(numbers.Value(i), ".")
		switch {
		case numbers.IsNull(i):
			trimmed.AppendNull()
		case strings.Trim(fraction, "0") == "":
			trimmed.Append(whole)
		default:
			trimmed.Append(numbers.Value(i))
		}
	}
	return trimmed.NewArray()
}
