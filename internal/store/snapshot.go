package store

import (
	"iter"
	"math"
	"sync"
	"time"
)

// Usage says how much of a segment a dataset still uses.
type Usage struct {
	File  File
	Size  int64
	Parts int64
	Live  int64 // bytes
}

// Snapshot is one version of a dataset. It is safe for concurrent use.
type Snapshot struct {
	Name     string
	ID       ID
	Kind     Kind
	Version  int64
	Volatile bool
	// Spec is the kind's own description of the dataset. Do not modify it.
	Spec []byte
	// Published is set for a table that lies outside the store.
	Published Published

	state *state
	// rows is less than the state's for an earlier version of a table that has
	// only been appended to. The later rows are then hidden.
	rows    int64
	unpin   func()
	release sync.Once
}

func (st *state) snapshot(name string, version int64) *Snapshot {
	snap := &Snapshot{
		Name: name, ID: st.ID, Kind: st.Kind, Version: version, Volatile: st.Volatile, Spec: st.spec,
		state: st, rows: st.rows, unpin: func() {},
	}
	if version != st.Version {
		c, _ := st.commits.Get(commit{version: version})
		snap.rows = c.rows
	}
	return snap
}

// Release lets the snapshot's files go. It may be called more than once.
func (s *Snapshot) Release() { s.release.Do(s.unpin) }

// CommitTime returns when the version was committed, or zero if that was not recorded.
func (s *Snapshot) CommitTime() time.Time {
	if c, _ := s.state.commits.Get(commit{version: s.Version}); c.time != 0 {
		return time.UnixMilli(c.time).UTC()
	}
	return time.Time{}
}

// Rows is the sum of the parts' rows.
func (s *Snapshot) Rows() int64 { return s.rows }

// Bytes is the sum of the parts' bytes.
func (s *Snapshot) Bytes() (bytes int64) {
	if s.rows == s.state.rows {
		return s.state.bytes
	}
	for p := range s.Parts() {
		bytes += p.Bytes
	}
	return bytes
}

// Part returns the part with exactly this key.
func (s *Snapshot) Part(key int64) (Part, bool) {
	if p, ok := s.state.parts.Get(Part{Key: key}); ok {
		return s.visible(p)
	}
	return Part{}, false
}

// Floor returns the part with the greatest key that is at most key.
func (s *Snapshot) Floor(key int64) (floor Part, found bool) {
	s.state.parts.DescendLessOrEqual(Part{Key: key}, func(p Part) bool {
		floor, found = s.visible(p)
		return !found
	})
	return floor, found
}

// Parts yields every part in key order.
func (s *Snapshot) Parts() iter.Seq[Part] { return s.From(math.MinInt64) }

// From yields the parts whose keys are at least key, in key order.
func (s *Snapshot) From(key int64) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		s.state.parts.AscendGreaterOrEqual(Part{Key: key}, func(p Part) bool {
			p, ok := s.visible(p)
			return ok && yield(p)
		})
	}
}

// Segments yields each segment that holds a part, in no particular order.
func (s *Snapshot) Segments() iter.Seq[Usage] {
	return func(yield func(Usage) bool) { s.state.segments.Ascend(yield) }
}

// Files lists the segments, and the manifests that name them.
func (s *Snapshot) Files() []File { return s.state.files() }

// visible cuts p down to the rows that this version had.
func (s *Snapshot) visible(p Part) (Part, bool) {
	if s.rows == s.state.rows || p.Key+p.Rows <= s.rows {
		return p, true
	}
	if p.Key >= s.rows {
		return Part{}, false
	}
	rows := s.rows - p.Key
	p.Bytes = int64(float64(p.Bytes) * float64(rows) / float64(p.Rows))
	p.Rows = rows
	return p, true
}
