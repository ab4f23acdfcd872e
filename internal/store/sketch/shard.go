package sketch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
	"github.com/flightd/flightd/internal/work"
)

// Shard is this node's copy of one slot of a set. It is safe for concurrent
// use. Keys passed to it must be within the set's bounds and belong to its slot.
type Shard struct {
	shards     *Shards
	id         shardID
	spec       Spec
	partitions []partition
	follower   *follower // nil if the directory is locked

	// These belong to shards.mu.
	users    int
	lastUsed time.Time

	opening sync.Mutex
	opened  atomic.Bool

	// gate is shared by writes that commute, from log to overlay. Whatever needs
	// the two to agree on an order takes it alone.
	gate      sync.RWMutex
	log       *wal.Log // nil until the first write
	logNumber int64
	// The size of what has been written since the last checkpoint began, and of the
	// overlays that it has yet to write.
	overlayBytes, logBytes, frozenBytes atomic.Int64
	lastWrite                           atomic.Int64 // Unix nanoseconds

	// chaining is set while no add waits, or may. It changes under gate and checkpointing.
	chaining    atomic.Bool
	lastChained atomic.Int64 // Unix seconds
	// viewing is shared by views while they read overlays.
	viewing sync.RWMutex

	// checkpointing guards frozen and firstLog.
	checkpointing sync.Mutex
	frozen        bool  // the partitions have overlays that no checkpoint has committed
	firstLog      int64 // the oldest log that runs do not cover
	compacting    sync.Mutex
}

type partition struct {
	mu       sync.RWMutex
	overlays []*overlay // oldest first; writes go to the last
	runs     stack
}

func newPartitions(n int) []partition {
	partitions := make([]partition, n)
	for i := range partitions {
		partitions[i].overlays = []*overlay{newOverlay()}
	}
	return partitions
}

func (p *partition) current() *overlay { return p.overlays[len(p.overlays)-1] }

// shardSpec is the spec of a shard's hidden dataset, whose parts are its runs.
type shardSpec struct {
	// Log is the number of the first log to replay. It exists.
	Log int64 `json:"log"`
}

// A run's part has the key partition<<runShift + the number of its last log.
const runShift = 48

// open maps the shard's runs and replays its logs, once.
func (s *Shard) open(ctx context.Context, ref Ref) error {
	if s.opened.Load() {
		return nil
	}
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.opened.Load() {
		return nil
	}
	// The sweep spares a shard in use, so if the set has these contents now, the
	// files that recovery needs stay.
	set, err := s.shards.openSet(ctx, ref)
	if err != nil {
		return err
	}
	defer set.Release()
	if s.spec, err = SpecOf(set); err != nil {
		return err
	} else if s.spec.Contents != ref.Contents {
		return fault.NotFound.Errorf("sketch set %q has been overwritten", ref.Name)
	}
	s.partitions = newPartitions(s.spec.Partitions)
	if err := work.Protect(func() error { return s.recover(ctx, set) }); err != nil {
		return errors.Join(err, s.close())
	}
	s.opened.Store(true)
	return nil
}

func (s *Shard) recover(ctx context.Context, set *store.Snapshot) error {
	push := func(st *store.Store, part store.Part, partition int64) error {
		r, err := openRun(ctx, st, part)
		if err == nil {
			s.partitions[partition].runs = append(s.partitions[partition].runs, r)
		}
		return err
	}
	for part := range set.Parts() {
		if int(part.File.Slot) != s.id.slot {
			continue
		}
		if err := push(s.shards.sets, part, part.Key); err != nil {
			return err
		}
	}

	hidden, err := s.shards.local.Open(ctx, store.Ref{Name: s.id.dataset(), Hidden: true})
	if errors.Is(err, fault.NotFound) {
		// A missing manifest is NotFound too, and must not pass for an empty shard.
		if refs, listErr := s.shards.local.ListHidden(ctx, s.id.dataset()); listErr != nil || !slices.ContainsFunc(refs,
			func(ref store.Ref) bool { return ref.Name == s.id.dataset() }) {
			return listErr
		}
	}
	if err != nil {
		return err
	}
	defer hidden.Release()
	for part := range hidden.Parts() {
		if err := push(s.shards.local, part, part.Key>>runShift); err != nil {
			return err
		}
	}
	var spec shardSpec
	if err := json.Unmarshal(hidden.Spec, &spec); err != nil {
		return fault.Corrupt.Errorf("the record of shard %s: %w", s.id.dataset(), err)
	}
	if s.follower != nil { // which replays the logs at each Get
		s.firstLog = spec.Log
		return nil
	}
	return s.replay(ctx, spec.Log)
}

// Add adds coupons[i] to the sketch of key i. Like Merge and Delete, it returns
// once the whole batch is durable and visible; after a crash, all of the batch is
// there or none.
func (s *Shard) Add(ctx context.Context, keys Keys, coupons []hllcore.Coupon) error {
	return s.write(ctx, &record{kind: recordAdd, keys: keys, coupons: coupons}, s.gate.RLocker())
}

// Merge unions sketch i, which is in stored form at the set's precision and not
// empty, into that of key i.
func (s *Shard) Merge(ctx context.Context, keys Keys, sketches Blobs) error {
	return s.write(ctx, &record{kind: recordMerge, keys: keys, sketches: sketches}, s.gate.RLocker())
}

// Delete removes keys.
func (s *Shard) Delete(ctx context.Context, keys Keys) error {
	return s.write(ctx, &record{kind: recordDelete, keys: keys}, &s.gate)
}

func (s *Shard) write(ctx context.Context, r *record, gate sync.Locker) error {
	if r.keys.Len() == 0 {
		return nil
	}
	if r.kind != recordAdd {
		s.chainAdds(ctx)
	}
	if err := s.makeRoom(ctx); err != nil {
		return err
	}
	gate.Lock()
	defer gate.Unlock()
	parts := r.encode()
	if err := s.log.Append(parts...); err != nil {
		return err
	}
	for _, part := range parts {
		s.logBytes.Add(int64(len(part)))
	}
	s.lastWrite.Store(time.Now().UnixNano())
	return s.apply(r)
}

func (s *Shard) apply(r *record) error {
	r.mayWait = r.kind == recordAdd && !r.keys.encoded() && !s.chaining.Load()
	grown, err := apply(&s.spec, s.partitions, r)
	s.account(grown)
	return err
}

// Release ends a use that Shards.Get began.
func (s *Shard) Release() {
	s.shards.mu.Lock()
	defer s.shards.mu.Unlock()
	s.users--
	s.closeIfRetired()
}

func (s *Shard) closeLog() error {
	log := s.log
	if s.log = nil; log == nil {
		return nil
	}
	return log.Close()
}

// close frees a shard that nobody uses. Its logs keep what its overlays held.
func (s *Shard) close() error {
	if s.follower != nil {
		s.follower.close()
	}
	for i := range s.partitions {
		s.partitions[i].runs.release()
	}
	s.partitions, s.frozen = nil, false
	s.account(-s.overlayBytes.Load())
	s.shards.heapBytes.Add(-s.frozenBytes.Swap(0))
	s.logBytes.Store(0)
	return s.closeLog()
}
