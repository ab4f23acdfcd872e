package wire

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// readPiece is how much of a message is taken from gRPC at a time. Its frames are copied
// while they are in cache, and are then free for the next.
const readPiece = 256 << 10

// transport is the stream under a grpc.ServerStream. gRPC itself receives a message
// whole before anyone can refuse it, under one limit for the whole server.
type transport interface {
	ReadMessageHeader([]byte) error
	Read(int) (mem.BufferSlice, error)
	RecvCompress() string
}

// RecvAdmitted is [Recv] for a server that must agree to a message's size before any
// memory is spent on it. It passes by gRPC's limit, interceptors and statistics. With
// gRPC's compression, or on another transport, admit is asked only afterwards.
func RecvAdmitted(s grpc.ServerStream, admit func(size int) error) (*Data, error) {
	t, ok := grpc.ServerTransportStreamFromContext(s.Context()).(transport)
	if !ok || t.RecvCompress() != "" && t.RecvCompress() != "identity" {
		data, err := Recv(s)
		if err != nil {
			return nil, err
		}
		return data, admit(len(data.Header) + len(data.Metadata) + len(data.Bytes()))
	}
	var header [5]byte // a flag for compression, and the size
	if err := t.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	if header[0] != 0 {
		return nil, errors.New("a message is marked as compressed, and its call names no compression")
	}
	r := &pieceReader{from: t, unread: int(binary.BigEndian.Uint32(header[1:]))}
	if err := admit(r.unread); err != nil {
		return nil, err
	}
	defer r.piece.Close() //nolint:errcheck // only drops references
	m := new(incoming)
	if err := m.read(r); err != nil {
		return nil, cmp.Or(r.failure, err)
	}
	m.Body = m.body[:]
	return &m.Data, nil
}

// pieceReader reads one message from a transport.
type pieceReader struct {
	from    transport
	unread  int // beyond piece
	piece   mem.Reader
	failure error
}

func (r *pieceReader) Remaining() int { return r.unread + r.piece.Remaining() }

func (r *pieceReader) Read(p []byte) (int, error) {
	if r.piece.Remaining() == 0 && r.unread > 0 {
		data, err := r.from.Read(min(r.unread, readPiece))
		if errors.Is(err, io.EOF) { // which would pass for a clean end of the input
			err = io.ErrUnexpectedEOF
		}
		if r.failure = err; err != nil {
			return 0, err
		}
		r.unread -= data.Len()
		r.piece.Reset(data)
		data.Free()
	}
	return r.piece.Read(p)
}

func (r *pieceReader) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(r, one[:])
	return one[0], err
}
