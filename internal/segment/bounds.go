package segment

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/filter"
)

const (
	// maxMeasured is how many columns, fields and lengths a segment keeps bounds of.
	maxMeasured = 32
	// boundsBytes is the most heap that one batch's filter.Bounds takes: the pointer, the
	// struct, and two truncated strings.
	boundsBytes = 8 + 96 + 2*80
	// measuredBytes is the heap of a measured without its batches.
	measuredBytes = 128
)

// StatisticsCache bounds the heap that the statistics of all its segments take. It evicts
// at random, since repeated scans of more than the limit would never hit an LRU cache.
type StatisticsCache struct {
	// Limit is in bytes; 0 means none.
	Limit int64

	mu      sync.Mutex
	bytes   int64
	entries []*measured
}

// measured holds the bounds of one leaf in those batches of a segment that filters have
// asked about. They are in no file, so an upload pays nothing for them.
type measured struct {
	segment *Segment
	leaf    filter.Leaf
	batches []atomic.Pointer[filter.Bounds]
	index   int // in StatisticsCache.entries
}

// Bounds returns the minimum and maximum of a leaf in batch i. It reads the batch only if
// they are not cached.
func (s *Segment) Bounds(i int, l filter.Leaf) (filter.Bounds, error) {
	m := s.findMeasured(l)
	if m == nil && s.Statistics != nil {
		m = s.Statistics.add(s, l)
	}
	if m != nil {
		if cached := m.batches[i].Load(); cached != nil {
			return *cached, nil
		}
	}
	b, err := s.batch(i, []int{l.Column}, s.schema.Fields[l.Column].IsList())
	if err != nil {
		return filter.Bounds{}, err
	}
	bounds := l.Measure(b.Columns[0])
	if m != nil {
		m.batches[i].Store(&bounds)
	}
	return bounds, nil
}

func (s *Segment) listMeasured() []*measured {
	if all := s.measured.Load(); all != nil {
		return *all
	}
	return nil
}

func (s *Segment) findMeasured(l filter.Leaf) *measured {
	for _, m := range s.listMeasured() {
		if m.leaf == l {
			return m
		}
	}
	return nil
}

func getMeasuredSize(s *Segment) int64 { return measuredBytes + int64(s.index.batches)*boundsBytes }

// add returns the entry of a leaf, or nil if one entry alone exceeds the limit.
func (c *StatisticsCache) add(s *Segment, l filter.Leaf) *measured {
	size := getMeasuredSize(s)
	if c.Limit > 0 && size > c.Limit {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := s.findMeasured(l); m != nil {
		return m
	}
	if all := s.listMeasured(); len(all) == maxMeasured {
		c.evict(all[0])
	}
	for c.Limit > 0 && c.bytes+size > c.Limit {
		c.evict(c.entries[rand.IntN(len(c.entries))])
	}
	m := &measured{s, l, make([]atomic.Pointer[filter.Bounds], s.index.batches), len(c.entries)}
	c.entries, c.bytes = append(c.entries, m), c.bytes+size
	s.measured.Store(new(append(slices.Clone(s.listMeasured()), m)))
	return m
}

// evict is called with c.mu held.
func (c *StatisticsCache) evict(m *measured) {
	last := len(c.entries) - 1
	c.entries[m.index] = c.entries[last]
	c.entries[m.index].index = m.index
	c.entries = slices.Delete(c.entries, last, last+1)
	c.bytes -= getMeasuredSize(m.segment)
	remaining := slices.DeleteFunc(slices.Clone(m.segment.listMeasured()), func(other *measured) bool { return other == m })
	m.segment.measured.Store(&remaining)
}

// releaseStatistics returns the segment's share of the cache.
func (s *Segment) releaseStatistics() {
	if len(s.listMeasured()) == 0 {
		return
	}
	s.Statistics.mu.Lock()
	defer s.Statistics.mu.Unlock()
	for _, m := range s.listMeasured() {
		s.Statistics.evict(m)
	}
}
