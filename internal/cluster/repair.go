package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

const repairLock = "repair"

// repair gives every slot its replicas, evenly over the usable nodes. Each step
// is safe by itself, so a repair that was cut short is finished by the next.
func (n *Node) repair(ctx context.Context) error {
	unlock, err := n.lockRepairs(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	v, err := n.refresh(ctx)
	if err != nil {
		return err
	}
	usable := v.usable()
	if len(usable) == 0 {
		return fault.Invalid.Errorf("every live node is drained, so the slots have nowhere to go")
	}
	full := slices.DeleteFunc(slices.Clone(usable), func(node string) bool { return !v.reports[node].Full })
	failed := map[int]bool{}
	for planned := false; !planned && ctx.Err() == nil; {
		planned = true
		for slot, want := range n.view.Load().balanced(usable, full...) {
			if failed[slot] {
				continue
			}
			refuser, failure := n.repairSlot(ctx, slot, want)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("slot %d: %w", slot, failure))
			}
			if refuser != "" && !slices.Contains(full, refuser) { // plan again, with nothing more for it
				full, planned = append(full, refuser), false
				break
			}
			failed[slot] = failure != nil
		}
	}
	v, failure := n.amend(ctx, forgetGone)
	if failure != nil {
		return errors.Join(err, failure)
	}
	_, failures := n.queryAll[struct{}](ctx, v, opMend, math.MaxInt64)
	for _, failure := range failures {
		err = errors.Join(err, failure)
	}
	return err
}

// usable returns the nodes that may hold slots.
func (v *view) usable() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.live)), func(node string) bool {
		entry, joined := v.Nodes[node]
		return !joined || entry.Drained
	})
}

// repairWhenDue returns the work that repairs once copies have been missing for long
// enough. Every node watches, and the lock on repairs lets one do it.
func (n *Node) repairWhenDue() func(context.Context) error {
	var since time.Time
	var err error
	return func(ctx context.Context) error {
		switch {
		case !n.leased() || !n.view.Load().canRestore():
			since, err = time.Time{}, nil
		case since.IsZero():
			since = time.Now()
		case time.Since(since) >= n.config.RepairAfter:
			n.config.Logger.Info("restoring missing copies")
			err = n.repair(ctx)
			since = time.Now()
		}
		return err
	}
}

// canRestore reports whether a slot lacks a copy that some node could take.
func (v *view) canRestore() bool {
	takers := slices.DeleteFunc(v.usable(), func(node string) bool { return v.reports[node].Full })
	for number, s := range v.Slots {
		if len(s.Owners) < v.Replicas && len(v.soundOwners(number)) > 0 &&
			slices.ContainsFunc(takers, func(node string) bool { return !slices.Contains(s.Owners, node) }) {
			return true
		}
	}
	return false
}

// lockRepairs only saves work: two repairs at once would undo each other's moves.
func (n *Node) lockRepairs(ctx context.Context) (unlock func(), err error) {
	if _, err := n.refresh(ctx); err != nil { // the calls below would wait for etcd for ever
		return nil, err
	}
	client, err := n.etcd.client()
	if err != nil {
		return nil, n.etcd.explain(ctx, err)
	}
	session, err := concurrency.NewSession(client, concurrency.WithContext(clientv3.WithRequireLeader(n.ctx)), concurrency.WithTTL(int(n.config.Lease/time.Second)))
	if err != nil {
		return nil, n.etcd.explain(ctx, err)
	}
	unlock = func() { _ = session.Close() } // or else its lease runs out
	// A member of etcd that falls silent ends the session, but not the wait.
	waiting, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	defer context.AfterFunc(session.Ctx(), cancel)()
	if err := concurrency.NewMutex(session, n.catalog.prefix+repairLock).Lock(waiting); err != nil {
		unlock()
		return nil, fault.Unavailable.Wrap(n.etcd.explain(ctx, err))
	}
	return unlock, nil
}

// repairSlot also returns the node that could not take the slot, if that is why it failed.
func (n *Node) repairSlot(ctx context.Context, slot int, want []string) (refuser string, err error) {
	if len(n.view.Load().soundOwners(slot)) == 0 {
		return "", fault.Unavailable.Errorf("no live node can serve it; start its nodes, or see flightd cluster abandon")
	}
	for _, node := range want {
		if err := n.addOwner(ctx, slot, node); errors.Is(err, fault.Corrupt) {
			return "", err
		} else if v := n.view.Load(); err != nil && v.sound(v.owners(slot)[0], slot) {
			return node, err
		} else if err != nil {
			return "", err
		}
	}
	v := n.view.Load()
	for _, node := range v.Slots[slot].holders() {
		if slices.Contains(want, node) {
			continue
		}
		if len(want) < v.Replicas && v.Nodes[node].Drained && slices.Contains(v.Slots[slot].Owners, node) {
			return "", fault.Unavailable.Errorf("no node has room for the copy on %s", v.Nodes[node].URI)
		}
		if err := n.removeHolder(ctx, slot, node); err != nil {
			return "", err
		}
	}
	return "", nil
}

// forgetGone forgets the nodes without slots that were drained and switched off, or
// whose address a new node has taken.
func forgetGone(v *view) (changes []catalog.Change, err error) {
	taken := map[string]bool{}
	for node := range v.live {
		taken[v.Nodes[node].URI] = true
	}
	for node, entry := range v.Nodes {
		if (entry.Drained || taken[entry.URI]) && !v.alive(node) && !v.holds(node) && len(changes) < catalog.MaxChanges-1 {
			delete(v.Nodes, node)
			changes = append(changes, catalog.Record{Key: memberPrefix + node}.Check())
		}
	}
	if changes == nil {
		return nil, errUnchanged
	}
	return changes, nil
}

// drain moves a node's slots to the others.
func (n *Node) drain(ctx context.Context, r protocol.Drain) error {
	_, err := n.amend(ctx, func(v *view) ([]catalog.Change, error) {
		found, others := false, 0
		for node, entry := range v.Nodes {
			if entry.URI == r.Node || node == r.Node {
				found, v.Nodes[node] = true, nodeEntry{URI: entry.URI, Drained: !r.Undo}
			} else if v.alive(node) && !entry.Drained {
				others++
			}
		}
		if !found {
			return nil, fault.NotFound.Errorf("the cluster has no node %.100q; give its URI or id as cluster status shows it", r.Node)
		}
		if !r.Undo && others < v.Replicas {
			return nil, fault.Invalid.Errorf("without %s, %d nodes would be left for %d replicas; add a node first", r.Node, others, v.Replicas)
		}
		return nil, nil
	})
	if err != nil {
		return err
	}
	return n.repair(ctx)
}
