package array

import (
	"sync"

	"github.com/flightd/flightd/internal/store"
)

const (
	// segmentBytes is where a segment ends. It bounds the work of compacting one.
	segmentBytes = 1 << 30
	// One goroutine copies to the page cache more slowly than several compute. So
	// once a lane has taken busyBytes, it may have maxAbreast segments open.
	busyBytes  = 16 << 20
	maxAbreast = 4
)

// files is the segments of one Writer. It is safe for concurrent use.
type files struct {
	tx    *store.Tx
	spec  Spec
	slots int

	mu    sync.Mutex
	freed sync.Cond
	lanes map[laneKey]*lane
	all   []*rowWriter
}

// Patches have segments of their own, since no version keeps those.
type laneKey struct {
	slot    int
	patches bool
}

// lane is the open segments that a row could go to.
type lane struct {
	idle  []*rowWriter
	busy  int
	bytes int64
}

func newFiles(tx *store.Tx, spec Spec, slots int) *files {
	f := &files{tx: tx, spec: spec, slots: slots, lanes: map[laneKey]*lane{}}
	f.freed.L = &f.mu
	return f
}

// append writes a row in its chunk's slot.
func (f *files) append(chunk int64, r row, patch bool) (entry, error) {
	l, s, err := f.take(laneKey{f.spec.Grid.Place(chunk, f.slots), patch})
	if err != nil {
		return entry{}, err
	}
	e := entry{Chunk: chunk, File: int32(s.index), Row: s.rows, Bytes: r.bytes()}
	defer f.giveBack(l, s, e.Bytes)
	if err = s.add(r); err == nil && s.segment.Size() >= segmentBytes {
		_, err = s.finish()
	}
	return e, err
}

func (f *files) take(key laneKey) (l *lane, s *rowWriter, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l = f.lanes[key]; l == nil {
		l = &lane{}
		f.lanes[key] = l
	}
	for len(l.idle) == 0 && (l.busy == maxAbreast || l.busy > 0 && l.bytes < busyBytes) {
		f.freed.Wait()
	}
	if last := len(l.idle) - 1; last >= 0 {
		s, l.idle = l.idle[last], l.idle[:last]
	} else if s, err = newRowWriter(f.tx, key.slot, f.spec.Type, len(f.all)); err == nil {
		f.all = append(f.all, s)
	} else {
		return nil, nil, err
	}
	l.busy++
	return l, s, nil
}

func (f *files) giveBack(l *lane, s *rowWriter, written int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.busy, l.bytes = l.busy-1, l.bytes+written; s.segment.Size() < segmentBytes {
		l.idle = append(l.idle, s)
	}
	f.freed.Broadcast()
}

// finish completes every segment, once nothing appends any more.
func (f *files) finish() (finished []file, err error) {
	for _, s := range f.all {
		part, err := s.finish()
		if err != nil {
			return nil, err
		}
		finished = append(finished, file{part.File, part.FileSize})
	}
	return finished, nil
}
