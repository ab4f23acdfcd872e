package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/wire"
)

const (
	servicePath = "/arrow.flight.protocol.FlightService/"
	// uploadBatch is small enough to stay in cache from our copy to the socket.
	uploadBatch = 1 << 20
)

// marshal returns the JSON of a request.
func marshal(op string, parts ...any) ([]byte, error) {
	data, err := protocol.Marshal(op, parts...)
	if err != nil {
		return nil, invalidf("%s: %v", op, err)
	}
	return data, nil
}

// compressed is the part of a request that asks for the client's compression.
func (c *Client) compressed() any {
	return struct {
		Compression string `json:"compression,omitempty"`
	}{c.options.Compression}
}

// act runs an action, again if need be when it is repeatable.
func (c *Client) act(ctx context.Context, repeatable bool, op string, request, reply any) error {
	body, err := protocol.Marshal("", request)
	if err != nil {
		return invalidf("%s: %v", op, err)
	}
	action := &flight.Action{Type: op, Body: body}
	call := func(conn *grpc.ClientConn) error {
		var result flight.Result // an action has one, so it is a unary call to us
		if err := conn.Invoke(ctx, servicePath+"DoAction", action, &result); err != nil || reply == nil {
			return classify(err)
		}
		if err := json.Unmarshal(result.Body, reply); err != nil {
			return badReply(err)
		}
		return nil
	}
	if repeatable {
		return c.retry(ctx, call)
	}
	return c.once(call)
}

// A stream is a DoGet, DoPut or DoExchange. One goroutine may send while
// another receives.
type stream struct {
	grpc        grpc.ClientStream
	cancel      context.CancelFunc
	compression arrowipc.Compression
	encoder     *arrowipc.Encoder
	decoder     *arrowipc.Decoder
}

func (c *Client) open(ctx context.Context, conn *grpc.ClientConn, method string) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	s, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, servicePath+method)
	if err != nil {
		cancel()
		return nil, classify(err)
	}
	return &stream{grpc: s, cancel: cancel, compression: c.compression, decoder: arrowipc.NewDecoder(replyLimits)}, nil
}

// replyLimits let through whatever a server has been configured to accept.
var replyLimits = arrowipc.Limits{MaxDepth: 1 << 10, MaxFields: 1 << 24, MaxDecoded: 1 << 40}

// get redeems a ticket and waits for the schema.
func (c *Client) get(ctx context.Context, conn *grpc.ClientConn, ticket []byte) (*stream, error) {
	s, err := c.open(ctx, conn, "DoGet")
	if err != nil {
		return nil, err
	}
	if err = sendError(s.grpc.SendMsg(&flight.Ticket{Ticket: ticket})); !failed(err) {
		s.closeSend()
		err = s.awaitSchema()
	}
	if err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}

// begin starts a DoPut or a DoExchange. Until the request is sent, it can try
// again; with wait, also until the schema has come.
func (c *Client) begin(ctx context.Context, method string, wait bool, op string, parts ...any) (s *stream, err error) {
	request, err := marshal(op, parts...)
	if err != nil {
		return nil, err
	}
	err = c.retry(ctx, func(conn *grpc.ClientConn) (err error) {
		if s, err = c.open(ctx, conn, method); err != nil {
			return err
		}
		// If the call has ended, the next receive says why.
		err = s.sendData(&wire.Data{Descriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: request}})
		if !failed(err) {
			if err = nil; wait {
				err = s.awaitSchema()
			}
		}
		if err != nil {
			s.cancel()
		}
		return err
	})
	return s, err
}

// errEnded is what sending returns once the call is over. Receiving gives the
// reason.
var errEnded = errors.New("the call has ended")

func failed(err error) bool { return err != nil && !errors.Is(err, errEnded) }

func sendError(err error) error {
	if errors.Is(err, io.EOF) {
		return errEnded
	}
	return classify(err)
}

// sendData copies, so that the caller's records are its own again on return.
func (s *stream) sendData(d *wire.Data) error { return sendError(wire.SendCopy(s.grpc, d)) }

func (s *stream) sendSchema(schema *arrowipc.Schema) error {
	s.encoder = arrowipc.NewEncoder(schema, s.compression)
	return s.sendData(&wire.Data{Header: schema.Header()})
}

// send sends a batch in pieces, after its schema if it is the first.
func (s *stream) send(b *arrowipc.Batch) (err error) {
	if s.encoder == nil {
		err = s.sendSchema(b.Schema)
	}
	for start := 0; start < b.Rows && err == nil; {
		stop := start + b.Fit(start, uploadBatch)
		err = s.sendWhole(b.Slice(start, stop))
		start = stop
	}
	return err
}

func (s *stream) sendWhole(b *arrowipc.Batch) error {
	return classify(s.encoder.Encode(b, func(m arrowipc.Message) error {
		return s.sendData(&wire.Data{Header: m.Header, Body: m.Body})
	}))
}

func (s *stream) closeSend() { _ = s.grpc.CloseSend() } // always nil; receiving reports failures

func (s *stream) awaitSchema() error {
	for s.decoder.Schema() == nil {
		if _, _, err := s.decode(); errors.Is(err, io.EOF) {
			return badReply("it has no schema")
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) decode() (*arrowipc.Batch, *wire.Data, error) {
	d, err := wire.Recv(s.grpc)
	if err != nil || len(d.Header) == 0 {
		return nil, nil, classify(err)
	}
	b, err := s.decoder.Decode(d.Header, d.Bytes())
	if err != nil {
		return nil, nil, badReply(err)
	}
	return b, d, nil
}

// next implements source.
func (s *stream) next() (*arrowipc.Batch, func(), error) {
	for {
		if b, d, err := s.decode(); err != nil {
			return nil, nil, err
		} else if b != nil && b.Rows > 0 {
			return b, d.Free, nil
		}
	}
}

func (s *stream) close() { s.cancel() }

// each passes every batch of the reply to visit, which must not keep it.
func (s *stream) each(visit func(*arrowipc.Batch) error) error {
	for {
		b, release, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		err = visit(b)
		release()
		if err != nil {
			return err
		}
	}
}
