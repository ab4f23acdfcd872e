package service

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/wire"
)

// Handshake exchanges a user and password for a token.
func (s *Service) Handshake(stream flight.FlightService_HandshakeServer) error {
	if s.config.Access == nil && s.config.Fallback != nil {
		return s.config.Fallback.callStream("Handshake", stream, nil)
	}
	return toStatus(s.config.Access.Handshake(stream)).Err()
}

// GetFlightInfo plans a read.
func (s *Service) GetFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	c := s.newCall(ctx, getFlightInfo, nil)
	d := c.findDescriptor(descriptor)
	if s.foreign(d) {
		return callUnary(ctx, s.config.Fallback, "GetFlightInfo", descriptor, new(flight.FlightInfo))
	}
	return c.plan(d, descriptor)
}

// GetSchema returns the schema that GetFlightInfo would.
func (s *Service) GetSchema(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	c := s.newCall(ctx, getFlightInfo, nil)
	d := c.findDescriptor(descriptor)
	if s.foreign(d) {
		return callUnary(ctx, s.config.Fallback, "GetSchema", descriptor, new(flight.SchemaResult))
	}
	info, err := c.plan(d, descriptor)
	if err != nil {
		return nil, err
	}
	return &flight.SchemaResult{Schema: info.Schema}, nil
}

// PollFlightInfo answers with a finished plan, since flightd's are ready at once.
func (s *Service) PollFlightInfo(ctx context.Context, descriptor *flight.FlightDescriptor) (*flight.PollInfo, error) {
	c := s.newCall(ctx, getFlightInfo, nil)
	d := c.findDescriptor(descriptor)
	if s.foreign(d) {
		return callUnary(ctx, s.config.Fallback, "PollFlightInfo", descriptor, new(flight.PollInfo))
	}
	info, err := c.plan(d, descriptor)
	if err != nil {
		return nil, err
	}
	return &flight.PollInfo{Info: info, Progress: new(1.0)}, nil
}

// DoGet streams what a ticket names.
func (s *Service) DoGet(ticket *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	c := s.newCall(stream.Context(), doGet, stream)
	d := c.find(ticket.Ticket)
	if s.foreign(d) {
		return s.config.Fallback.callStream("DoGet", stream, ticket)
	}
	return c.run(d, nil)
}

// DoPut takes one transaction.
func (s *Service) DoPut(stream flight.FlightService_DoPutServer) error {
	return s.duplex(doPut, stream,
		func(c *Call, result any) error {
			metadata, err := json.Marshal(result)
			if err != nil {
				return err
			}
			return c.sendProto(&flight.PutResult{AppMetadata: metadata})
		})
}

// DoExchange answers a stream of batches with another.
func (s *Service) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	return s.duplex(doExchange, stream, func(*Call, any) error { return nil })
}

// duplex serves a call whose request comes in its first message.
func (s *Service) duplex(m method, stream grpc.ServerStream, finish func(*Call, any) error) error {
	c := s.newCall(stream.Context(), m, stream)
	var first message
	err := s.attend(c, func() (err error) {
		c.receiving.start()
		defer c.receiving.stop()
		if first, err = c.receive(c.ctx); errors.Is(err, io.EOF) {
			first.Data, err = &wire.Data{}, nil
		}
		context.AfterFunc(c.ctx, first.release)
		return err
	})
	if err != nil {
		return s.finish(c, err)
	}
	d := c.findDescriptor(first.Descriptor)
	if s.foreign(d) {
		c.cancel(nil)
		return s.config.Fallback.callStream(string(m), stream, first.Proto())
	}
	c.firstMetadata, c.inbox, c.decoder = first.Metadata, newInbox(c, first), arrowipc.NewDecoder(s.config.IPC)
	if c.batches.pool != nil {
		c.decoder.Admit = c.admitBatch
	}
	return c.run(d, func(result any) error { return finish(c, result) })
}

// DoAction runs an op that has one JSON result.
func (s *Service) DoAction(action *flight.Action, stream flight.FlightService_DoActionServer) error {
	c := s.newCall(stream.Context(), doAction, stream)
	d := c.findAction(action)
	if s.foreign(d) {
		return s.config.Fallback.callStream("DoAction", stream, action)
	}
	return c.run(d, func(result any) error {
		body, err := marshalResult(result)
		if err != nil {
			return err
		}
		return c.sendProto(&flight.Result{Body: body})
	})
}

// marshalResult gives JSON, except for the results of Flight's own actions.
func marshalResult(result any) ([]byte, error) {
	if message, ok := result.(proto.Message); ok {
		return proto.Marshal(message)
	}
	return json.Marshal(result)
}

// ListActions lists the actions, then the fallback's.
func (s *Service) ListActions(empty *flight.Empty, stream flight.FlightService_ListActionsServer) error {
	c := s.newCall(stream.Context(), "ListActions", stream)
	byOp := func(a, b routeKey) int { return strings.Compare(a.op, b.op) }
	err := s.serve(c, Reads, func() error {
		var actions []*flight.ActionType
		for _, key := range slices.SortedFunc(maps.Keys(s.routes), byOp) {
			if key.method == doAction {
				actions = append(actions, &flight.ActionType{Type: key.op, Description: s.routes[key].help})
			}
		}
		for _, action := range append(actions, standardActions...) {
			if err := c.sendProto(action); err != nil {
				return err
			}
		}
		return nil
	})
	return s.config.Fallback.appendListing(err, "ListActions", stream, empty)
}

// ListFlights lists the datasets, then the fallback's flights.
func (s *Service) ListFlights(criteria *flight.Criteria, stream flight.FlightService_ListFlightsServer) error {
	c := s.newCall(stream.Context(), "ListFlights", stream)
	err := s.serve(c, Reads, c.listFlights)
	return s.config.Fallback.appendListing(err, "ListFlights", stream, criteria)
}
