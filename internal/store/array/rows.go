package array

import (
	"cmp"
	"context"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/cells"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
	"github.com/flightd/flightd/varlen"
)

const (
	// A row of ownBatchBytes is a batch by itself, and is not copied to make it.
	// Smaller ones are collected into batches of batchBytes.
	ownBatchBytes = 32 << 10
	batchBytes    = 256 << 10
)

// row is a row of a segment. It has cells or frames. A patch may also have a
// mask, a byte for each cell, which is 1 where the cell was written.
type row struct {
	box                 layout.Box
	cells, frames, mask []byte
	short               bool // the box is less than its chunk has become
}

// bytes is the row's share of a segment.
func (r row) bytes() int64 {
	const offsets = 5 * 4
	return int64(offsets + 16*r.box.Rank() + len(r.cells) + len(r.frames) + len(r.mask))
}

func boxFields(t transform.Type) []*arrowipc.Field {
	index := arrowipc.NumberType[int64]()
	return []*arrowipc.Field{arrowipc.ListField("start", index), arrowipc.ListField("shape", index), arrowipc.ListField("values", cells.ArrowType(t))}
}

// storedType keeps bools as bytes, so that they are computed on where they lie.
func storedType(t transform.Type) transform.Type {
	if t == transform.Bool {
		return transform.Uint8
	}
	return t
}

func segmentSchema(t transform.Type) *arrowipc.Schema {
	binary := arrowipc.Type{ID: arrowipc.TypeBinary}
	return arrowipc.SchemaOf(nil, append(boxFields(storedType(t)), arrowipc.NewField("zstd", binary), arrowipc.NewField("mask", binary))...)
}

// ragged is a column of lists under construction.
type ragged[T any] struct {
	ends  []int32
	items []T
}

// add appends a list, whose length counts in units of width items. If borrow is
// set it must be the only list, and is not copied.
func (c *ragged[T]) add(items []T, width int, borrow bool) {
	if borrow {
		c.items = items
	} else {
		c.items = append(c.items, items...)
	}
	if len(c.ends) == 0 {
		c.ends = append(c.ends, 0)
	}
	c.ends = append(c.ends, int32(len(c.items)/width))
}

// rowBatch is a batch under construction.
type rowBatch struct {
	typ                  transform.Type
	starts, shapes       ragged[int64]
	cells, frames, masks ragged[byte]
	bytes                int64
}

func (b *rowBatch) add(r row, borrow bool) {
	b.starts.add(r.box.Start, 1, false)
	b.shapes.add(r.box.Shape, 1, false)
	b.cells.add(r.cells, b.typ.Size(), borrow)
	b.frames.add(r.frames, 1, borrow)
	b.masks.add(r.mask, 1, borrow)
	b.bytes += r.bytes()
}

// take returns the columns of a segment, and leaves the batch empty.
func (b *rowBatch) take() []*arrowipc.Array {
	columns := []*arrowipc.Array{
		arrowipc.Lists(b.starts.ends, arrowipc.Numbers(b.starts.items)),
		arrowipc.Lists(b.shapes.ends, arrowipc.Numbers(b.shapes.items)),
		arrowipc.Lists(b.cells.ends, cells.ToArrow(b.typ, b.cells.items)),
		arrowipc.Binaries(b.frames.ends, b.frames.items),
		arrowipc.Binaries(b.masks.ends, b.masks.items),
	}
	*b = rowBatch{typ: b.typ}
	return columns
}

// rowWriter appends rows to a segment.
type rowWriter struct {
	segment *store.Writer
	schema  *arrowipc.Schema
	index   int // among its Writer's segments
	rows    int64
	pending rowBatch
}

func newRowWriter(tx *store.Tx, slot int, t transform.Type, index int) (*rowWriter, error) {
	schema := segmentSchema(t)
	s, err := tx.Create(slot, false, schema)
	return &rowWriter{segment: s, schema: schema, index: index, pending: rowBatch{typ: storedType(t)}}, err
}

