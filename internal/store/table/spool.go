package table

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// maxSpoolHeap is the input that is worth holding to save a file.
const maxSpoolHeap = 16 << 20

// Spool keeps the input of an edit, which is read in another order than it came
// in: on the heap while it is small, and otherwise in a file that no commit names.
type Spool struct {
	store   *store.Store
	writer  *Writer
	batches []*arrowipc.Batch
	bytes   int64
	file    *segment.Segment
}

// Spool returns an empty spool, which the caller closes.
func (e *Editor) Spool(schema *arrowipc.Schema) *Spool {
	return &Spool{store: e.store, writer: e.layerWriter(store.Part{}, schema)}
}

// Append adds rows. Only b's dictionaries must stay valid afterwards.
func (s *Spool) Append(b *arrowipc.Batch) error {
	if s.bytes += b.Size() + b.Schema.Overhead(); s.bytes <= maxSpoolHeap {
		b, err := arrowipc.Concat([]*arrowipc.Batch{b})
		s.batches = append(s.batches, b)
		return err
	}
	return s.writer.Append(b)
}

// Batches returns all the rows, which are valid until Close.
func (s *Spool) Batches(ctx context.Context) ([]*arrowipc.Batch, error) {
	parts, err := s.writer.Finish()
	if len(parts) == 0 || err != nil {
		return s.batches, err
	}
	if s.file, err = s.store.Segment(ctx, parts[0].File); err != nil {
		return nil, err
	}
	for i := range s.file.NumBatches() {
		b, err := s.file.Batch(i, nil)
		if err != nil {
			return nil, err
		}
		s.batches = append(s.batches, b)
	}
	return s.batches, nil
}

// Close unmaps the rows.
func (s *Spool) Close() {
	if s.file != nil {
		s.file.Release()
	}
}
