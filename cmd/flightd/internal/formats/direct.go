package formats

import (
	"bytes"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/parquet-go/parquet-go"
)

// A DirectFile is a shard whose stored values need no conversion, so that
// another implementation of its format decodes it to the rows that Table yields.
type DirectFile struct {
	Path      []byte `json:"path"`
	IsParquet bool   `json:"is_parquet"` // or else Arrow IPC
	// Constants, unless empty, is an IPC stream of one row of the columns that are missing from the file.
	Constants []byte `json:"constants"`
}

// getDirectFormat returns the format of the file that r reads if its values are
// read as stored, with any INT96 in microseconds, and otherwise "".
func getDirectFormat(r TableReader) Format {
	switch r := r.(type) {
	case *arrowReader:
		return ArrowStream
	case *parquetReader:
		if !slices.ContainsFunc(leavesOf(r.fields...), func(f *parquetField) bool {
			isSparkTime := r.isFromSpark && arrow.TypeEqual(f.Type, Types["timestamptz"])
			return f.calendar != gregorian || f.physical.Kind() == parquet.Int96 && !isSparkTime
		}) {
			return Parquet
		}
	}
	return ""
}

// ListDirectFiles returns the shards if each is a DirectFile, and otherwise nil. Call Table first.
func (in *Input) ListDirectFiles() (files []DirectFile) {
	defer func() {
		if recover() != nil { // Arrow Go cannot build a column; the records report that
			files = nil
		}
	}()
	for _, s := range in.shards {
		if s.directFormat == "" || needsConversion(s.schema, in.schema) {
			return nil
		}
		constants, err := in.encodeConstants(s)
		if err != nil {
			return nil
		}
		files = append(files, DirectFile{[]byte(s.path), s.directFormat == Parquet, constants})
	}
	return files
}

func (in *Input) encodeConstants(s *shard) ([]byte, error) {
	fields := slices.DeleteFunc(in.schema.Fields(), func(f arrow.Field) bool { return s.schema.HasField(f.Name) })
	if len(fields) == 0 {
		return nil, nil
	}
	columns := make([]arrow.Array, len(fields))
	for i, f := range fields {
		var err error
		if columns[i], err = constant(f, in.getPartitionValue(s, f.Name), 1); err != nil {
			return nil, err
		}
	}
	var stream bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	w, err := NewArrowStreamWriter(&stream, schema)
	if err == nil {
		err = errors.Join(w.Write(array.NewRecord(schema, columns, 1)), w.Close())
	}
	return stream.Bytes(), err
}

// getPartitionValue returns a shard's value of a column that is missing from it, which is hiveNull unless that is a key.
func (in *Input) getPartitionValue(s *shard, column string) string {
	if key := slices.Index(in.keys, column); key >= 0 {
		return s.partition[key]
	}
	return hiveNull
}
