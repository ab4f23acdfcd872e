package server

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
)

// DefaultScrubInterval is the daemon's time for one pass of the scrub.
const DefaultScrubInterval = 24 * time.Hour

// Damage is what the scrub found wrong with a file, or else with a shard.
type Damage struct {
	File  *store.File
	Shard sketch.Ref
	Err   error
}

// Scrub reads everything that this node owns once, at even steps over an interval. The
// order is random, so that a server which restarts often still gets to all of it.
func (s *Server) Scrub(ctx context.Context, interval time.Duration, found func(Damage)) error {
	tasks := s.Engine.Tasks
	var slots []int
	for slot := range store.MaxSlots {
		if tasks.Alone() || slot < s.Engine.Store.Slots() && tasks.Local(slot) { // a cluster's backup keeps its slots
			slots = append(slots, slot)
		}
	}
	used, filesErr := s.Engine.Store.UsedFiles(ctx)
	files := slices.DeleteFunc(slices.Collect(maps.Keys(used)), func(f store.File) bool { return f.Volatile || !tasks.Local(int(f.Slot)) })
	shards, shardsErr := s.Sketches.ShardsOf(ctx, slots...)
	if used == nil {
		return filesErr
	}
	steps := len(files) + len(shards)
	for _, i := range rand.Perm(steps + 1) {
		select {
		case <-time.After(interval / time.Duration(steps+1)):
		case <-ctx.Done():
			return nil
		}
		var d Damage
		switch {
		case i < len(files):
			d = Damage{File: &files[i], Err: segment.Check(s.Dir, files[i].String())}
		case i < steps:
			d.Shard = shards[i-len(files)]
			if tasks.Local(d.Shard.Slot) {
				d.Err = s.Sketches.VerifyShard(ctx, d.Shard)
			}
		default:
			filesErr = errors.Join(filesErr, s.local.MendCatalog())
		}
		if errors.Is(d.Err, fault.Corrupt) { // what is not found has gone out of use
			found(d)
		}
	}
	return errors.Join(filesErr, shardsErr)
}
