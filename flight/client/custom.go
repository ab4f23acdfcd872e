package client

import (
	"context"
	"errors"

	"github.com/apache/arrow/go/v15/arrow"
	"google.golang.org/grpc"
)

// Action runs any action, such as one that the server's host has registered.
// request is a struct or map whose JSON holds the fields, or nil, and the result
// is decoded into reply unless that is nil.
func (c *Client) Action(ctx context.Context, op string, request, reply any) error {
	return c.act(ctx, false, op, fieldsOf(request), reply)
}

// Get redeems any request as a ticket.
func (c *Client) Get(ctx context.Context, op string, request any) (*Reader, error) {
	ticket, err := marshal(op, fieldsOf(request))
	if err != nil {
		return nil, err
	}
	var s *stream
	err = c.once(func(conn *grpc.ClientConn) (err error) {
		s, err = c.get(ctx, conn, ticket)
		return err
	})
	if err != nil {
		return nil, err
	}
	return newReader(s.decoder.Schema(), -1, s)
}

func fieldsOf(request any) any {
	if request == nil {
		return struct{}{}
	}
	return request
}

// Exchange is a call with records in both directions. One goroutine may Send
// while another reads. A single goroutine can also send everything first, up to
// the server's limit on unanswered input.
type Exchange struct {
	*Reader
	sender recordSender
}

// Exchange starts any exchange, and waits for the schema of its reply.
func (c *Client) Exchange(ctx context.Context, op string, request any) (*Exchange, error) {
	s, err := c.begin(ctx, "DoExchange", false, op, fieldsOf(request))
	if err != nil {
		return nil, err
	}
	if err := s.awaitSchema(); err != nil {
		s.close()
		return nil, err
	}
	reader, err := newReader(s.decoder.Schema(), -1, s)
	if err != nil {
		return nil, err
	}
	return &Exchange{reader, recordSender{stream: s}}, nil
}

// Send sends a record as one batch, and does not keep it. All records must have
// the schema of the first. If the call has ended, Send does nothing, and
// reading gives the reason.
func (e *Exchange) Send(record arrow.Record) error {
	b, err := e.sender.batch(record)
	if err == nil {
		err = e.sender.stream.sendWhole(b)
	}
	if errors.Is(err, errEnded) {
		return nil
	}
	return err
}

// CloseSend ends the input.
func (e *Exchange) CloseSend() { e.sender.stream.closeSend() }
