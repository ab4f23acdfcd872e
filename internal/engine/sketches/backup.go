package sketches

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

// backupArgs asks for the shards of one slot.
type backupArgs struct {
	Shards []sketch.Ref
	Have   []store.File
}

// BackupOwnState implements engine.OwnStateKind. Each slot is as one of its owners had it
// at some moment after the instant.
func (e *Engine) BackupOwnState(ctx context.Context, at *store.Instant, have []store.File, emit task.Emit) (records []catalog.Record, err error) {
	bySlot := make([]backupArgs, e.Store.Slots())
	untyped := map[store.ID]bool{}
	err = at.Each(ctx, store.Sketches, func(snap *store.Snapshot) error {
		set, err := sketchSetOf(snap)
		if err != nil {
			return err
		}
		if set.ItemType == "" {
			untyped[set.Contents] = true
		}
		for _, slot := range set.UsedSlots() {
			bySlot[slot].Shards = append(bySlot[slot].Shards, set.shard(slot).Shard)
		}
		return nil
	})
	for slot := 0; slot < len(bySlot) && err == nil; slot++ {
		if args := bySlot[slot]; args.Shards != nil {
			args.Have = slices.DeleteFunc(slices.Clone(have), func(f store.File) bool { return int(f.Slot) != slot })
			var own []catalog.Record
			own, err = e.backup.Read(ctx, slot, args, emit)
			records = append(records, own...)
		}
	}
	if err != nil {
		return nil, err
	}
	return records, e.checkStillUntyped(ctx, untyped)
}

// checkStillUntyped fails if one of some sets, by contents id, has been given an item type.
// Its shards may then have items whose type is missing from the catalog in the backup.
func (e *Engine) checkStillUntyped(ctx context.Context, untyped map[store.ID]bool) error {
	if len(untyped) == 0 {
		return nil
	}
	return e.Store.EachNewest(ctx, store.Sketches, func(snap *store.Snapshot) error {
		set, err := sketchSetOf(snap)
		if err == nil && untyped[set.Contents] && set.ItemType != "" {
			return fault.Unavailable.Errorf("sketch set %q got its item_type during the backup; run the backup again", set.name)
		}
		return err
	})
}

func (e *Engine) backupShards(ctx context.Context, a backupArgs, emit task.Emit) ([]catalog.Record, error) {
	at, err := e.shards.Fix(ctx, a.Shards)
	if err != nil {
		return nil, err
	}
	defer at.Release()
	// A set that still exists has not lost its shards to the sweep.
	for _, ref := range a.Shards {
		if err := e.VerifyShard(ctx, ref); errors.Is(err, fault.NotFound) {
			return nil, fault.Unavailable.Errorf("sketch set %q was dropped or overwritten as the backup began; run it again", ref.Name)
		} else if err != nil {
			return nil, err
		}
	}
	return at.Records(), engine.EmitInstant(ctx, at, a.Have, emit, func(f store.File) error { return engine.EmitSegment(e.local, f, emit) })
}
