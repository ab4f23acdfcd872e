package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/pmem"
)

// The fields of FlightData. All are length-delimited.
const (
	fieldDescriptor = 1
	fieldHeader     = 2
	fieldMetadata   = 3
	fieldBody       = 1000

	// The tags and lengths of all four take no more than this.
	maxFraming = 4 * (2 + binary.MaxVarintLen64)
)

// codec writes and reads the messages of Send and Recv itself. The bytes on the wire
// are protobuf's.
type codec struct {
	// host is the program's protobuf codec. One such as vtprotobuf's knows only the
	// program's own messages, so it gets none of Flight's.
	host encoding.CodecV2
}

func newCodec() codec {
	if old := encoding.GetCodec(grpcproto.Name); old != nil {
		return codec{sliceCodec{old}}
	}
	return codec{encoding.GetCodecV2(grpcproto.Name)}
}

func (codec) Name() string { return grpcproto.Name }

// flightPackages are the proto packages of our own messages and of a fallback's.
var flightPackages = []protoreflect.FullName{"flightd.flight", "arrow.flight.protocol"}

func flightMessage(v any) (proto.Message, bool) {
	m, ok := v.(proto.Message)
	return m, ok && slices.Contains(flightPackages, m.ProtoReflect().Descriptor().ParentFile().Package())
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if m, ok := v.(*outgoing); ok {
		return m.marshal()
	}
	m, ok := flightMessage(v)
	if !ok {
		return c.host.Marshal(v)
	}
	data := buffers.Get(proto.Size(m))
	_, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*data)[:0], m)
	return mem.BufferSlice{mem.NewBuffer(data, buffers)}, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if m, ok := v.(*incoming); ok {
		return m.unmarshal(data)
	}
	m, ok := flightMessage(v)
	if !ok {
		return c.host.Unmarshal(data, v)
	}
	whole := data.MaterializeToBuffer(buffers)
	defer whole.Free()
	return proto.Unmarshal(whole.ReadOnlyData(), m)
}

// sliceCodec gives a codec of gRPC's first kind the methods of the second.
type sliceCodec struct{ encoding.Codec }

func (c sliceCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, err := c.Codec.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (c sliceCodec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.Codec.Unmarshal(data.Materialize(), v)
}

func (m *incoming) unmarshal(data mem.BufferSlice) error {
	r := data.Reader()
	defer r.Close() //nolint:errcheck // only drops references
	return m.read(r)
}

// messageReader has the bytes of one message.
type messageReader interface {
	io.Reader
	io.ByteReader
	Remaining() int
}

func (m *incoming) read(r messageReader) error {
	m.decoded = true
	for r.Remaining() > 0 {
		if err := m.readField(r); err != nil {
			return fmt.Errorf("malformed FlightData: %s", err.Error()) // an io.EOF in it is no clean end
		}
	}
	return nil
}

func (m *outgoing) marshal() (mem.BufferSlice, error) {
	var descriptor []byte
	if m.Descriptor != nil {
		var err error
		if descriptor, err = proto.Marshal(m.Descriptor); err != nil {
			return nil, err
		}
	}
	// The header of a wide table's batch is a third of its bytes.
	lendsHeader := !m.copies(m.Header) && isMapped(m.Header)
	bodySize, copied := 0, maxFraming+len(descriptor)+len(m.Metadata)
	if !lendsHeader {
		copied += len(m.Header)
	}
	for _, b := range m.Body {
		bodySize += len(b)
		if m.copies(b) {
			copied += len(b)
		}
	}

	p := newParcel(copied, m.ledger)
	p.sent, m.Sent = m.Sent, nil
	if m.Descriptor != nil {
		p.run = append(appendField(p.run, fieldDescriptor, len(descriptor)), descriptor...)
	}
	if lendsHeader {
		p.run = appendField(p.run, fieldHeader, len(m.Header))
		p.lend(m.Header)
	} else if len(m.Header) > 0 {
		p.run = append(appendField(p.run, fieldHeader, len(m.Header)), m.Header...)
	}
	if len(m.Metadata) > 0 {
		p.run = append(appendField(p.run, fieldMetadata, len(m.Metadata)), m.Metadata...)
	}
	if bodySize > 0 {
		p.run = appendField(p.run, fieldBody, bodySize)
	}
	for _, b := range m.Body {
		if m.copies(b) {
			p.run = append(p.run, b...)
		} else {
			p.lend(b)
		}
	}
	return p.seal(), nil
}

func (m *outgoing) copies(b []byte) bool { return m.copyAll || len(b) <= smallPiece }

func isMapped(b []byte) bool {
	m := pmem.Lease(b)
	if m != nil {
		m.Release()
	}
	return m != nil
}

func appendField(b []byte, field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(size))
}

func (m *incoming) readField(r messageReader) error {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return err
	}
	field, kind := protowire.DecodeTag(tag)
	if !field.IsValid() {
		return fmt.Errorf("invalid tag %d", tag)
	}
	var size uint64
	switch kind {
	case protowire.BytesType:
		size, err = binary.ReadUvarint(r)
	case protowire.VarintType:
		_, err = binary.ReadUvarint(r)
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	default:
		err = fmt.Errorf("field %d has wire type %d", field, kind)
	}
	if err != nil {
		return err
	}
	if size > uint64(r.Remaining()) {
		return fmt.Errorf("field %d declares %d bytes, but %d remain", field, size, r.Remaining())
	}

	var value []byte
	switch {
	case kind != protowire.BytesType, field > fieldMetadata && field != fieldBody:
		_, err = io.CopyN(io.Discard, r, int64(size))
		return err
	case field == fieldBody:
		value = m.allocate(int(size))
	default:
		value = make([]byte, size)
	}
	if _, err := io.ReadFull(r, value); err != nil {
		return err
	}
	switch field {
	case fieldDescriptor:
		if m.Descriptor == nil {
			m.Descriptor = new(flight.FlightDescriptor)
		}
		return proto.UnmarshalOptions{Merge: true}.Unmarshal(value, m.Descriptor)
	case fieldHeader:
		m.Header = value
	case fieldMetadata:
		m.Metadata = value
	}
	return nil
}
