package store

import (
	"context"
	"errors"
	"time"

	"github.com/flightd/flightd/internal/catalog"
)

// expire deletes the records of v whose time is up. It returns when the next one is due,
// and whether the catalog may now differ from v in the roots that it retains.
func (s *Store) expire(ctx context.Context, v view) (next time.Time, changed bool, err error) {
	now := time.Now()
	next = now.Add(s.getIdleInterval())
	due := func(expires time.Time) bool {
		if expires.After(now) && expires.Before(next) {
			next = expires
		}
		return !expires.After(now)
	}
	var changes []catalog.Change
	for _, r := range v.roots {
		if !r.value.Expires.IsZero() && due(r.value.Expires) {
			changes = append(changes, s.dropStage(r.Record, r.value)...)
			next = now
		}
	}
	for _, l := range v.leases {
		if due(l.value.Expires) {
			changes = append(changes, l.Delete())
		}
	}

	dropped := v.indexDroppedRecords()
	remaining := map[ID]bool{} // the datasets of which an earlier record stays
	deletesPurged := false
	s.finders.wait()
	s.mu.Lock()
	s.awaited = map[pin]bool{}
	for _, p := range v.past {
		switch key := (pin{p.value.Root.ID, p.value.Root.Seq}); {
		case !due(p.value.expiry(dropped[key.id])):
			remaining[key.id] = true
		case s.pins[key] > 0:
			remaining[key.id], s.awaited[key] = true, true
		case p.value != dropped[key.id] || !remaining[key.id]:
			changes, deletesPurged = append(changes, p.Delete()), deletesPurged || p.value.Purged
		case !p.value.NameOnly:
			stub := *p.value
			stub.NameOnly, stub.Root.Manifests, stub.Root.Tail = true, nil, nil
			changes = append(changes, p.Put(encode(stub)))
		}
	}
	s.mu.Unlock()

	if deletesPurged {
		s.catalogHasPurged.Store(true)
	}
	if err = s.swapInOrder(ctx, changes); errors.Is(err, catalog.ErrConflict) {
		next, err = now, nil
	}
	return next, len(changes) > 0, err
}

// indexDroppedRecords returns the last record of each dataset that has been dropped, and
// has not been imported again.
func (v view) indexDroppedRecords() map[ID]*past {
	dropped := map[ID]*past{}
	for _, p := range v.past {
		if p.value.Dropped {
			dropped[p.value.Root.ID] = p.value
		}
	}
	for _, r := range v.roots {
		delete(dropped, r.value.ID)
	}
	return dropped
}
