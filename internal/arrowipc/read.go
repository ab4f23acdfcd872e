package arrowipc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/fault"
)

// maxLength keeps products of lengths and widths far from overflow.
const maxLength = 1 << 40

// Dictionaries holds the current values of each dictionary, by id.
type Dictionaries map[int64]*Array

// body is a RecordBatch table and its bytes, being cut into arrays.
type body struct {
	rows                   int64
	nodes, spans, variadic []byte
	bytes                  []byte
	compression            Compression
	dictionaries           Dictionaries
	taken                  int // buffers so far

	// decoder is set for input that is not trusted.
	decoder *Decoder
	// inspect, if set, sees each buffer that is kept.
	inspect func(buffer int, data []byte) error
	// outline leaves out the values of list columns.
	outline bool
}

func readBody(t table, bytes []byte, dictionaries Dictionaries) (*body, error) {
	b := &body{rows: t.int(0, 8, 0), nodes: t.vector(1, 16), spans: t.vector(2, 16), variadic: t.vector(4, 8), bytes: bytes, dictionaries: dictionaries}
	if c, ok := t.child(3); ok {
		if b.compression = Compression(c.int(0, 1, 0) + 1); b.compression != LZ4 && b.compression != Zstd || c.int(1, 1, 0) != 0 {
			return nil, errors.New("the batch is compressed with something other than lz4 or zstd")
		}
	}
	if b.rows < 0 || b.rows > maxLength {
		return nil, fmt.Errorf("the batch declares %d rows", b.rows)
	}
	for i := range len(b.spans) / 16 {
		if start, n := intAt(b.spans, 8, 2*i), intAt(b.spans, 8, 2*i+1); start < 0 || n < 0 || n > int64(len(bytes))-start {
			return nil, fmt.Errorf("buffer %d has %d bytes at %d, outside a body of %d", i, n, start, len(bytes))
		}
	}
	return b, nil
}

func (b *body) span(i int) []byte {
	start, n := intAt(b.spans, 8, 2*i), intAt(b.spans, 8, 2*i+1)
	return b.bytes[start : start+n : start+n]
}

var errShort = errors.New("the batch has fewer arrays or buffers than its schema needs")

// read takes the next array. Unless keep is set it only steps over it, and
// likewise over its children.
func (b *body) read(f *Field, keep, keepChildren bool) (a *Array, err error) {
	count := bufferCounts[f.Layout]
	if f.Layout == View {
		if len(b.variadic) == 0 || le.Uint64(b.variadic) > uint64(len(b.spans)) {
			return nil, errShort
		}
		count, b.variadic = count+int(le.Uint64(b.variadic)), b.variadic[8:]
	}
	if len(b.nodes) == 0 || b.taken+count > len(b.spans)/16 {
		return nil, errShort
	}
	length, nulls, first := intAt(b.nodes, 8, 0), intAt(b.nodes, 8, 1), b.taken
	b.nodes, b.taken = b.nodes[16:], b.taken+count
	if length < 0 || length > maxLength || nulls < 0 || nulls > length {
		return nil, fmt.Errorf("field %.64q declares %d values, of which %d are null", f.Name, length, nulls)
	}
	if keep {
		a = &Array{Field: f, Len: int(length), Buffers: make([][]byte, count), Children: make([]*Array, 0, len(f.Children))}
		if err := b.fill(a, first, nulls); err != nil {
			return nil, err
		}
	}
	for _, child := range f.Children {
		c, err := b.read(child, keepChildren, keepChildren)
		if err != nil {
			return nil, err
		}
		if keepChildren {
			a.Children = append(a.Children, c)
		}
	}
	if b.decoder != nil {
		if err := a.validate(int(nulls)); err != nil {
			return nil, fmt.Errorf("field %.64q: %w", f.Name, err)
		}
	}
	return a, nil
}

