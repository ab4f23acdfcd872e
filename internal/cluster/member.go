package cluster

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/version"
)

// register takes a new lease, and starts a new epoch. No node can be evicted
// while it is registered, so the view read afterwards says what it still owns.
func (n *Node) register(ctx context.Context) (err error) {
	if err := n.publish(ctx, false); err != nil {
		return err
	}
	requested := time.Now()
	granted, err := n.grant(ctx, n.config.Lease)
	if err != nil {
		return err
	}
	lease := &memberLease{id: granted.ID}
	lease.extend(requested, granted.TTL)
	n.lease.Store(lease)
	defer func() {
		if err != nil {
			n.lease.CompareAndSwap(lease, nil)
		}
	}()
	if err := n.catalog.swap(ctx, []clientv3.Op{n.catalog.enrol(n.id, lease.id)}, nil); err != nil {
		return err
	}
	_, err = n.amend(ctx, func(v *view) ([]catalog.Change, error) {
		v.Nodes[n.id] = nodeEntry{URI: n.config.Advertise, Drained: v.Nodes[n.id].Drained}
		return nil, n.checkVersions(v)
	})
	if err != nil {
		return err
	}
	if err := errors.Join(n.inherited.begin(n.dir), n.catalog.save(ctx)); err != nil {
		return err
	}
	lease.registered.Store(true)
	n.damage.lookForMissing()
	return nil
}

// member is the record of a live node.
type member struct {
	Version string `json:"version"`
}

func (c *etcdCatalog) enrol(node string, lease clientv3.LeaseID) clientv3.Op {
	return clientv3.OpPut(c.prefix+memberPrefix+node, string(mustJSON(member{version.Current})), clientv3.WithLease(lease))
}

// beat registers a node that has no lease, and otherwise follows the view and evicts dead nodes.
func (n *Node) beat(ctx context.Context) error {
	n.files.forgetOld()
	lease := n.lease.Load()
	if lease == nil {
		return n.register(ctx)
	} else if !n.leased() {
		return nil // renewLease either extends the lease or drops it
	}
	v, err := n.amend(ctx, n.evictDead)
	if err == nil && !v.alive(n.id) { // etcd has gone back to before it registered
		n.lease.CompareAndSwap(lease, nil)
	}
	return err
}

// evictDead takes one dead node out of its slots, unless it has just returned.
func (n *Node) evictDead(v *view) ([]catalog.Change, error) {
	for node, entry := range v.Nodes {
		if !v.alive(node) && v.evict(node, v.sound) {
			n.config.Logger.Warn("a node's lease ended; its slots have fewer copies until a repair", "node", entry.URI)
			return []catalog.Change{catalog.Record{Key: memberPrefix + node}.Check()}, nil
		}
	}
	if v.record.Revision == n.unsureEpoch.Load() {
		return nil, nil
	}
	return nil, errUnchanged
}
