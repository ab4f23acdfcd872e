package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

// Files never change, so an old directory only lacks some. Its sketches, though, look
// whole. So a node that starts takes them for stale, and neither reads nor writes them,
// unless it is where its report says that it stopped. It then compares positions with
// the other owners. No write is acknowledged meanwhile, since every write needs it.

// slotState is a node's copy of a slot's sketches.
type slotState struct {
	At    position `json:"at"`
	Stale bool     `json:"stale,omitempty"`
}

// positions fails if this node has halted, so a reply also vouches for the catalog.
func (n *Node) positions(ctx context.Context) ([]slotState, error) {
	if _, err := n.refresh(ctx); err != nil {
		return nil, err
	}
	states := make([]slotState, len(n.slotLocks))
	for slot := range states {
		states[slot].Stale = n.slotLocks[slot].stale.Load() // first: it is cleared last
		states[slot].At = n.marks.position(slot)
	}
	return states, nil
}

func (n *Node) checkFresh(slot int) error {
	if !n.slotLocks[slot].stale.Load() {
		return nil
	}
	return fault.Unavailable.Errorf("node %s may lack writes to the sketches of slot %d, and has yet to catch up with their other owners; see flightd cluster status",
		n.config.Advertise, slot)
}

// settleAt records that a slot's sketches lack no write.
func (n *Node) settleAt(slot int, at position) error {
	n.marks.setPosition(slot, at)
	if _, err := n.marks.sync(); err != nil {
		return err
	}
	n.slotLocks[slot].stale.Store(false)
	return nil
}

func (n *Node) forgetPosition(slot int) error {
	n.marks.setPosition(slot, position{})
	_, err := n.marks.sync()
	return err
}

// verifySlots clears the stale slots that turn out to lack nothing. With mayCopy, it
// also copies those that do.
func (n *Node) verifySlots(ctx context.Context, mayCopy bool) error {
	v := n.view.Load()
	var stale []int
	for slot, s := range v.Slots {
		if n.slotLocks[slot].stale.Load() && slices.Contains(slices.Concat(s.Owners, s.Leaving), n.id) {
			stale = append(stale, slot)
		}
	}
	if stale == nil {
		return nil
	}
	datasets, err := n.engine.Store.List(ctx)
	if err != nil {
		return err
	}
	anySets := slices.ContainsFunc(datasets, func(d store.Ref) bool { return d.Kind == store.Sketches })
	// A reply takes two round trips to etcd, and a node that keeps its lease makes one in half of it.
	states, _ := n.queryAll[[]slotState](ctx, v, opPositions, n.config.Lease)
	for _, slot := range stale {
		own := n.marks.position(slot)
		needed, source, failure := v.neededPosition(slot, n.id, states)
		switch {
		case !anySets:
			failure = n.settleAt(slot, slices.MaxFunc([]position{own, needed}, position.compare))
		case failure != nil:
		case own.compare(needed) >= 0:
			failure = n.settleAt(slot, own)
		case source == "":
			failure = errors.New("this node's copy is older than it once was, and no live node has a newer one")
		case mayCopy:
			failure = n.catchUp(ctx, v, slot, source, states[source][slot].At)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("the sketches of slot %d: %w", slot, failure))
		}
	}
	return errors.Join(err, n.publish(ctx, false))
}

// neededPosition returns a position at which a copy has every acknowledged write, and
// a node that is there, if any is.
func (v *view) neededPosition(slot int, self string, states map[string][]slotState) (needed position, source string, err error) {
	others := without(v.owners(slot), self)
	for _, node := range others {
		if states[node] != nil && !states[node][slot].Stale {
			return states[node][slot].At, node, nil
		}
	}
	// No owner is sure of itself, so the one that has got furthest is right.
	needed = v.reported(slot, v.owners(slot)...)
	for _, node := range others {
		if states[node] == nil {
			return needed, "", fmt.Errorf("node %s is down, and may have later writes", v.Nodes[node].URI)
		}
		needed = slices.MaxFunc([]position{needed, states[node][slot].At}, position.compare)
	}
	// A node that was evicted a moment after this one died may be the only one that far.
	for node, state := range states {
		if state[slot].At.compare(needed) >= 0 && node != self && !slices.Contains(others, source) {
			source = node
		}
	}
	return needed, source, nil
}

// catchUp copies a slot's sketches from a node at some position. If that fails, the
// node leaves the slot to its sound owners, whose writes it is holding up.
func (n *Node) catchUp(ctx context.Context, v *view, slot int, source string, at position) error {
	n.config.Logger.Warn("this node's sketches are stale, and will be replaced", "slot", slot, "from", v.Nodes[source].URI)
	err := n.holdSlot(ctx, slot, func(t *slotLock) error {
		if !t.stale.Load() {
			return nil
		}
		from := func(call task.Call, emit task.Emit) error {
			r, err := describeTask(call)
			if err != nil {
				return err
			}
			r.AtLeast = at
			return n.delegate(ctx, v, source, opExport, slot, r, call.Result(), emit)
		}
		if err := n.sketches.AdoptSlot(ctx, slot, append([]sketches.Source{from}, n.otherOwners(ctx, v, slot)...)); err != nil {
			return err
		}
		return n.settleAt(slot, at)
	})
	if err != nil && !errors.Is(err, fault.Corrupt) { // with the source damaged, this copy may be all there is
		_, _ = n.amend(ctx, func(v *view) ([]catalog.Change, error) {
			s := &v.Slots[slot]
			if len(without(v.soundOwners(slot), n.id)) == 0 {
				return nil, errUnchanged
			}
			s.Owners, s.Leaving = without(s.Owners, n.id), without(s.Leaving, n.id)
			return nil, nil
		})
	}
	return err
}

// serveExport runs a task on this node's sketches whether or not it owns them. A node
// forgets its position before it discards them, so the check comes after.
func (n *Node) serveExport(c peerCall[taskRequest]) error {
	return n.serveTask(c, func(r taskRequest, call task.Call) error {
		err := call.Run(c.Context(), c.Forward)
		if errors.Is(err, fault.Corrupt) {
			n.damage.suspectSlot(c.Slot)
		} else if err == nil && n.marks.position(c.Slot).compare(r.AtLeast) < 0 {
			err = fault.Unavailable.Errorf("this node has given up slot %d", c.Slot)
		}
		return err
	})
}