func (w *rowWriter) add(r row) error {
	alone := r.bytes() >= ownBatchBytes
	if alone {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.pending.add(r, alone)
	if w.rows++; alone || w.pending.bytes >= batchBytes {
		return w.flush()
	}
	return nil
}

func (w *rowWriter) flush() error {
	if w.pending.bytes == 0 {
		return nil
	}
	return w.segment.Append(arrowipc.NewBatch(w.schema, w.pending.take()...))
}

// finish may be called again.
func (w *rowWriter) finish() (store.Part, error) {
	if err := w.flush(); err != nil {
		return store.Part{}, err
	}
	return w.segment.Finish()
}

// rowReader views rows, and keeps their segments mapped until it is closed. It is
// safe for concurrent use.
type rowReader struct {
	store *store.Store
	spec  Spec

	mu       sync.Mutex
	segments map[store.File]*storedRows
}

func (r *rowReader) close() {
	for _, s := range r.segments {
		s.Release()
	}
	r.segments = nil
}

func (r *rowReader) open(ctx context.Context, f store.File) (*storedRows, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.segments[f]; s != nil {
		return s, nil
	}
	s, err := r.store.Segment(ctx, f)
	if err != nil {
		return nil, err
	}
	if err := segmentSchema(r.spec.Type).Accepts(s.Schema()); err != nil {
		s.Release()
		return nil, fault.Corrupt.Errorf("file %s does not hold chunks of %v", f, r.spec.Type)
	}
	if r.segments == nil {
		r.segments = map[store.File]*storedRows{}
	}
	r.segments[f] = newStoredRows(s, r.spec.Type)
	return r.segments[f], nil
}

func (r *rowReader) read(ctx context.Context, f store.File, number int64) (stored row, err error) {
	s, err := r.open(ctx, f)
	if err != nil {
		return stored, err
	}
	if number >= s.Rows() {
		return stored, fault.Corrupt.Errorf("file %s has no row %d", f, number)
	}
	if stored, err = s.row(number); err != nil {
		return stored, err
	}
	if stored.box.Rank() != r.spec.Grid.Rank() || len(stored.frames) == 0 && len(stored.cells) != r.spec.bytesOf(stored.box) {
		return stored, fault.Corrupt.Errorf("row %d of file %s is not a chunk of this array", number, f)
	}
	return stored, nil
}

// storedRows is a segment of rows, by column.
type storedRows struct {
	*segment.Segment
	starts, shapes *varlen.View[int64]
	frames, masks  *varlen.View[byte]
	cells          func(row int64) ([]byte, error)
}

func newStoredRows(s *segment.Segment, t transform.Type) *storedRows {
	return &storedRows{
		Segment: s, starts: segment.Column[int64](s, nil, 0), shapes: segment.Column[int64](s, nil, 1),
		cells: cellsBySize[t.Size()](s), frames: segment.Column[byte](s, nil, 3), masks: segment.Column[byte](s, nil, 4),
	}
}

var cellsBySize = [...]func(*segment.Segment) func(int64) ([]byte, error){1: cellsOf[uint8], 2: cellsOf[uint16], 4: cellsOf[uint32], 8: cellsOf[uint64]}

func cellsOf[T varlen.Element](s *segment.Segment) func(int64) ([]byte, error) {
	column := segment.Column[T](s, nil, 2)
	return func(row int64) ([]byte, error) {
		cells, err := column.Row(row)
		return arrow.GetBytes(cells), err
	}
}

func (s *storedRows) row(i int64) (r row, err error) {
	var errs [5]error
	r.box.Start, errs[0] = s.starts.Row(i)
	r.box.Shape, errs[1] = s.shapes.Row(i)
	r.cells, errs[2] = s.cells(i)
	r.frames, errs[3] = s.frames.Row(i)
	r.mask, errs[4] = s.masks.Row(i)
	r.box = r.box.Clone()
	return r, cmp.Or(errs[:]...)
}
