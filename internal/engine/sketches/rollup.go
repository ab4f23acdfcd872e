package sketches

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

const (
	// A roll-up joins partial unions in totalsBytes, or in clusterTotalsBytes. What
	// does not fit goes to disk.
	totalsBytes, clusterTotalsBytes = 64 << 20, 8 << 20
	// rollupSlots are rolled up at a time.
	rollupSlots = 16
)

// Rollup is a valid hll.rollup.
type Rollup struct {
	Schema *arrowipc.Schema

	engine *Engine
	set    *sketchSet
	args   rollupArgs
}

type rollupArgs struct {
	shardArgs
	protocol.Condition
	sketch.Rollup
	Partitions int // the most that a slot has
}

// NewRollup checks a request against the set that it names.
func (e *Engine) NewRollup(snap *store.Snapshot, r protocol.RollupSketches) (*Rollup, error) {
	set, err := sketchSetOf(snap)
	if err != nil {
		return nil, err
	}
	by, err := set.positionsOf(r.By)
	if err == nil && r.Top != nil && *r.Top < 1 {
		err = fault.Invalid.Errorf("top is %d, and must be at least 1", *r.Top)
	}
	if err == nil {
		_, err = set.Columns.Select(sketch.AllKeys, r.Condition)
	}
	if err != nil {
		return nil, about(set.name, err)
	}
	args := rollupArgs{Condition: r.Condition, By: slices.Sorted(slices.Values(by)), Sketches: r.Sketches}
	args.Partitions = (set.Partitions + set.Slots - 1) / set.Slots
	if r.Top != nil {
		args.Top = *r.Top
	}
	return &Rollup{replySchema(set.Columns.Pick(by), set.ItemType, r.Sketches, false), e, set, args}, nil
}

func (s *sketchSet) positionsOf(by []string) (positions []int, err error) {
	if by == nil {
		return nil, fault.Invalid.Errorf("by is required: some of the key's columns %q, or [] for one union of all keys", s.Columns.Names())
	}
	for _, name := range by {
		i := s.Columns.Index(name)
		if i < 0 {
			return nil, fault.Invalid.Errorf("by has %.64q, and the key's columns are %q", name, s.Columns.Names())
		} else if slices.Contains(positions, i) {
			return nil, fault.Invalid.Errorf("by has %q twice", name)
		}
		positions = append(positions, i)
	}
	return positions, nil
}

// Run emits the result.
func (r *Rollup) Run(ctx context.Context, emit task.Emit) error {
	// Whoever holds memory must not wait for a task that reserves. So one node reserves
	// for its task too, and in a cluster only the tasks reserve.
	e, slots, memory := r.engine, r.set.UsedSlots(), int64(clusterTotalsBytes)
	if e.Tasks.Alone() {
		memory = min(totalsBytes, e.Memory.Limit/2)
		release, err := e.Memory.Reserve(ctx, memory+int64(work.Cores())*sketch.RollupBytes)
		if err != nil {
			return err
		}
		defer release()
	}
	totals := e.shards.NewTotals(&r.set.Spec, r.args.Rollup, memory, func(g *sketch.Groups) error { return r.reply(g, emit) })
	defer totals.Close()
	err := work.Parallel(ctx, len(slots), rollupSlots, func(ctx context.Context, i int) error {
		args := r.args
		args.shardArgs = r.set.shard(slots[i])
		_, err := e.rollup.Read(ctx, slots[i], args, func(b *arrowipc.Batch) error {
			return totals.Take(ctx, &sketch.Groups{
				Keys: sketch.KeysOf(b.Columns[0]), Estimates: arrowipc.Values[float64](b.Columns[1]), Stored: sketch.BlobsOf(b.Columns[2]),
			})
		})
		return err
	})
	if err == nil {
		err = totals.Finish(ctx)
	}
	return about(r.set.name, err)
}

// reply emits results with the columns that were asked for.
func (r *Rollup) reply(g *sketch.Groups, emit task.Emit) error {
	by, step := r.set.Columns.Pick(r.args.By), len(g.Estimates)
	if r.args.Sketches {
		step = r.set.rowsPerReply()
	}
	var union hllcore.Sketch
	for start := 0; start < len(g.Estimates); start += step {
		stop := min(start+step, len(g.Estimates))
		var columns []*arrowipc.Array
		decoded := by.Decode(new(g.Keys.Slice(start, stop)), nil)
		for _, f := range r.Schema.Fields[:len(by)] {
			columns = append(columns, decoded[by.Index(f.Name)])
		}
		columns = append(columns, arrowipc.Numbers(g.Estimates[start:stop]))
		if r.args.Sketches {
			var serial sketch.Blobs
			for row := start; row < stop; row++ {
				if union.Reset(r.set.LgK); g.Estimates[row] > 0 {
					if err := union.MergeStored(g.Stored.At(row)); err != nil {
						return err
					}
				}
				serial.Extend(union.AppendSerial(serial.Values))
			}
			columns = append(columns, serial.Array())
		}
		if err := emit(arrowipc.NewBatch(r.Schema, columns...)); err != nil {
			return err
		}
	}
	return nil
}

// rollUpShard emits sketch.Groups.
func (e *Engine) rollUpShard(ctx context.Context, a rollupArgs, emit task.Emit) (none task.None, err error) {
	if !e.Tasks.Alone() {
		release, err := e.Memory.Reserve(ctx, int64(min(a.Partitions, work.Cores()))*sketch.RollupBytes)
		if err != nil {
			return none, err
		}
		defer release()
	}
	v, err := e.view(ctx, a.shardArgs)
	if err != nil {
		return none, err
	}
	defer v.Release()
	sel, err := v.Columns().Select(sketch.AllKeys, a.Condition)
	if err != nil {
		return none, err
	}
	return none, v.Rollup(ctx, sel, a.Rollup, func(g *sketch.Groups) error {
		fields := []*arrowipc.Field{arrowipc.NumberField[float64]("estimate"), binaryField("stored")}
		return emit(withKeys(&g.Keys, fields, arrowipc.Numbers(g.Estimates), g.Stored.Array()))
	})
}
