package service

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/version"
)

// Register adds the service to a gRPC server. A stranger's call is refused before its
// request is received, unless that might be for the fallback.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	desc := flight.FlightService_ServiceDesc
	if s.config.Access == nil || s.config.Fallback != nil {
		server.RegisterService(&desc, s)
		return
	}
	desc.Methods, desc.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, m := range desc.Methods {
		desc.Methods[i].Handler = func(srv any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC's order
			if err := s.refuseStranger(ctx, m.MethodName); err != nil {
				return nil, err
			}
			return m.Handler(srv, ctx, decode, intercept)
		}
	}
	for i, m := range desc.Streams {
		if m.StreamName == "Handshake" {
			continue
		}
		desc.Streams[i].Handler = func(srv any, stream grpc.ServerStream) error {
			if err := s.refuseStranger(stream.Context(), m.StreamName); err != nil {
				return err
			}
			return m.Handler(srv, stream)
		}
	}
	server.RegisterService(&desc, s)
}

func (s *Service) refuseStranger(ctx context.Context, name string) error {
	if _, err := s.config.Access.Rights(ctx); err != nil {
		return s.finish(s.newCall(ctx, method(name), nil), err)
	}
	return nil
}

// authorize finds the caller's rights, and checks them against the op. The store checks
// them against each dataset that the call goes on to open or commit.
func (c *Call) authorize(need Need) (err error) {
	policy := c.service.config.Access
	if c.rights, err = policy.Rights(c.ctx); err != nil {
		return err
	}
	if releases := metadata.ValueFromIncomingContext(c.ctx, version.Header); len(releases) > 0 {
		if err := version.Check("the client", releases[0], "the server"); err != nil {
			return err
		}
	}
	if err := c.checkWritable(need); err != nil {
		return err
	}
	switch family, _, _ := strings.Cut(c.op, "."); {
	case family == "node":
		return policy.AllowNode(c.rights)
	case c.fromNode && c.op != "":
		return fault.Invalid.Errorf("the header %s is for the calls between nodes", protocol.NodeHeader)
	case family == "cluster", family == "server" && c.op != "server.info":
		return c.rights.All(bool(need))
	case c.rights.All(true) != nil:
		c.ctx = store.WithRights(c.ctx, c.rights)
	}
	return c.rights.Some(bool(need))
}

// authorizeName checks the dataset that a write names, since not every write commits.
func (c *Call) authorizeName(d dispatch) error {
	var name string
	if d.need == Reads || json.Unmarshal(d.request["name"], &name) != nil {
		return nil
	}
	return c.rights.Allow(name, true)
}

// checkWritable refuses a write to a read-only server before any of its input is read.
func (c *Call) checkWritable(need Need) error {
	if need == Writes && c.service.engine.Store.Dir().ReadOnly() {
		return fault.Denied.Errorf("%s writes, and the data directory is open read-only; open it without read_only=True or --read-only", c.op)
	}
	return nil
}

// MayWrite fails if the server is read-only, or the caller's credentials allow no writes.
func (c *Call) MayWrite() error { return cmp.Or(c.checkWritable(Writes), c.rights.Some(true)) }

// MayUseAll fails unless the caller may read, or write, every dataset.
func (c *Call) MayUseAll(need Need) error { return c.rights.All(bool(need)) }
