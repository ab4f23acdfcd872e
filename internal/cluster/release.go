package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
)

// inheritance is the files that a node had when it registered, and has not seen in use
// since. A node that is down may know of a commit of them that etcd has forgotten, so
// they stay until every node has accepted the catalog.
type inheritance struct {
	mu    sync.Mutex
	files map[store.File]bool
}

func (in *inheritance) begin(dir *pmem.Dir) error {
	files, err := store.ListFiles(dir)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.files = setOf(files)
	return err
}

func (n *Node) holdings(context.Context) ([]store.File, error) { return store.ListFiles(n.dir) }

func (n *Node) settleInheritance(ctx context.Context) error {
	in := &n.inherited
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.files) == 0 {
		return nil
	}
	v := n.view.Load()
	if !slices.ContainsFunc(slices.Collect(maps.Keys(v.Nodes)), func(node string) bool { return !v.alive(node) }) {
		_, failures := n.queryAll[[]slotState](ctx, v, opPositions, n.config.Lease/5)
		if len(failures) == 0 {
			in.files = nil
			return nil
		}
	}
	used, _ := n.engine.Store.UsedFiles(ctx) // the sweep reports the same error
	maps.DeleteFunc(in.files, func(f store.File, _ bool) bool { return used[f] })
	return nil
}

// Keeps implements store.Peers. While a slot is short of copies, a spare one
// saves the repair some work, and may be the last.
func (n *Node) Keeps(f store.File) bool {
	if !n.leased() || n.files.recent(f) {
		return true
	}
	v := n.view.Load()
	s := v.Slots[f.Slot]
	return len(s.Owners) < v.Replicas || slices.Contains(s.holders(), n.id)
}

// Release implements store.Peers.
func (n *Node) Release(ctx context.Context, unused, spare []store.File) []store.File {
	if !n.leased() {
		return nil
	}
	n.inherited.mu.Lock()
	released := slices.DeleteFunc(unused, func(f store.File) bool { return n.inherited.files[f] })
	n.inherited.mu.Unlock()

	v, bySlot := n.view.Load(), map[uint16][]store.File{}
	for _, f := range spare {
		bySlot[f.Slot] = append(bySlot[f.Slot], f)
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.Lease)
	defer cancel()
	for slot, files := range bySlot {
		// An owner lacks a file if its slot was abandoned, or its directory is old.
		lacks := func(node string) bool { return node == n.id || n.give(ctx, v, node, files, false) != nil }
		if !slices.ContainsFunc(v.Slots[slot].Owners, lacks) {
			released = append(released, files...)
		}
	}
	return released
}

// discard removes this node's sketches of a slot, unless it holds the slot.
func (n *Node) discard(ctx context.Context, slot int) error {
	return n.holdSlot(ctx, slot, func(*slotLock) error {
		if slices.Contains(n.view.Load().Slots[slot].holders(), n.id) {
			return nil
		}
		if err := n.forgetPosition(slot); err != nil {
			return err
		}
		return n.sketches.DiscardSlot(ctx, slot)
	})
}

// discardLeftovers removes the sketches of slots that went to other nodes while this one
// was away. They may be the newest copy, until all of a slot's owners have got as far.
func (n *Node) discardLeftovers(ctx context.Context) error {
	slots, err := n.sketches.KeptSlots(ctx)
	v := n.view.Load()
	slots = slices.DeleteFunc(slots, func(slot int) bool {
		return slot >= len(v.Slots) || slices.Contains(v.Slots[slot].holders(), n.id) || len(v.soundOwners(slot)) < v.Replicas
	})
	if err != nil || len(slots) == 0 || !n.leased() {
		return err
	}
	states, _ := n.queryAll[[]slotState](ctx, v, opPositions, n.config.Lease/2) // one that is silent counts as behind
	for _, slot := range slots {
		behind := func(node string) bool {
			return states[node] == nil || states[node][slot].Stale || states[node][slot].At.compare(n.marks.position(slot)) < 0
		}
		if !slices.ContainsFunc(v.owners(slot), behind) {
			err = errors.Join(err, n.discard(ctx, slot))
		}
	}
	return err
}

// SaveCatalog implements store.Peers.
func (n *Node) SaveCatalog(ctx context.Context) error { return n.catalog.save(ctx) }
