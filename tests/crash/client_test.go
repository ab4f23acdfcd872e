package crash

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

type request = map[string]any

func encode(op string, r request) []byte {
	all := request{"op": op}
	maps.Copy(all, r)
	return must(json.Marshal(all))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// client speaks the protocol over Arrow's generated stubs.
type client struct {
	flight.FlightServiceClient
	conn *grpc.ClientConn
	ctx  context.Context
}

// until returns a client whose calls end with ctx.
func (c *client) until(ctx context.Context) *client {
	return &client{c.FlightServiceClient, c.conn, ctx}
}

func dial(target string, options ...grpc.DialOption) *client {
	conn := must(grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	return &client{flight.NewClientFromConn(conn, nil), conn, context.Background()}
}

func (c *client) action(op string, r request, result any) error {
	stream, err := c.DoAction(c.ctx, &flight.Action{Type: op, Body: must(json.Marshal(r))})
	if err != nil {
		return err
	}
	reply, err := stream.Recv()
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(reply.Body, result)
}

type sender interface {
	Send(*flight.FlightData) error
	CloseSend() error
}

// send sends a request and all of its input. It leaves errors to the next
// receive, which has the server's reason.
func send(stream sender, op string, r request, batches []*arrowipc.Batch) {
	sendPart(stream, op, r, batches)
	_ = stream.CloseSend()
}

func sendPart(stream sender, op string, r request, batches []*arrowipc.Batch) {
	first := &flight.FlightData{FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: encode(op, r)}}
	if len(batches) > 0 {
		first.DataHeader = batches[0].Schema.Header()
	}
	_ = stream.Send(first)
	for _, b := range batches {
		_ = arrowipc.NewEncoder(b.Schema, arrowipc.Uncompressed).Encode(b, func(m arrowipc.Message) error {
			return stream.Send(&flight.FlightData{DataHeader: m.Header, DataBody: bytes.Join(m.Body, nil)})
		})
	}
}

func receive(stream interface {
	Recv() (*flight.FlightData, error)
}) (batches []*arrowipc.Batch, _ error) {
	decoder := arrowipc.NewDecoder(arrowipc.Limits{})
	for {
		data, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return batches, nil
		} else if err != nil {
			return nil, err
		}
		if b := must(decoder.Decode(data.DataHeader, data.DataBody)); b != nil {
			batches = append(batches, b)
		}
	}
}

func (c *client) put(op string, r request, batches ...*arrowipc.Batch) (result protocol.PutResult, _ error) {
	stream, err := c.DoPut(c.ctx)
	if err != nil {
		return result, err
	}
	sendPart(stream, op, r, batches)
	_ = stream.Send(&flight.FlightData{AppMetadata: []byte(protocol.CommitMark)}) // Recv reports a failure
	_ = stream.CloseSend()
	reply, err := stream.Recv()
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(reply.AppMetadata, &result)
}

func (c *client) exchange(op string, r request, batches ...*arrowipc.Batch) error {
	stream, err := c.DoExchange(c.ctx)
	if err == nil {
		send(stream, op, r, batches)
		_, err = receive(stream)
	}
	return err
}

func (c *client) get(op string, r request) ([]*arrowipc.Batch, error) {
	stream, err := c.DoGet(c.ctx, &flight.Ticket{Ticket: encode(op, r)})
	if err != nil {
		return nil, err
	}
	return receive(stream)
}
