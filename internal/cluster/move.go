package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

// amendSlot changes one slot, if change reports that there is anything to do.
func (n *Node) amendSlot(ctx context.Context, number int, change func(*slot) bool) (*view, error) {
	return n.amend(ctx, func(v *view) ([]catalog.Change, error) {
		if !change(&v.Slots[number]) {
			return nil, errUnchanged
		}
		return nil, nil
	})
}

func (n *Node) addOwner(ctx context.Context, number int, node string) error {
	v, err := n.amendSlot(ctx, number, func(s *slot) bool {
		if slices.Contains(s.Leaving, node) { // it has missed nothing
			s.Owners, s.Leaving = append(s.Owners, node), without(s.Leaving, node)
		} else if !slices.Contains(s.holders(), node) {
			s.Joining = append(s.Joining, node)
		} else {
			return false
		}
		return true
	})
	if err != nil || slices.Contains(v.Slots[number].Owners, node) {
		return err
	}
	// From here on commits copy their files to the node, so the files in use now
	// are all that it can lack. A later epoch may have evicted it for a while, so
	// each attempt lists them again.
	err = n.retry(ctx, func(ctx context.Context, v *view) error {
		if slices.Contains(v.Slots[number].Owners, node) {
			return nil
		}
		if !slices.Contains(v.Slots[number].Joining, node) {
			// It gets its class below, since no further attempt would help.
			return fmt.Errorf("node %s left during the repair; run it again", v.Nodes[node].URI)
		}
		if err := n.ask(ctx, v, node, opSettle, number, true); err != nil {
			return err
		}
		if err := n.giveSlot(ctx, v, node, number); err != nil {
			return err
		}
		return n.ask(ctx, v, v.owners(number)[0], opPromote, number, node)
	})
	if err != nil { // commits must not go on waiting for it
		_, _ = n.amendSlot(context.WithoutCancel(ctx), number, func(s *slot) bool {
			joining := slices.Contains(s.Joining, node)
			s.Joining = without(s.Joining, node)
			return joining
		})
	}
	return fault.Unavailable.Wrap(err)
}

// giveSlot gives a node the files in use of a slot. While a dataset's manifest is out
// of reach, any file that the owners have could be one.
func (n *Node) giveSlot(ctx context.Context, v *view, node string, number int) error {
	used, err := n.engine.Store.UsedFiles(ctx)
	if used == nil {
		return err
	}
	files := slices.Collect(maps.Keys(used))
	if err != nil {
		if files, err = n.query[[]store.File](ctx, v, v.owners(number)[0], opHoldings, nil); err != nil {
			return err
		}
	}
	return n.give(ctx, v, node, slices.DeleteFunc(files, func(f store.File) bool { return int(f.Slot) != number }), true)
}

// serveSettle confirms that this node knows the sender's epoch. If asked, it also
// waits out any sweep that decided by an earlier one.
func (n *Node) serveSettle(c peerCall[bool]) error {
	if c.Request {
		n.engine.Store.AwaitSweep()
	}
	return nil
}

// servePromote runs on a slot's primary. It holds the slot's writes while a
// joining node copies its sketches, and then makes that node an owner.
func (n *Node) servePromote(c peerCall[string]) error {
	node := c.Request
	return n.lockSlot(c.Context(), c.Epoch, c.Slot, func(*slotLock) error {
		if err := n.checkFresh(c.Slot); err != nil {
			return err
		}
		if err := n.ask(c.Context(), c.view, node, opAdopt, c.Slot, n.id); err != nil {
			return err
		}
		// The sender's call ends with the epoch, which this very change ends.
		_, err := n.amend(context.WithoutCancel(c.Context()), func(v *view) ([]catalog.Change, error) {
			if v.record.Revision != c.Epoch {
				return nil, errNewEpoch
			}
			s := &v.Slots[c.Slot]
			s.Owners, s.Joining = append(s.Owners, node), without(s.Joining, node)
			return nil, nil
		})
		if err != nil {
			// The change may yet happen, and the new owner would then have missed
			// any further write of this epoch.
			n.unsureEpoch.Store(c.Epoch)
		}
		return err
	})
}

func (n *Node) serveAdopt(c peerCall[string]) error {
	return n.lockSlot(c.Context(), c.Epoch, c.Slot, func(*slotLock) error {
		if !slices.Contains(c.view.Slots[c.Slot].Joining, n.id) {
			return errNewEpoch
		}
		primary, err := n.query[[]slotState](c.Context(), c.view, c.Request, opPositions, nil)
		if err != nil {
			return err
		}
		// Part of a copy must not pass for the whole of an older one.
		if err := n.forgetPosition(c.Slot); err != nil {
			return err
		}
		if err := n.sketches.AdoptSlot(c.Context(), c.Slot, n.otherOwners(c.Context(), c.view, c.Slot)); err != nil {
			return err
		}
		return n.settleAt(c.Slot, primary[c.Slot].At)
	})
}

// otherOwners are the sources from which a slot's sketches can be copied.
func (n *Node) otherOwners(ctx context.Context, v *view, slot int) (sources []sketches.Source) {
	for _, node := range without(v.owners(slot), n.id) {
		sources = append(sources, func(call task.Call, emit task.Emit) error { return n.readThere(ctx, v, node, slot, call, emit) })
	}
	return sources
}

func (n *Node) removeHolder(ctx context.Context, number int, node string) error {
	v, err := n.amend(ctx, func(v *view) ([]catalog.Change, error) {
		s := &v.Slots[number]
		if !slices.Contains(s.Owners, node) {
			return nil, errUnchanged
		}
		if len(without(v.soundOwners(number), node)) == 0 {
			return nil, fault.Unavailable.Errorf("node %s has its only sound copy", v.Nodes[node].URI)
		}
		s.Owners, s.Leaving = without(s.Owners, node), append(s.Leaving, node)
		return nil, nil
	})
	if err != nil {
		return err
	}
	if err := n.ask(ctx, v, node, opSettle, number, false); err != nil {
		return err
	}
	v, err = n.amendSlot(ctx, number, func(s *slot) bool {
		s.Joining, s.Leaving = without(s.Joining, node), without(s.Leaving, node)
		return true
	})
	if err != nil {
		return err
	}
	return n.ask(ctx, v, node, opDiscard, number, true)
}

func (n *Node) serveDiscard(c peerCall[bool]) error { return n.discard(c.Context(), c.Slot) }
