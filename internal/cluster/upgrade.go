package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/version"
)

// checkVersions fails if another live node in v runs a different release.
func (n *Node) checkVersions(v *view) error {
	for node, m := range v.live {
		if err := version.Check("node "+v.Nodes[node].URI, m.Version, "this node"); err != nil && node != n.id {
			return fmt.Errorf("%w, and stop all nodes before starting any on a new release", err)
		}
	}
	return nil
}

// upgradeCluster raises the format in etcd, so that nodes of an earlier release cannot
// join, and returns the current view. It fails while a node of another release is alive,
// after waiting long enough for the lease of a killed one to expire.
func (n *Node) upgradeCluster(ctx context.Context) (*view, error) {
	deadline := time.Now().Add(2 * n.config.Lease)
	for {
		v, err := n.refresh(ctx)
		if err != nil {
			return nil, err
		}
		if err := n.checkVersions(v); err != nil {
			if time.Now().After(deadline) || !sleep(ctx, n.config.Lease/20) {
				return nil, err
			}
			continue
		}
		next := *n.catalog.identity.Load()
		if next.Format == store.LatestFormat {
			return v, nil
		}
		// A node that joins changes the placement, which fails this swap.
		next.Format = store.LatestFormat
		err = n.catalog.swap(ctx, []clientv3.Op{clientv3.OpPut(n.catalog.prefix+identityKey, next.encode())}, []catalog.Change{v.record.Check()})
		if err != nil && !errors.Is(err, catalog.ErrConflict) {
			return nil, err
		}
		if err := n.catalog.examine(ctx); err != nil {
			return nil, err
		}
	}
}
