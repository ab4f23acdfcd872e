package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

// slotLock lets one write at a time at a slot, on its primary and on its other
// owners alike.
type slotLock struct {
	held chan struct{}
	// The last write: its epoch, and its number from that epoch's primary.
	epoch, number int64
	// stale is set until the node knows that its sketches lack no write.
	stale atomic.Bool
}

// holdSlot runs do while no write is applied to a slot here, and so none is acknowledged.
func (n *Node) holdSlot(ctx context.Context, slot int, do func(*slotLock) error) error {
	t := &n.slotLocks[slot]
	select {
	case t.held <- struct{}{}:
		defer func() { <-t.held }()
		return do(t)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// lockSlot is holdSlot, if the epoch is still current.
func (n *Node) lockSlot(ctx context.Context, epoch int64, slot int, do func(*slotLock) error) error {
	return n.holdSlot(ctx, slot, func(t *slotLock) error {
		if n.view.Load().record.Revision != epoch || n.unsureEpoch.Load() == epoch {
			return errNewEpoch
		}
		if t.epoch != epoch {
			t.epoch, t.number = epoch, 0
		}
		return do(t)
	})
}

// Write implements task.Nodes. Tasks that write are idempotent, so one that
// reached only some owners is simply run again.
func (n *Node) Write(ctx context.Context, slot int, call task.Call) error {
	r, err := describeTask(call)
	if err != nil {
		return err
	}
	return n.retry(ctx, func(ctx context.Context, v *view) error {
		if primary := v.owners(slot)[0]; primary != n.id {
			return n.delegate(ctx, v, primary, opWrite, slot, r, call.Result(), task.Discard)
		}
		return n.lead(ctx, v, slot, r, call)
	})
}

func (n *Node) serveWrite(c peerCall[taskRequest]) error {
	if c.Epoch != c.view.record.Revision {
		return errNewEpoch
	}
	ctx, done := c.view.during(c.Context())
	defer done()
	return n.serveTask(c, func(r taskRequest, call task.Call) error {
		return n.lead(ctx, c.view, c.Slot, r, call)
	})
}

// lead applies a write on every node that may answer for the slot. It needs no
// lease: if this node has been evicted, an owner that knows will refuse.
func (n *Node) lead(ctx context.Context, v *view, slot int, r taskRequest, call task.Call) error {
	return n.lockSlot(ctx, v.record.Revision, slot, func(t *slotLock) error {
		if err := n.checkFresh(slot); err != nil {
			return err
		}
		t.number++
		r.Sequence = t.number
		// A client that goes away must not leave the owners different.
		ctx, done := v.during(context.WithoutCancel(ctx))
		defer done()
		nodes := slices.Concat(v.Slots[slot].Owners, v.Slots[slot].Leaving)
		failures := make([]error, len(nodes))
		err := work.Parallel(ctx, len(nodes), len(nodes), func(ctx context.Context, i int) error {
			if nodes[i] == n.id {
				failures[i] = n.apply(ctx, slot, t, call)
			} else {
				failures[i] = n.delegate(ctx, v, nodes[i], opApply, slot, r, nil, task.Discard)
			}
			return nil
		})
		if err = cmp.Or(err, cmp.Or(failures...)); err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

func (n *Node) serveApply(c peerCall[taskRequest]) error {
	return n.serveTask(c, func(_ taskRequest, call task.Call) error {
		return n.lockSlot(c.Context(), c.Epoch, c.Slot, func(t *slotLock) error {
			if c.Request.Sequence <= t.number {
				return errNewEpoch // its primary gave up on it, and has gone on
			}
			t.number = c.Request.Sequence
			return n.apply(context.WithoutCancel(c.Context()), c.Slot, t, call)
		})
	})
}

// apply runs the write that holds a slot's lock.
func (n *Node) apply(ctx context.Context, slot int, t *slotLock, call task.Call) error {
	if err := n.checkFresh(slot); err != nil {
		return err
	}
	err := call.Run(ctx, task.Discard)
	if err == nil {
		n.marks.setPosition(slot, position{t.epoch, t.number})
	} else if errors.Is(err, fault.Corrupt) {
		n.damage.suspectSlot(slot)
		if len(n.view.Load().Slots[slot].Owners) > 1 { // so the write is tried again once it has healed
			return fault.Unavailable.Errorf("%s", err.Error())
		}
	}
	return err
}
