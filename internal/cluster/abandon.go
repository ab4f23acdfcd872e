package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// abandon reassigns the slots that no node can serve, and then restores their replicas.
func (n *Node) abandon(ctx context.Context, r protocol.Abandon) (protocol.Abandoned, error) {
	result, err := n.reassignLostSlots(ctx, r)
	if result.Done {
		if err := n.repair(ctx); err != nil {
			n.config.Logger.Warn("copies were not restored; run flightd cluster repair", "error", err)
		}
	}
	return result, err
}

// reassignLostSlots gives each slot that no node can serve to the live node that has most of it.
func (n *Node) reassignLostSlots(ctx context.Context, r protocol.Abandon) (result protocol.Abandoned, err error) {
	if r.Confirm {
		// A background repair would end the epoch in which the new owners accept their slots.
		unlock, err := n.lockRepairs(ctx)
		if err != nil {
			return result, err
		}
		defer unlock()
	}
	v, err := n.refresh(ctx)
	if err != nil {
		return result, err
	}
	result.Slots = []int{}
	for slot := range v.Slots {
		if len(v.soundOwners(slot)) == 0 && (r.Slots == nil || slices.Contains(r.Slots, slot)) {
			result.Slots = append(result.Slots, slot)
		}
	}
	for _, slot := range r.Slots {
		if !slices.Contains(result.Slots, slot) {
			return result, fault.Invalid.Errorf("slot %d is not among those that no node can serve, so it cannot be abandoned", slot)
		}
	}
	if result.Lost, err = n.losses(ctx, v, result.Slots); err != nil || !r.Confirm || len(result.Slots) == 0 {
		return result, err
	}
	states, _ := n.queryAll[[]slotState](ctx, v, opPositions, n.config.Lease)
	heirs := map[int]string{}
	v, err = n.amend(ctx, func(now *view) ([]catalog.Change, error) {
		if now.record.Revision != v.record.Revision { // as it does when a node returns
			return nil, fault.Unavailable.Errorf("a node came or went meanwhile; look at the list again")
		}
		for _, slot := range result.Slots {
			if heirs[slot] = now.heir(slot, states); heirs[slot] == "" {
				return nil, fault.Unavailable.Errorf("no live node can take slot %d", slot)
			}
			now.Slots[slot].Owners, now.Slots[slot].Joining, now.Slots[slot].Leaving = []string{heirs[slot]}, nil, nil
		}
		return nil, nil
	})
	if err != nil {
		return result, err
	}
	n.config.Logger.Warn("slots were abandoned", "slots", result.Slots)
	for slot, heir := range heirs {
		err = errors.Join(err, n.ask(ctx, v, heir, opAccept, slot, nil))
	}
	result.Done = err == nil
	return result, err
}

// heir is the node whose sketches of a slot are newest, or else an owner.
func (v *view) heir(slot int, states map[string][]slotState) string {
	if len(states) == 0 {
		return ""
	}
	nodes, owners := slices.Sorted(maps.Keys(states)), v.Slots[slot].Owners
	return slices.MaxFunc(nodes, func(a, b string) int {
		return cmp.Or(states[a][slot].At.compare(states[b][slot].At), cmp.Compare(slices.Index(owners, a), slices.Index(owners, b)))
	})
}

// serveAccept takes this node's sketches of a slot as they are.
func (n *Node) serveAccept(c peerCall[struct{}]) error {
	err := n.lockSlot(c.Context(), c.Epoch, c.Slot, func(*slotLock) error { return n.settleAt(c.Slot, position{c.Epoch, 0}) })
	return cmp.Or(err, n.publish(c.Context(), false))
}

// losses lists the datasets that need a file which no live node has, or that have
// sketches in some slots.
func (n *Node) losses(ctx context.Context, v *view, slots []int) ([]protocol.Loss, error) {
	// Needs come first: a file that is committed later is not among them.
	needs, err := n.engine.Store.Needs(ctx)
	if err != nil {
		return nil, err
	}
	holdings, failures := n.queryAll[[]store.File](ctx, v, opHoldings, n.grace())
	if err := errors.Join(slices.Collect(maps.Values(failures))...); err != nil {
		return nil, err
	}
	held := setOf(slices.Concat(slices.Collect(maps.Values(holdings))...))
	shards, err := n.sketches.ShardsOf(ctx, slots...)
	if err != nil && !slices.ContainsFunc(needs, func(need store.Need) bool { return need.Kind == store.Sketches && need.Err != nil }) {
		return nil, err // otherwise the unreadable set is reported below
	}
	lostShards := map[string]int{}
	for _, shard := range shards {
		lostShards[shard.Name]++
	}
	losses := []protocol.Loss{}
	for _, need := range needs {
		loss := protocol.Loss{Name: need.Name, Kind: string(need.Kind)}
		missing := len(slices.DeleteFunc(slices.Clone(need.Files), func(f store.File) bool { return held[f] }))
		switch {
		case missing == 0 && errors.Is(need.Err, fault.Unavailable): // a live node has its manifests
			return nil, need.Err
		case need.Err != nil:
			loss.What = "all of it: " + need.Err.Error()
		case missing > 0:
			loss.What = fmt.Sprintf("%d of its %d files", missing, len(need.Files))
		case lostShards[need.Name] > 0:
			loss.What = fmt.Sprintf("some or all writes to its keys in %d of these slots", lostShards[need.Name])
		default:
			continue
		}
		losses = append(losses, loss)
	}
	return losses, nil
}
