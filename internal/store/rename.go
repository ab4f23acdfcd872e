package store

import (
	"cmp"
	"context"

	"github.com/flightd/flightd/internal/catalog"
)

// Rename gives a dataset another name. With overwrite, it drops a dataset of
// the same kind that has that name, in the same commit; one that has tags only with force.
func (s *Store) Rename(ctx context.Context, from, to string, overwrite, force bool) error {
	if err := cmp.Or(allow(ctx, from, true), allow(ctx, to, true)); err != nil {
		return err
	}
	defer s.wake()
	return s.change(ctx, []string{namePrefix + from, namePrefix + to}, func() error { return s.rename(ctx, from, to, overwrite, force) })
}

func (s *Store) rename(ctx context.Context, from, to string, overwrite, force bool) error {
	source, moved, err := s.get(ctx, from, false)
	if err != nil {
		return err
	}
	target, replaced, err := s.get(ctx, to, false)
	if err != nil {
		return err
	}
	changes := []catalog.Change{source.Delete(), target.Put(source.Value)}
	switch {
	case moved == nil:
		return Missing(from)
	case replaced != nil && !overwrite:
		return taken(to)
	case from == to:
		return nil
	case replaced != nil:
		if err := checkKind(to, replaced.Kind, moved.Kind); err != nil {
			return err
		}
		if err := s.checkUntagged(ctx, to, replaced, force); err != nil {
			return err
		}
		changes = append(changes, s.dropped(to, replaced))
	}
	return s.catalog.Swap(ctx, changes...)
}
