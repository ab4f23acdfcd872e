package arrays

import (
	"context"
	"errors"
	"math"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/transform"
)

// Upload is the input of a write.
type Upload interface {
	engine.Input
	// RequireCommitMark makes the end of the input an error unless the commit mark precedes it.
	RequireCommitMark()
}

// Write writes a stream of pieces as one transaction.
func (e *Engine) Write(ctx context.Context, r protocol.ArrayWrite, in Upload) (protocol.PutResult, error) {
	to, err := e.writeTarget(ctx, r)
	if err != nil {
		return protocol.PutResult{}, err
	}
	if to.hasChunks && !to.stage {
		in.RequireCommitMark()
	}
	// A retry is recognised again at the commit, once its input has been taken.
	if _, err := to.check(ctx, e); err != nil {
		return protocol.PutResult{}, err
	}
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return protocol.PutResult{}, err
	}
	defer tx.Close()
	drafts, release := e.buffer(draftBytes)
	defer release()
	w := array.NewWriter(e.Store, tx, to.spec, drafts)
	defer w.Close()
	var pieces int64
	err = engine.EachBatch(in, func(batch *arrowipc.Batch) error {
		defer in.Recycle()
		return array.EachPiece(batch, to.spec, func(piece transform.Block) error {
			pieces++
			return errors.Join(ctx.Err(), w.Write(piece))
		})
	})
	if err != nil {
		return protocol.PutResult{}, about(r.Name, err)
	}
	change, err := w.Finish(to.stage || !e.mergesHere())
	if err != nil {
		return protocol.PutResult{}, about(r.Name, err)
	}
	change.Pieces = pieces
	return to.commit(ctx, e, tx, change)
}

// writeTarget returns the array that a write is for, as its commit will find it.
func (e *Engine) writeTarget(ctx context.Context, r protocol.ArrayWrite) (to arrayTarget, err error) {
	to = arrayTarget{Update: engine.Guarded(r.Name, store.Array, store.Modify, r.Guard), stage: r.Commit == protocol.CommitStage}
	switch {
	case r.Create != nil && r.Shape != nil || (r.Create != nil || r.Shape != nil) && !to.stage:
		return to, about(r.Name, fault.Invalid.Errorf(`a write takes one of create and shape, and only with "commit": "stage"`))
	case r.Create != nil:
		if _, err := e.Store.Check(ctx, store.Update{Name: r.Name, Kind: store.Array, Mode: store.Overwrite}); err != nil {
			return to, err
		}
		to.spec, err = array.NewSpec(*r.Create)
		return to, about(r.Name, err)
	}
	a, err := e.openArray(ctx, protocol.Dataset{Name: r.Name})
	if err != nil {
		return to, err
	}
	defer a.Release()
	_, to.hasChunks = a.Floor(math.MaxInt64)
	if to.id, to.spec = a.ID, a.spec; r.Shape != nil {
		to.spec, err = a.spec.Changed(protocol.ArrayChange{Shape: r.Shape})
	}
	return to, about(r.Name, err)
}

// arrayTarget is the array that takes a write or a result.
type arrayTarget struct {
	store.Update
	id    store.ID // if the mode is Modify
	spec  array.Spec
	stage bool
	// hasChunks is set if a write may replace stored cells.
	hasChunks bool
}

// check refuses early what the commit would, and finds a token's earlier result.
func (t arrayTarget) check(ctx context.Context, e *Engine) (*store.Result, error) {
	if !t.stage {
		return e.Store.Check(ctx, t.Update)
	}
	return nil, about(t.Name, engine.CheckStage(t.Update))
}

func (t arrayTarget) commit(ctx context.Context, e *Engine, tx *store.Tx, changes ...array.Change) (protocol.PutResult, error) {
	if t.stage {
		all, err := array.Combine(t.spec, changes...)
		if err != nil {
			return protocol.PutResult{}, err
		}
		edit, err := all.Stage(t.id)
		if err != nil {
			return protocol.PutResult{}, err
		}
		id, err := tx.Stage(ctx, t.Name, store.Array, edit)
		return protocol.PutResult{Rows: all.Pieces, Stage: id}, err
	}
	t.Edit = func(snap *store.Snapshot) (store.Edit, error) {
		if t.Mode != store.Modify {
			edit, err := e.editArray(ctx, tx, nil, &t.spec, changes)
			return edit, about(t.Name, err)
		}
		if snap == nil {
			return store.Edit{}, fault.NotFound.Errorf("array %q was dropped or renamed during the write; nothing was committed", t.Name)
		}
		if snap.ID != t.id {
			return store.Edit{}, fault.Conflict.Errorf("array %q changed from id %s to %s during the write; nothing was committed", t.Name, t.id, snap.ID)
		}
		base, err := asArray(t.Name, snap)
		if err != nil {
			return store.Edit{}, err
		}
		edit, err := e.editArray(ctx, tx, base, nil, changes)
		return edit, about(t.Name, err)
	}
	result, err := tx.Commit(ctx, t.Update)
	if err == nil {
		e.tidyArray(t.Name, result.ID)
	}
	return engine.PutResult(result), err
}
