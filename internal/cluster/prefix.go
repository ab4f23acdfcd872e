package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// keySpaces are all that a cluster owns under its etcd prefix, in order: whole keys, and
// prefixes that end with a slash. Any other key there is someone else's, as those of
// /prod2 and /prod/eu are under /prod. No space is a suffix of another, so two clusters
// collide only if the prefix of one lies inside a space of the other.
var keySpaces = slices.Sorted(slices.Values(append(store.KeySpaces(), identityKey, clockPrefix, viewPrefix, repairLock+"/")))

func isRange(space string) bool { return strings.HasSuffix(space, "/") }

func ownsKey(key string) bool {
	return slices.ContainsFunc(keySpaces, func(space string) bool { return key == space || isRange(space) && strings.HasPrefix(key, space) })
}

// checkOuterClusters fails if this cluster's prefix lies inside a key space of another.
func (c *etcdCatalog) checkOuterClusters(ctx context.Context) error {
	for end := 1; end < len(c.prefix); end++ {
		if !ownsKey(c.prefix[end:]) || !strings.Contains(c.prefix[end:], "/") {
			continue
		}
		outer := c.prefix[:end]
		exists, err := c.etcd.ask(ctx, func(ctx context.Context, client *clientv3.Client) (bool, error) {
			reply, err := client.Get(ctx, outer+identityKey, clientv3.WithCountOnly())
			if errors.Is(err, rpctypes.ErrPermissionDenied) { // etcd's roles keep the two apart
				return false, nil
			}
			return err == nil && reply.Count > 0, err
		})
		if err != nil {
			return err
		} else if exists {
			return newOverlapError(c.prefix, outer)
		}
	}
	return nil
}

// checkInnerClusters fails if pairs, a listing of this cluster's key spaces, has the
// placement of another cluster.
func (c *etcdCatalog) checkInnerClusters(pairs []*mvccpb.KeyValue) error {
	for _, pair := range pairs {
		var p placement
		inner, found := strings.CutSuffix(string(pair.Key), placementKey)
		if found && inner != c.prefix && json.Unmarshal(pair.Value, &p) == nil && len(p.Slots) > 0 {
			return newOverlapError(c.prefix, inner)
		}
	}
	return nil
}

func newOverlapError(prefix, other string) error {
	return fault.Invalid.Errorf("--etcd-prefix %q would share keys with the cluster under %q; choose another prefix", prefix, other)
}

// listUnshared lists this cluster's key spaces whatever its identity record says, and
// fails if they overlap another cluster's.
func (c *etcdCatalog) listUnshared(ctx context.Context) (rangeResult, error) {
	result, err := c.readPages(ctx, "", func(ctx context.Context, gets ...clientv3.Op) (*clientv3.TxnResponse, int64, error) {
		reply, err := c.unguarded(ctx, nil, gets...)
		return reply, 0, err
	})
	if err == nil {
		err = c.checkInnerClusters(result.pairs)
	}
	if err == nil {
		err = c.checkOuterClusters(ctx)
	}
	return result, err
}
