package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/task"
)

// Local implements task.Nodes.
func (n *Node) Local(slot int) bool { return n.answers(slot) }

// Locations implements task.Nodes.
func (n *Node) Locations(slot int) []string {
	v := n.view.Load()
	var uris []string
	for _, node := range v.owners(slot) {
		uris = append(uris, v.Nodes[node].URI)
	}
	return uris
}

// Read implements task.Nodes.
func (n *Node) Read(ctx context.Context, slot int, call task.Call, emit task.Emit) error {
	out := resumption{emit: emit}
	v := n.view.Load()
	for {
		err := n.readFromAny(ctx, v, slot, call, &out)
		if !errors.Is(err, fault.Unavailable) || !out.possible(ctx, call) {
			return err
		}
		// The slot may have moved, or its nodes may have just come back.
		next, refreshErr := n.refresh(ctx)
		if refreshErr != nil || next.record.Revision == v.record.Revision {
			return err
		}
		v = next
	}
}

// readFromAny tries this node, then the other owners. A damaged copy is passed
// over like a dead node.
func (n *Node) readFromAny(ctx context.Context, v *view, slot int, call task.Call, out *resumption) error {
	owners := v.owners(slot)
	if slices.Contains(owners, n.id) {
		owners = append([]string{n.id}, without(owners, n.id)...)
	}
	var failures error
	for _, node := range owners {
		var err error
		if out.seen = 0; node == n.id {
			err = n.readHere(ctx, slot, call, out.take)
		} else {
			err = n.readThere(ctx, v, node, slot, call, out.take)
		}
		if !errors.Is(err, fault.Unavailable) && !errors.Is(err, fault.Corrupt) && !errors.Is(err, errPeerFailed) || !out.possible(ctx, call) {
			return err
		}
		if errors.Is(err, fault.Corrupt) {
			n.config.Logger.Error("a copy is damaged", "slot", slot, "error", err)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (n *Node) readHere(ctx context.Context, slot int, call task.Call, emit task.Emit) error {
	if err := n.checkOwner(slot); err != nil {
		return err
	}
	if !call.Traits().OwnState {
		return call.Run(ctx, emit)
	}
	if err := n.checkFresh(slot); err != nil {
		return err
	}
	// A shard that was discarded since the check would read as empty. By its first
	// result the task holds its data, so a second check then is the last it needs.
	confirm := sync.OnceValue(func() error { return n.checkOwner(slot) })
	err := call.Run(ctx, func(b *arrowipc.Batch) error {
		if err := confirm(); err != nil {
			return err
		}
		return emit(b)
	})
	if errors.Is(err, fault.Corrupt) {
		n.damage.suspectSlot(slot)
	}
	return cmp.Or(confirm(), err)
}

func (n *Node) checkOwner(slot int) error {
	if n.answers(slot) {
		return nil
	}
	return fault.Unavailable.Errorf("node %s is out of touch with the cluster, or no longer owns slot %d", n.config.Advertise, slot)
}

func (n *Node) readThere(ctx context.Context, v *view, node string, slot int, call task.Call, emit task.Emit) error {
	r, err := describeTask(call)
	if err != nil {
		return err
	}
	return n.delegate(ctx, v, node, opRead, slot, r, call.Result(), emit)
}

func (n *Node) serveRead(c peerCall[taskRequest]) error {
	return n.serveTask(c, func(_ taskRequest, call task.Call) error {
		if call.Traits().HoldsMemory {
			c.HoldsMemory()
		}
		return n.readHere(c.Context(), c.Slot, call, c.Forward)
	})
}

// resumption passes each row on once, however many owners emit it.
type resumption struct {
	emit         task.Emit
	passed, seen int
	refused      bool // by emit, which no other owner would change
}

func (r *resumption) take(b *arrowipc.Batch) error {
	skip := r.passed - r.seen
	if r.seen += b.Rows; skip > 0 && skip >= b.Rows {
		return nil
	}
	r.passed = r.seen
	err := r.emit(b.Slice(skip, b.Rows))
	r.refused = err != nil
	return err
}

func (r *resumption) possible(ctx context.Context, call task.Call) bool {
	return !r.refused && ctx.Err() == nil && (r.passed == 0 || !call.Traits().Unrepeatable)
}
