package budget

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// Pool is bytes of heap that work reserves before it allocates. Reservations are served
// in order, so a large one is not starved. Small ones may also use a reserve, so they
// are not starved by the large ones.
type Pool struct {
	Limit         int64
	free, reserve *semaphore.Weighted

	mu      sync.Mutex
	waiting int
	since   time.Time // when the pool last served a waiter, or got its first
}

// The reserve is a further eighth of the limit, and takes four reservations at the least.
const reserveShare, smallShare = 8, 32

// NewPool returns a pool of some bytes.
func NewPool(limit int64) *Pool {
	return &Pool{Limit: limit, free: semaphore.NewWeighted(limit), reserve: semaphore.NewWeighted(limit / reserveShare)}
}

// Reserve waits for some bytes, or for all if that is more. A holder must not wait for
// anything that reserves, or the two could wait for each other.
func (p *Pool) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	if release = p.TryReserve(bytes); release != nil {
		return release, nil
	}
	bytes = min(bytes, p.Limit)
	p.count(+1, false)
	err = p.free.Acquire(ctx, bytes)
	if p.count(-1, err == nil); err != nil {
		return nil, err
	}
	return func() { p.free.Release(bytes) }, nil
}

// TryReserve is Reserve, except that it returns nil rather than wait.
func (p *Pool) TryReserve(bytes int64) (release func()) {
	switch bytes = min(bytes, p.Limit); {
	case p.free.TryAcquire(bytes):
		return func() { p.free.Release(bytes) }
	case bytes <= p.Limit/smallShare && p.reserve.TryAcquire(bytes):
		return func() { p.reserve.Release(bytes) }
	}
	return nil
}

func (p *Pool) count(waiters int, served bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == 0 || served {
		p.since = time.Now()
	}
	p.waiting += waiters
}

// Wanted reports whether anyone is waiting.
func (p *Pool) Wanted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting > 0
}

// Starved reports whether waiters have gone unserved for some time. It then gives them
// a second more, so that of several holders who ask, one gives way and the rest go on.
func (p *Pool) Starved(patience time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting == 0 || time.Since(p.since) < patience {
		return false
	}
	p.since = time.Now().Add(time.Second - patience)
	return true
}
