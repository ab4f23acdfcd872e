package formats

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

var (
	matrixStart  = regexp.MustCompile(`^\s*.{0,20}%(?i:MatrixMarket)`)
	matrixBanner = regexp.MustCompile(`(?i)^\s*%%?MatrixMarket[\pZ\t]+matrix[\pZ\t]+coordinate[\pZ\t]+(pattern|integer|real|double|complex)[\pZ\t]+(general|symmetric|skew-symmetric|hermitian)`)
	matrixValues = map[string][]string{"integer": {"value"}, "real": {"value"}, "double": {"value"}, "complex": {"real", "imag"}}
)

// A matrixReader reads a Matrix Market file as its entries, with the file's own
// indices, which start at 1. A symmetric matrix gets the entries that it omits.
type matrixReader struct {
	rows      rows
	symmetry  string
	size      [3]int64 // rows, columns, and entries left
	sizeLine  int
	builder   *array.RecordBuilder
	appenders []appender
}

func (s *Source) readMatrix(t *text) (TableReader, error) {
	banner := matrixBanner.FindStringSubmatch(strings.ToLower(t.rest))
	if banner == nil {
		return nil, lineErrorf(1, "expected a first line such as %q, since only the coordinate form is read; load a dense matrix as .npy", "%%MatrixMarket matrix coordinate real general")
	}
	r := &matrixReader{rows: rows{text: t, opts: &s.opts, delimiter: whitespace, comments: true}, symmetry: banner[2]}
	err := r.rows.next()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for i := range r.size {
		if err == nil && len(r.rows.cells) == len(r.size) {
			r.size[i], err = strconv.ParseInt(r.rows.cells[i].text, 10, 64)
		}
		if r.sizeLine = r.rows.at; err != nil || len(r.rows.cells) != len(r.size) {
			return nil, lineErrorf(r.rows.at, "expected the matrix's numbers of rows, columns and entries")
		}
	}
	targets, err := s.opts.targets(append([]string{"src", "dst"}, matrixValues[banner[1]]...), false)
	if err != nil {
		return nil, err
	}
	for i := range targets {
		if t := &targets[i]; t.Type == nil && (i < 2 || banner[1] == "integer") {
			t.Type = arrow.PrimitiveTypes.Int64
		} else if t.Type == nil {
			t.Type = arrow.PrimitiveTypes.Float64
		}
	}
	r.builder = array.NewRecordBuilder(memory.DefaultAllocator, schemaOf(targets))
	for _, b := range r.builder.Fields() {
		r.appenders = append(r.appenders, newAppender(b, asPoint))
	}
	s.total /= 2 // there is one pass
	return r, nil
}

func (r *matrixReader) Schema() *arrow.Schema { return r.builder.Schema() }

func (r *matrixReader) Read() (arrow.Record, error) {
	for n := range 1 << 16 {
		err := r.rows.next()
		if errors.Is(err, io.EOF) && r.size[2] != 0 {
			return nil, lineErrorf(r.sizeLine, "the file has %d entries fewer than this line declares", r.size[2])
		}
		if errors.Is(err, io.EOF) && n > 0 {
			break
		}
		if err == nil {
			err = r.addEntry(r.rows.cells)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.builder.NewRecord(), nil
}

func (r *matrixReader) addEntry(cells []cell) error {
	if r.size[2]--; r.size[2] < 0 {
		return lineErrorf(r.rows.at, "there are more entries than line %d declares", r.sizeLine)
	}
	if len(cells) != len(r.appenders) {
		return lineErrorf(r.rows.at, "expected %d fields but found %d", len(r.appenders), len(cells))
	}
	var index [2]int64
	for axis := range index {
		if index[axis], _ = strconv.ParseInt(cells[axis].text, 10, 64); index[axis] < 1 || index[axis] > r.size[axis] {
			return lineErrorf(r.rows.at, "%s is not an index from 1 to %d", excerpt(cells[axis].text), r.size[axis])
		}
	}
	if err := r.add(cells); err != nil || r.symmetry == "general" || index[0] == index[1] {
		return err
	}
	cells[0], cells[1] = cells[1], cells[0]
	for i := 2; i < len(cells); i++ {
		if r.symmetry == "skew-symmetric" || r.symmetry == "hermitian" && i == 3 {
			magnitude, negative := strings.CutPrefix(cells[i].text, "-")
			if cells[i].text = magnitude; !negative {
				cells[i].text = "-" + strings.TrimPrefix(magnitude, "+")
			}
		}
	}
	return r.add(cells)
}

func (r *matrixReader) add(cells []cell) error {
	for i, add := range r.appenders {
		if f := r.Schema().Field(i); add == nil || !add(cells[i].text) {
			return lineErrorf(r.rows.at, "%s does not fit column %q, which is %s", excerpt(cells[i].text), f.Name, f.Type)
		}
	}
	return nil
}
