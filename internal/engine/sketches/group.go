package sketches

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/work"
)

// maxGroupBytes is the size at which a group takes no more.
const maxGroupBytes = 2 << 20

// addGroups is group commit for a cluster, where a slot takes one write at a time. The
// adds that wait for their turn at a shard go as one, and share its calls and syncs.
// On one node, the log does that.
type addGroups struct {
	write func(context.Context, addArgs) error
	turns work.Locks

	mu   sync.Mutex
	open map[sketch.Ref]*addGroup
}

type addGroup struct {
	shares []addArgs
	bytes  int

	done chan struct{}
	err  error
	// abandoned is set if the call that led the group ended first.
	abandoned bool
}

// add returns once the share is durable.
func (all *addGroups) add(ctx context.Context, share addArgs) error {
	for {
		g, leads := all.join(share)
		if leads {
			g.err = work.Protect(func() error { return all.lead(ctx, share.Shard, g) })
			g.abandoned = g.err != nil && ctx.Err() != nil
			close(g.done)
			return g.err
		}
		select {
		case <-g.done:
			if !g.abandoned {
				return g.err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (all *addGroups) join(share addArgs) (g *addGroup, leads bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	bytes := 12*len(share.coupons) + len(share.keys.Encoded.Values)
	if g = all.open[share.Shard]; g == nil || g.bytes+bytes > maxGroupBytes {
		g, leads = &addGroup{done: make(chan struct{})}, true
		all.open[share.Shard] = g
	}
	g.shares, g.bytes = append(g.shares, share), g.bytes+bytes
	return g, leads
}

func (all *addGroups) lead(ctx context.Context, shard sketch.Ref, g *addGroup) error {
	unlock, err := all.turns.Lock(ctx, fmt.Sprint(shard.Contents, shard.Slot))
	all.mu.Lock()
	if all.open[shard] == g {
		delete(all.open, shard)
	}
	all.mu.Unlock()
	if err != nil {
		return err
	}
	defer unlock()
	return all.write(ctx, joinAdds(g.shares))
}

func joinAdds(shares []addArgs) addArgs {
	if len(shares) == 1 {
		return shares[0]
	}
	all, rows, ints := addArgs{shardArgs: shares[0].shardArgs}, 0, 0
	for _, share := range shares {
		rows, ints = rows+len(share.coupons), ints+len(share.keys.Ints)
	}
	all.coupons, all.keys.Ints = slices.Grow(all.coupons, rows), slices.Grow(all.keys.Ints, ints)
	for _, share := range shares {
		for _, s := range share.Stretches {
			all.Stretches = append(all.Stretches, sketch.Stretch{Partition: s.Partition, End: s.End + int32(len(all.coupons))})
		}
		all.coupons, all.keys.Ints = append(all.coupons, share.coupons...), append(all.keys.Ints, share.keys.Ints...)
		for i := range share.keys.Encoded.Len() {
			all.keys.Append(share.keys.At(i))
		}
	}
	return all
}
