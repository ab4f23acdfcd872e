package sketch

import (
	"context"
	"maps"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// maxPins bounds the views that wait for their tickets.
const maxPins = 1 << 16

type pin struct {
	view    *View
	expires time.Time
}

// Pin keeps a view of s under an ID until a time, or until the process ends.
// The caller releases the view that it returns.
func (s *Shard) Pin(ctx context.Context, id store.ID, until time.Time) (*View, error) {
	all := s.shards
	all.mu.Lock()
	pins, heapBytes := len(all.pins), all.pinnedBytes
	all.mu.Unlock()
	if pins >= maxPins {
		return nil, fault.Unavailable.Errorf("%d scans of sketches have tickets that have not expired, which is the limit; try again", pins)
	}
	if heapBytes > all.totalLimit && s.needsLargeView() {
		return nil, fault.Unavailable.Errorf("the tickets of earlier read-only scans of sketches hold %d bytes, over the limit of %d; try again when they have expired",
			heapBytes, all.totalLimit)
	}
	if heapBytes+s.bytes() > min(all.shardLimit, all.totalLimit/4) {
		if err := s.checkpoint(ctx, false); err != nil { // so that the view holds files, not memory
			return nil, err
		}
	}
	v, err := s.View(ctx)
	if err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, retried := all.pins[id]; !retried {
		v.holders.Add(1)
		all.pins[id] = pin{v, until}
		all.pinnedBytes += v.heapBytes
		all.heapBytes.Add(v.heapBytes)
	}
	return v, nil
}

// Pinned returns the view that was pinned under id. The caller releases it.
func (all *Shards) Pinned(id store.ID) (*View, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	p, ok := all.pins[id]
	if !ok || time.Now().After(p.expires) {
		return nil, fault.NotFound.Errorf("the ticket has expired, or the server has restarted since it was issued; ask for a new one")
	}
	p.view.holders.Add(1)
	return p.view, nil
}

func (all *Shards) unpin(due func(expires time.Time) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.pins, func(_ store.ID, p pin) bool {
		if !due(p.expires) {
			return false
		}
		all.pinnedBytes -= p.view.heapBytes
		all.heapBytes.Add(-p.view.heapBytes)
		p.view.Release()
		return true
	})
}
