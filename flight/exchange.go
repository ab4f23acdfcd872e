package flight

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/service"
)

// Exchange is one DoExchange call to a host's own operation. It is valid until
// its handler returns. Its errors can be returned from the handler as they are.
type Exchange struct {
	call    *service.Call
	op      string
	request protocol.Request
	input   *arrow.Schema
	output  *arrowipc.Importer
}

// HandleExchange routes DoExchange requests with this op to handle, under the
// same credentials, limits and validation as flightd's own, except that credentials
// which may read only some datasets are refused. A gRPC status error
// keeps its code if it is one of Flight's; others, and panics, are INTERNAL.
// handle must return once its context ends, because [Service.Close] waits for it.
//
// It must be called before the service is served, and fails if op is taken.
func (s *Service) HandleExchange(op string, handle func(context.Context, *Exchange) error) error {
	if op == "" || s.server.Service.Knows(op) {
		return fmt.Errorf("op %q is empty or taken", op)
	}
	s.server.Service.OnExchange(op, service.Reads, func(c *service.Call, request protocol.Request) error {
		if err := c.MayUseAll(service.Reads); err != nil {
			return err
		}
		return handle(c.Context(), &Exchange{call: c, op: op, request: request})
	})
	return nil
}

// Decode fills a struct from the request, and refuses any field that is not
// named by one of the struct's json tags.
func (x *Exchange) Decode(request any) error { return x.request.Decode(x.op, request) }

// MayWrite fails if the caller's credentials are read-only, or may write only some datasets.
func (x *Exchange) MayWrite() error { return x.call.MayUseAll(service.Writes) }

// Start sends the schema of the reply. Clients wait for it before they send.
func (x *Exchange) Start(schema *arrow.Schema) error {
	if x.output != nil {
		return errors.New("the reply has already started")
	}
	output, err := arrowipc.NewImporter(schema)
	if err != nil {
		return err
	}
	x.output = output
	return x.call.Start(output.Schema())
}

// Recv returns the next record that has rows, or io.EOF. The record has been
// validated, may be kept, and need not be released.
func (x *Exchange) Recv() (arrow.Record, error) {
	batch, err := x.call.Recv()
	if err == nil && x.input == nil {
		x.input, err = batch.Schema.Arrow()
	}
	if err != nil {
		return nil, err
	}
	return batch.Record(x.input), nil
}

// Send sends a record of the schema that was given to Start. The record may be
// released once Send returns.
func (x *Exchange) Send(record arrow.Record) error {
	if x.output == nil {
		return errors.New("a record was sent before Start")
	}
	batch, err := x.output.Batch(record)
	if err != nil {
		return err
	}
	return x.call.SendCopy(batch)
}
