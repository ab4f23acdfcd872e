package sketches

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

func (e *Engine) exportShard(ctx context.Context, a shardArgs, emit task.Emit) (task.None, error) {
	return task.None{}, e.use(ctx, a, func(s *sketch.Shard) error { return s.Export(ctx, emit) })
}

// Source runs a task on a node that has a slot.
type Source func(task.Call, task.Emit) error

// AdoptSlot replaces what this node keeps for itself of a slot with another node's
// copy. The slot's writes must wait meanwhile.
func (e *Engine) AdoptSlot(ctx context.Context, slot int, sources []Source) error {
	return e.eachShard(ctx, slot, func(ref sketch.Ref, logs sketch.Logs) error { return e.adopt(ctx, ref, logs, sources) })
}

// AdoptShard is AdoptSlot for one set.
func (e *Engine) AdoptShard(ctx context.Context, ref sketch.Ref, sources []Source) error {
	logs, err := e.shards.Logs()
	if err != nil {
		return err
	}
	return e.adopt(ctx, ref, logs, sources)
}

// adopt copies a shard from the first source that can give it whole.
func (e *Engine) adopt(ctx context.Context, ref sketch.Ref, logs sketch.Logs, sources []Source) (err error) {
	if len(sources) == 0 {
		return fault.Unavailable.Errorf("no other node has slot %d of sketch set %q", ref.Slot, ref.Name)
	}
	for _, run := range sources {
		failure := e.shards.Import(ctx, ref, logs, func(emit func(*arrowipc.Batch) error) error {
			return run(e.export.Bind(shardArgs{ref}), emit)
		})
		// A set that was dropped or overwritten since has nothing to keep.
		if failure == nil || errors.Is(failure, fault.NotFound) {
			return nil
		}
		err = errors.Join(err, about(ref.Name, failure))
	}
	return err
}

// KeptSlots lists the slots of which this node keeps any sketches.
func (e *Engine) KeptSlots(ctx context.Context) ([]int, error) { return e.shards.Slots(ctx) }

// DiscardSlot removes what this node keeps for itself of a slot that it has left.
func (e *Engine) DiscardSlot(ctx context.Context, slot int) error {
	return e.eachShard(ctx, slot, func(ref sketch.Ref, logs sketch.Logs) error { return e.shards.Discard(ctx, ref, logs) })
}

// VerifyShard reads all of this node's copy of a shard.
func (e *Engine) VerifyShard(ctx context.Context, ref sketch.Ref) error {
	return about(ref.Name, e.shards.Verify(ctx, ref))
}

func (e *Engine) eachShard(ctx context.Context, slot int, do func(sketch.Ref, sketch.Logs) error) error {
	shards, err := e.ShardsOf(ctx, slot)
	if err != nil || len(shards) == 0 {
		return err
	}
	logs, err := e.shards.Logs()
	for i := 0; i < len(shards) && err == nil; i++ {
		err = do(shards[i], logs)
	}
	return err
}

// ShardsOf returns the shards that the sets have in some slots. Along with an error, it
// returns those of the sets that could be read.
func (e *Engine) ShardsOf(ctx context.Context, slots ...int) (shards []sketch.Ref, err error) {
	addShards := func(stage string, snap *store.Snapshot) error {
		set, err := sketchSetOf(snap)
		if err != nil {
			return err
		}
		set.stage = stage
		for _, slot := range set.UsedSlots() {
			if slices.Contains(slots, slot) {
				shards = append(shards, set.shard(slot).Shard)
			}
		}
		return nil
	}
	// Stages come first, since an import commits its set before it drops the stage.
	stagesErr := e.Store.EachStage(ctx, store.Sketches, addShards)
	err = e.Store.EachNewest(ctx, store.Sketches, func(snap *store.Snapshot) error { return addShards("", snap) })
	return shards, errors.Join(stagesErr, err)
}
