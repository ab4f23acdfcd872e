package sketch

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/store"
)

// maxRuns in a partition makes checkpoints wait for compaction.
const maxRuns = 16

// effort is how much a compaction sets out to do.
type effort int

const (
	// busy waits for many runs, so that each byte is rewritten less often.
	busy effort = iota
	// crowded merges even two.
	crowded
	// resting also settles every run.
	resting
	// purging merges all runs of a partition in which any hides another's rows.
	purging
)

// busyFanIn is the least runs that are merged while writes go on.
const busyFanIn = 4

// settles reports whether a run of some bytes is to be settled on top of s: if that
// reads no more than it writes, or else if it is insisted on.
func (s stack) settles(bytes int64, insist bool) bool {
	return s.settled() == len(s) && (insist || s.bytes() <= bytes)
}

// toMerge returns the runs to merge, which are the newest, if there are any.
func (s stack) toMerge(e effort) stack {
	first, unsettled := s.due(), s.settled()
	if len(s) >= maxRuns {
		first = min(first, maxRuns/2)
	}
	if e == purging && (unsettled < len(s) || slices.ContainsFunc(s, func(r *run) bool { return r.Hidden > 0 })) {
		first = slices.IndexFunc(s, func(r *run) bool { return !r.seed })
	}
	switch n := len(s) - first; {
	case e >= resting && unsettled < len(s):
		return s[min(first, unsettled):]
	case n >= busyFanIn, n >= 2 && e > busy:
		return s[first:]
	}
	return nil
}

// due returns where the runs that are worth merging start: the newest, and each
// older one that is at most twice the size of all after it. Sizes then fall
// geometrically, so a partition has few runs and a byte is rewritten few times.
func (s stack) due() int {
	first, weight := len(s), int64(0)
	for ; first > 0 && !s[first-1].seed; first-- {
		r := s[first-1]
		if weight > 0 && r.part.Bytes > 2*weight {
			break
		}
		weight += r.part.Bytes + r.Hidden
	}
	return first
}

func (p *partition) retainRuns() stack {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.runs.retain()
}

func (s *Shard) awaitCompaction(ctx context.Context) error {
	for i := range s.partitions {
		runs := s.partitions[i].retainRuns()
		runs.release()
		if len(runs) >= maxRuns {
			s.compacting.Lock()
			defer s.compacting.Unlock()
			return s.compact(ctx, crowded)
		}
	}
	return nil
}

func (s *Shard) compactInBackground() {
	s.shards.background(s, func(ctx context.Context) error {
		if !s.compacting.TryLock() {
			return nil
		}
		defer s.compacting.Unlock()
		return s.compact(ctx, busy)
	})
}

// Purge gives back the space of deleted keys. Unless wait is set, it returns at
// once and goes on in the background.
func (s *Shard) Purge(ctx context.Context, wait bool) error {
	if wait {
		return s.rest(ctx, 0, purging)
	}
	s.shards.background(s, func(ctx context.Context) error { return s.rest(ctx, 0, purging) })
	return nil
}

// compact merges what is due, a partition at a time, which bounds the extra
// space and leaves the other cores to requests. The caller holds compacting.
func (s *Shard) compact(ctx context.Context, e effort) error {
	w := writers.Get().(*worker)
	defer writers.Put(w)
	for i := range s.partitions {
		if err := s.compactPartition(ctx, w, &s.partitions[i], e); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shard) compactPartition(ctx context.Context, w *worker, p *partition, e effort) error {
	runs := p.retainRuns()
	defer runs.release()
	old := runs.toMerge(e)
	if len(old) == 0 {
		return nil
	}
	first := len(runs) - len(old)
	tx, err := s.shards.local.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	out, below := w.newBuilder(&s.spec, tx, s.id.slot), runs[:first]
	settling := below.settles(old.bytes(), e >= resting || old.settled() == len(old))
	if err := newRewriter(w, out, below, settling).runs(ctx, old); err != nil {
		return err
	}
	merged, err := out.open(ctx, s.shards.local, old[len(old)-1].part.Key)
	if err != nil {
		return err
	}
	edit := store.Edit{Put: merged.parts()}
	for _, r := range old {
		edit.Delete = append(edit.Delete, r.part.Key)
	}
	if _, err := tx.Commit(ctx, s.update(0, edit)); err != nil {
		merged.release()
		return err
	}
	p.mu.Lock()
	p.runs = slices.Replace(p.runs, first, len(runs), merged...) // checkpoints only append
	p.mu.Unlock()
	old.release()
	return nil
}
