package formats

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// arrowReader validates the messages of an IPC stream or file.
type arrowReader struct {
	next    func() (header, body []byte, err error)
	decoder *arrowipc.Decoder
	fields  []*arrowipc.Field // the decoder's, with narrow decimals widened
	schema  *arrow.Schema
}

func newArrowReader(schemaHeader []byte, next func() (header, body []byte, err error)) (TableReader, error) {
	r := &arrowReader{next: next, decoder: arrowipc.NewDecoder(arrowipc.Limits{})}
	_, err := r.decoder.Decode(schemaHeader, nil)
	if err == nil {
		r.fields = widenFields(r.decoder.Schema().Fields)
		r.schema, err = arrowipc.SchemaOf(r.decoder.Schema().Metadata, r.fields...).Arrow()
	}
	return r, err
}

func (r *arrowReader) Schema() *arrow.Schema { return r.schema }

func (r *arrowReader) Read() (arrow.Record, error) {
	for {
		header, body, err := r.next()
		if err != nil {
			return nil, err
		}
		batch, err := r.decoder.Decode(header, body)
		if err != nil {
			return nil, err
		}
		if batch != nil {
			columns := make([]arrow.Array, len(r.fields))
			for i, column := range batch.Columns {
				columns[i] = widenArray(column, r.fields[i]).Arrow(r.schema.Field(i).Type)
			}
			return array.NewRecord(r.schema, columns, int64(batch.Rows)), nil
		}
	}
}

func readArrowStream(in io.Reader) (TableReader, error) {
	header, _, err := readMessage(in)
	if errors.Is(err, io.EOF) {
		err = fault.Invalid.Errorf("the Arrow stream has no schema")
	}
	if err != nil {
		return nil, err
	}
	return newArrowReader(header, func() (header, body []byte, err error) {
		if header, body, err = readMessage(in); errors.Is(err, io.EOF) {
			if n, _ := in.Read(make([]byte, 1)); n > 0 {
				err = fault.Invalid.Errorf("more data follows the end of the Arrow stream; load joined streams one at a time")
			}
		}
		return header, body, err
	})
}

var errArrowCut = fault.Invalid.Errorf("the Arrow data is cut short")

// readMessage returns io.EOF at the end of a stream, marked or not.
func readMessage(in io.Reader) (header, body []byte, err error) {
	var word [4]byte
	_, err = io.ReadFull(in, word[:])
	if err == nil && string(word[:]) == arrowipc.EndOfStream[:4] {
		if _, err = io.ReadFull(in, word[:]); errors.Is(err, io.EOF) {
			err = errArrowCut
		}
	}
	length := int64(binary.LittleEndian.Uint32(word[:]))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, nil, errArrowCut
	case err != nil:
		return nil, nil, err
	case length == 0:
		return nil, nil, io.EOF
	}
	if header, err = readDeclared(in, length); err != nil {
		return nil, nil, err
	}
	if _, length, err = arrowipc.Inspect(header); err != nil {
		return nil, nil, err
	}
	body, err = readDeclared(in, length)
	return header, body, err
}

// readDeclared reads n bytes, but allocates only as they turn out to exist.
func readDeclared(in io.Reader, n int64) ([]byte, error) {
	if n > arrowipc.DefaultMaxDecoded {
		return nil, fault.Invalid.Errorf("an Arrow message declares %d bytes, and the limit is %d; write smaller batches", n, arrowipc.DefaultMaxDecoded)
	}
	var out []byte
	for len(out) < int(n) {
		step := min(int(n)-len(out), max(16<<20, 3*len(out)))
		out = slices.Grow(out, step)[:len(out)+step]
		if _, err := io.ReadFull(in, out[len(out)-step:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errArrowCut
		} else if err != nil {
			return nil, err
		}
	}
	return out, nil
}

// DecodeSchema parses an IPC schema message, with narrow decimals as decimal128.
func DecodeSchema(framed []byte) (*arrow.Schema, error) {
	r, err := readArrowStream(bytes.NewReader(framed))
	if err != nil {
		return nil, err
	}
	return r.Schema(), nil
}

// arrowWriter writes an IPC stream, or the file that wraps one.
type arrowWriter struct {
	w        io.Writer
	written  int64
	importer *arrowipc.Importer
	encoder  *arrowipc.Encoder

	footer *footer         // nil for a stream
	first  *arrowipc.Batch // in a file, the batch whose dictionaries all must share
}

// NewArrowStreamWriter writes the schema of an IPC stream, and returns the writer of its batches.
func NewArrowStreamWriter(w io.Writer, schema *arrow.Schema) (TableWriter, error) {
	return writeArrow(w, schema, false)
}

func writeArrow(w io.Writer, schema *arrow.Schema, asFile bool) (TableWriter, error) {
	importer, err := arrowipc.NewImporter(schema)
	if err != nil {
		return nil, err
	}
	a := &arrowWriter{w: w, importer: importer, encoder: arrowipc.NewEncoder(importer.Schema(), arrowipc.Uncompressed)}
	if asFile {
		a.footer = &footer{schema: importer.Schema().Header()}
		return a, a.write([]byte(arrowMagic+"\x00\x00"), importer.Schema().Framed())
	}
	return a, a.write(importer.Schema().Framed())
}

func (a *arrowWriter) write(pieces ...[]byte) error {
	for _, piece := range pieces {
		if _, err := a.w.Write(piece); err != nil {
			return err
		}
		a.written += int64(len(piece))
	}
	return nil
}

func (a *arrowWriter) Write(rec arrow.Record) error {
	batch, err := a.importer.Batch(rec)
	if err != nil {
		return err
	}
	if a.first != nil && !arrowipc.SameDictionaries(a.first, batch) {
		return fault.Invalid.Errorf("a dictionary changes between batches, which an Arrow file cannot hold; write .arrows or .parquet instead")
	}
	err = a.encoder.Encode(batch, func(m arrowipc.Message) error {
		if m.Kind == arrowipc.DictionaryMessage && a.first != nil {
			return nil
		}
		frame := arrowipc.Frame(m.Header)
		b := block{offset: a.written, header: int64(len(frame))}
		err := a.write(append([][]byte{frame}, m.Body...)...)
		switch b.body = a.written - b.offset - b.header; {
		case a.footer == nil:
		case m.Kind == arrowipc.DictionaryMessage:
			a.footer.dictionaries = append(a.footer.dictionaries, b)
		default:
			a.footer.batches = append(a.footer.batches, b)
		}
		return err
	})
	if a.footer != nil && a.first == nil && batch.Schema.HasDictionaries() {
		rec.Retain()
		a.first = batch
	}
	return err
}

func (a *arrowWriter) Close() error {
	if a.footer == nil {
		return a.write([]byte(arrowipc.EndOfStream))
	}
	return a.write([]byte(arrowipc.EndOfStream), a.footer.encode())
}
