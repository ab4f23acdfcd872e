package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// FindCommit returns the result of a dataset's recent commit that has token, or nil if there
// is none. With abort, nil is final: a write that is still in progress, on any node, fails.
func (s *Store) FindCommit(ctx context.Context, name, token string, abort bool) (*Result, error) {
	u := Update{Name: name, Mode: Modify, Token: token}
	if result, err := s.Check(ctx, u); result != nil || err != nil || !abort {
		return result, err
	}
	id, fence := getTokenFence(u)
	err := s.change(ctx, []string{fence.Key}, func() error {
		record, err := s.catalog.Get(ctx, fence.Key)
		if err != nil || record.Revision != 0 {
			return err
		}
		return s.catalog.Swap(ctx, record.Put(encode(lease{id, time.Now().Add(s.opts.StageExpiry)})))
	})
	if err != nil {
		return nil, err
	}
	s.wake()
	// The write may have committed just before the fence.
	return s.Check(ctx, u)
}

// getTokenFence returns the absent form of the record that aborts u's token. A commit is
// conditional on its absence. It is stored as a lease, so that it expires like one.
func getTokenFence(u Update) (ID, catalog.Record) {
	sum := sha256.Sum256([]byte(u.Name + "\x00" + u.Token))
	id := ID(sum[:len(ID{})])
	return id, catalog.Record{Key: txPrefix + id.String()}
}

// swapUnlessAborted applies the changes of a commit whose first update is u, unless
// FindCommit has aborted its token.
func (s *Store) swapUnlessAborted(ctx context.Context, u Update, changes []catalog.Change) error {
	if u.Token == "" {
		return s.catalog.Swap(ctx, changes...)
	}
	_, fence := getTokenFence(u)
	err := s.catalog.Swap(ctx, append(changes, fence.Check())...)
	if !errors.Is(err, catalog.ErrConflict) {
		return err
	}
	if record, readErr := s.catalog.Get(ctx, fence.Key); readErr == nil && record.Revision != 0 {
		return fault.Conflict.Errorf("dataset %q: commit.status has aborted the token %.64q; nothing was committed", u.Name, u.Token)
	}
	return err
}
