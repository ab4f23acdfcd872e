package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
)

// open reads what this node remembers from local, and compares it with etcd.
func (n *Node) open(ctx context.Context, local *pmem.Dir) (err error) {
	c := n.catalog
	var hadMarks bool
	if n.marks, hadMarks, err = openMarks(local); err != nil {
		return err
	}
	saved, err := openSaved(local, n.config.Logger)
	if err != nil {
		return err
	}
	c.marks, c.saved = n.marks, saved
	if saved.Listing.Base > n.marks.lastBase() {
		n.marks.rebase(saved.Listing.Base)
	}
	n.marks.see(saved.lastTick())

	v, err := n.findCluster(ctx)
	if err == nil && c.halted() == nil {
		v, err = n.upgradeCluster(ctx)
	}
	if err != nil {
		return err
	}
	if cmp.Or(n.config.Replicas, v.Replicas) != v.Replicas || cmp.Or(n.config.Slots, len(v.Slots)) != len(v.Slots) {
		return fault.Invalid.Errorf("this cluster was founded with %d replicas and %d slots; give the same numbers, or none", v.Replicas, len(v.Slots))
	}
	n.slotLocks = make([]slotLock, len(v.Slots))
	last, reported := v.reports[n.id]
	for slot := range n.slotLocks {
		t := &n.slotLocks[slot]
		t.held = make(chan struct{}, 1)
		switch {
		case c.halted() != nil:
			t.stale.Store(true)
		case !reported && !hadMarks: // a new node, or a directory of format 1
			if slices.Contains(v.Slots[slot].Owners, n.id) {
				n.marks.setPosition(slot, v.reported(slot, v.Slots[slot].Owners...))
			}
		default:
			t.stale.Store(!last.Stopped || slices.Contains(last.Stale, slot) || n.marks.position(slot).compare(last.Positions[slot]) < 0)
		}
	}
	n.joined.Store(true)
	if c.halted() != nil {
		return nil
	}
	// The report must stop saying that the node has stopped before it takes a write.
	return n.publish(ctx, false)
}

// findCluster returns the current view, or the saved one if the node has halted. Only a
// directory that belongs to no cluster yet can found one.
func (n *Node) findCluster(ctx context.Context) (*view, error) {
	c, ours := n.catalog, new(identity)
	name, err := store.ClusterOf(n.dir)
	if err != nil && !errors.Is(err, fault.NotFound) {
		return nil, err
	}
	if name == "" {
		if err := n.found(ctx); err != nil {
			return nil, err
		}
		if ours, _, err = c.readIdentity(ctx, n.id); err != nil {
			return nil, err
		}
		n.marks.rebase(ours.base()) // a first start that failed may have seen another cluster
	} else if err := ours.ID.UnmarshalText([]byte(name)); err != nil {
		return nil, fault.Corrupt.Errorf("%s: %w", n.dir.Path(store.FormatFile), err)
	}
	c.identity.Store(ours)
	if err = c.examine(ctx); err == nil {
		return n.refresh(ctx)
	}
	if c.halted() == nil || errors.Is(err, errOtherCluster) {
		return nil, err
	}
	v, unusable := viewOf(slices.Collect(maps.Values(c.saved.snapshot().records())))
	if unusable != nil {
		return nil, err
	}
	v.record.Revision = 0 // so that any other view replaces it
	v.epoch, n.endEpoch = context.WithCancel(n.ctx)
	n.view.Store(v)
	return v, nil
}

// found creates the cluster with this node as its only owner, unless it exists.
func (n *Node) found(ctx context.Context) error {
	if id, _, err := n.catalog.readIdentity(ctx, n.id); err != nil || id.text != "" {
		return err
	}
	if _, err := n.catalog.listUnshared(ctx); err != nil {
		return err
	}
	p := placement{
		Replicas: cmp.Or(n.config.Replicas, DefaultReplicas),
		Slots:    make([]slot, cmp.Or(n.config.Slots, DefaultSlots)),
		Nodes:    map[string]nodeEntry{n.id: {URI: n.config.Advertise}},
	}
	for i := range p.Slots {
		p.Slots[i].Owners = []string{n.id}
	}
	_, err := n.catalog.replaceIdentity(ctx, new(identity), identity{Format: store.LatestFormat, ID: store.NewID()},
		clientv3.OpPut(n.config.Prefix+placementKey, string(mustJSON(p))))
	return err
}

// rejoin drops what this node took for certain before the catalog was rebuilt.
func (n *Node) rejoin() {
	n.lease.Store(nil)
	if !n.joined.Load() {
		return
	}
	for slot := range n.slotLocks {
		n.slotLocks[slot].stale.Store(true)
	}
	if st := n.store.Load(); st != nil {
		st.ForgetStates()
	}
}
