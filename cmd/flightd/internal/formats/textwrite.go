package formats

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/fault"
)

// textWriter writes a line for each row.
type textWriter struct {
	w       io.Writer
	line    func(dst []byte, columns []arrow.Array, row int) ([]byte, error)
	buf     []byte
	written int64
}

func (t *textWriter) Write(rec arrow.Record) error {
	for row := range int(rec.NumRows()) {
		start := len(t.buf)
		var err error
		if t.buf, err = t.line(t.buf, rec.Columns(), row); err == nil && !utf8.Valid(t.buf[start:]) {
			err = fmt.Errorf("some text is not valid UTF-8; %s", useBinary)
		}
		if err != nil {
			return fault.Invalid.Errorf("row %d: %w", t.written, err)
		}
		if t.buf, t.written = append(t.buf, '\n'), t.written+1; len(t.buf) > 256<<10 {
			if err := t.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close only flushes.
func (t *textWriter) Close() error {
	_, err := t.w.Write(t.buf)
	t.buf = t.buf[:0]
	return err
}

const useBinary = "write .parquet or .arrow instead"

// spellable reports whether text can show every value of a type exactly.
func spellable(t arrow.DataType, nested bool) bool {
	switch t := valueType(t).(type) {
	case arrow.ListLikeType:
		return nested && spellable(t.Elem(), true)
	case *arrow.StructType:
		return nested && checkColumns(t.Fields(), JSONLines) == nil
	case arrow.BinaryDataType:
		return t.IsUtf8()
	case *arrow.FixedSizeBinaryType, arrow.UnionType, *arrow.MonthIntervalType, *arrow.DayTimeIntervalType, *arrow.MonthDayNanoIntervalType:
		return false
	}
	return true
}

func checkColumns(fields []arrow.Field, format Format) error {
	seen := map[string]bool{}
	for _, f := range fields {
		switch {
		case seen[f.Name]:
			return fault.Invalid.Errorf("two columns are named %q; write .arrow instead", f.Name)
		case format != JSONLines && !spellable(f.Type, false) && spellable(f.Type, true):
			return fault.Invalid.Errorf("%s cannot hold column %q, which is %s; write .jsonl, .parquet or .arrow instead, or choose --columns", format, f.Name, f.Type)
		case !spellable(f.Type, true):
			return fault.Invalid.Errorf("%s cannot hold column %q, which is %s; %s, or choose --columns", format, f.Name, f.Type, useBinary)
		}
		seen[f.Name] = true
	}
	return nil
}

func writeJSONLines(w io.Writer, schema *arrow.Schema, opts WriteOptions) (TableWriter, error) {
	if err := checkColumns(schema.Fields(), JSONLines); err != nil && !opts.Preview {
		return nil, err
	}
	keys := make([][]byte, schema.NumFields())
	for i, name := range ColumnNames(schema) {
		keys[i] = append(appendJSONString(nil, name), ':')
	}
	return &textWriter{w: w, line: func(dst []byte, columns []arrow.Array, row int) ([]byte, error) {
		dst = append(dst, '{')
		for i, column := range columns {
			dst = append(appendJSON(append(dst, keys[i]...), column, row, math.MaxInt), ',')
		}
		return closeWith(dst, '}'), nil
	}}, nil
}

func writeEdges(w io.Writer, schema *arrow.Schema) (TableWriter, error) {
	isID := func(i int) bool { return arrow.IsInteger(valueType(schema.Field(i).Type).ID()) }
	if schema.NumFields() != 2 || !isID(0) || !isID(1) {
		return nil, fault.Invalid.Errorf("an edge list holds two integer columns; choose them with --columns, or write .tsv instead")
	}
	header := fmt.Appendf(nil, "# %q\t%q\n", schema.Field(0).Name, schema.Field(1).Name)
	return &textWriter{w: w, buf: header, line: func(dst []byte, columns []arrow.Array, row int) ([]byte, error) {
		for i, column := range columns {
			a, j := resolve(column, row)
			if a == nil {
				return dst, fmt.Errorf("an edge list cannot hold the null in column %q; write .tsv instead", schema.Field(i).Name)
			}
			dst, _ = appendScalar(dst, a, j)
			dst = append(dst, '\t')
		}
		return dst[:len(dst)-1], nil
	}}, nil
}

// A csvLayout writes rows of CSV or TSV. A null is an empty field. Text is
// quoted whenever it could otherwise be read as anything else.
type csvLayout struct {
	names     []string
	isText    []bool
	delimiter byte
	formulas  string
}

func writeDelimited(w io.Writer, schema *arrow.Schema, format Format, opts WriteOptions) (TableWriter, error) {
	if err := checkColumns(schema.Fields(), format); err != nil {
		return nil, err
	}
	l := &csvLayout{names: ColumnNames(schema), delimiter: ',', formulas: opts.Formulas}
	if format == TSV {
		l.delimiter = '\t'
	}
	var header []byte
	for i, f := range schema.Fields() {
		_, isText := valueType(f.Type).(arrow.BinaryDataType)
		if l.isText = append(l.isText, isText); i > 0 {
			header = append(header, l.delimiter)
		}
		var err error
		if header, err = l.appendText(header, f.Name, i); err != nil {
			return nil, fault.Invalid.Errorf("the header: %w", err)
		}
	}
	return &textWriter{w: w, buf: append(header, '\n'), line: l.appendRow}, nil
}

func (l *csvLayout) appendRow(dst []byte, columns []arrow.Array, row int) (_ []byte, err error) {
	start := len(dst)
	for i, column := range columns {
		if i > 0 {
			dst = append(dst, l.delimiter)
		}
		switch a, j := resolve(column, row); {
		case a == nil:
		case l.isText[i]:
			if dst, err = l.appendText(dst, a.(interface{ Value(int) string }).Value(j), i); err != nil {
				return dst, err
			}
		default:
			dst, _ = appendScalar(dst, a, j)
		}
	}
	if len(dst)-start >= len(columns) {
		return dst, nil
	}
	// Readers skip an empty row. "" keeps it, and is null in any column but text.
	for i, isText := range l.isText {
		if !isText {
			return append(append(dst[:start+i], `""`...), bytes.Repeat([]byte{l.delimiter}, len(columns)-1-i)...), nil
		}
	}
	return dst, fmt.Errorf("every column is null, and readers would skip the empty line; write .jsonl, .parquet or .arrow instead")
}

func (l *csvLayout) appendText(dst []byte, s string, column int) ([]byte, error) {
	if isFormula(s) {
		switch l.formulas {
		case "escape":
			s = "'" + s
		case "keep":
		default:
			return dst, fmt.Errorf("a spreadsheet could run %s in column %q as a formula; pass --formulas escape to put an apostrophe before such text, or --formulas keep to write it as it is",
				excerpt(s), l.names[column])
		}
	}
	if !needsQuotes(s) {
		return append(dst, s...), nil
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(s, `"`, `""`)...), '"'), nil
}

// needsQuotes reports whether s, written bare, could be read as anything else.
func needsQuotes(s string) bool {
	return isMissing(s) || strings.ContainsAny(s, "\",;|\t\r\n\ufeff") || strings.TrimSpace(s) != s ||
		strings.ContainsAny(s[:1], "#%`") || isValue(s) || isPlainNumber(s)
}

// inert matches text that only starts like a formula: a run of signs, a phone
// number with a space after its country code, and a handle.
var inert = regexp.MustCompile(`^([+-]+|\+\d+ [\d(][\d ()-]*|@[\pL\pN_. ]+)$`)

// isFormula reports whether a spreadsheet could evaluate s, quoted or not.
func isFormula(s string) bool {
	s = strings.TrimLeft(s, " \t\r\n")
	if len(s) < 2 || !strings.ContainsAny(s[:1], "=+-@") {
		return false
	}
	_, withPoint := parseNumber(s, '.')
	_, withComma := parseNumber(s, ',')
	return !withPoint && !withComma && !inert.MatchString(s)
}
