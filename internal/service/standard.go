package service

import (
	"encoding/json/v2"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
)

// flightSQLTypes is in the type URL of every Flight SQL command.
const flightSQLTypes = "/arrow.flight.protocol.sql."

var errFlightSQL = fault.Invalid.Errorf("flightd speaks Arrow Flight, but not Flight SQL; for SQL, query its tables from DuckDB or Spark")

// standardActions are those that Flight itself defines. Their bodies are protobuf.
var standardActions = []*flight.ActionType{
	{Type: flight.CancelFlightInfoActionType, Description: "Flight's own. A plan runs nothing, so there is nothing to cancel"},
	{Type: flight.RenewFlightEndpointActionType, Description: "Flight's own. Keep an endpoint's versions for another retention time"},
}

// findStandardAction routes one of Flight's own actions, if its ticket is flightd's.
func (c *Call) findStandardAction(action *flight.Action) (d dispatch, standard bool) {
	var cancel flight.CancelFlightInfoRequest
	var renew flight.RenewFlightEndpointRequest
	var endpoint *flight.FlightEndpoint
	switch action.Type {
	case flight.CancelFlightInfoActionType:
		if proto.Unmarshal(action.Body, &cancel) == nil && len(cancel.GetInfo().GetEndpoint()) > 0 {
			endpoint = cancel.Info.Endpoint[0]
		}
		d.handle = func(*Call, protocol.Request) (any, error) {
			return &flight.CancelFlightInfoResult{Status: flight.CancelStatusNotCancellable}, nil
		}
	case flight.RenewFlightEndpointActionType:
		if proto.Unmarshal(action.Body, &renew) == nil {
			endpoint = renew.Endpoint
		}
		d.handle = func(c *Call, ticket protocol.Request) (any, error) { return endpoint, c.renew(endpoint, ticket) }
	default:
		return d, false
	}
	var op string
	c.op = action.Type
	d.request, _ = protocol.Parse(endpoint.GetTicket().GetTicket())
	if json.Unmarshal(d.request["op"], &op) != nil || c.service.routes[routeKey{doGet, op}].handle == nil {
		d.err = fault.NotFound.Errorf("%s needs an endpoint that this server's GetFlightInfo gave", action.Type)
	}
	return d, true
}

// renew gives an endpoint a later expiry, and keeps what its ticket reads until then.
func (c *Call) renew(endpoint *flight.FlightEndpoint, ticket protocol.Request) (err error) {
	if ticket["view"] != nil { // sketches held in memory, which cannot be kept for ever
		return nil
	}
	e := c.service.engine
	expires := c.getTicketExpiry().UTC()
	for d := range pinnedIn(endpoint.Ticket.Ticket) {
		snap, err := e.Open(c.ctx, d, "") // which promises a named version
		if err != nil {
			return err
		}
		snap.Release()
	}
	if ticket["expires"], err = json.Marshal(expires); err == nil {
		endpoint.ExpirationTime = timestamppb.New(expires)
		endpoint.Ticket.Ticket, err = json.Marshal(ticket)
	}
	return err
}

// pinnedIn yields the versions that a ticket names, at any depth.
func pinnedIn(ticket []byte) iter.Seq[protocol.Dataset] {
	return func(yield func(protocol.Dataset) bool) {
		var whole any
		_ = json.Unmarshal(ticket, &whole) // it has been parsed before
		for pending := []any{whole}; len(pending) > 0; pending = pending[1:] {
			fields, _ := pending[0].(map[string]any)
			name, _ := fields["name"].(string)
			id, _ := fields["id"].(string)
			version, pinned := fields["version"].(float64)
			if pinned && id != "" && !yield(protocol.Dataset{Name: name, ID: id, Version: new(int64(version))}) {
				return
			}
			pending = slices.AppendSeq(pending, maps.Values(fields))
		}
	}
}
