package cluster

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// rebuildBytes keeps a transaction within etcd's default size of a request.
const rebuildBytes = 512 << 10

// testify returns what this node knows. It must have halted, so that nothing is added.
func (n *Node) testify(ctx context.Context) (testimony, error) {
	c := n.catalog
	if err := c.examine(ctx); err == nil {
		return testimony{}, fault.Exists.Errorf("node %s has a sound catalog in etcd at %s under %s; give every node the same --etcd and --etcd-prefix",
			n.config.Advertise, n.etcd.addresses, c.prefix)
	} else if c.halted() == nil {
		return testimony{}, err
	}
	return testimony{n.id, n.marks.lastBase(), n.marks.lastSeen(), c.saved.snapshot()}, nil
}

// recover rebuilds the catalog in etcd from what the nodes have saved. Until its last
// step the cluster stays halted, so one that is cut short can be run again.
func (n *Node) recover(ctx context.Context, r protocol.Recover) (result protocol.Recovered, err error) {
	c := n.catalog
	id, err := n.claimRecovery(ctx)
	if err != nil {
		return result, err
	}
	stored, err := c.listUnshared(ctx)
	if err != nil {
		return result, err
	}
	inEtcd := c.listingOf(stored, id.base())
	witnesses, err := n.gather(ctx, inEtcd)
	if err != nil {
		return result, err
	}
	m := merge(inEtcd, id.Recovery.Through, slices.Collect(maps.Values(witnesses)))
	v, err := viewOf(slices.Collect(maps.Values(m.records)))
	if err != nil {
		return result, err
	}
	result.Absent = []string{}
	for node, entry := range v.Nodes {
		if _, present := witnesses[node]; present {
			continue
		}
		if result.Absent = append(result.Absent, entry.URI); v.holds(node) && !r.Force {
			return result, fault.Unavailable.Errorf("node %s did not answer, and may know of the last commits; start it, or if it is gone for good, recover with force", entry.URI)
		}
	}
	slices.Sort(result.Absent)
	if result.Diverged, err = store.KeepRivals(m.records, m.rivals); err != nil {
		return result, err
	}

	next := identity{Format: id.Format, ID: id.ID, Recovery: recovery{Base: m.last + 1, Nodes: slices.Sorted(maps.Keys(witnesses)), Through: m.through}}
	// The nodes count as alive until they have registered, so that none is evicted.
	if err := n.rebuild(ctx, id, c.records(stored.pairs, 0), m.records, next.Recovery.Nodes); err != nil {
		return result, err
	}
	if replaced, err := c.replaceIdentity(ctx, id, next); err != nil || !replaced && c.examine(ctx) != nil {
		return result, errors.Join(err, errOtherRecovery)
	}
	n.config.Logger.Warn("the catalog was recovered", "nodes", len(witnesses), "records", len(m.records))
	err = n.awaitRecovery(ctx, next.Recovery.Nodes, &result)
	return result, err
}

var errOtherRecovery = fault.Unavailable.Errorf("the recovery was not finished, or another has begun; run it again")

// claimRecovery halts every node, and makes any other recovery fail.
func (n *Node) claimRecovery(ctx context.Context) (*identity, error) {
	c := n.catalog
	switch err := c.examine(ctx); {
	case err == nil:
		return nil, fault.Invalid.Errorf("etcd holds all that node %s knows of, so there is nothing to recover", n.config.Advertise)
	case c.halted() == nil || errors.Is(err, errOtherCluster):
		return nil, err
	}
	found, _, err := c.readIdentity(ctx, n.id)
	if err != nil {
		return nil, err
	}
	if found.ID != c.identity.Load().ID {
		return nil, errOtherRecovery
	}
	claim := *found
	claim.Format, claim.Halted = store.LatestFormat, "is in recovery "+store.NewID().String()
	if replaced, err := c.replaceIdentity(ctx, found, claim); !replaced {
		return nil, errors.Join(err, errOtherRecovery)
	}
	claim.text = claim.encode()
	return &claim, nil
}

// gather asks every node that etcd or any node knows of, at every address that it had.
func (n *Node) gather(ctx context.Context, inEtcd listing) (map[string]testimony, error) {
	own, err := n.testify(ctx)
	if err != nil {
		return nil, err
	}
	witnesses, asked := map[string]testimony{n.id: own}, map[[2]string]bool{}
	for sources := []history{own.History, {Listing: inEtcd}}; len(sources) > 0; sources = sources[1:] {
		v, err := viewOf(slices.Collect(maps.Values(sources[0].records())))
		if err != nil {
			continue // it has no placement
		}
		v.record.Revision, v.live = 0, map[string]member{}
		for node, entry := range v.Nodes {
			if _, heard := witnesses[node]; !heard && !asked[[2]string{node, entry.URI}] {
				asked[[2]string{node, entry.URI}], v.live[node] = true, member{}
			}
		}
		n.links.redial()
		replies, failures := n.queryAll[testimony](ctx, v, opTestify, 3*etcdTimeout)
		for _, failure := range failures {
			if errors.Is(failure, fault.Exists) {
				return nil, fault.Invalid.Errorf("%s", failure.Error())
			}
		}
		for node, t := range replies {
			witnesses[node], sources = t, append(sources, t.History)
		}
	}
	return witnesses, ctx.Err()
}

// rebuild makes etcd hold the wanted records in place of those that it has.
func (n *Node) rebuild(ctx context.Context, claim *identity, have []catalog.Record, want map[string]catalog.Record, alive []string) error {
	c := n.catalog
	var puts, deletes []clientv3.Op
	same := map[string]bool{}
	for _, record := range have {
		wanted, keep := want[record.Key]
		if same[record.Key] = keep && bytes.Equal(wanted.Value, record.Value); !keep && record.Key != identityKey && !strings.HasPrefix(record.Key, clockPrefix) {
			deletes = append(deletes, clientv3.OpDelete(c.prefix+record.Key))
		}
	}
	// Records that are new to etcd come first, since one may be all that keeps a rival.
	keys := slices.SortedFunc(maps.Keys(want), func(a, b string) int { return int(want[a].Revision - want[b].Revision) })
	for _, key := range keys {
		if !same[key] {
			puts = append(puts, clientv3.OpPut(c.prefix+key, string(want[key].Value)))
		}
	}
	if err := c.whileClaimed(ctx, claim, append(puts, deletes...)); err != nil {
		return err
	}
	lease, err := n.grant(ctx, 2*n.config.Lease+etcdTimeout)
	if err != nil {
		return err
	}
	var members []clientv3.Op
	for _, node := range alive {
		members = append(members, c.enrol(node, lease.ID))
	}
	return c.whileClaimed(ctx, claim, members)
}

func (c *etcdCatalog) whileClaimed(ctx context.Context, claim *identity, ops []clientv3.Op) error {
	for len(ops) > 0 {
		count, size := 1, len(ops[0].ValueBytes())
		for ; count < min(len(ops), catalog.MaxChanges) && size+len(ops[count].ValueBytes()) < rebuildBytes; count++ {
			size += len(ops[count].ValueBytes())
		}
		if reply, err := c.unguarded(ctx, c.whileIdentity(claim), ops[:count]...); err != nil {
			return err
		} else if !reply.Succeeded {
			return errOtherRecovery
		}
		ops = ops[count:]
	}
	return nil
}
