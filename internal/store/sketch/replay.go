package sketch

import (
	"context"
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/wal"
)

// countLogs returns how many consecutive logs exist, from a number on in steps of 1 or -1.
func (s *Shard) countLogs(from, step int64) (n int64, err error) {
	for ; ; n++ {
		m, err := s.shards.local.Dir().Map(s.id.log(from + n*step))
		if errors.Is(err, fault.NotFound) {
			return n, nil
		} else if err != nil {
			return 0, err
		}
		m.Release()
	}
}

// replay applies the logs from first on, and leaves the last one open.
func (s *Shard) replay(ctx context.Context, first int64) error {
	dir := s.shards.local.Dir()
	logs, err := s.countLogs(first, 1)
	if err != nil {
		return err
	} else if logs == 0 {
		return fault.Corrupt.Errorf("log %s is missing", dir.Path(s.id.log(first)))
	}
	// A crash may have come between a checkpoint and the removal of its logs.
	covered, err := s.countLogs(first-1, -1)
	if err != nil {
		return err
	}
	s.firstLog = first - covered
	s.removeLogsBefore(first)
	s.firstLog, s.logNumber = first, first+logs-1

	canWrite := !dir.ReadOnly()
	for number := first; number <= s.logNumber; number++ {
		if err := s.closeLog(); err != nil {
			return err
		}
		s.log, err = wal.Open(dir, s.id.log(number), func(data []byte) error {
			r, err := decodeRecord(data)
			if err != nil {
				return fmt.Errorf("log %s: %w", dir.Path(s.id.log(number)), err)
			}
			if canWrite {
				err := s.makeRoomToReplay(ctx)
				s.spare(err)
				canWrite = err == nil
			}
			s.logBytes.Add(int64(len(data)))
			return s.apply(&r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// makeRoomToReplay keeps a replay within the limits, which may be lower than those
// that its logs were written under. What has been replayed goes to runs, but the
// logs stay: replaying them over those runs ends in the same sketches.
func (s *Shard) makeRoomToReplay(ctx context.Context) error {
	all := s.shards
	err := all.makeRoom(ctx)
	// Other replays may be what fills the memory, and they cannot be made to give way.
	if bytes := s.overlayBytes.Load(); bytes < 2*all.shardLimit && (!all.full() || bytes < all.totalLimit/256) {
		return err
	}
	// Runs are numbered by logs, so this one takes up an empty one.
	next, err := s.newLog(s.logNumber + 1)
	if err != nil {
		return err
	}
	s.logNumber++
	if err := next.Close(); err != nil {
		return err
	}
	s.freezeOverlays()
	if err = s.writeFrozen(ctx, 0, false); err != nil {
		s.thaw()
	}
	return err
}

// thaw undoes freezeOverlays, before anything else has been applied. Left frozen,
// the overlays would later pass for the whole of the logs.
func (s *Shard) thaw() {
	for i := range s.partitions {
		s.partitions[i].overlays = s.partitions[i].overlays[:1]
	}
	s.overlayBytes.Add(s.frozenBytes.Swap(0))
	s.frozen = false
}
