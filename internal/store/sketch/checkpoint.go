package sketch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
	"github.com/flightd/flightd/internal/work"
)

// checkpointCores bounds the partitions that are sorted at once, and so the memory
// that a checkpoint adds to that of its overlays.
const checkpointCores = 4

func (s *Shard) hasLog() bool {
	s.gate.RLock()
	defer s.gate.RUnlock()
	return s.log != nil
}

// makeRoom readies the shard for a write. A checkpoint runs beside the writes
// that follow it, and holds them up only if they fill another overlay first.
func (s *Shard) makeRoom(ctx context.Context) error {
	if err := s.shards.makeRoom(ctx); err != nil {
		return err
	}
	if s.hasLog() && !s.full() {
		return nil
	}
	s.checkpointing.Lock()
	unlock := s.checkpointing.Unlock
	defer func() { unlock() }()
	if !s.hasLog() {
		return s.startFirstLog(ctx)
	} else if !s.full() {
		return nil
	}
	if err := s.freeze(ctx); err != nil {
		return err
	}
	unlock = func() {}
	s.shards.background(s, func(ctx context.Context) error {
		defer s.compactInBackground()
		defer s.checkpointing.Unlock()
		return s.flush(ctx, false)
	})
	return nil
}

// checkpoint writes everything acknowledged so far to runs. With settle, it settles
// those that it can, whatever that has to read.
func (s *Shard) checkpoint(ctx context.Context, settle bool) error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	return s.checkpointLocked(ctx, settle)
}

func (s *Shard) checkpointLocked(ctx context.Context, settle bool) error {
	if s.logBytes.Load() == 0 {
		s.forgetEstimates()
	} else if s.shards.local.Dir().ReadOnly() {
		return nil // the overlays stay in memory
	} else if err := s.freeze(ctx); err != nil {
		return err
	}
	return s.flush(ctx, settle)
}

// forgetEstimates empties the current overlays, if only lookups have filled them.
func (s *Shard) forgetEstimates() {
	if s.overlayBytes.Load() == 0 {
		return
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	for i := 0; i < len(s.partitions) && s.logBytes.Load() == 0; i++ {
		p := &s.partitions[i]
		p.mu.Lock()
		s.account(-int64(p.current().accounted))
		p.overlays[len(p.overlays)-1] = newOverlay()
		p.mu.Unlock()
	}
}

func (s *Shard) newLog(number int64) (*wal.Log, error) {
	// An attempt that failed may have left the file, but nothing in it.
	return wal.Open(s.shards.local.Dir(), s.id.log(number), func([]byte) error {
		return fault.Corrupt.Errorf("log %s holds records that its shard does not know of", s.id.log(number))
	})
}

// startFirstLog creates the hidden dataset too, so that from the first
// acknowledged write on, a missing log is noticed.
func (s *Shard) startFirstLog(ctx context.Context) error {
	log, err := s.newLog(1)
	if err != nil {
		return err
	}
	if _, err := s.shards.local.Apply(ctx, s.update(1, store.Edit{})); err != nil {
		return errors.Join(err, log.Close())
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	s.log, s.logNumber, s.firstLog = log, 1, 1
	return nil
}

// update applies edit to the hidden dataset. Unless firstLog is 0, it also
// records that replay starts there.
func (s *Shard) update(firstLog int64, edit store.Edit) store.Update {
	return store.Update{
		Name: s.id.dataset(), Hidden: true, Kind: store.Sketches, Mode: store.Modify,
		Edit: func(*store.Snapshot) (_ store.Edit, err error) {
			if firstLog != 0 {
				edit.Spec, err = json.Marshal(shardSpec{firstLog})
			}
			return edit, err
		},
	}
}

// freeze sends later writes to a new log and new overlays.
func (s *Shard) freeze(ctx context.Context) error {
	if err := s.flush(ctx, false); err != nil { // of a checkpoint that failed
		return err
	}
	next, err := s.newLog(s.logNumber + 1)
	if err != nil {
		return err
	}
	s.gate.Lock()
	previous := s.log
	s.log = next
	s.logNumber++
	s.freezeOverlays()
	if time.Since(time.Unix(s.lastChained.Load(), 0)) > chainFor {
		s.chaining.Store(false)
	}
	s.logBytes.Store(0)
	s.gate.Unlock()
	return previous.Close()
}

func (s *Shard) freezeOverlays() {
	for i := range s.partitions {
		p := &s.partitions[i]
		p.mu.Lock()
		bytes := int64(p.current().accounted)
		s.frozenBytes.Add(bytes)
		s.overlayBytes.Add(-bytes)
		p.overlays = append(p.overlays, newOverlay())
		p.mu.Unlock()
	}
	s.frozen = true
}

// flush replaces the frozen overlays, if there are any, and their logs with runs.
func (s *Shard) flush(ctx context.Context, settle bool) error {
	if !s.frozen {
		return nil
	}
	if err := s.writeFrozen(ctx, s.logNumber, settle); err != nil {
		return err
	}
	s.removeLogsBefore(s.logNumber)
	return nil
}

// writeFrozen replaces the frozen overlays with runs. firstLog is as for update.
func (s *Shard) writeFrozen(ctx context.Context, firstLog int64, settle bool) error {
	if err := s.awaitCompaction(ctx); err != nil {
		return err
	}
	tx, err := s.shards.local.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	written, overlays := make([]stack, len(s.partitions)), make([]*overlay, len(s.partitions))
	err = withWriters(ctx, len(s.partitions), min(work.Cores(), checkpointCores), func(w *worker, i int) error {
		p := &s.partitions[i]
		p.mu.RLock()
		frozen, below := p.overlays[0], p.runs.retain()
		p.mu.RUnlock()
		defer below.release()
		out := w.newBuilder(&s.spec, tx, s.id.slot)
		// A bulk load leaves its estimates to compaction, or to the first lookup.
		settling := (settle || s.chaining.Load()) && below.settles(int64(frozen.accounted), settle)
		err := newRewriter(w, out, below, settling).overlay(frozen)
		if err == nil {
			written[i], err = out.open(ctx, s.shards.local, int64(i)<<runShift+s.logNumber-1)
		}
		return err
	})
	all := slices.Concat(written...)
	if err == nil {
		_, err = tx.Commit(ctx, s.update(firstLog, store.Edit{Put: all.parts()}))
	}
	if err != nil {
		all.release()
		return err
	}
	for i := range s.partitions {
		p := &s.partitions[i]
		p.mu.Lock()
		overlays[i] = p.overlays[0]
		p.overlays, p.runs = slices.Delete(p.overlays, 0, 1), append(p.runs, written[i]...)
		p.mu.Unlock()
	}
	s.frozen = false
	s.recycle(overlays)
	s.shards.heapBytes.Add(-s.frozenBytes.Swap(0))
	return nil
}

// removeLogsBefore removes logs that runs cover. One that stays only wastes
// space, and the next call tries it again.
func (s *Shard) removeLogsBefore(number int64) {
	for ; s.firstLog < number; s.firstLog++ {
		if err := s.shards.local.Dir().Remove(s.id.log(s.firstLog)); err != nil && !errors.Is(err, fault.NotFound) {
			return
		}
	}
}
