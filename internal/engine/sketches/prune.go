package sketches

import (
	"context"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

const (
	// pruneBytes of keys are deleted with one write.
	pruneBytes = 2 << 20
	// pruneSlots are pruned at a time.
	pruneSlots = 4
)

// Prune deletes the keys that match a condition, and gives their space back. The
// keys come from one owner's scan and go as ordinary deletes, so all owners agree.
func (e *Engine) Prune(ctx context.Context, r protocol.PruneSketches) (protocol.Pruned, error) {
	set, err := e.open(ctx, protocol.Dataset{Name: r.Name})
	if err != nil {
		return protocol.Pruned{}, err
	}
	if r.Where == "" {
		return protocol.Pruned{}, about(r.Name, fault.Invalid.Errorf(`where is required; "true" matches every key`))
	}
	var pruned atomic.Int64
	slots := set.UsedSlots()
	err = work.Parallel(ctx, len(slots), pruneSlots, func(ctx context.Context, i int) error {
		keys, err := e.pruneSlot(ctx, set, slots[i], r.Condition)
		pruned.Add(int64(keys))
		return err
	})
	return protocol.Pruned{Keys: pruned.Load()}, about(r.Name, err)
}

func (e *Engine) pruneSlot(ctx context.Context, set *sketchSet, slot int, condition protocol.Condition) (pruned int, err error) {
	shard := set.shard(slot)
	var keys sketch.Keys
	remove := func() (err error) {
		if keys.Len() > 0 {
			_, err = e.delete.Write(ctx, slot, keyArgs{shardArgs: shard, keys: keys})
		}
		pruned, keys = pruned+keys.Len(), sketch.Keys{}
		return err
	}
	scan := scanArgs{shardArgs: shard, Condition: condition, Keys: sketch.AllKeys, KeyColumns: set.KeyColumns}
	_, err = e.scanTask(scan).Read(ctx, slot, scan, func(b *arrowipc.Batch) error {
		if err := set.appendKeys(&keys, b); err != nil || 8*keys.Len()+len(keys.Encoded.Values) < pruneBytes {
			return err
		}
		return remove()
	})
	if err == nil {
		err = remove()
	}
	if err != nil || pruned == 0 {
		return pruned, err
	}
	// The keys are gone even if this fails, as on a full disk. Compaction will do it.
	if err := e.purgeSlot(ctx, shard); err != nil && ctx.Err() == nil {
		e.Log.Warn("the space of pruned sketches will come back later", "set", set.name, "error", err)
	}
	return pruned, nil
}

func (e *Engine) purgeSlot(ctx context.Context, shard shardArgs) (err error) {
	// A write holds up the slot's other writes, so in it every owner only begins.
	if !e.Tasks.Alone() {
		if _, err := e.purge.Write(ctx, shard.Shard.Slot, purgeArgs{shard, false}); err != nil {
			return err
		}
	}
	_, err = e.purge.Read(ctx, shard.Shard.Slot, purgeArgs{shard, true}, task.Discard)
	return err
}

type purgeArgs struct {
	shardArgs
	Wait bool
}

func (e *Engine) purgeShard(ctx context.Context, a purgeArgs, _ task.Emit) (task.None, error) {
	return task.None{}, e.use(ctx, a.shardArgs, func(s *sketch.Shard) error { return s.Purge(ctx, a.Wait) })
}
