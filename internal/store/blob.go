package store

import (
	"bytes"
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// A manifest file is a segment of bytes, so that it is checked, copied between
// nodes and swept like any other.
var blobSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[uint8]("manifest"))

func (tx *Tx) writeBlob(slot int, volatile bool, data []byte) (File, error) {
	w, err := tx.Create(slot, volatile, blobSchema)
	if err != nil {
		return File{}, err
	}
	return w.file, w.Append(arrowipc.NewBatch(blobSchema, arrowipc.Numbers(data)))
}

// readBlob returns a copy of what writeBlob wrote.
func (s *Store) readBlob(ctx context.Context, f File) (data []byte, err error) {
	seg, err := s.Segment(ctx, f)
	if err != nil {
		return nil, err
	}
	defer seg.Release()
	if seg.NumBatches() != 1 || blobSchema.Accepts(seg.Schema()) != nil {
		return nil, fault.Corrupt.Errorf("file %s is not a manifest", f)
	}
	err = pmem.Guard(func() error {
		batch, err := seg.Batch(0, nil)
		if err == nil {
			data = bytes.Clone(batch.Columns[0].Raw())
		}
		return err
	})
	return data, err
}
