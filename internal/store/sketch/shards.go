package sketch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

const (
	// A shard that has not been written for restAfter is checkpointed, if it has
	// enough to be worth a file for each partition, and compacted.
	restAfter = 2 * time.Second
	restBytes = 1 << 20
	// One that has not been used for closeAfter is checkpointed and closed.
	closeAfter = time.Minute
)

// Options configure Shards. The zero value has the defaults.
type Options struct {
	// TotalBytes bounds the overlays of all shards together, replay included, and
	// the views that tickets pin. Writes wait for checkpoints to keep within it.
	// The default is DefaultTotalBytes.
	TotalBytes int64
	// OverlayBytes is the memory at which one shard starts a checkpoint, as it does
	// when its log is twice that. The default is half of TotalBytes. If it is set,
	// TotalBytes is raised to four times as much.
	OverlayBytes int64
	// Inline runs checkpoints in the write that causes them, and none on a timer.
	Inline bool
	Logger *slog.Logger
}

// Shards is the shards of one node. It is safe for concurrent use.
type Shards struct {
	sets, local            *store.Store
	opts                   Options
	shardLimit, totalLimit int64
	heapBytes              atomic.Int64 // what totalLimit bounds

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	open        map[shardID]*Shard
	pins        map[store.ID]pin
	pinnedBytes int64
}

// Open keeps in local the shards of the sets in sets, which on one node is the
// same store. It reads nothing: a shard is recovered when it is first used.
func Open(sets, local *store.Store, opts Options) *Shards {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	all := &Shards{sets: sets, local: local, opts: opts, open: map[shardID]*Shard{}, pins: map[store.ID]pin{}}
	all.shardLimit, all.totalLimit = opts.limits()
	all.ctx, all.stop = context.WithCancel(context.Background())
	if !local.Dir().ReadOnly() {
		sets.OnSweep(all.sweep)
	}
	if !opts.Inline {
		all.running.Go(all.keepTidy)
	}
	return all
}

// Ref selects a shard.
type Ref struct {
	Name string
	Set  store.ID
	// Stage, if set, is the stage that holds the set until an import commits it as Name.
	Stage    string `json:",omitzero"`
	Contents store.ID
	Slot     int
}

// Get returns a shard, which the caller releases. Once its set has been dropped
// or overwritten, the error is fault.NotFound.
func (all *Shards) Get(ctx context.Context, ref Ref) (*Shard, error) {
	if all.local.Dir().Unlocked() {
		return all.getFollowed(ctx, ref)
	}
	s := all.acquire(shardID{ref.Contents, ref.Slot}, nil)
	if err := s.open(ctx, ref); err != nil {
		s.Release()
		return nil, err
	}
	return s, nil
}

// acquire begins a use of a shard, which may not be open yet. If followed is set, it is
// the version of the runs that the shard must have.
func (all *Shards) acquire(id shardID, followed *runsVersion) *Shard {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.open[id]; s != nil && followed != nil && s.follower.runs != *followed {
		s.retire()
	}
	s := all.open[id]
	if s == nil {
		s = &Shard{shards: all, id: id}
		if followed != nil {
			s.follower = &follower{runs: *followed}
		}
		all.open[id] = s
	}
	s.users, s.lastUsed = s.users+1, time.Now()
	return s
}

// background runs do while keeping s, which the caller is using, open.
func (all *Shards) background(s *Shard, do func(context.Context) error) {
	all.mu.Lock()
	s.users++
	all.mu.Unlock()
	run := func() {
		defer s.Release()
		if err := work.Protect(func() error { return do(all.ctx) }); err != nil && all.ctx.Err() == nil {
			all.opts.Logger.Error("a checkpoint of sketches failed; their log keeps them", "shard", s.id.dataset(), "error", err)
		}
	}
	if all.opts.Inline {
		run()
	} else {
		all.running.Go(run)
	}
}

// hold returns every open shard. The caller releases them.
func (all *Shards) hold() (shards []*Shard) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.open {
		if s.opened.Load() {
			s.users++
			shards = append(shards, s)
		}
	}
	return shards
}

// each calls do with every open shard.
func (all *Shards) each(do func(*Shard) error) (err error) {
	for _, s := range all.hold() {
		err = errors.Join(err, work.Protect(func() error { return do(s) }))
		s.Release()
	}
	return err
}

// Checkpoint moves what the open shards' logs hold to runs, and compacts them.
func (all *Shards) Checkpoint(ctx context.Context) error {
	return all.each(func(s *Shard) error { return s.rest(ctx, 0, resting) })
}

// rest checkpoints if the logs hold at least bytes, and then compacts.
func (s *Shard) rest(ctx context.Context, bytes int64, e effort) error {
	if max(s.logBytes.Load(), s.overlayBytes.Load()) >= bytes {
		if err := s.checkpoint(ctx, true); err != nil {
			return err
		}
	}
	s.compacting.Lock()
	defer s.compacting.Unlock()
	return s.compact(ctx, e)
}

func (all *Shards) keepTidy() {
	for pause := restAfter / 2; ; {
		select {
		case <-all.ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = restAfter / 2
		if err := all.tidy(time.Now()); err != nil && all.ctx.Err() == nil {
			all.opts.Logger.Error("a checkpoint of sketches failed; their log keeps them", "error", err)
			pause = closeAfter
		}
	}
}

func (all *Shards) tidy(now time.Time) error {
	all.unpin(now.After)
	unused := func(s *Shard) bool { return now.Sub(s.lastUsed) > closeAfter }
	if dir := all.local.Dir(); dir.ReadOnly() {
		return all.closeIf(unused)
	} else if dir.Err() != nil {
		return nil
	}
	err := all.each(func(s *Shard) error {
		all.mu.Lock()
		closing := unused(s)
		all.mu.Unlock()
		switch {
		case closing:
			return s.rest(all.ctx, 0, resting)
		case now.UnixNano()-s.lastWrite.Load() > int64(restAfter):
			return s.rest(all.ctx, restBytes, resting)
		}
		return nil
	})
	return errors.Join(err, all.closeIf(unused))
}

// closeIf closes the chosen shards that nobody is using. It holds mu throughout,
// so that no shard is opened again while its log is still being closed.
func (all *Shards) closeIf(chosen func(*Shard) bool) (err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, s := range all.open {
		if s.users == 0 && chosen(s) {
			delete(all.open, id)
			err = errors.Join(err, s.close())
		}
	}
	return err
}

// Close stops background work and closes every shard. None may be in use.
func (all *Shards) Close() error {
	all.stop()
	all.running.Wait()
	all.unpin(func(time.Time) bool { return true })
	return all.closeIf(func(*Shard) bool { return true })
}
