package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/fault"
)

// memberLease is the etcd lease under which this node is a member.
type memberLease struct {
	id     clientv3.LeaseID
	expiry atomic.Pointer[time.Time]
	// registered is set once the node has read a view in which it holds the lease.
	registered atomic.Bool
}

// extend counts the TTL from before it was requested, and a tenth short, so that the
// lease ends here before it ends in etcd even if the clocks run at different rates.
func (l *memberLease) extend(requested time.Time, ttlSeconds int64) {
	l.expiry.Store(new(requested.Add(time.Duration(ttlSeconds) * time.Second * 9 / 10)))
}

// leased reports whether this node's lease is certain to be alive in etcd.
func (n *Node) leased() bool {
	l := n.lease.Load()
	return l != nil && l.registered.Load() && time.Now().Before(*l.expiry.Load())
}

func (n *Node) grant(ctx context.Context, ttl time.Duration) (*clientv3.LeaseGrantResponse, error) {
	return n.etcd.ask(ctx, func(ctx context.Context, client *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
		return client.Grant(ctx, int64(ttl/time.Second))
	})
}

// renewLease runs apart from all other requests to etcd, and during registration too, so
// that a slow etcd costs the lease one round trip and not their sum.
func (n *Node) renewLease(ctx context.Context) error {
	l := n.lease.Load()
	if l == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, n.config.Lease/2, fault.Unavailable.Errorf("etcd at %s did not renew this node's lease in time", n.etcd.addresses))
	defer cancel()
	requested := time.Now()
	renewed, err := n.etcd.ask(ctx, func(ctx context.Context, client *clientv3.Client) (*clientv3.LeaseKeepAliveResponse, error) {
		return client.KeepAliveOnce(ctx, l.id)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		n.lease.CompareAndSwap(l, nil) // the next heartbeat registers again
		return nil
	}
	if err == nil {
		l.extend(requested, renewed.TTL)
	}
	return err
}
