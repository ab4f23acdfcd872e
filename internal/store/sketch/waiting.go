package sketch

import (
	"context"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/hllcore"
)

// While nobody looks keys up, adds to int64 keys are not chained. They wait in the
// order that they came, and the checkpoint sorts a whole partition's at once, within
// the cache. That halves the cost of a bulk load.
const (
	// chainFor is how long after a lookup adds are still chained at once.
	chainFor = time.Minute
	// maxWaiting bounds the adds of a partition, and so the memory that sorts them.
	maxWaiting = 1 << 20

	pageAdds     = 512
	addPageBytes = 12 * pageAdds
)

type addPage struct {
	keys    [pageAdds]int64
	coupons [pageAdds]hllcore.Coupon
}

// Fresh memory costs more to fault in than to fill.
var addPages = sync.Pool{New: func() any {
	page := new(addPage)
	page.keys[0] = 1 // were its first use a read, it would fault twice
	return page
}}

// waiting is adds that are not chained. An overlay that has any has no entries.
type waiting struct {
	pages []*addPage
	adds  int
}

func (a *waiting) append(keys []int64, coupons []hllcore.Coupon, rows []int32) {
	for len(rows) > 0 {
		at := a.adds % pageAdds
		if at == 0 {
			a.pages = append(a.pages, addPages.Get().(*addPage))
		}
		page, some := a.pages[len(a.pages)-1], rows[:min(len(rows), pageAdds-at)]
		for i, row := range some {
			page.keys[at+i], page.coupons[at+i] = keys[row], coupons[row]
		}
		a.adds, rows = a.adds+len(some), rows[len(some):]
	}
}

// page returns page i as a record, and its rows.
func (a *waiting) page(i int) (record, []int32) {
	return record{kind: recordAdd, keys: Keys{Ints: a.pages[i].keys[:]}, coupons: a.pages[i].coupons[:]}, pageRows[:min(pageAdds, a.adds-i*pageAdds)]
}

var pageRows = func() (rows [pageAdds]int32) {
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}()

// chainWaiting chains the adds that wait.
func (o *overlay) chainWaiting(w *worker) {
	for i := range o.waiting.pages {
		r, rows := o.waiting.page(i)
		o.apply(w, &r, rows)
	}
	o.waiting = waiting{}
}

// recycle lets other overlays have the pages of those that a checkpoint has written,
// unless a view is reading some.
func (s *Shard) recycle(written []*overlay) {
	if !s.viewing.TryLock() {
		return
	}
	defer s.viewing.Unlock()
	for _, o := range written {
		for _, page := range o.waiting.pages {
			addPages.Put(page)
		}
	}
}

// chainAdds makes every acknowledged add reachable by its key, and those of the next
// minute too.
func (s *Shard) chainAdds(ctx context.Context) {
	if now := time.Now().Unix(); s.lastChained.Load() != now {
		s.lastChained.Store(now)
	}
	if s.chaining.Load() {
		return
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if s.chaining.Load() {
		return
	}
	// Chained, adds to new keys take several times the memory.
	if s.spec.KeyColumns == nil && s.bytes() > min(viewBytes, s.shards.totalLimit/32) {
		s.spare(s.checkpointLocked(ctx, false))
	}
	s.viewing.Lock() // a frozen overlay may be about to change
	defer s.viewing.Unlock()
	s.gate.Lock()
	defer s.gate.Unlock()
	w := workers.Get().(*worker)
	defer workers.Put(w)
	for i := range s.partitions {
		p := &s.partitions[i]
		p.mu.Lock()
		for _, o := range p.overlays {
			o.chainWaiting(w)
			if grown := o.growth(); o == p.current() {
				s.account(grown)
			} else {
				s.frozenBytes.Add(grown)
				s.shards.heapBytes.Add(grown)
			}
		}
		p.mu.Unlock()
	}
	s.chaining.Store(true)
}
