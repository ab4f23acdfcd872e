package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
)

// A plan is the answer to GetFlightInfo.
type plan struct {
	*flight.FlightInfo
	schema   *arrowipc.Schema
	pinned   protocol.Dataset
	sameHost bool
}

func (c *Client) plan(ctx context.Context, op string, request any) (*plan, error) {
	command, err := marshal(op, request, c.compressed())
	if err != nil {
		return nil, err
	}
	p := &plan{FlightInfo: new(flight.FlightInfo)}
	var from peer.Peer
	err = c.retry(ctx, func(conn *grpc.ClientConn) error {
		descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command}
		return classify(conn.Invoke(ctx, servicePath+"GetFlightInfo", descriptor, p.FlightInfo, grpc.Peer(&from)))
	})
	if err != nil {
		return nil, err
	}
	header, _, _, err := arrowipc.Unframe(p.Schema)
	if err == nil {
		p.schema, err = arrowipc.ParseSchema(header, replyLimits)
	}
	if err = errors.Join(err, json.Unmarshal(p.AppMetadata, &p.pinned)); err != nil {
		return nil, badReply(err)
	}
	p.sameHost = c.local || sameHost(from.LocalAddr, from.Addr)
	return p, nil
}

func sameHost(local, remote net.Addr) bool {
	if local == nil || remote == nil {
		return false
	}
	ours, _ := netip.ParseAddrPort(local.String())
	theirs, err := netip.ParseAddrPort(remote.String())
	return err == nil && (theirs.Addr().IsLoopback() || theirs.Addr() == ours.Addr())
}

// endpoints is the source that reads some of a plan's endpoints in order. It
// tries each location of an endpoint, and then the seeds, since any node can
// answer.
type endpoints struct {
	ctx    context.Context
	client *Client
	left   []*flight.FlightEndpoint
	// resumable says that every node sends an endpoint's rows in the same order,
	// so that a read can go on after it broke.
	resumable bool

	stream    *stream
	tries     int // at left[0]
	delivered int // rows of left[0]
	skip      int // those of them that stream has yet to pass
}

// maxBreaks bounds how often a read of one endpoint starts again at the seeds.
const maxBreaks = 3

func (e *endpoints) next() (*arrowipc.Batch, func(), error) {
	for len(e.left) > 0 {
		if e.stream == nil {
			if err := e.open(); err != nil {
				return nil, nil, err
			}
		}
		b, release, err := e.stream.next()
		switch {
		case err == nil && b.Rows <= e.skip:
			e.skip -= b.Rows
			release()
		case err == nil:
			if e.skip > 0 {
				b, e.skip = b.Slice(e.skip, b.Rows), 0
			}
			e.delivered += b.Rows
			return b, release, nil
		case errors.Is(err, io.EOF):
			e.close()
			e.left, e.tries, e.delivered = e.left[1:], 0, 0
		case e.mayRepeat(err):
			e.close()
		default:
			return nil, nil, err
		}
	}
	return nil, nil, io.EOF
}

func (e *endpoints) mayRepeat(err error) bool {
	locations := len(e.left[0].Location)
	// A damaged copy is worth another node, but not the same one again.
	return (e.resumable || e.delivered == 0) &&
		(errors.Is(err, ErrUnavailable) && e.tries < locations+maxBreaks || errors.Is(err, ErrInternal) && e.tries < locations)
}

func (e *endpoints) open() error {
	c, endpoint := e.client, e.left[0]
	get := func(conn *grpc.ClientConn) (err error) {
		e.stream, err = c.get(e.ctx, conn, endpoint.GetTicket().GetTicket())
		return err
	}
	e.skip = e.delivered
	for e.tries < len(endpoint.Location) && !c.local {
		a, err := parseAddress(endpoint.Location[e.tries].Uri)
		e.tries++
		if err != nil || a.network != "tcp" {
			continue
		}
		conn, err := c.node(a)
		if err == nil {
			err = get(conn)
		}
		if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrInternal) {
			return err
		}
	}
	e.tries++
	return c.retry(e.ctx, get)
}

func (e *endpoints) close() {
	if e.stream != nil {
		e.stream.close()
		e.stream = nil
	}
}
