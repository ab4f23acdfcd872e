package sketch

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

const (
	// DefaultTotalBytes holds about thirty million adds.
	DefaultTotalBytes = 256 << 20
	// maxOverlayBytes keeps an overlay within what its 32-bit numbers address.
	maxOverlayBytes = 8 << 30
)

// limits returns the memory at which one shard starts a checkpoint, and that of all
// together. A shard that is alone may fill both of its overlays.
func (o *Options) limits() (shard, total int64) {
	total = cmp.Or(o.TotalBytes, DefaultTotalBytes)
	shard = min(cmp.Or(o.OverlayBytes, total/2), maxOverlayBytes)
	return shard, max(total, 4*min(o.OverlayBytes, maxOverlayBytes))
}

func (s *Shard) account(overlayBytes int64) {
	s.overlayBytes.Add(overlayBytes)
	s.shards.heapBytes.Add(overlayBytes)
}

// bytes returns the memory of the shard's overlays.
func (s *Shard) bytes() int64 { return s.overlayBytes.Load() + s.frozenBytes.Load() }

// full reports whether the shard must start a checkpoint before it takes more.
func (s *Shard) full() bool {
	return s.overlayBytes.Load() >= s.shards.shardLimit || s.logBytes.Load() >= 2*s.shards.shardLimit
}

// full reports whether some shard must finish a checkpoint before any takes more.
func (all *Shards) full() bool { return all.heapBytes.Load() >= all.totalLimit }

// makeRoom checkpoints the largest shards until all together are within the limit.
// One that fails does not keep the others from making room.
func (all *Shards) makeRoom(ctx context.Context) (failures error) {
	if !all.full() {
		return nil
	}
	type sized struct {
		*Shard
		size int64
	}
	var shards []sized
	for _, s := range all.hold() {
		defer s.Release()
		shards = append(shards, sized{s, s.bytes()})
	}
	slices.SortFunc(shards, func(a, b sized) int { return cmp.Compare(b.size, a.size) })
	for _, s := range shards {
		if s.size > 0 {
			failures = errors.Join(failures, s.relieve(ctx))
		}
		if !all.full() {
			return nil
		}
	}
	return failures
}

// relieve frees the shard's memory, unless a checkpoint under way frees enough.
func (s *Shard) relieve(ctx context.Context) error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if !s.shards.full() {
		return nil
	}
	defer s.compactInBackground()
	return s.checkpointLocked(ctx, false)
}

// spare notes the failure of a checkpoint that a read wanted only to spare memory.
// The read goes on, so that a full disk does not stop it.
func (s *Shard) spare(err error) {
	if err != nil {
		s.shards.opts.Logger.Warn("a checkpoint of sketches failed, so they stay in memory", "shard", s.id.dataset(), "error", err)
	}
}
