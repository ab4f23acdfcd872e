package store

import (
	"container/list"
	"context"
	"errors"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/segment"
)

// maxMapped bounds the segments that stay mapped between uses, well below the
// 65,530 mappings that Linux allows a process.
const maxMapped = 8192

// Segment maps a file, fetching it first if only other nodes have it. The
// caller releases the segment. It must hold a snapshot or a transaction that
// includes f, on this node or another.
func (s *Store) Segment(ctx context.Context, f File) (*segment.Segment, error) {
	if seg := s.segments.get(f); seg != nil {
		return seg, nil
	}
	seg, err := segment.Open(s.dirOf(f), f.String())
	if errors.Is(err, fault.NotFound) && s.peers != nil {
		if err := s.peers.Fetch(ctx, f); err != nil {
			return nil, err
		}
		seg, err = segment.Open(s.dirOf(f), f.String())
	}
	if errors.Is(err, fault.NotFound) {
		return nil, s.explainMissingFile(f)
	}
	if errors.Is(err, fault.Corrupt) {
		s.damaged(f)
	}
	if err != nil {
		return nil, err
	}
	seg.OnDamage = func() { s.damaged(f) }
	seg.Statistics = &s.segments.statistics
	return s.segments.add(f, seg), nil
}

// LimitStatistics bounds the heap of cached batch statistics; 0 means no bound. It must be
// called before the first filter runs.
func (s *Store) LimitStatistics(bytes int64) { s.segments.statistics.Limit = bytes }

// OnDamage sets who is told of a file that a reader finds damaged.
func (s *Store) OnDamage(tell func(File)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onDamage = tell
}

func (s *Store) damaged(f File) {
	s.mu.Lock()
	tell := s.onDamage
	s.mu.Unlock()
	if tell != nil {
		tell(f)
	}
}

// Unmap makes later readers map a file anew, as they must once it has been replaced.
func (s *Store) Unmap(f File) { s.segments.evict(func(mapped File) bool { return mapped == f }) }

func (s *Store) dirOf(f File) *pmem.Dir {
	if f.Volatile {
		return s.memory
	}
	return s.dir
}

// segmentCache keeps recently used segments mapped, and with them the
// knowledge of which buffers have been verified.
type segmentCache struct {
	mu     sync.Mutex
	byFile map[File]*list.Element
	recent list.List // of mapped, most recent first

	statistics segment.StatisticsCache
}

type mapped struct {
	file    File
	segment *segment.Segment
}

func (c *segmentCache) get(f File) *segment.Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.byFile[f]; ok {
		return c.use(e)
	}
	return nil
}

// add takes over seg, and returns whichever copy of f the cache then holds.
func (c *segmentCache) add(f File, seg *segment.Segment) *segment.Segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.byFile[f]; ok {
		seg.Release()
		return c.use(e)
	}
	if c.byFile == nil {
		c.byFile = map[File]*list.Element{}
	}
	if len(c.byFile) >= maxMapped {
		c.remove(c.recent.Back())
	}
	c.byFile[f] = c.recent.PushFront(mapped{f, seg})
	return c.use(c.byFile[f])
}

func (c *segmentCache) use(e *list.Element) *segment.Segment {
	c.recent.MoveToFront(e)
	seg := e.Value.(mapped).segment
	seg.Retain()
	return seg
}

func (c *segmentCache) remove(e *list.Element) {
	m := c.recent.Remove(e).(mapped)
	delete(c.byFile, m.file)
	m.segment.Release()
}

// evict drops the chosen segments. Unmapping a large unlinked file is slow, so
// it happens outside the lock.
func (c *segmentCache) evict(chosen func(File) bool) {
	var evicted []*segment.Segment
	c.mu.Lock()
	for f, e := range c.byFile {
		if chosen(f) {
			evicted = append(evicted, c.use(e))
			c.remove(e)
		}
	}
	if len(c.byFile) == 0 {
		c.byFile = nil // a map keeps the size of its busiest moment
	}
	c.mu.Unlock()
	for _, seg := range evicted {
		seg.Release()
	}
}
