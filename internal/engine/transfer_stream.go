package engine

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

const (
	transferPieceBytes = 1 << 20
	// maxHistoryBytes is enough for about 100 million parts.
	maxHistoryBytes = 1 << 30
	maxHeaderBytes  = 256 << 20
)

// TransferSchema is that of an export's reply, and of an import's input.
var TransferSchema = arrowipc.SchemaOf(nil, arrowipc.NewField(protocol.TransferData, arrowipc.Type{ID: arrowipc.TypeBinary}))

// ExportWriter writes an export: a sequence of frames, each a length and that many bytes.
type ExportWriter struct {
	emit  task.Emit
	piece []byte
}

func (w *ExportWriter) writeFrame(parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	for _, part := range slices.Concat([][]byte{binary.AppendUvarint(nil, uint64(size))}, parts) {
		for len(part) > 0 {
			n := min(len(part), transferPieceBytes-len(w.piece))
			if w.piece, part = append(w.piece, part[:n]...), part[n:]; len(w.piece) < transferPieceBytes {
				continue
			}
			if err := w.flush(); err != nil {
				return err
			}
			w.piece = make([]byte, 0, transferPieceBytes) // gRPC still reads the last one
		}
	}
	return nil
}

func (w *ExportWriter) flush() error {
	return w.emit(arrowipc.NewBatch(TransferSchema, arrowipc.Binaries([]int32{0, int32(len(w.piece))}, w.piece)))
}

// WriteSegment writes the batches that produce emits, which have schema.
func (w *ExportWriter) WriteSegment(schema *arrowipc.Schema, produce func(task.Emit) error) error {
	writeMessage := func(m arrowipc.Message) error {
		if err := w.writeFrame(m.Header); err != nil {
			return err
		}
		return w.writeFrame(m.Body...)
	}
	if err := writeMessage(arrowipc.Message{Header: schema.Header()}); err != nil {
		return err
	}
	encoder := arrowipc.NewEncoder(schema, arrowipc.Uncompressed)
	if err := produce(func(b *arrowipc.Batch) error { return encoder.Encode(b, writeMessage) }); err != nil {
		return err
	}
	return w.writeFrame()
}

// pieceReader reads the values of an input as one stream of bytes.
type pieceReader struct {
	input  Input
	pieces *arrowipc.Array
	next   int
	rest   []byte
}

func (r *pieceReader) Read(buffer []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.pieces == nil || r.next == r.pieces.Len {
			r.input.Recycle()
			batch, err := r.input.Recv()
			if err != nil {
				return 0, err
			} else if err := TransferSchema.Accepts(batch.Schema); err != nil {
				return 0, fault.Invalid.Errorf("the input is not the reply of %s: %w", protocol.ExportOp, err)
			}
			r.pieces, r.next = batch.Columns[0], 0
		}
		r.rest, r.next = r.pieces.Bytes(r.next), r.next+1
	}
	n := copy(buffer, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// importReader reads the frames of an export. It trusts none of them.
type importReader struct {
	input  *bufio.Reader
	memory *budget.Pool
}

func (r *importReader) readSize(limit int64) (int, error) {
	size, err := binary.ReadUvarint(r.input)
	if err == nil && size > uint64(limit) {
		err = fault.Invalid.Errorf("the export has a frame of %d bytes, and the limit is %d", size, limit)
	}
	return int(size), classifyReadError(err)
}

// readBytes allocates as the bytes arrive, so a false size costs nothing.
func (r *importReader) readBytes(size int) (data []byte, err error) {
	for len(data) < size && err == nil {
		start := len(data)
		data = append(data, make([]byte, min(size-start, max(start, 16*transferPieceBytes)))...)
		_, err = io.ReadFull(r.input, data[start:])
	}
	return data, classifyReadError(err)
}

func (r *importReader) readFrame(limit int64) ([]byte, error) {
	size, err := r.readSize(limit)
	if err != nil {
		return nil, err
	}
	return r.readBytes(size)
}

func classifyReadError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Invalid.Errorf("the export is truncated; nothing was committed")
	}
	return err
}

// readMessage decodes the next message, and returns its batch if it holds one. At the end
// of a segment, the error is io.EOF.
func (r *importReader) readMessage(ctx context.Context, decoder *arrowipc.Decoder) (*arrowipc.Batch, error) {
	header, err := r.readFrame(maxHeaderBytes)
	if err != nil || len(header) == 0 {
		return nil, cmp.Or(err, io.EOF)
	}
	size, err := r.readSize(arrowipc.DefaultMaxDecoded)
	if err != nil {
		return nil, err
	}
	// Storing the batch may reserve memory too, so this reservation ends first.
	release, err := r.memory.Reserve(ctx, int64(size))
	if err != nil {
		return nil, err
	}
	defer release()
	body, err := r.readBytes(size)
	if err != nil {
		return nil, err
	}
	return decoder.Decode(header, body)
}

// readSegment is a store.SegmentStream, given a context.
func (r *importReader) readSegment(ctx context.Context) (*arrowipc.Schema, store.Batches, error) {
	decoder := arrowipc.NewDecoder(store.ImportLimits)
	if _, err := r.readMessage(ctx, decoder); err != nil {
		return nil, nil, classifyReadError(err)
	}
	return decoder.Schema(), func(yield func(*arrowipc.Batch, error) bool) {
		for {
			batch, err := r.readMessage(ctx, decoder)
			if errors.Is(err, io.EOF) || (batch != nil || err != nil) && (!yield(batch, err) || err != nil) {
				return
			}
		}
	}, nil
}
