package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/flightd/flightd/internal/catalog"
)

// keepRenewing tells the other nodes, through the catalog, which past roots
// and transactions this node still uses. Their sweeps cannot see its memory.
func (s *Store) keepRenewing(ctx context.Context) {
	ticker := time.NewTicker(s.grace / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		attempt, cancel := context.WithTimeout(ctx, s.grace)
		if err := s.renew(attempt); err != nil && ctx.Err() == nil {
			s.opts.Logger.Warn("snapshots and transactions were not renewed", "error", err)
		}
		cancel()
	}
}

func (s *Store) renew(ctx context.Context) error {
	s.mu.Lock()
	pins, open := maps.Clone(s.pins), maps.Clone(s.open)
	s.mu.Unlock()
	if len(pins)+len(open) == 0 {
		return nil
	}
	v, err := s.readCatalog(ctx)
	if err != nil {
		return err
	}
	until := time.Now().Add(s.grace)
	var changes []catalog.Change
	for _, l := range v.leases {
		if open[l.value.Tx] {
			changes = append(changes, l.Put(encode(lease{l.value.Tx, until})))
		}
	}
	for _, p := range v.past {
		if pins[pin{p.value.Root.ID, p.value.Root.Seq}] > 0 && p.value.Expires.Before(until) {
			renewed := *p.value
			renewed.Expires, renewed.Read = until, true
			changes = append(changes, p.Put(encode(renewed)))
		}
	}
	// One at a time: a transaction that has just committed must not fail the rest.
	for _, change := range changes {
		if err := s.catalog.Swap(ctx, change); err != nil && !errors.Is(err, catalog.ErrConflict) {
			return err
		}
	}
	return nil
}
