package arrays

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
	"github.com/flightd/flightd/transform"
)

// mergesHere reports whether patches are merged in this process, and so can stay in memory.
func (e *Engine) mergesHere() bool { return e.Store.Slots() == 1 && e.Tasks.Local(0) }

// mergeBySlot lays the patches of a change over base, and returns the chunks that result.
func (e *Engine) mergeBySlot(ctx context.Context, tx *store.Tx, base *pinnedArray, c array.Change) ([]array.Change, error) {
	if len(c.Patches) == 0 {
		return nil, nil
	}
	groups := e.Tasks.Groups()
	merged := make([]array.Change, len(groups))
	return merged, work.Parallel(ctx, len(groups), len(groups), func(ctx context.Context, i int) error {
		mine := c.PatchesOf(func(chunk int64) bool { return slices.Contains(groups[i], c.Spec.Grid.Place(chunk, e.Store.Slots())) })
		if len(mine.Patches) == 0 {
			return nil
		}
		a := mergeArgs{Tx: tx.ID(), Change: mine, base: base}
		if base != nil {
			a.Base, a.Layout = new(engine.Pinned(base.Snapshot)), base.spec.Layout()
		}
		r, err := e.merge.Read(ctx, groups[i][0], a, task.Discard)
		merged[i] = r.Merged
		return err
	})
}

type mergeArgs struct {
	Tx     store.ID
	Base   *protocol.Dataset `json:",omitzero"`
	Layout int               `json:",omitzero"` // of Base
	Change array.Change

	base *pinnedArray // saves opening Base, on the node that has it open
}

type mergeResult struct{ Merged array.Change }

// mergePatches lays patches over chunks on the node that has the chunks. Like a
// computation it goes to one owner: the files that it writes are then replicated, and
// those of a failed attempt are never referred to.
func (e *Engine) mergePatches(ctx context.Context, a mergeArgs, _ task.Emit) (r mergeResult, err error) {
	base := a.base
	if base == nil && a.Base != nil {
		if base, err = e.openArray(ctx, *a.Base); err != nil {
			return r, err
		}
		defer base.Release()
		base = base.layout(a.Layout)
	}
	heap, release := e.buffer(draftBytes + readCacheBytes)
	defer release()
	var source transform.Source
	if base != nil {
		s := e.newArraySource(base, heap/3)
		defer s.close()
		source = s
	}
	merged, err := e.writeChunks(ctx, a.Tx, a.Change.Spec, heap*2/3, func(w *array.Writer) error {
		return array.Merge(ctx, a.Change, source, w)
	})
	if err != nil {
		return r, err
	}
	return mergeResult{*merged}, nil
}

// writeChunks lets a task write for a transaction that is open on any node.
func (e *Engine) writeChunks(ctx context.Context, id store.ID, spec array.Spec, heap int64, write func(*array.Writer) error) (*array.Change, error) {
	tx := e.Store.Join(id)
	defer tx.Close()
	w := array.NewWriter(e.Store, tx, spec, heap)
	defer w.Close()
	if err := write(w); err != nil {
		return nil, err
	}
	change, err := w.Finish(true)
	if err != nil {
		return nil, err
	}
	return &change, tx.Publish(ctx)
}
