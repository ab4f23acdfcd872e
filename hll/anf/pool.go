package anf

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/flightd/flightd/internal/work"
)

// pool spreads numbered tasks over a fixed number of workers.
type pool struct {
	ctx  context.Context
	size int
}

// each runs tasks 0 to n-1, until the context is cancelled. A worker runs one
// task at a time, so its number may index private buffers. All workers have
// stopped on return, and memory can be unmapped.
func (p pool) each(n int, task func(worker, i int)) error {
	var next atomic.Int64
	workers := min(p.size, n)
	err := work.Parallel(p.ctx, workers, workers, func(ctx context.Context, worker int) error {
		for i := next.Add(1); i <= int64(n) && ctx.Err() == nil; i = next.Add(1) {
			task(worker, int(i-1))
			work.Yield()
		}
		return nil
	})
	return cmp.Or(err, p.ctx.Err())
}

// spans is each over [0, n), cut into ranges of at most step.
func (p pool) spans(n, step int, task func(lo, hi int)) error {
	return p.each(divideUp(n, step), func(_, i int) { task(i*step, min((i+1)*step, n)) })
}

func divideUp(n, step int) int { return (n + step - 1) / step }
