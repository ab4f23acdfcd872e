package array

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/cells"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// maxPieceBytes leaves room in a message of 4 MiB for a compression that fails.
const maxPieceBytes = 4<<20 - 128<<10

// PieceSchema returns the schema of a reply that covers a box of a grid.
func PieceSchema(t transform.Type, grid layout.Grid, box layout.Box) *arrowipc.Schema {
	list := func(key string, numbers []int64) [2]string {
		text, _ := json.Marshal(numbers) // never fails for integers
		return [2]string{key, string(text)}
	}
	metadata := [][2]string{list("start", box.Start), list("shape", box.Shape), list("chunks", grid.Chunks())}
	return arrowipc.SchemaOf(metadata, append(boxFields(t), arrowipc.NumberField[int64]("chunk"))...)
}

// Sender turns blocks into batches of pieces, for one goroutine at a time.
type Sender struct {
	schema  *arrowipc.Schema
	box     layout.Box
	emit    func(*arrowipc.Batch) error
	pending rowBatch
	chunks  []int64
}

// NewSender returns a sender of the cells in box. The batches that it emits view
// only mapped bytes, and heap bytes that never change again.
func NewSender(t transform.Type, grid layout.Grid, box layout.Box, emit func(*arrowipc.Batch) error) *Sender {
	return &Sender{schema: PieceSchema(t, grid, box), box: box, emit: emit, pending: rowBatch{typ: t}}
}

// Send takes a block that lies inside a chunk.
func (s *Sender) Send(chunk int64, b transform.Block) error {
	for box := range b.Box.Intersect(s.box).Slabs(maxPieceBytes / int64(b.Type.Size())) {
		n := int(box.Cells()) * b.Type.Size()
		alone := n >= ownBatchBytes
		piece, isView := b.View(box)
		if !isView {
			piece = transform.Block{Type: b.Type, Box: box, Data: make([]byte, n)}
			piece.CopyFrom(b)
		} else if alone && !mapped(piece.Data) {
			piece.Data = bytes.Clone(piece.Data)
		}
		if alone {
			if err := s.Flush(); err != nil {
				return err
			}
		}
		s.pending.add(row{box: box, cells: piece.Data}, alone)
		if s.chunks = append(s.chunks, chunk); alone || s.pending.bytes >= batchBytes {
			if err := s.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func mapped(b []byte) bool {
	m := pmem.Lease(b)
	if m != nil {
		m.Release()
	}
	return m != nil
}

// Flush emits the pieces that are waiting for company.
func (s *Sender) Flush() error {
	if len(s.chunks) == 0 {
		return nil
	}
	columns := append(s.pending.take()[:3], arrowipc.Numbers(s.chunks))
	s.chunks = nil
	return s.emit(arrowipc.NewBatch(s.schema, columns...))
}

// EachPiece checks each row of a batch against an array, and calls visit with it
// as a block of the array's type.
func EachPiece(batch *arrowipc.Batch, spec Spec, visit func(transform.Block) error) error {
	var lists, items [3]*arrowipc.Array
	for i, name := range []string{"start", "shape", "values"} {
		var err error
		if lists[i], err = batch.Column(name); err != nil {
			return err
		}
		if !lists[i].Field.IsList() {
			return fault.Invalid.Errorf("column %q has the type %.200s, and must be a list of numbers", name, lists[i].Field)
		}
		if items[i], err = lists[i].Children[0].Plain(); err != nil {
			return err
		}
	}
	for i := range batch.Rows {
		var fields [3]*arrowipc.Array
		for k, list := range lists {
			if fields[k] = items[k].Slice(list.Range(i)); list.IsNull(i) || fields[k].Nulls() > 0 {
				return fault.Invalid.Errorf("row %d has a null in column %q; write the fill value or NaN instead", i, list.Field.Name)
			}
		}
		piece, err := readPiece(spec, fields[0], fields[1], fields[2])
		if err != nil {
			return fault.Invalid.Wrap(fmt.Errorf("row %d: %w", i, err))
		}
		if err := visit(piece); err != nil {
			return err
		}
	}
	return nil
}

func readPiece(spec Spec, starts, shapes, values *arrowipc.Array) (piece transform.Block, err error) {
	if rank := spec.Grid.Rank(); starts.Len != rank || shapes.Len != rank {
		return piece, fmt.Errorf("start has rank %d and shape rank %d, but the array has rank %d", starts.Len, shapes.Len, rank)
	}
	start, err := starts.Int64s()
	if err != nil {
		return piece, fmt.Errorf("start: %w", err)
	}
	shape, err := shapes.Int64s()
	if err != nil {
		return piece, fmt.Errorf("shape: %w", err)
	}
	box, err := spec.Grid.Window(start, shape)
	if err != nil {
		return piece, err
	}
	if box.Cells() != int64(values.Len) {
		return piece, fmt.Errorf("shape %v needs %d values, and there are %d", shape, box.Cells(), values.Len)
	}
	switch t := cells.TypeOf(values.Field.Type); {
	case values.Len == 0:
		return transform.Block{Type: spec.Type, Box: box}, nil
	case t != 0:
		return transform.Block{Type: t, Box: box, Data: cells.FromArrow(values)}.Convert(spec.Type)
	}
	return piece, fmt.Errorf("values holds %.200s, and must hold integers, floats or bools", values.Field)
}
