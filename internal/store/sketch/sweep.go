package sketch

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// sweep removes the shards of sets that were dropped or overwritten.
func (all *Shards) sweep(ctx context.Context) error {
	if all.ctx.Err() != nil {
		return nil
	}
	// The order matters. Shards are made after their set, so the set of one that
	// was listed first is either among the sets or gone for good.
	hidden, err := all.local.ListHidden(ctx, datasetPrefix)
	if err != nil {
		return err
	}
	logs, err := all.local.Dir().List()
	if err != nil {
		return err
	}
	logs = slices.DeleteFunc(logs, func(name string) bool { return !strings.Contains(name, logSuffix) })
	dead := map[store.ID]bool{}
	note := func(name string) {
		if contents, ok := contentsOf(name); ok {
			dead[contents] = true
		}
	}
	for _, ref := range hidden {
		note(ref.Name)
	}
	for _, name := range logs {
		note(name)
	}
	all.mu.Lock()
	for id := range all.open {
		dead[id.contents] = true
	}
	all.mu.Unlock()
	if err := all.spareLive(ctx, dead); err != nil || len(dead) == 0 {
		return err
	}

	if err := all.sets.SaveCatalog(ctx); err != nil {
		return err
	}
	err = all.closeIf(func(s *Shard) bool { return dead[s.id.contents] })
	all.mu.Lock()
	for id := range all.open {
		delete(dead, id.contents) // a last batch or checkpoint is under way
	}
	all.mu.Unlock()
	for _, ref := range hidden {
		if contents, _ := contentsOf(ref.Name); dead[contents] {
			_, failure := all.local.Apply(ctx, store.Update{Name: ref.Name, Hidden: true, Mode: store.Drop})
			err = errors.Join(err, failure)
		}
	}
	for _, name := range logs {
		if contents, _ := contentsOf(name); dead[contents] {
			if failure := all.local.Dir().Remove(name); !errors.Is(failure, fault.NotFound) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// spareLive removes from dead the contents of every set that exists. It fails
// if a set cannot be read, since any contents could be that set's.
func (all *Shards) spareLive(ctx context.Context, dead map[store.ID]bool) error {
	if len(dead) == 0 {
		return nil
	}
	// Stages come first, since an import commits its set before it drops the stage.
	err := all.sets.EachStage(ctx, store.Sketches, func(_ string, set *store.Snapshot) error {
		spec, err := SpecOf(set)
		delete(dead, spec.Contents)
		return err
	})
	if err != nil {
		return err
	}
	refs, err := all.sets.List(ctx)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		if ref.Kind != store.Sketches {
			continue
		}
		set, err := all.sets.Open(ctx, ref) // by ID, so a rename does not hide it
		if errors.Is(err, fault.NotFound) {
			clear(dead) // it has just been dropped, which brings another sweep
			return nil
		} else if err != nil {
			return err
		}
		spec, err := SpecOf(set)
		set.Release()
		if err != nil {
			return err
		}
		delete(dead, spec.Contents)
	}
	return nil
}
