package service

import (
	"context"
	"encoding/json/v2"
	"errors"
	"os"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/version"
)

// readOps are the requests that read a whole dataset of each kind.
var readOps = map[store.Kind]string{store.Table: "table.scan", store.Sketches: "hll.scan", store.Array: "array.read"}

type nothing struct{}

func (s *Service) routeDatasets() {
	e := s.engine
	s.OnAction("describe", Reads, "Describe a dataset: {name, version?, tag?, id?}",
		func(c *Call, r protocol.Dataset) (protocol.Description, error) { return e.Describe(c.ctx, r) })
	s.OnAction("list", Reads, "Describe every dataset, or a page of them: {after?}",
		func(c *Call, r protocol.List) (protocol.Listing, error) { return e.List(c.ctx, r) })
	s.OnAction("drop", Writes, "Drop a dataset: {name, force?}",
		func(c *Call, r protocol.Drop) (protocol.Drop, error) { return r, e.Drop(c.ctx, r) })
	s.OnAction("rename", Writes, "Rename a dataset: {name, to, overwrite?, force?}",
		func(c *Call, r protocol.Rename) (protocol.Rename, error) { return r, e.Rename(c.ctx, r) })
	s.OnAction("abort", Writes, "Discard staged writes: {stages}",
		func(c *Call, r protocol.Abort) (nothing, error) { return nothing{}, e.Abort(c.ctx, r) })
	s.OnAction("commit.status", Writes, "Report whether the write with a token has committed: {name, token, abort?}",
		func(c *Call, r protocol.FindCommit) (protocol.CommitStatus, error) {
			return e.GetCommitStatus(c.ctx, r)
		})
	s.OnAction("server.info", Reads, "Report the release, the kind of memory and the retention time: {}",
		func(*Call, nothing) (protocol.ServerInfo, error) {
			dir := e.Store.Dir()
			info := protocol.ServerInfo{
				Version: version.Current, Memory: dir.Kind().String(), Retention: e.Store.Retention().Seconds(), ReadOnly: dir.ReadOnly(),
			}
			if s.config.LogPath != "" {
				info.PID, info.Log = os.Getpid(), s.config.LogPath
			}
			return info, nil
		})
}

// planRead plans a read of all of a dataset, by its kind's own route.
func (c *Call) planRead(kind store.Kind, name string, r protocol.Request) (_ *readPlan, err error) {
	if r["name"], err = json.Marshal(name); err != nil {
		return nil, err
	}
	plan, err := c.service.routes[routeKey{getFlightInfo, readOps[kind]}].handle(c, r)
	if err != nil {
		return nil, err
	}
	return plan.(*readPlan), nil
}

// planPath answers GetFlightInfo for a PATH descriptor.
func (c *Call) planPath(name string, r protocol.Request) (any, error) {
	snap, err := c.service.engine.Open(c.ctx, protocol.Dataset{Name: name}, "")
	if err != nil {
		return nil, err
	}
	defer snap.Release()
	return c.planRead(snap.Kind, name, r)
}

// listFlights sends the plan of each dataset. One that cannot be read has no endpoints.
func (c *Call) listFlights() error {
	c.listing = true
	refs, err := c.service.engine.Store.List(c.ctx)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		descriptor := &flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{ref.Name}}
		info, err := c.planWhole(ref, descriptor)
		switch {
		case errors.Is(err, fault.NotFound), errors.Is(err, fault.Invalid): // dropped or replaced since
			continue
		case c.ctx.Err() != nil:
			return context.Cause(c.ctx)
		case err != nil:
			info = &flight.FlightInfo{FlightDescriptor: descriptor, TotalRecords: -1, TotalBytes: -1}
		}
		if err := c.sendProto(info); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) planWhole(ref store.Ref, descriptor *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	plan, err := c.planRead(ref.Kind, ref.Name, protocol.Request{})
	if err != nil {
		return nil, err
	}
	return c.flightInfo(plan, descriptor)
}