func (b *body) fill(a *Array, first int, nulls int64) (err error) {
	f := a.Field
	for i := range a.Buffers {
		if i == 0 && nulls == 0 && f.Layout.hasValidity() {
			continue
		}
		a.Buffers[i] = b.span(first + i)
		if b.inspect != nil {
			err = b.inspect(first+i, a.Buffers[i])
		} else if b.decoder != nil {
			a.Buffers[i], err = b.decoder.unpack(a.Buffers[i], b.compression, f, i)
		}
		if err != nil {
			return err
		}
	}
	if f.Dictionary != nil {
		// A column that is all null may come before its dictionary.
		if a.Dictionary = b.dictionaries[f.DictionaryID]; a.Dictionary == nil {
			a.Dictionary = Empty(f.Dictionary)
		}
	}
	return nil
}

// columns takes the arrays of a batch, keeping those listed; nil means all.
func (b *body) columns(fields []*Field, wanted []int) ([]*Array, error) {
	var keep []bool
	if wanted != nil {
		keep = make([]bool, len(fields))
		for _, i := range wanted {
			keep[i] = true
		}
	}
	columns := make([]*Array, len(fields))
	for i, f := range fields {
		var err error
		kept := keep == nil || keep[i]
		if columns[i], err = b.read(f, kept, kept && (!b.outline || !f.IsList())); err != nil {
			return nil, err
		}
		if columns[i] != nil && int64(columns[i].Len) != b.rows {
			return nil, fmt.Errorf("column %.64q has %d values in a batch of %d rows", f.Name, columns[i].Len, b.rows)
		}
	}
	if len(b.nodes) > 0 || b.taken < len(b.spans)/16 {
		return nil, errors.New("the batch has more arrays or buffers than its schema needs")
	}
	if wanted != nil {
		columns = pick(columns, wanted)
	}
	return columns, nil
}

// Empty returns an array of no values.
func Empty(f *Field) *Array {
	a := &Array{Field: f, Buffers: make([][]byte, bufferCounts[f.Layout])}
	for _, child := range f.Children {
		a.Children = append(a.Children, Empty(child))
	}
	if f.Dictionary != nil {
		a.Dictionary = Empty(f.Dictionary)
	}
	return a
}

// View returns the arrays of a message that an Encoder for s wrote without
// compression: a dictionary's values, or a batch's columns (nil means all). It
// reads only the header, and trusts the values. With outline, list columns come
// without their values, fit only for Lengths. inspect, if not nil, is shown each
// buffer of the result with its number in the message, and can refuse it.
func (s *Schema) View(header, bytes []byte, dictionaries Dictionaries, columns []int, outline bool, inspect func(buffer int, data []byte) error) (rows int, arrays []*Array, err error) {
	err = parse(func() error {
		e, err := readEnvelope(header)
		if err != nil {
			return err
		}
		fields := s.Fields
		if e.kind == DictionaryMessage {
			fields = []*Field{s.dictionaries[e.header.int(0, 8, 0)]}
			e.header, _ = e.header.child(1)
		}
		b, err := readBody(e.header, bytes, dictionaries)
		if err != nil {
			return err
		}
		if b.compression != Uncompressed || e.kind == SchemaMessage || slices.Contains(fields, nil) {
			return errors.New("the message is not one that can be viewed")
		}
		b.inspect, b.outline, rows = inspect, outline, int(b.rows)
		arrays, err = b.columns(fields, columns)
		return err
	})
	return rows, arrays, fault.Corrupt.Wrap(err)
}

// EachBuffer shows inspect each buffer of a trusted batch, and returns its number of rows.
func EachBuffer(header, bytes []byte, inspect func(buffer int, data []byte) error) (rows int, err error) {
	err = parse(func() error {
		e, err := readEnvelope(header)
		if err != nil {
			return err
		}
		b, err := readBody(e.header, bytes, nil)
		for i := 0; err == nil && i < len(b.spans)/16; i++ {
			err = inspect(i, b.span(i))
		}
		if err == nil {
			rows = int(b.rows)
		}
		return err
	})
	return rows, err
}
