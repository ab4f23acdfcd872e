package formats

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/flightd/flightd/internal/fault"
)

// A parquetReader reads some of a file's row groups. The library checks,
// decompresses and decodes pages; they become Arrow arrays here.
type parquetReader struct {
	source *Source
	file   *parquet.File
	fields []*parquetField
	schema *arrow.Schema

	isFromSpark bool

	group, end     int // the row groups that are not yet begun
	columns        []parquetColumn
	left, batch    int64 // rows of the current group: unread, and to read at once
	storedRowBytes float64
}

// recoverParquet turns panics over damaged files into errors.
func recoverParquet(err *error) {
	if p := recover(); p != nil {
		*err = fault.Invalid.Errorf("Parquet: the file is damaged, or cannot be read here: %v", p)
	} else if *err != nil { // not wrapped: an io.EOF here is damage, not the end
		*err = fault.Invalid.Errorf("Parquet: %s", (*err).Error())
	}
}

func (s *Source) readParquet() (_ TableReader, err error) {
	content, err := s.randomAccess()
	if err != nil {
		return nil, err
	}
	defer recoverParquet(&err)
	f, err := openParquet(content, content.Size())
	if err != nil {
		return nil, err
	}
	if err := checkParquet(content, f.Metadata()); err != nil {
		return nil, err
	}
	p := parquetSchema{elements: map[*parquet.Column]*format.SchemaElement{}, spark: readSparkMarks(f)}
	p.index(f.Root(), f.Metadata().Schema)
	r := &parquetReader{source: s, file: f, end: len(f.RowGroups()), isFromSpark: p.spark.marked}
	origin, encoded, meta := storedSchema(f.Metadata())
	s.writerSchema = encoded
	fields := make([]arrow.Field, len(f.Root().Columns()))
	for i, column := range f.Root().Columns() {
		p.int96 = s.opts.int96Type(column.Name(), p.spark.marked)
		p.mayTruncate = FindColumn(slices.Collect(maps.Keys(s.opts.Types)), column.Name()) >= 0
		field := p.field(column, levels{})
		if r.fields, fields[i] = append(r.fields, field), field.Field; origin == nil || origin.NumFields() != len(fields) {
			continue
		}
		fields[i] = restore(fields[i], origin.Field(i))
		if d, ok := origin.Field(i).Type.(*arrow.DictionaryType); ok && arrow.IsBinaryLike(field.Type.ID()) {
			fields[i].Type, field.words = &arrow.DictionaryType{IndexType: d.IndexType, ValueType: field.Type, Ordered: d.Ordered}, true
		}
	}
	r.schema = arrow.NewSchema(fields, &meta)
	return r, nil
}

// int96Type chooses how to load a column's INT96 timestamps: as the user or the
// table to be appended to has them, or else as Spark reads its own files and
// pyarrow all others.
func (o *ReadOptions) int96Type(column string, spark bool) arrow.DataType {
	if t := firstTimestamp(o.findRequestedType(column)); t != nil && (t.Unit == arrow.Nanosecond || t.Unit == arrow.Microsecond && (spark || len(o.Types) > 0 || t.TimeZone == "")) {
		return t
	}
	if spark {
		return Types["timestamptz"]
	}
	return &arrow.TimestampType{Unit: arrow.Nanosecond}
}

func firstTimestamp(t arrow.DataType) *arrow.TimestampType {
	found, _ := t.(*arrow.TimestampType)
	if nested, ok := t.(arrow.NestedType); ok {
		for _, f := range nested.Fields() {
			found = cmp.Or(found, firstTimestamp(f.Type))
		}
	}
	return found
}

func (r *parquetReader) Schema() *arrow.Schema { return r.schema }

// split returns a reader for each row group.
func (r *parquetReader) split() (parts []TableReader) {
	for group := range r.end {
		part := *r
		part.group, part.end = group, group+1
		parts = append(parts, &part)
	}
	return parts
}

func (r *parquetReader) Read() (arrow.Record, error) {
	for r.left == 0 {
		if r.group == r.end {
			return nil, io.EOF
		}
		if err := r.nextGroup(); err != nil {
			return nil, err
		}
	}
	rec, err := r.nextBatch()
	if err != nil {
		return nil, err
	}
	return rec, r.source.ctx.Err()
}

func (r *parquetReader) nextGroup() (err error) {
	defer recoverParquet(&err)
	group := &r.file.Metadata().RowGroups[r.group]
	chunks, err := columnChunks(r.file, r.group)
	if r.group++; err != nil || group.NumRows == 0 || len(chunks) == 0 {
		return err
	}
	var stored, values int64
	for _, c := range group.Columns {
		stored, values = stored+c.MetaData.TotalCompressedSize, values+c.MetaData.NumValues
	}
	rows := float64(group.NumRows)
	r.left, r.storedRowBytes = group.NumRows, float64(stored)/rows
	// A dictionary can hide how long values are, so the first batch is small.
	r.batch = int64(max(1, min(1024, batchBytes*rows/float64(max(1, group.TotalByteSize, 4*values)))))
	r.columns = make([]parquetColumn, len(chunks))
	for _, leaf := range leavesOf(r.fields...) {
		r.columns[leaf.column] = parquetColumn{leaf: leaf, pages: chunks[leaf.column].Pages(), unread: chunks[leaf.column].NumValues()}
	}
	return nil
}

func leavesOf(fields ...*parquetField) (leaves []*parquetField) {
	for _, f := range fields {
		if len(f.children) == 0 {
			leaves = append(leaves, f)
		}
		leaves = append(leaves, leavesOf(f.children...)...)
	}
	return leaves
}

func (r *parquetReader) nextBatch() (_ arrow.Record, err error) {
	defer recoverParquet(&err)
	rows := min(r.batch, r.left)
	r.left -= rows
	arrays := make([]arrow.Array, len(r.fields))
	for i, f := range r.fields {
		if arrays[i], err = r.readField(f, r.schema.Field(i).Type, int(rows)); err != nil {
			if errors.Is(err, errNanosecondRange) {
				err = fmt.Errorf("%w; load it into a new table with %s, which has microseconds", err, r.source.opts.formatType(f.Name, "timestamp"))
			}
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	size := 1
	for i := range r.columns {
		c := &r.columns[i]
		if size += max(len(c.values.data)+4*len(c.values.offsets), len(c.def)); r.left == 0 {
			c.close()
		}
	}
	r.batch = max(1, min(1<<16, 8*rows, batchBytes*rows/int64(size)))
	r.source.advance(int64(float64(rows) * r.storedRowBytes))
	return array.NewRecord(r.schema, arrays, rows), nil
}

func (r *parquetReader) readField(f *parquetField, t arrow.DataType, rows int) (arrow.Array, error) {
	for _, leaf := range leavesOf(f) {
		c := &r.columns[leaf.column]
		if err := c.read(rows); err != nil {
			return nil, err
		}
		if r.left == 0 && c.page.entries > 0 {
			return nil, errUneven
		}
	}
	data, err := assemble(f, r.columns, rows)
	if err != nil {
		return nil, err
	}
	return conform(array.MakeFromData(data), t)
}
