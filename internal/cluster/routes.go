package cluster

import (
	"context"
	"encoding/json"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/version"
)

// The ops that nodes send each other. All need write access.
const (
	opRead    = "node.read"
	opWrite   = "node.write"
	opApply   = "node.apply"
	opFile    = "node.file"
	opPull    = "node.pull"
	opSettle  = "node.settle"
	opPromote = "node.promote"
	opAdopt   = "node.adopt"
	opDiscard = "node.discard"

	opPositions = "node.positions"
	opExport    = "node.export"
	opAccept    = "node.accept"
	opHoldings  = "node.holdings"
	opMend      = "node.mend"
	opTestify   = "node.testify"
)

// Attach implements server.Cluster.
func (n *Node) Attach(to *server.Server) {
	n.engine, n.sketches = to.Engine, to.Sketches
	n.store.Store(to.Engine.Store)
	s := to.Service
	n.route(s, opRead, n.serveRead)
	n.route(s, opWrite, n.serveWrite)
	n.route(s, opApply, n.serveApply)
	n.route(s, opFile, n.serveFile)
	n.route(s, opPull, n.servePull)
	n.route(s, opSettle, n.serveSettle)
	n.route(s, opPromote, n.servePromote)
	n.route(s, opAdopt, n.serveAdopt)
	n.route(s, opDiscard, n.serveDiscard)
	n.route(s, opExport, n.serveExport)
	n.route(s, opAccept, n.serveAccept)
	n.answer(s, opMend, n.mend)
	n.answer(s, opPositions, n.positions)
	n.answer(s, opHoldings, n.holdings)
	n.answer(s, opTestify, n.testify)
	to.Engine.Store.OnDamage(n.damage.suspectFile)
	to.Engine.Store.OnSweep(n.settleInheritance)

	s.OnAction("cluster.status", service.Reads, "List the nodes and the state of the slots: {}",
		func(c *service.Call, _ struct{}) (protocol.ClusterStatus, error) { return n.status(c.Context()) })
	s.OnAction("cluster.repair", service.Writes, "Restore every slot's copies, and spread the slots evenly: {}",
		func(c *service.Call, _ struct{}) (protocol.ClusterStatus, error) {
			if err := n.repair(c.Context()); err != nil {
				return protocol.ClusterStatus{}, err
			}
			return n.status(c.Context())
		})
	s.OnAction("cluster.drain", service.Writes, "Move a node's slots to the others, or let it have slots again: {node, undo?}",
		func(c *service.Call, r protocol.Drain) (protocol.ClusterStatus, error) {
			if err := n.drain(c.Context(), r); err != nil {
				return protocol.ClusterStatus{}, err
			}
			return n.status(c.Context())
		})
	s.OnAction("cluster.recover", service.Writes, "Rebuild etcd's catalog from the nodes' disks: {force?}",
		func(c *service.Call, r protocol.Recover) (protocol.Recovered, error) {
			return n.recover(c.Context(), r)
		})
	s.OnAction("cluster.abandon", service.Writes, "List what is lost with the slots that no node can serve, or give them up: {slots?, confirm?}",
		func(c *service.Call, r protocol.Abandon) (protocol.Abandoned, error) {
			return n.abandon(c.Context(), r)
		})
}

// answer serves the other end of query.
func (n *Node) answer[T any](s *service.Service, op string, reply func(context.Context) (T, error)) {
	n.route(s, op, func(c peerCall[struct{}]) error {
		value, err := reply(c.Context())
		if err != nil {
			return err
		}
		return sendPieces(c.Call, mustJSON(value))
	})
}

// peerCall is a request as its handler sees it. The view is no older than the
// sender's.
type peerCall[R any] struct {
	*service.Call
	envelope
	Request R
	view    *view
}

// route serves an op of another node.
func (n *Node) route[R any](s *service.Service, op string, serve func(peerCall[R]) error) {
	s.OnExchange(op, service.Writes, func(c *service.Call, r envelope) error {
		if err := version.Check("the calling node", r.Version, "node "+n.config.Advertise); err != nil {
			return err
		}
		if r.To != n.id {
			return fault.Unavailable.Errorf("this address now belongs to another node")
		}
		v, err := n.viewAt(c.Context(), r.Epoch)
		if err != nil {
			return err
		}
		if r.Slot < 0 || r.Slot >= len(v.Slots) {
			return fault.Invalid.Errorf("there is no slot %d; the cluster has %d", r.Slot, len(v.Slots))
		}
		var request R
		if err := json.Unmarshal(c.FirstMetadata(), &request); err != nil {
			return fault.Invalid.Errorf("%s: %w", op, err)
		}
		err = serve(peerCall[R]{c, r, request, v})
		if errors.Is(err, fault.Corrupt) {
			_ = grpc.SetTrailer(c.Context(), metadata.Pairs(damageTrailer, "1")) // fails only if the call has ended
		}
		return err
	})
}
