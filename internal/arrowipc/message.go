package arrowipc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightd/flightd/internal/fault"
)

// Alignment is that of every buffer in a body that an Encoder writes.
const Alignment = 64

// MessageKind is the type of a message's header.
type MessageKind uint8

// The kinds of message in a stream.
const (
	SchemaMessage MessageKind = iota + 1
	DictionaryMessage
	BatchMessage
)

const (
	metadataV4 = 3
	metadataV5 = 4
)

var (
	le      = binary.LittleEndian
	padding [Alignment]byte
)

// Message is an IPC message. Its body is in pieces, padding included.
type Message struct {
	Header []byte
	Body   [][]byte

	// The rest repeats what Header says, for those who index a stream.
	Kind         MessageKind
	DictionaryID int64
	Buffers      [][]byte // without padding, by number

	delta bool
}

// table reads a FlatBuffers table by field number. The library checks bounds by
// panicking, so every reader runs under parse.
type table struct{ flatbuffers.Table }

func parse(read func() error) (err error) {
	defer func() {
		value := recover()
		if bounds, ok := value.(runtime.Error); ok && !isFault(bounds) {
			err = errors.New("the IPC header is truncated or malformed")
		} else if value != nil {
			panic(value)
		}
	}()
	return read()
}

// isFault tells a fault in mapped memory, which is not the header's doing.
func isFault(err runtime.Error) bool {
	_, ok := err.(interface{ Addr() uintptr })
	return ok
}

func (t table) offset(field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(flatbuffers.VOffsetT(4 + 2*field)))
}

func (t table) int(field, bytes int, fallback int64) int64 {
	if o := t.offset(field); o != 0 {
		return intAt(t.Bytes[t.Pos+o:], bytes, 0)
	}
	return fallback
}

func (t table) child(field int) (table, bool) {
	o := t.offset(field)
	if o == 0 {
		return table{}, false
	}
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(t.Pos + o)}}, true
}

// vector returns the bytes of a string, or of a vector of items of this size.
func (t table) vector(field, size int) []byte {
	o := t.offset(field)
	if o == 0 {
		return nil
	}
	return t.Bytes[t.Vector(o):len(t.Bytes):len(t.Bytes)][:t.VectorLen(o)*size]
}

// tables yields the items of a vector of tables.
func (t table) tables(field int) func(func(table) bool) {
	return func(yield func(table) bool) {
		for i := range len(t.vector(field, 4)) / 4 {
			at := t.Vector(t.offset(field)) + flatbuffers.UOffsetT(4*i)
			if !yield(table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(at)}}) {
				return
			}
		}
	}
}

// intAt reads the i'th signed integer of a width.
func intAt(b []byte, width, i int) int64 {
	switch width {
	case 1:
		return int64(int8(b[i]))
	case 2:
		return int64(int16(le.Uint16(b[2*i:])))
	case 4:
		return int64(int32(le.Uint32(b[4*i:])))
	}
	return int64(le.Uint64(b[8*i:]))
}

func putInt(b []byte, width, i int, v int64) {
	switch width {
	case 1:
		b[i] = byte(v)
	case 2:
		le.PutUint16(b[2*i:], uint16(v))
	case 4:
		le.PutUint32(b[4*i:], uint32(v))
	default:
		le.PutUint64(b[8*i:], uint64(v))
	}
}

// envelope is the Message table.
type envelope struct {
	version    int64
	kind       MessageKind
	header     table
	bodyLength int64
}

func readEnvelope(header []byte) (e envelope, err error) {
	header = header[:len(header):len(header)]
	root := table{flatbuffers.Table{Bytes: header, Pos: flatbuffers.GetUOffsetT(header)}}
	e = envelope{version: root.int(0, 2, 0), kind: MessageKind(root.int(1, 1, 0)), bodyLength: root.int(3, 8, 0)}
	var ok bool
	switch e.header, ok = root.child(2); {
	case e.version != metadataV4 && e.version != metadataV5:
		return e, fmt.Errorf("the IPC header has metadata version V%d, and V4 or V5 is needed", e.version+1)
	case !ok || e.kind < SchemaMessage || e.kind > BatchMessage || e.bodyLength < 0:
		return e, errors.New("the IPC message is not a schema, a dictionary or a record batch")
	}
	return e, nil
}

// Inspect returns a message's kind and the length of its body.
func Inspect(header []byte) (kind MessageKind, bodyLength int64, err error) {
	err = parse(func() error {
		e, err := readEnvelope(header)
		kind, bodyLength = e.kind, e.bodyLength
		return err
	})
	return kind, bodyLength, fault.Invalid.Wrap(err)
}

func finishMessage(b *flatbuffers.Builder, kind MessageKind, header flatbuffers.UOffsetT, bodyLength int64) []byte {
	b.StartObject(5)
	b.PrependInt64Slot(3, bodyLength, 0)
	b.PrependUOffsetTSlot(2, header, 0)
	b.PrependInt16Slot(0, metadataV5, 0)
	b.PrependByteSlot(1, byte(kind), 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

// EndOfStream is the mark that ends an IPC stream.
const EndOfStream = "\xff\xff\xff\xff\x00\x00\x00\x00"

// Frame returns a header as an IPC stream holds it, padded so that a body after
// it is aligned if the frame is.
func Frame(header []byte) []byte {
	frame := make([]byte, (8+len(header)+Alignment-1)&^(Alignment-1))
	copy(frame, EndOfStream[:4])
	le.PutUint32(frame[4:], uint32(len(frame)-8))
	copy(frame[8:], header)
	return frame
}

// Unframe splits the first message off a stream in memory. At the end of the
// stream, header is nil.
func Unframe(stream []byte) (header, body, rest []byte, err error) {
	if len(stream) >= 4 && string(stream[:4]) == EndOfStream[:4] {
		stream = stream[4:] // streams from before Arrow 0.15 lack the mark
	} else if len(stream) == 0 {
		return nil, nil, nil, nil
	}
	truncated := func() error { return fault.Invalid.Errorf("the IPC stream ends in the middle of a message") }
	if len(stream) < 4 || int64(le.Uint32(stream)) > int64(len(stream)-4) {
		return nil, nil, nil, truncated()
	}
	header, rest = stream[4:4+le.Uint32(stream)], stream[4+le.Uint32(stream):]
	if len(header) == 0 {
		return nil, nil, rest, nil
	}
	_, length, err := Inspect(header)
	if err == nil && length > int64(len(rest)) {
		err = truncated()
	}
	if err != nil {
		return nil, nil, nil, err
	}
	return header, rest[:length], rest[length:], nil
}
