package store

import (
	"context"

	"github.com/flightd/flightd/internal/fault"
)

// Rights say which datasets a caller may use. The store checks them, since only it knows
// what an id or a stage stands for.
type Rights interface {
	Allow(name string, write bool) error
}

type rightsKey struct{}

// WithRights limits what the store does under the context that it returns.
func WithRights(ctx context.Context, r Rights) context.Context {
	return context.WithValue(ctx, rightsKey{}, r)
}

func allow(ctx context.Context, name string, write bool) error {
	if r, limited := ctx.Value(rightsKey{}).(Rights); limited {
		return r.Allow(name, write)
	}
	return nil
}

// allowUnnamed is allow for a name that the caller did not give, and must not learn.
func allowUnnamed(ctx context.Context, name string, write bool) error {
	if allow(ctx, name, write) != nil {
		return fault.Denied.Errorf("the id or the stage belongs to a dataset that these credentials may not use")
	}
	return nil
}

// allowDropped checks the name that a dataset had when it was dropped.
func (s *Store) allowDropped(ctx context.Context, id ID) error {
	if ctx.Value(rightsKey{}) == nil {
		return nil
	}
	pasts, err := s.pastOf(ctx, id)
	if err != nil || len(pasts) == 0 {
		return err
	}
	return allowUnnamed(ctx, pasts[len(pasts)-1].value.Name, false)
}
