package sketches

import (
	"context"
	"errors"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

// Write is a batch that has passed its checks, and no longer views its
// input. Run makes it durable. Writes of one kind commute, so they may overlap.
type Write struct {
	engine *Engine
	set    *sketchSet
	*changes
}

var spare = sync.Pool{New: func() any { return new(changes) }}

func spareChanges() *changes {
	c := spare.Get().(*changes)
	c.reset()
	return c
}

// recycle keeps c for reuse. With other nodes, a stream to one that failed might still be sending it.
func (e *Engine) recycle(c *changes) {
	if e.Tasks.Alone() {
		spare.Put(c)
	}
}

// Bytes returns about the memory that w holds.
func (w *Write) Bytes() int64 {
	return int64(8*w.keys.Len() + len(w.keys.Encoded.Values) + 4*len(w.coupons) + len(w.sketches.Values))
}

// Run returns once every owner has the batch. It may be called once.
func (w *Write) Run(ctx context.Context) error {
	if w.keys.Len() == 0 {
		return nil
	}
	defer w.engine.recycle(w.changes)
	return about(w.set.name, w.set.bySlot(ctx, &w.keys, w.writeShare))
}

func (w *Write) writeShare(ctx context.Context, share keyArgs, at positions) (err error) {
	switch e, slot := w.engine, share.Shard.Slot; {
	case len(w.coupons) > 0:
		args := addArgs{share, w.coupons}
		if at != nil {
			args.coupons = make([]hllcore.Coupon, len(at))
			for i, position := range at {
				args.coupons[i] = w.coupons[position]
			}
		}
		if e.Tasks.Alone() {
			return e.writeAdds(ctx, args)
		}
		err = e.groups.add(ctx, args)
	case w.sketches.Len() > 0:
		args := mergeArgs{share, w.sketches}
		if at != nil {
			args.stored = w.sketches.Pick(at)
		}
		_, err = e.merge.Write(ctx, slot, args)
	default:
		_, err = e.delete.Write(ctx, slot, share)
	}
	return err
}

// newWrite reads a batch. The first valid batch that has items gives the set its item type,
// which is committed before any of them is logged. A writer that loses that race reads its
// batch again, with the winner's type.
func (e *Engine) newWrite(ctx context.Context, name string, batch *arrowipc.Batch, read func(*changes, *sketchSet, *arrowipc.Batch) error) (*Write, error) {
	for {
		set, err := e.open(ctx, protocol.Dataset{Name: name})
		if err != nil {
			return nil, err
		}
		w := &Write{e, set, spareChanges()}
		err = read(w.changes, set, batch)
		if err == nil && set.ItemType == "" && w.itemType != "" && w.keys.Len() > 0 {
			err = e.recordItemType(ctx, set, w.itemType)
		}
		if !errors.Is(err, errSpecChanged) {
			return w, about(name, err)
		}
	}
}

// Check fails unless a sketch set has the name.
func (e *Engine) Check(ctx context.Context, name string) error {
	_, err := e.open(ctx, protocol.Dataset{Name: name})
	return err
}

// PrepareAdd checks and hashes a batch of hll.add.
func (e *Engine) PrepareAdd(ctx context.Context, name string, batch *arrowipc.Batch) (*Write, error) {
	return e.newWrite(ctx, name, batch, (*changes).readItems)
}

// PrepareMerge checks and converts a batch of hll.merge.
func (e *Engine) PrepareMerge(ctx context.Context, r protocol.MergeSketches, batch *arrowipc.Batch) (*Write, error) {
	return e.newWrite(ctx, r.Name, batch, func(c *changes, set *sketchSet, batch *arrowipc.Batch) error {
		return c.readSketches(set, batch, sketch.ItemType(r.ItemType))
	})
}

// PrepareDelete checks a batch of hll.delete.
func (e *Engine) PrepareDelete(ctx context.Context, name string, batch *arrowipc.Batch) (*Write, error) {
	return e.newWrite(ctx, name, batch, (*changes).readKeys)
}

func (e *Engine) deleteFromShard(ctx context.Context, a keyArgs, _ task.Emit) (task.None, error) {
	return task.None{}, e.use(ctx, a.shardArgs, func(s *sketch.Shard) error { return s.Delete(ctx, a.split()) })
}

type addArgs struct {
	keyArgs
	coupons []hllcore.Coupon
}

func (a *addArgs) Pack() *arrowipc.Batch {
	coupons := arrowipc.Numbers(arrow.GetData[uint32](arrow.GetBytes(a.coupons)))
	return withKeys(&a.keys, []*arrowipc.Field{arrowipc.NumberField[uint32]("coupon")}, coupons)
}

func (a *addArgs) Unpack(b *arrowipc.Batch) {
	a.keyArgs.Unpack(b)
	a.coupons = arrow.GetData[hllcore.Coupon](b.Columns[1].Raw())
}

func (e *Engine) writeAdds(ctx context.Context, a addArgs) error {
	_, err := e.add.Write(ctx, a.Shard.Slot, a)
	return err
}

func (e *Engine) addToShard(ctx context.Context, a addArgs, _ task.Emit) (task.None, error) {
	return task.None{}, e.use(ctx, a.shardArgs, func(s *sketch.Shard) error { return s.Add(ctx, a.split(), a.coupons) })
}

type mergeArgs struct {
	keyArgs
	stored sketch.Blobs
}

func (a *mergeArgs) Pack() *arrowipc.Batch {
	return withKeys(&a.keys, unionSchema.Fields, a.stored.Array())
}

func (a *mergeArgs) Unpack(b *arrowipc.Batch) {
	a.keyArgs.Unpack(b)
	a.stored = sketch.BlobsOf(b.Columns[1])
}

func (e *Engine) mergeIntoShard(ctx context.Context, a mergeArgs, _ task.Emit) (task.None, error) {
	return task.None{}, e.use(ctx, a.shardArgs, func(s *sketch.Shard) error { return s.Merge(ctx, a.split(), a.stored) })
}
