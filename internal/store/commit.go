package store

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// Check tells early what Commit would do with u as things stand. It returns
// u's error, or the result that its token already has, or neither.
func (s *Store) Check(ctx context.Context, u Update) (*Result, error) {
	st, err := s.prepare(ctx, u)
	defer st.unpin()
	return st.replay, err
}

// Apply commits updates that need no new segments.
func (s *Store) Apply(ctx context.Context, updates ...Update) (Result, error) {
	tx, err := s.Begin(ctx)
	if err != nil {
		return Result{}, err
	}
	defer tx.Close()
	return tx.Commit(ctx, updates...)
}

// Commit is CommitAll for a caller who wants only the first result.
func (tx *Tx) Commit(ctx context.Context, updates ...Update) (Result, error) {
	results, err := tx.CommitAll(ctx, updates...)
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// CommitAll applies all the updates durably, or none.
func (tx *Tx) CommitAll(ctx context.Context, updates ...Update) ([]Result, error) {
	var stages []string
	keys := make([]string, len(updates))
	for i, u := range updates {
		var err error
		if keys[i], err = datasetKey(u.Name, u.Hidden); err != nil {
			return nil, err
		}
		stages = append(stages, u.Stages...)
		if slices.Contains(keys[:i], keys[i]) {
			return nil, fault.Invalid.Errorf("one request cannot write dataset %q twice; use two names", u.Name)
		}
	}
	// The slow syncs come before the lock, so that writers overlap.
	if _, err := tx.sync(); err != nil {
		return nil, err
	}
	var results []Result
	err := tx.store.change(ctx, keys, func() (err error) {
		results, err = tx.attempt(ctx, updates, stages)
		return err
	})
	if err == nil && len(stages) > 0 {
		if err := tx.store.DropStages(ctx, stages); err != nil {
			tx.store.opts.Logger.Warn("consumed stages are left to expire", "error", err)
		}
	}
	return results, err
}

// change holds some keys against this node's other changes, and repeats attempt for
// as long as it conflicts with those of other nodes.
func (s *Store) change(ctx context.Context, keys []string, attempt func() error) error {
	unlock, err := s.names.Lock(ctx, keys...)
	if err != nil {
		return err
	}
	defer unlock()
	for ctx.Err() == nil {
		if err := attempt(); !errors.Is(err, catalog.ErrConflict) {
			return err
		}
	}
	return ctx.Err()
}

func (tx *Tx) attempt(ctx context.Context, updates []Update, stages []string) ([]Result, error) {
	s := tx.store
	var steps []*step
	var changes []catalog.Change
	var added []File
	results := make([]Result, len(updates))
	for i, u := range updates {
		st, err := s.prepare(ctx, u)
		defer st.unpin()
		if st.replay != nil {
			results = s.replayed(ctx, updates)
			results[i] = *st.replay
			return results, nil
		}
		if err == nil {
			err = tx.plan(ctx, st)
		}
		if err != nil {
			return nil, err
		}
		steps, changes, added = append(steps, st), append(changes, st.changes...), append(added, st.added...)
		results[i] = st.result
	}
	if _, err := tx.sync(); err != nil {
		return nil, err
	}
	if s.peers != nil {
		guards, err := s.peers.Replicate(ctx, added)
		if err != nil {
			return nil, err
		}
		end, err := tx.endLease(ctx)
		if err != nil {
			return nil, err
		}
		changes = append(append(changes, guards...), end)
	}
	if len(stages) > 0 { // last, since every commit of stages competes for it
		consume, err := s.consume(ctx, stages)
		if err != nil {
			return nil, err
		}
		changes = append(changes, consume)
	}
	if s.peers != nil && len(changes) > catalog.MaxChanges {
		return nil, fault.Invalid.Errorf("this commit of %d datasets needs %d changes in etcd, and the limit is %d; commit fewer at once",
			len(updates), len(changes), catalog.MaxChanges)
	}
	tx.shared = true
	if err := s.swapUnlessAborted(ctx, updates[0], changes); err != nil {
		return nil, err
	}
	for _, st := range steps {
		if st.next != nil {
			s.states.add(st.next)
		}
	}
	return results, nil
}

// replayed returns the results of a commit that has already happened. Those of
// datasets that have gone since are zero.
func (s *Store) replayed(ctx context.Context, updates []Update) []Result {
	results := make([]Result, len(updates))
	for i, u := range updates {
		if result, _ := s.Check(ctx, u); result != nil {
			results[i] = *result
		}
	}
	return results
}
