package client

import (
	"errors"
	"io"
	"iter"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
)

// A source yields batches that have rows, and then io.EOF. Each stays valid
// until its release is called, even after close.
type source interface {
	next() (b *arrowipc.Batch, release func(), err error)
	close()
}

// Reader is a stream of records that can be read once, by one goroutine. Read
// it with All, or Close it.
type Reader struct {
	schema *arrow.Schema
	rows   int64
	source source
	closed bool
}

func newReader(schema *arrowipc.Schema, rows int64, from source) (*Reader, error) {
	converted, err := schema.Arrow()
	if err != nil {
		from.close()
		return nil, classify(err)
	}
	return &Reader{schema: converted, rows: rows, source: from}, nil
}

// Schema returns the schema of the records.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Rows returns the number of rows in all, or -1 if it is not known.
func (r *Reader) Rows() int64 { return r.rows }

// All yields the records, or a last pair with an error, and closes r when the
// loop ends. A record, and any slice or string taken from it, is valid until
// the next iteration, unless it or its column is retained.
func (r *Reader) All() iter.Seq2[arrow.Record, error] {
	return func(yield func(arrow.Record, error) bool) {
		defer r.Close()
		for {
			if r.closed {
				yield(nil, errClosed)
				return
			}
			b, release, err := r.source.next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, err)
				}
				return
			}
			record := b.CountedRecord(r.schema, release)
			more := yield(record, nil)
			record.Release()
			if !more {
				return
			}
		}
	}
}

var errClosed = invalidf("the reply has been read or closed already")

// Close abandons what has not been read. It may be called again.
func (r *Reader) Close() {
	if !r.closed {
		r.closed = true
		r.source.close()
	}
}
