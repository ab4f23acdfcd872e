// Package sketches carries out the operations on sketch sets.
package sketches

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

// Engine serves sketch sets.
type Engine struct {
	*engine.Engine
	shards *sketch.Shards
	local  *store.Store
	groups addGroups

	add           *task.Task[addArgs, task.None]
	merge         *task.Task[mergeArgs, task.None]
	delete        *task.Task[keyArgs, task.None]
	numbers       *task.Task[numbersArgs, task.None]
	union         *task.Task[unionArgs, task.None]
	sizes         *task.Task[shardArgs, sizesResult]
	pin           *task.Task[pinArgs, pinResult]
	scan, scanNow *task.Task[scanArgs, task.None]
	rollup        *task.Task[rollupArgs, task.None]
	purge         *task.Task[purgeArgs, task.None]
	backup        *task.Task[backupArgs, []catalog.Record]
	export        *task.Task[shardArgs, task.None]
}

// New adds sketch sets to an engine. local holds this node's shards, and is the
// engine's store unless that is shared.
func New(core *engine.Engine, local *store.Store, opts sketch.Options) *Engine {
	opts.Logger = core.Log
	e := &Engine{Engine: core, local: local, shards: sketch.Open(core.Store, local, opts)}
	own, now := task.Traits{OwnState: true}, task.Traits{OwnState: true, Unrepeatable: true}
	e.add = e.Tasks.Define("hll.add", own, e.addToShard)
	e.groups = addGroups{write: e.writeAdds, open: map[sketch.Ref]*addGroup{}}
	e.merge = e.Tasks.Define("hll.merge", own, e.mergeIntoShard)
	e.delete = e.Tasks.Define("hll.delete", own, e.deleteFromShard)
	e.numbers = e.Tasks.Define("hll.numbers", own, e.shardNumbers)
	e.union = e.Tasks.Define("hll.union", own, e.shardUnions)
	e.sizes = e.Tasks.Define("hll.sizes", own, e.shardSizes)
	e.pin = e.Tasks.Define("hll.pin", own, e.pinShard)
	e.scan = e.Tasks.Define("hll.scan", own, e.scanShard)
	e.scanNow = e.Tasks.Define("hll.scan.now", now, e.scanShard)
	e.rollup = e.Tasks.Define("hll.rollup", task.Traits{OwnState: true, Unrepeatable: true, HoldsMemory: true}, e.rollUpShard)
	e.purge = e.Tasks.Define("hll.purge", own, e.purgeShard)
	e.export = e.Tasks.Define("hll.export", own, e.exportShard)
	e.backup = e.Tasks.Define("hll.backup", task.Traits{OwnState: true, Unrepeatable: true}, e.backupShards)
	core.Kinds[store.Sketches] = e
	return e
}

// Close closes the shards. No request may be running.
func (e *Engine) Close() error { return e.shards.Close() }

// shardArgs is the part that the arguments of every task on a shard have.
type shardArgs struct{ Shard sketch.Ref }

func (e *Engine) use(ctx context.Context, a shardArgs, do func(*sketch.Shard) error) error {
	shard, err := e.shards.Get(ctx, a.Shard)
	if err != nil {
		return err
	}
	defer shard.Release()
	return do(shard)
}

// sketchSet is what a request needs to find a set's shards. It pins nothing:
// a task on a set that has gone since is fault.NotFound.
type sketchSet struct {
	sketch.Spec
	name string
	id   store.ID
	// stage is set while an import writes the set.
	stage string
}

func sketchSetOf(snap *store.Snapshot) (*sketchSet, error) {
	spec, err := sketch.SpecOf(snap)
	return &sketchSet{Spec: spec, name: snap.Name, id: snap.ID}, err
}

func (e *Engine) open(ctx context.Context, d protocol.Dataset) (*sketchSet, error) {
	snap, err := e.Open(ctx, d, store.Sketches)
	if err != nil {
		return nil, err
	}
	defer snap.Release()
	return sketchSetOf(snap)
}

