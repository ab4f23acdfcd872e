// Package arrays carries out the operations on chunked arrays.
package arrays

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// draftBytes is the heap that one write may use for chunks it has yet to cover.
const draftBytes = 32 << 20

// Engine serves arrays.
type Engine struct {
	*engine.Engine
	funcs []transform.Func
	// combining is the heap for adding up the partial results of other nodes. It is apart
	// from Memory, because its holders wait for tasks that reserve.
	combining *semaphore.Weighted
	// buffers is the heap for the chunks of writes and reads, which wait for no memory.
	buffers *semaphore.Weighted

	compute, read *task.Task[computeArgs, computed]
	merge         *task.Task[mergeArgs, mergeResult]
	fetch         *task.Task[fetchArgs, task.None]
}

// New adds arrays to an engine. funcs are the host's own functions.
func New(core *engine.Engine, funcs []transform.Func) *Engine {
	e := &Engine{Engine: core, funcs: funcs, combining: semaphore.NewWeighted(core.Memory.Limit / 4), buffers: semaphore.NewWeighted(core.Memory.Limit / 4)}
	e.compute = e.Tasks.Define("array.evaluate", task.Traits{HoldsMemory: true}, e.computePart)
	e.read = e.Tasks.Define("array.select", task.Traits{}, e.computePart)
	e.merge = e.Tasks.Define("array.merge", task.Traits{}, e.mergePatches)
	e.fetch = e.Tasks.Define("array.fetch", task.Traits{}, e.fetchCells)
	core.Kinds[store.Array] = e
	return e
}

// buffer returns the heap that a write or a read may use for chunks: what it wants if
// that is free, and otherwise a little. The rest of its chunks go to scratch files.
func (e *Engine) buffer(want int64) (bytes int64, release func()) {
	const little = 256 << 10
	if !e.buffers.TryAcquire(want) {
		return min(want, little), func() {}
	}
	return want, func() { e.buffers.Release(want) }
}

// Describe implements engine.Kind.
func (e *Engine) Describe(_ context.Context, snap *store.Snapshot, d *protocol.Description) error {
	spec, err := array.SpecOf(snap)
	if err == nil {
		d.ArrayFacts = new(spec.Facts())
	}
	return err
}

// about names the array in an error, and gives the errors of the public packages
// their class.
func about(name string, err error) error { return engine.Named("array", name, classified(err)) }

func classified(err error) error {
	if errors.Is(err, layout.ErrGeometry) || errors.Is(err, transform.ErrInvalid) {
		return fault.Invalid.Wrap(err)
	}
	return err
}

// pinnedArray is one version of an array, or one of that version's layouts.
type pinnedArray struct {
	*store.Snapshot
	spec array.Spec
}

func (a *pinnedArray) layout(k int) *pinnedArray {
	return &pinnedArray{a.Snapshot, a.spec.Layouts()[k]}
}

func (e *Engine) openArray(ctx context.Context, d protocol.Dataset) (*pinnedArray, error) {
	snap, err := e.Open(ctx, d, store.Array)
	if err != nil {
		return nil, err
	}
	a, err := asArray(d.Name, snap)
	if err != nil {
		snap.Release()
	}
	return a, err
}

// asArray reads the spec of snap, which is nil if the array is missing.
func asArray(name string, snap *store.Snapshot) (*pinnedArray, error) {
	if snap == nil {
		return nil, store.Missing(name)
	}
	spec, err := array.SpecOf(snap)
	return &pinnedArray{snap, spec}, err
}

// Create creates an array with no written cells.
func (e *Engine) Create(ctx context.Context, r protocol.ArrayCreate) (protocol.Description, error) {
	spec, err := array.NewSpec(r.ArrayFacts)
	if err != nil {
		return protocol.Description{}, about(r.Name, err)
	}
	u := engine.Guarded(r.Name, store.Array, store.CreateMode(r.Overwrite), protocol.Guard{Token: r.Token})
	u.Edit = func(*store.Snapshot) (edit store.Edit, err error) {
		edit.Spec, err = spec.MarshalJSON()
		return edit, err
	}
	result, err := e.Store.Apply(ctx, u)
	return protocol.Description{
		Name: r.Name, Kind: string(store.Array), ID: result.ID.String(), Version: result.Version, ArrayFacts: new(spec.Facts()),
	}, err
}

// Update replaces an array's dimension names or attributes.
func (e *Engine) Update(ctx context.Context, r protocol.ArrayUpdate) (protocol.Description, error) {
	return e.alter(ctx, r.Name, r.Guard, func(old array.Spec) (array.Spec, error) {
		return old.Changed(protocol.ArrayChange{Dims: r.Dims, Attrs: r.Attrs})
	})
}

// Resize gives an array another shape of the same rank.
func (e *Engine) Resize(ctx context.Context, r protocol.ArrayResize) (protocol.Description, error) {
	return e.alter(ctx, r.Name, r.Guard, func(old array.Spec) (array.Spec, error) {
		return old.Changed(protocol.ArrayChange{Shape: append([]int64{}, r.Shape...)})
	})
}

// SetLayouts has an array keep further copies of its cells in just the given chunks.
func (e *Engine) SetLayouts(ctx context.Context, r protocol.ArrayLayouts) (protocol.Description, error) {
	return e.alter(ctx, r.Name, r.Guard, func(old array.Spec) (array.Spec, error) {
		if r.Chunks == nil {
			return old, fault.Invalid.Errorf("array.layouts needs chunks, a list of chunk shapes; [] removes every layout")
		}
		facts := old.Facts()
		facts.Layouts = r.Chunks
		return array.NewSpec(facts)
	})
}

func (e *Engine) alter(ctx context.Context, name string, g protocol.Guard, change func(array.Spec) (array.Spec, error)) (protocol.Description, error) {
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return protocol.Description{}, err
	}
	defer tx.Close()
	u := engine.Guarded(name, store.Array, store.Modify, g)
	u.Edit = func(snap *store.Snapshot) (store.Edit, error) {
		base, err := asArray(name, snap)
		if err != nil {
			return store.Edit{}, err
		}
		spec, err := change(base.spec)
		if err != nil {
			return store.Edit{}, about(name, err)
		}
		edit, err := e.editArray(ctx, tx, base, &spec, nil)
		return edit, about(name, err)
	}
	result, err := tx.Commit(ctx, u)
	if err != nil {
		return protocol.Description{}, err
	}
	e.tidyArray(name, result.ID)
	// Asking for a version puts off the return of its space, so the newest comes first.
	d := protocol.Dataset{Name: name, ID: result.ID.String()}
	newest, err := e.Engine.Describe(ctx, d)
	if err != nil || newest.Version != result.Version {
		d.Version = &result.Version
		if made, err := e.Engine.Describe(ctx, d); !errors.Is(err, fault.NotFound) {
			return made, err
		}
	}
	return newest, err
}
