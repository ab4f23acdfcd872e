package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/flightd/flightd/internal/catalog"
)

const (
	// A sweep is followed by a pause of restFactor times its length, so that
	// sweeping takes a small share of one core however many files there are.
	restFactor = 10
	minRest    = 100 * time.Millisecond
	maxRest    = 10 * time.Second
	maxIdle    = time.Minute
)

// OnSweep adds work to the start of every sweep. The hook may use the store.
func (s *Store) OnSweep(hook func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks = append(s.hooks, hook)
	s.wake()
}

func (s *Store) wake() {
	select {
	case s.wakeups <- struct{}{}:
	default:
	}
}

func (s *Store) keepSweeping(ctx context.Context) {
	var reported string
	for ctx.Err() == nil {
		start := time.Now()
		next, err := s.sweep(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			s.opts.Logger.Error("unused space cannot be returned", "error", err)
		}
		select {
		case <-time.After(min(max(minRest, restFactor*time.Since(start)), maxRest)):
		case <-ctx.Done():
		}
		select {
		case <-s.wakeups:
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
		}
	}
}

// Sweep expires old records and unlinks the files that nothing needs.
func (s *Store) Sweep(ctx context.Context) error {
	_, err := s.sweep(ctx)
	return err
}

// AwaitSweep returns once no sweep that has already begun is running.
func (s *Store) AwaitSweep() {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
}

// sweep returns when it should run again, at the latest.
func (s *Store) sweep(ctx context.Context) (next time.Time, err error) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	hooks := s.hooks
	s.mu.Unlock()
	for _, hook := range hooks {
		err = errors.Join(err, hook(ctx))
	}
	next, collectErr := s.collectGarbage(ctx)
	return next, errors.Join(err, collectErr)
}

// getIdleInterval returns the longest time between two sweeps.
func (s *Store) getIdleInterval() time.Duration {
	if s.peers != nil {
		return s.grace // other nodes' commits wake nobody here
	}
	return maxIdle
}

// collectGarbage expires records, and then unlinks the files that no record references.
func (s *Store) collectGarbage(ctx context.Context) (next time.Time, err error) {
	next = time.Now().Add(s.getIdleInterval())
	// The order matters. A file in the listing was created before the open
	// transactions were read, so either its transaction is among them, or that
	// had ended, and any commit of it shows in the catalog.
	files, err := ListFiles(s.dir, s.memory)
	if err != nil {
		return next, err
	}
	s.mu.Lock()
	open := maps.Clone(s.open)
	s.mu.Unlock()
	v, err := s.readCatalog(ctx)
	if err != nil {
		return next, err
	}
	// A failure to change records, as on a full disk, must not prevent unlinking.
	changed, expireErr := s.removeOrphanTags(ctx, v)
	if changed {
		if v, err = s.readCatalog(ctx); err != nil {
			return next, err
		}
	}
	if errors.Is(expireErr, catalog.ErrConflict) {
		next, expireErr = time.Now(), nil
	} else if expireErr == nil {
		if next, changed, expireErr = s.expire(ctx, v); changed {
			// A commit since v may reference the files of a record that has just expired.
			if v, err = s.readCatalog(ctx); err != nil {
				return next, errors.Join(expireErr, err)
			}
		}
	}
	return next, errors.Join(expireErr, s.unlinkUnused(ctx, v, files, open), s.compactCatalog())
}