// sketchReader follows a name through the batches of one call.
type sketchReader struct {
	engine *Engine
	name   string
	// set was parsed from spec, which would take longer than a small lookup.
	set  *sketchSet
	spec []byte
}

// read runs read on the set that has the name now, and again if that set is
// replaced meanwhile.
func (r *sketchReader) read(ctx context.Context, read func(*sketchSet) error) error {
	var last store.ID
	var failure error
	for {
		if err := r.refresh(ctx); err != nil {
			return err
		} else if r.set.Contents == last {
			return failure
		}
		if failure, last = about(r.name, read(r.set)), r.set.Contents; !errors.Is(failure, fault.NotFound) {
			return failure
		}
	}
}

func (r *sketchReader) refresh(ctx context.Context) error {
	snap, err := r.engine.Open(ctx, protocol.Dataset{Name: r.name}, store.Sketches)
	if err != nil {
		return err
	}
	defer snap.Release()
	if r.set != nil && r.set.id == snap.ID && bytes.Equal(r.spec, snap.Spec) {
		return nil
	}
	set, err := sketchSetOf(snap)
	if err == nil {
		r.set, r.spec = set, bytes.Clone(snap.Spec)
	}
	return err
}

func about(name string, err error) error { return engine.Named("sketch set", name, err) }

func (s *sketchSet) shard(slot int) shardArgs {
	return shardArgs{sketch.Ref{Name: s.name, Set: s.id, Stage: s.stage, Contents: s.Contents, Slot: slot}}
}

// Create creates an empty sketch set.
func (e *Engine) Create(ctx context.Context, r protocol.CreateSketches) (protocol.Description, error) {
	lgK := hllcore.DefaultLgK
	if r.LgK != nil {
		lgK = *r.LgK
	}
	spec, err := sketch.NewSpec(lgK, r.KeyColumns, r.Bounds, e.Store.Slots())
	spec.ItemType = sketch.ItemType(r.ItemType)
	if err = cmp.Or(err, spec.ItemType.Validate()); err != nil {
		return protocol.Description{}, about(r.Name, err)
	}
	result, err := e.Store.Apply(ctx, store.Update{
		Name: r.Name, Kind: store.Sketches, Mode: store.CreateMode(r.Overwrite), Token: r.Token,
		Edit: func(*store.Snapshot) (store.Edit, error) { return spec.Edit() },
	})
	return protocol.Description{
		Name: r.Name, Kind: string(store.Sketches), ID: result.ID.String(), Version: result.Version, SketchFacts: factsOf(spec),
	}, err
}

func factsOf(spec sketch.Spec) *protocol.SketchFacts {
	return &protocol.SketchFacts{
		LgK: spec.LgK, ItemType: string(spec.ItemType), KeyColumns: spec.KeyColumns, Bounds: spec.Bounds, Graph: spec.Graph,
		Partitions: make([]protocol.PartitionSize, spec.Partitions),
	}
}

// Describe implements engine.Kind.
func (e *Engine) Describe(ctx context.Context, snap *store.Snapshot, d *protocol.Description) error {
	set, err := sketchSetOf(snap)
	if err != nil {
		return err
	}
	slots := set.UsedSlots()
	shards := make([]sizesResult, len(slots))
	err = work.Parallel(ctx, len(slots), len(slots), func(ctx context.Context, i int) (err error) {
		shards[i], err = e.sizes.Read(ctx, slots[i], set.shard(slots[i]), task.Discard)
		return err
	})
	if err != nil {
		return about(set.name, err)
	}
	d.SketchFacts, d.Bytes = factsOf(set.Spec), 0
	for p := range set.Partitions {
		size := shards[p%len(slots)].Sizes[p]
		d.Partitions[p] = protocol.PartitionSize{Keys: size.Keys, Bytes: size.Bytes}
		d.Keys, d.Bytes, d.MaxEstimate = d.Keys+size.Keys, d.Bytes+size.Bytes, max(d.MaxEstimate, size.Greatest)
	}
	return nil
}

// Checkpoint moves what this node's open logs hold to segments, and
// compacts those.
func (e *Engine) Checkpoint(ctx context.Context) error { return e.shards.Checkpoint(ctx) }
