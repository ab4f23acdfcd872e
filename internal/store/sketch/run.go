package sketch

import (
	"slices"
	"sync/atomic"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/varlen"
)

// unknown stands for an estimate, or a count, that has to be worked out. A key
// whose estimate is unknown is not absent.
const unknown = -1

// summary is what is known of a run without reading its rows.
type summary struct {
	Salt uint64
	// Hidden is the bytes of older rows that this run's make obsolete.
	Hidden int64
	// Keys and Greatest describe the partition as of this run, and are unknown
	// unless it is settled. Greatest, an estimate, is also unknown once the key
	// that had it has lost it.
	Keys     int64
	Greatest float64
}

func (s *summary) settled() bool { return s.Keys != unknown }

// period bounds the last column of a run's keys, if that is a date or a timestamp.
// Recent days are mostly in the newer runs, so it spares reading the others.
type period struct{ Earliest, Latest int64 }

// run is immutable rows in key order, in a segment or, for a view, in memory.
type run struct {
	summary
	period
	part    store.Part
	seed    bool
	segment *segment.Segment // nil if in memory
	starts  Keys             // each block's first key
	blocks  []atomic.Pointer[block]
	states  *varlen.View[byte]
}

func (r *run) block(i int) (*block, error) {
	if b := r.blocks[i].Load(); b != nil {
		return b, nil
	}
	return r.mapBlock(i)
}

// find returns key's row, whose place is -1 if the run lacks it.
func (r *run) find(key Key) (row, error) {
	b, err := r.block(r.starts.floor(key))
	if err != nil {
		return row{}, err
	}
	return row{block: b, at: b.find(key, key.hash(r.Salt))}, nil
}

// row is a place in a block.
type row struct {
	block *block
	at    int
	state []byte // set by versions.current
}

// versions is the rows that runs have for one key, newest first.
type versions []row

func (v versions) estimate() float64 {
	if len(v) == 0 {
		return absent
	}
	return v[0].block.estimates[v[0].at]
}

// current returns the rows that count, with their states; whether they hide any
// others that there may be; and their size.
func (v versions) current() (rows versions, whole bool, bytes int, err error) {
	for i := range v {
		r := &v[i]
		if r.state, err = r.block.state(r.at); err != nil {
			return nil, false, 0, err
		}
		if bytes += rowOverhead + len(r.state); r.state[0] == stateWhole {
			return v[:i+1], true, bytes, nil
		}
	}
	return v, false, bytes, nil
}

// union unions what current returned into into. The oldest goes first, since it
// is likely to be large and sorted.
func (v versions) union(into *hllcore.Sketch) (err error) {
	for i := len(v) - 1; i >= 0 && err == nil; i-- {
		err = mergeStored(into, v[i].state[1:])
	}
	return err
}

// load unions the key's sketch into into.
func (v versions) load(into *hllcore.Sketch) error {
	rows, _, _, err := v.current()
	if err != nil {
		return err
	}
	return rows.union(into)
}

// stack is a partition's runs, oldest first. The settled ones come before the others.
type stack []*run

// retain returns a copy of s that stays mapped until it is released.
func (s stack) retain() stack {
	for _, r := range s {
		if r.segment != nil {
			r.segment.Retain()
		}
	}
	return append(stack(nil), s...)
}

func (s stack) release() {
	for _, r := range s {
		if r.segment != nil {
			r.segment.Release()
		}
	}
}

func (s stack) summary() summary {
	if len(s) == 0 {
		return summary{}
	}
	return s[len(s)-1].summary
}

// settled returns how many of the runs are.
func (s stack) settled() int {
	if i := slices.IndexFunc(s, func(r *run) bool { return !r.settled() }); i >= 0 {
		return i
	}
	return len(s)
}

func (s stack) bytes() (bytes int64) {
	for _, r := range s {
		bytes += r.part.Bytes
	}
	return bytes
}

func (s stack) parts() (parts []store.Part) {
	for _, r := range s {
		parts = append(parts, r.part)
	}
	return parts
}
