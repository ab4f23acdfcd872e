package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightd/flightd/internal/protocol"
)

func (n *Node) status(ctx context.Context) (protocol.ClusterStatus, error) {
	if _, err := n.refresh(ctx); err != nil {
		return protocol.ClusterStatus{}, err
	}
	return n.LastStatus(), nil
}

// Halted reports whether the node is waiting for a recovery.
func (n *Node) Halted() bool { return n.catalog.halted() != nil }

// InTouch reports whether the node's lease is alive, and so its LastStatus recent.
func (n *Node) InTouch() bool { return n.leased() && !n.Halted() }

// LastStatus describes the cluster as this node last saw it.
func (n *Node) LastStatus() protocol.ClusterStatus {
	v := n.view.Load()
	status := protocol.ClusterStatus{Replicas: v.Replicas, Slots: len(v.Slots)}
	owned, stale := map[string]int{}, map[string]int{}
	for number, s := range v.Slots {
		for _, node := range s.Owners {
			if owned[node]++; v.alive(node) && !v.sound(node, number) {
				stale[node]++
			}
		}
		if sound := len(v.soundOwners(number)); sound == 0 {
			status.Unavailable++
		} else if sound < v.Replicas {
			status.Short++
		}
	}
	for node, entry := range v.Nodes {
		s := protocol.NodeStatus{ID: node, URI: entry.URI, Live: v.alive(node), Drained: entry.Drained, Slots: owned[node], Stale: stale[node]}
		if s.Live {
			s.Damaged, s.Full = v.reports[node].Damaged, v.reports[node].Full
		}
		if s.Full {
			status.Full++
		}
		status.Stale, status.Damaged, status.Nodes = status.Stale+s.Stale, status.Damaged+s.Damaged, append(status.Nodes, s)
	}
	slices.SortFunc(status.Nodes, func(a, b protocol.NodeStatus) int { return cmp.Or(cmp.Compare(a.URI, b.URI), cmp.Compare(a.ID, b.ID)) })
	return status
}
