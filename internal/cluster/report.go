package cluster

import (
	"bytes"
	"context"
	"slices"
)

// fullBelow is the free space at which a node counts as full.
const fullBelow = 4 << 20

// report is what a node says of itself. It outlasts the node's lease.
type report struct {
	// Positions are durable on the node, so a directory that is behind them is an old one.
	Positions map[int]position `json:"positions,omitempty"`
	// Stopped means that the node took no write after those.
	Stopped bool `json:"stopped,omitempty"`
	// Stale are the slots that it holds, and whose sketches may lack writes.
	Stale   []int `json:"stale,omitempty"`
	Damaged int   `json:"damaged,omitempty"`
	Full    bool  `json:"full,omitempty"`
}

// reported returns the furthest position in a slot that some nodes have reported.
func (v *view) reported(slot int, nodes ...string) (best position) {
	for _, node := range nodes {
		if p := v.reports[node].Positions[slot]; p.compare(best) > 0 {
			best = p
		}
	}
	return best
}

// publish brings this node's report up to date.
func (n *Node) publish(ctx context.Context, stopped bool) error {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	v := n.view.Load()
	if n.lease.Load() == nil || stopped {
		var err error
		if v, err = n.refresh(ctx); err != nil {
			return err
		}
	}
	if bytes.Equal(mustJSON(n.report(v, stopped)), mustJSON(v.reports[n.id])) {
		return nil
	}
	if err := n.catalog.set(ctx, reportPrefix+n.id, mustJSON(n.report(v, stopped))); err != nil {
		return err
	}
	_, err := n.refresh(ctx)
	return err
}

func (n *Node) report(v *view, stopped bool) report {
	last := v.reports[n.id]
	r := report{Damaged: n.damage.count(), Full: n.dir.Err() != nil || n.dir.Free() < fullBelow}
	for slot, s := range v.Slots {
		if n.slotLocks[slot].stale.Load() && slices.Contains(slices.Concat(s.Owners, s.Leaving), n.id) {
			r.Stale = append(r.Stale, slot)
		}
	}
	var err error
	if r.Positions, err = n.marks.sync(); err != nil {
		r.Positions = last.Positions
		return r
	}
	r.Stopped = stopped
	for _, slot := range r.Stale { // what shows a copy to be stale must outlast another restart
		if last.Positions[slot].compare(r.Positions[slot]) > 0 {
			r.Positions[slot] = last.Positions[slot]
		}
	}
	return r
}
