package sketch

import (
	"context"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/work"
)

// probeGroup is how many keys are looked for together. In a large table each
// step of a search misses the cache, so the steps have short loops of their own,
// in which the processor overlaps the misses.
const probeGroup = 128

// worker is the memory that one goroutine reuses from key to key.
type worker struct {
	split         Split
	total, change hllcore.Sketch
	coupons       []hllcore.Coupon
	state, joined []byte
	builder       builder
	adds          addOrder
	order         keyOrder
	probes        [probeGroup]probe
	hashes        [max(probeGroup, pageAdds)]uint64
	sums          []uint64
	chains        [2]chains // one for each overlay of a partition
	versions      [chainGroup]versions
	unknown       []int32
	// touched keeps the compiler from dropping loads that only warm the cache.
	touched uint32
}

// workers serve requests. writers make runs, and so grow megabytes of buffers, which
// only a few should have.
var workers, writers = sync.Pool{New: newWorker}, sync.Pool{New: newWorker}

func newWorker() any { return new(worker) }

// inParallel runs do for each i below n, on all cores.
func inParallel(ctx context.Context, n int, do func(w *worker, i int) error) error {
	return work.Parallel(ctx, n, work.Cores(), func(_ context.Context, i int) error {
		w := workers.Get().(*worker)
		defer workers.Put(w)
		return do(w, i)
	})
}

// withWriters is inParallel for making runs, on some cores. The writers stay out of their
// pool meanwhile, since that would make a new one for each thread that a sync moves to.
func withWriters(ctx context.Context, n, cores int, do func(w *worker, i int) error) error {
	idle := make(chan *worker, cores)
	for range cores {
		w := writers.Get().(*worker)
		defer writers.Put(w)
		idle <- w
	}
	return work.Parallel(ctx, n, cores, func(_ context.Context, i int) error {
		w := <-idle
		defer func() { idle <- w }()
		return do(w, i)
	})
}

// mergeStored unions stored, which may be empty, into s.
func mergeStored(s *hllcore.Sketch, stored []byte) error {
	if len(stored) == 0 {
		return nil
	}
	return fault.Corrupt.Wrap(s.MergeStored(stored))
}
