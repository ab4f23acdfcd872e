package wire

import (
	"bytes"
	"context"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/flightd/flightd/internal/gen/flight"
)

// Data is one FlightData message, with its body left in pieces.
type Data struct {
	Descriptor *flight.FlightDescriptor
	Header     []byte   // an Arrow IPC message
	Metadata   []byte   // Flight's app_metadata
	Body       [][]byte // sent end to end

	// Sent, if set, is called once after [Send] has finished with Body, so that
	// its memory can be used again. It may run on any goroutine and must not
	// block. It is never called for a message lost with its stream.
	Sent func()

	pooled *[]byte
}

// Bytes returns the body as one slice. That of a received message is not copied.
func (d *Data) Bytes() []byte {
	if len(d.Body) == 1 {
		return d.Body[0]
	}
	return bytes.Join(d.Body, nil)
}

// Proto returns d in the form that generated code takes.
func (d *Data) Proto() *flight.FlightData {
	return &flight.FlightData{
		FlightDescriptor: d.Descriptor,
		DataHeader:       d.Header,
		AppMetadata:      d.Metadata,
		DataBody:         d.Bytes(),
	}
}

// Free lets a later message overwrite the body of a received one, which saves
// allocating and zeroing it. Calling it is optional. Nothing may view the body
// any more: that includes a dictionary that a decoder keeps and a message
// given to [Send]. Header and Metadata stay valid.
func (d *Data) Free() {
	if d.pooled != nil {
		buffers.Put(d.pooled)
		d.pooled, d.Body = nil, nil
	}
}

// Send queues d on a gRPC stream, which reads the body after Send has
// returned. Pieces that lie in a pmem mapping are leased until then, so the
// caller may release the mapping at once. Other pieces must not change until
// d.Sent is called. A mapped header may be leased too. The rest of d, and the Body
// slice itself, are not kept.
//
// On a stream without this package's codec the message is copied.
func Send(s interface{ SendMsg(any) error }, d *Data) error {
	return send(s, &outgoing{Data: *d})
}

// SendCopy is [Send] for a body whose owner may change it as soon as the call
// returns.
func SendCopy(s interface{ SendMsg(any) error }, d *Data) error {
	return send(s, &outgoing{Data: *d, copyAll: true})
}

func send(s interface{ SendMsg(any) error }, m *outgoing) error {
	var ctx context.Context
	if s, ok := s.(interface{ Context() context.Context }); ok && len(m.Body) > 0 && !m.copyAll {
		ctx = s.Context()
		m.ledger = ledgerOf(ctx)
	}
	err := s.SendMsg(m)
	if err == nil && m.ledger != nil && ctx.Err() != nil {
		go m.ledger.settle() // the message may have been queued behind the stream's end
	}
	if m.Sent != nil { // our codec would have taken it
		m.Sent()
	}
	return err
}

// Recv returns the next message of a gRPC stream, or the stream's error. Body
// is exactly one slice, aligned to 64 bytes and empty if the message has none.
func Recv(s interface{ RecvMsg(any) error }) (*Data, error) {
	m := new(incoming)
	if err := s.RecvMsg(m); err != nil {
		return nil, err
	}
	if p := m.stock; p != nil && !m.decoded {
		m.Descriptor, m.Header, m.Metadata = p.FlightDescriptor, p.DataHeader, p.AppMetadata
		copy(m.allocate(len(p.DataBody)), p.DataBody)
	}
	m.Body = m.body[:]
	return &m.Data, nil
}

// outgoing and incoming are what pass through gRPC. Our codec knows them by
// type; to any other codec, and to interceptors, they are a FlightData.
type outgoing struct {
	Data
	copyAll bool
	ledger  *ledger
	stock   *flight.FlightData
}

func (m *outgoing) ProtoReflect() protoreflect.Message {
	if m.stock == nil {
		m.stock = m.Proto()
	}
	return m.stock.ProtoReflect()
}

type incoming struct {
	Data
	body    [1][]byte
	decoded bool // by our codec
	stock   *flight.FlightData
}

func (m *incoming) ProtoReflect() protoreflect.Message {
	if m.stock == nil {
		m.Body = m.body[:]
		m.stock = m.Proto()
	}
	return m.stock.ProtoReflect()
}

// allocate replaces the body with n bytes that the caller must fill.
func (m *incoming) allocate(n int) []byte {
	m.Free()
	m.body[0] = nil
	if n > 0 {
		m.pooled = buffers.Get(n)
		// What lies beyond n is left from another client's message.
		m.body[0] = (*m.pooled)[:n:n]
	}
	return m.body[0]
}
