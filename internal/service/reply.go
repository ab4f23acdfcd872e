package service

import (
	"bytes"
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/wire"
)

// maxReply keeps a message under gRPC's default 4 MiB, even if compression
// makes it a little larger.
const maxReply = 4<<20 - 64<<10

// Start sends the schema of the reply.
func (c *Call) Start(schema *arrowipc.Schema) error {
	c.schema, c.encoder = schema, arrowipc.NewEncoder(schema, c.compression)
	c.room = max(maxReply-schema.Overhead(), maxReply/4)
	if c.readsDeltas() {
		c.encoder.MaxDictionary = c.room
	}
	return c.send(&wire.Data{Header: schema.Header()}, wire.Send)
}

// readsDeltas reports whether the client can be sent a dictionary in parts. Those
// built on Arrow C++ and Go can. Java's would take the last part for the whole.
func (c *Call) readsDeltas() bool {
	agent := strings.Join(metadata.ValueFromIncomingContext(c.ctx, "user-agent"), " ")
	return strings.Contains(agent, "grpc-go/") || strings.Contains(agent, "grpc-c++/")
}

// Send sends a batch in as many messages as it takes, and none if it has no
// rows. Mapped bytes may be released once it returns; heap bytes must not
// change again.
func (c *Call) Send(batch *arrowipc.Batch) error { return c.sendPieces(batch, wire.Send) }

// SendCopy is Send for a batch whose bytes may change as soon as it returns.
func (c *Call) SendCopy(batch *arrowipc.Batch) error { return c.sendPieces(batch, wire.SendCopy) }

// Forward sends a batch whole to another node, after its schema if that is new.
func (c *Call) Forward(batch *arrowipc.Batch) error {
	if c.schema == nil || c.schema != batch.Schema && !bytes.Equal(c.schema.Header(), batch.Schema.Header()) {
		if err := c.Start(batch.Schema); err != nil {
			return err
		}
	}
	return c.sendWhole(batch, wire.Send)
}

// sender is wire.Send or wire.SendCopy.
type sender func(interface{ SendMsg(any) error }, *wire.Data) error

func (c *Call) sendPieces(batch *arrowipc.Batch, via sender) error {
	for start := 0; start < batch.Rows; {
		rows := batch.Rows
		if start > 0 || batch.Size() > c.room {
			rows = batch.Fit(start, c.room)
		}
		if err := c.sendWhole(batch.Slice(start, start+rows), via); err != nil {
			return err
		}
		start += rows
	}
	return nil
}

func (c *Call) sendWhole(batch *arrowipc.Batch, via sender) error {
	return c.encoder.Encode(batch, func(m arrowipc.Message) error {
		for _, piece := range m.Body {
			c.sent.Add(int64(len(piece)))
		}
		data := wire.Data{Header: m.Header, Body: m.Body}
		if m.Kind == arrowipc.BatchMessage {
			data.Sent = batch.Recycle
		}
		return c.send(&data, via)
	})
}

// SendBytes sends a message of a body alone, to another node.
func (c *Call) SendBytes(body []byte) error {
	return c.send(&wire.Data{Body: [][]byte{body}}, wire.Send)
}

// SendMetadata sends a message of app metadata alone.
func (c *Call) SendMetadata(metadata []byte) error {
	return c.send(&wire.Data{Metadata: metadata}, wire.Send)
}

func (c *Call) send(data *wire.Data, via sender) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	c.sending.start()
	defer c.sending.stop()
	return via(c.stream, data)
}

// sendProto sends one of Flight's other messages.
func (c *Call) sendProto(message any) error {
	c.sending.start()
	defer c.sending.stop()
	return c.stream.SendMsg(message)
}
