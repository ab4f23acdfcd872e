package table

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

// Selection says which columns to read, and how.
type Selection struct {
	// Columns is nil for all.
	Columns []int `json:"columns,omitzero"`
	Lengths bool  `json:"lengths,omitempty"`
	// Verbatim is the size up to which a whole stored batch may be left encoded, for a
	// reader who only sends it on.
	Verbatim int64 `json:"verbatim,omitempty"`
}

// Of returns the schema of what is read from a table that has another.
func (s Selection) Of(schema *arrowipc.Schema) *arrowipc.Schema {
	if schema = schema.Project(s.Columns); s.Lengths {
		return schema.Lengths()
	}
	return schema
}

// Scan emits views of a part's rows, which are valid until emit returns.
func Scan(ctx context.Context, st *store.Store, p store.Part, s Selection, emit func(*arrowipc.Batch) error) error {
	src, err := Open(ctx, st, p)
	if err != nil {
		return err
	}
	defer src.Release()
	return ScanSource(ctx, src, p.Row, p.Row+p.Rows, s, emit)
}

// ScanSource emits views of rows [start, stop) of a source.
func ScanSource(ctx context.Context, src Source, start, stop int64, s Selection, emit func(*arrowipc.Batch) error) error {
	for start < stop {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, err := src.Read(start, stop, s)
		if err != nil {
			return err
		}
		start += int64(b.Rows)
		if err := emit(b); err != nil {
			return err
		}
	}
	return nil
}
