package sketch

import (
	"context"
	"strings"

	"github.com/flightd/flightd/internal/store"
)

// IsLog reports whether a file of the data directory is a shard's log.
func IsLog(name string) bool { return strings.HasSuffix(name, logSuffix) }

// ShardContents returns the Spec.Contents that a hidden dataset is a shard of,
// if it is one.
func ShardContents(hidden string) (contents store.ID, ok bool) {
	id, ok := parseDataset(hidden)
	return id.contents, ok
}

// Fix returns an instant of some shards.
func (all *Shards) Fix(ctx context.Context, refs []Ref) (*store.Instant, error) {
	datasets := map[string]bool{}
	for _, ref := range refs {
		datasets[shardID{ref.Contents, ref.Slot}.dataset()] = true
	}
	return all.local.Fix(ctx, func(name string) bool { return datasets[name] }, func(name string) bool {
		id, _, ok := parseLog(name)
		return ok && datasets[id.dataset()]
	})
}
