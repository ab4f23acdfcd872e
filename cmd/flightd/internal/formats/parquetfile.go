package formats

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const parquetMagic = "PAR1"

func openParquet(content io.ReaderAt, size int64) (*parquet.File, error) {
	return parquet.OpenFile(content, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.FileCompressionCodecs(emptySnappy{&parquet.Snappy}))
}

// emptySnappy takes no bytes for no values, as in a page that has only nulls.
type emptySnappy struct{ compress.Codec }

func (c emptySnappy) Decode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Decode(dst, src)
}

// checkParquet refuses a file whose footer does not describe all of its data.
func checkParquet(content *io.SectionReader, m *format.FileMetaData) error {
	// Some writers leave the total at 0, so only a total that is too large means lost rows.
	if rowCount := countRows(m.RowGroups); rowCount < m.NumRows {
		return fmt.Errorf("the footer declares %d rows, but the row groups have %d", m.NumRows, rowCount)
	}
	end := int64(len(parquetMagic))
	for i, group := range m.RowGroups {
		for _, c := range group.Columns {
			if group.NumRows < 0 || group.NumRows == 0 && c.MetaData.NumValues > 0 {
				return fmt.Errorf("row group %d declares %d rows, but a column of it has %d values", i, group.NumRows, c.MetaData.NumValues)
			}
			if c.FilePath != "" {
				return errors.New("this is a summary of other files; name their folder")
			}
			start := c.MetaData.DataPageOffset
			if at := c.MetaData.DictionaryPageOffset; at > 0 && (at < start || start == 0) {
				start = at
			}
			end = max(end, start+c.MetaData.TotalCompressedSize)
		}
	}
	return checkNotJoined(content, parquetMagic, end)
}

func countRows(groups []format.RowGroup) (rowCount int64) {
	for _, group := range groups {
		rowCount += group.NumRows
	}
	return rowCount
}

// columnChunks returns those of a row group. The library decompresses every
// group as it does the first, so one that was appended with other codecs is
// shown to it as a file's only group.
func columnChunks(f *parquet.File, group int) ([]parquet.ColumnChunk, error) {
	m := *f.Metadata()
	if slices.EqualFunc(m.RowGroups[0].Columns, m.RowGroups[group].Columns, func(a, b format.ColumnChunk) bool { return a.MetaData.Codec == b.MetaData.Codec }) {
		return f.RowGroups()[group].ColumnChunks(), nil
	}
	only := m.RowGroups[group]
	only.Ordinal = 0
	m.RowGroups, m.NumRows = []format.RowGroup{only}, only.NumRows
	footer, err := parquetFooter(&m)
	if err != nil {
		return nil, err
	}
	if f, err = openParquet(withFooter{f, footer}, f.Size()+int64(len(footer))); err != nil {
		return nil, err
	}
	return f.RowGroups()[0].ColumnChunks(), nil
}

func parquetFooter(m *format.FileMetaData) ([]byte, error) {
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), m)
	return append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), parquetMagic...), err
}

// withFooter is a file followed by another footer. No read spans the two.
type withFooter struct {
	file   *parquet.File
	footer []byte
}

func (w withFooter) ReadAt(p []byte, at int64) (int, error) {
	if at < w.file.Size() {
		return w.file.ReadAt(p, at)
	}
	return bytes.NewReader(w.footer).ReadAt(p, at-w.file.Size())
}
