package service

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// readPlan is a read cut into endpoints.
type readPlan struct {
	Schema *arrowipc.Schema
	// Rows and Bytes are totals, or -1 if unknown.
	Rows, Bytes int64
	// Op is the op of every ticket.
	Op        string
	Endpoints []endpoint

	first   protocol.Dataset
	expires time.Time
}

// endpoint is one part of a readPlan.
type endpoint struct {
	// Request becomes the ticket. It selects versions with engine.Pinned.
	Request any
	// Slot holds the endpoint's data, or most of it.
	Slot int
	// Metadata, if not nil, is sent as JSON.
	Metadata any
}

// newPlan starts a plan whose tickets keep the snapshots readable until they
// expire. The first snapshot is the one that the reply reports.
func (c *Call) newPlan(op string, schema *arrowipc.Schema, snapshots ...*store.Snapshot) *readPlan {
	p := &readPlan{Op: op, Schema: schema, Rows: -1, Bytes: -1}
	p.first, p.expires = engine.Pinned(snapshots[0]), c.getTicketExpiry()
	for _, snap := range snapshots {
		if !c.listing {
			c.service.engine.Store.Promise(snap)
		}
	}
	return p
}

// getTicketExpiry returns when a ticket made now expires. It has whole microseconds, since
// pyarrow cannot convert a finer time to a datetime without pandas.
func (c *Call) getTicketExpiry() time.Time {
	return time.Now().Add(c.service.engine.Store.Retention()).Truncate(time.Microsecond)
}

// plan runs a GetFlightInfo route. Every ticket repeats the request, so a long one gets
// fewer splits than it asked for, as many as fit in a reply.
func (c *Call) plan(d dispatch, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	var info *flight.FlightInfo
	err := c.run(d, func(result any) (err error) {
		for asked := math.MaxInt; ; {
			if info, err = c.flightInfo(result.(*readPlan), descriptor); err != nil {
				return err
			}
			size, endpoints := proto.Size(info), len(info.Endpoint)
			if size <= maxReply || endpoints <= 1 || endpoints > asked {
				return nil
			}
			asked = max(1, int(int64(endpoints)*maxReply/int64(size))-1)
			d.request["splits"] = strconv.AppendInt(nil, int64(asked), 10)
			if result, err = d.handle(c, d.request); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return info, nil
}

func (c *Call) flightInfo(p *readPlan, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	metadata, err := json.Marshal(p.first)
	if err != nil {
		return nil, err
	}
	info := &flight.FlightInfo{
		Schema: p.Schema.Framed(), FlightDescriptor: descriptor, AppMetadata: metadata,
		TotalRecords: p.Rows, TotalBytes: p.Bytes, Ordered: true,
	}
	for _, e := range p.Endpoints {
		out := &flight.FlightEndpoint{Ticket: &flight.Ticket{}, ExpirationTime: timestamppb.New(p.expires)}
		if out.Ticket.Ticket, err = protocol.Marshal(p.Op, e.Request, common{c.compressionName, p.expires.UTC()}); err != nil {
			return nil, err
		}
		if e.Metadata != nil {
			if out.AppMetadata, err = json.Marshal(e.Metadata); err != nil {
				return nil, err
			}
		}
		for _, uri := range c.service.locations(e.Slot) {
			out.Location = append(out.Location, &flight.Location{Uri: uri})
		}
		info.Endpoint = append(info.Endpoint, out)
	}
	return info, nil
}

func (s *Service) locations(slot int) []string {
	if owners := s.engine.Tasks.Locations(slot); len(owners) > 0 || s.config.Advertise == "" {
		return owners
	}
	return []string{s.config.Advertise}
}
