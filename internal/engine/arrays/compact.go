package arrays

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
)

// errReshaped stops a compaction whose chunks have been given other numbers meanwhile.
var errReshaped = errors.New("the array was replaced or reshaped")

// tidyArray has the live chunks of wasteful segments moved, so that the sweep can
// unlink those.
func (e *Engine) tidyArray(name string, id store.ID) {
	e.Chores.Request("compact array "+id.String(), func(ctx context.Context) error {
		err := e.compact(ctx, protocol.Dataset{Name: name, ID: id.String()}, array.Wasteful)
		// The name has gone to another kind, or whatever changed it has asked for another round.
		if errors.Is(err, fault.Invalid) || errors.Is(err, errReshaped) {
			return nil
		}
		return err
	})
}

// Purge implements engine.Purger. It rewrites the segments that hold replaced chunks, and
// those that only other nodes could tell about.
func (e *Engine) Purge(ctx context.Context, name string) error {
	for {
		err := e.compact(ctx, protocol.Dataset{Name: name}, func(snap *store.Snapshot) map[store.File]bool {
			chosen := map[store.File]bool{}
			for u := range snap.Segments() {
				if !e.Tasks.Local(int(u.File.Slot)) || !e.allLive(ctx, u) {
					chosen[u.File] = true
				}
			}
			return chosen
		})
		if !errors.Is(err, errReshaped) {
			return err
		}
	}
}

func (e *Engine) allLive(ctx context.Context, u store.Usage) bool {
	s, err := e.Store.Segment(ctx, u.File)
	if err != nil {
		return false // and the rewrite will report it
	}
	defer s.Release()
	return s.Rows() == u.Parts
}

// compact moves the chunks of the chosen segments to new ones, under the same version.
func (e *Engine) compact(ctx context.Context, d protocol.Dataset, choose func(*store.Snapshot) map[store.File]bool) error {
	from, err := e.openArray(ctx, d)
	if err != nil {
		return err
	}
	defer from.Release()
	segments := choose(from.Snapshot)
	if len(segments) == 0 {
		return nil
	}
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	var moved []array.Change
	for k, spec := range from.spec.Layouts() {
		changes, err := e.mergeBySlot(ctx, tx, from.layout(k), array.Rewrite(from.Snapshot, spec, segments))
		if err != nil {
			return err
		}
		moved = append(moved, changes...)
	}
	u := engine.Guarded(d.Name, store.Array, store.Rearrange, protocol.Guard{})
	u.Edit = func(snap *store.Snapshot) (edit store.Edit, err error) {
		now, err := asArray(d.Name, snap)
		if err != nil {
			return edit, err
		}
		if now.ID != from.ID || !slices.Equal(now.spec.Grid.Shape(), from.spec.Grid.Shape()) ||
			!slices.EqualFunc(now.spec.Facts().Layouts, from.spec.Facts().Layouts, slices.Equal) {
			return edit, errReshaped
		}
		for _, m := range moved {
			m.StillCurrent(from.Snapshot, snap).AddTo(&edit)
		}
		return edit, nil
	}
	_, err = tx.Commit(ctx, u)
	return err
}
