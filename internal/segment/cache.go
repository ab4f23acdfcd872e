package segment

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
)

const (
	// maxProjections is how many choices of columns a segment remembers.
	maxProjections = 8
	// viewBudget bounds the heap that the process spends on remembered batches.
	// It covers about 20 GiB of one list column.
	viewBudget = 32 << 20
	// What the parts of a remembered batch take, roughly.
	batchBytes, arrayBytes, bufferBytes = 96, 88, 24
)

// projection remembers the batches that have been read with one choice of
// columns, so that reading them again parses and allocates nothing.
type projection struct {
	columns []int
	outline bool
	schema  *arrowipc.Schema
	batches []atomic.Pointer[arrowipc.Batch]

	// These belong to views.
	queued    int
	forgotten bool
}

func (s *Segment) remembered(columns []int, outline bool) *projection {
	for _, p := range *s.projections.Load() {
		if p.outline == outline && (p.columns == nil) == (columns == nil) && slices.Equal(p.columns, columns) {
			return p
		}
	}
	return nil
}

func (s *Segment) project(columns []int, outline bool) *projection {
	if p := s.remembered(columns, outline); p != nil {
		return p
	}
	s.projecting.Lock()
	defer s.projecting.Unlock()
	if p := s.remembered(columns, outline); p != nil {
		return p
	}
	p := &projection{columns: slices.Clone(columns), outline: outline, schema: s.schema.Project(columns)}
	p.batches = make([]atomic.Pointer[arrowipc.Batch], s.index.batches)
	all := append([]*projection{p}, *s.projections.Load()...)
	if len(all) > maxProjections {
		all[maxProjections].forget()
		all = slices.Delete(all, maxProjections, len(all))
	}
	s.projections.Store(&all)
	return p
}

// views lists the remembered batches of all segments, oldest first. They leave
// in that order, so that a hit needs no write.
var views struct {
	sync.Mutex
	queue []view
	bytes int
	stale int // entries of forgotten projections
}

type view struct {
	of           *projection
	batch, bytes int
}

func (p *projection) remember(i int, b *arrowipc.Batch) {
	v := view{p, i, batchBytes + heapSize(b.Columns)}
	views.Lock()
	defer views.Unlock()
	if p.forgotten || !p.batches[i].CompareAndSwap(nil, b) {
		return
	}
	p.queued++
	views.queue, views.bytes = append(views.queue, v), views.bytes+v.bytes
	for views.bytes > viewBudget {
		views.queue[0].drop()
		views.queue[0] = view{}
		views.queue = views.queue[1:]
	}
}

func (v view) drop() {
	v.of.batches[v.batch].Store(nil)
	v.of.queued--
	if views.bytes -= v.bytes; v.of.forgotten {
		views.stale--
	}
}

func (p *projection) forget() {
	for i := range p.batches {
		p.batches[i].Store(nil)
	}
	views.Lock()
	defer views.Unlock()
	p.forgotten = true
	if views.stale += p.queued; 2*views.stale <= len(views.queue) {
		return
	}
	var kept []view
	for _, v := range views.queue {
		if v.of.forgotten {
			v.drop()
		} else {
			kept = append(kept, v)
		}
	}
	views.queue = kept
}

func heapSize(arrays []*arrowipc.Array) (bytes int) {
	for _, a := range arrays {
		bytes += arrayBytes + len(a.Buffers)*bufferBytes + heapSize(a.Children)
	}
	return bytes
}
