package sketch

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
)

// maxFollowAttempts bounds how often one Get starts again because of a writer's checkpoint.
const maxFollowAttempts = 8

// runsVersion identifies a version of a shard's hidden dataset. It is zero if there is none.
type runsVersion struct {
	id      store.ID
	version int64
}

// follower keeps a shard up to date in a directory that another process may be writing. The
// shard has the runs of one runsVersion, and overlays with all the logs that follow them.
type follower struct {
	runs runsVersion
	// retired, which belongs to Shards.mu, closes the shard after its last use.
	retired bool

	mu   sync.Mutex
	logs []*wal.Follower // from Shard.firstLog on
	// view has all that has been replayed, or is nil. Scans share it, since no checkpoint
	// can move a large overlay out of memory.
	view *View
}

// getFollowed is Get for such a directory. The shard has every write acknowledged so far.
func (all *Shards) getFollowed(ctx context.Context, ref Ref) (*Shard, error) {
	id := shardID{ref.Contents, ref.Slot}
	before, err := all.readRunsVersion(ctx, id)
	if err != nil {
		return nil, err
	}
	for range maxFollowAttempts {
		s := all.acquire(id, &before)
		replayErr := s.open(ctx, ref)
		if replayErr == nil {
			replayErr = s.replayNewRecords(ctx)
		}
		// A checkpoint commits before it removes logs, so without a commit none was missed.
		after, err := all.readRunsVersion(ctx, id)
		if replayErr == nil && err == nil && after == before {
			return s, nil
		}
		s.Release()
		if err != nil {
			return nil, err
		} else if after == before {
			return nil, replayErr
		}
		before = after
	}
	return nil, fault.Unavailable.Errorf("the writer of sketch set %q made a checkpoint during each of %d read-only replays of its logs; try again",
		ref.Name, maxFollowAttempts)
}

func (all *Shards) readRunsVersion(ctx context.Context, id shardID) (runsVersion, error) {
	hidden, err := all.local.Open(ctx, store.Ref{Name: id.dataset(), Hidden: true})
	if errors.Is(err, fault.NotFound) {
		return runsVersion{}, nil
	} else if err != nil {
		return runsVersion{}, err
	}
	defer hidden.Release()
	return runsVersion{hidden.ID, hidden.Version}, nil
}

// retire makes the next Get open the shard again. The caller holds Shards.mu.
func (s *Shard) retire() {
	if s.shards.open[s.id] == s {
		delete(s.shards.open, s.id)
	}
	s.follower.retired = true
	s.closeIfRetired()
}

func (s *Shard) closeIfRetired() {
	if s.follower != nil && s.follower.retired && s.users == 0 {
		_ = s.close() // it has no log to sync
	}
}

func (s *Shard) replayNewRecords(ctx context.Context) (err error) {
	f, dir := s.follower, s.shards.local.Dir()
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.firstLog == 0 { // nothing has been written
		return nil
	}
	for {
		name := s.id.log(s.firstLog + int64(len(f.logs)))
		if _, err := dir.Stat(name); errors.Is(err, fault.NotFound) && len(f.logs) > 0 {
			break
		}
		f.logs = append(f.logs, wal.Follow(dir, name))
	}
	if err = s.replayLogs(ctx, len(f.logs)); err != nil {
		s.shards.mu.Lock()
		defer s.shards.mu.Unlock()
		s.retire()
	}
	return err
}

// replayLogs applies the new records of the first count logs.
func (s *Shard) replayLogs(ctx context.Context, count int) error {
	f := s.follower
	for i, log := range f.logs[:count] {
		path := s.shards.local.Dir().Path(s.id.log(s.firstLog + int64(i)))
		earlierComplete := false
		err := log.Read(func() {}, func(data []byte) error {
			// The writer creates a log before its last append to the previous one. Only a
			// record in this log shows that the earlier ones are complete.
			if !earlierComplete {
				earlierComplete = true
				if err := s.replayLogs(ctx, i); err != nil {
					return err
				}
			}
			r, err := decodeRecord(data)
			if err != nil {
				return fmt.Errorf("log %s: %w", path, err)
			}
			f.releaseView()
			if r.kind != recordAdd {
				s.chainAdds(ctx)
			}
			s.gate.Lock()
			defer s.gate.Unlock()
			s.logBytes.Add(int64(len(data)))
			return s.apply(&r)
		})
		if errors.Is(err, fault.NotFound) {
			return fault.Corrupt.Errorf("log %s is missing", path)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// getSharedView is View for a followed shard.
func (s *Shard) getSharedView(ctx context.Context) (_ *View, err error) {
	f := s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.view == nil {
		if f.view, err = s.copyView(ctx); err != nil {
			return nil, err
		}
	}
	f.view.holders.Add(1)
	return f.view, nil
}

// needsLargeView reports whether View would copy a large overlay that no checkpoint can write.
func (s *Shard) needsLargeView() bool {
	if s.follower == nil {
		return false
	}
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	return s.follower.view == nil && s.bytes() > viewBytes
}

func (f *follower) releaseView() {
	if f.view != nil {
		f.view.Release()
		f.view = nil
	}
}

func (f *follower) close() {
	f.releaseView()
	for _, log := range f.logs {
		log.Close()
	}
	f.logs = nil
}
