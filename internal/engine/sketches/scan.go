package sketches

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

const (
	maxSketchSplits = 4096
	sketchScanBytes = 256 << 10 // of a batch
)

// ScanSchema checks a scan of snap, and returns the schema of its reply.
func ScanSchema(snap *store.Snapshot, r protocol.ScanSketches) (*arrowipc.Schema, error) {
	set, err := sketchSetOf(snap)
	if err != nil {
		return nil, err
	}
	schema, err := scanSchema(set.KeyColumns, set.ItemType, r)
	return schema, about(set.name, err)
}

func scanSchema(keyColumns []protocol.KeyColumn, itemType sketch.ItemType, r protocol.ScanSketches) (*arrowipc.Schema, error) {
	columns, err := sketch.ColumnsOf(keyColumns)
	switch {
	case err != nil:
		return nil, err
	case keyColumns != nil && (r.Start != nil || r.Stop != nil):
		return nil, fault.Invalid.Errorf("start and stop are for int64 keys; choose among the columns %q with where", columns.Names())
	case keyColumns == nil && (r.From != nil || r.To != nil):
		return nil, fault.Invalid.Errorf("from and to are not from a ticket for this set")
	}
	_, err = columns.Select(sketch.AllKeys, r.Condition)
	return replySchema(columns, itemType, r.Sketches, false), err
}

func scanRange(r protocol.ScanSketches) sketch.Range {
	keys := sketch.AllKeys
	keys.Start, keys.Stop = r.From, r.To
	if r.Start != nil {
		keys.First = *r.Start
	}
	if r.Stop != nil {
		if keys.Last = *r.Stop - 1; *r.Stop <= keys.First {
			return sketch.Range{First: 0, Last: -1}
		}
	}
	return keys
}

func chosenSlots(used []int, r protocol.ScanSketches) []int {
	return slices.DeleteFunc(slices.Clone(used), func(slot int) bool { return r.Slots != nil && !slices.Contains(r.Slots, slot) })
}

// PlanScan pins a view of each shard of snap until a time, and returns
// the requests that read them.
func (e *Engine) PlanScan(ctx context.Context, snap *store.Snapshot, r protocol.ScanSketches, until time.Time) ([]protocol.ScanSketches, error) {
	set, err := sketchSetOf(snap)
	if err != nil {
		return nil, err
	}
	splits, slots := 1, chosenSlots(set.UsedSlots(), r)
	if r.Splits != nil {
		if splits = *r.Splits; splits < 1 {
			return nil, about(set.name, fault.Invalid.Errorf("splits is %d, and must be at least 1", splits))
		}
	}
	views, pinned := make([]store.ID, len(slots)), make([]pinResult, len(slots))
	err = work.Parallel(ctx, len(slots), len(slots), func(ctx context.Context, i int) (err error) {
		views[i] = store.NewID()
		// As a write, it gives every owner the same view.
		pinned[i], err = e.pin.Write(ctx, slots[i], pinArgs{
			shardArgs: set.shard(slots[i]), View: viewOf(snap.ID, views[i]), Until: until,
			Condition: r.Condition, Keys: scanRange(r), MaxSplits: max(1, min(splits, maxSketchSplits)/len(slots)),
		})
		return err
	})
	if err != nil {
		return nil, about(set.name, err)
	}
	var parts []protocol.ScanSketches
	for i, slot := range slots {
		for _, keys := range pinned[i].Splits {
			part := protocol.ScanSketches{
				Dataset: engine.Pinned(snap), Condition: r.Condition, Sketches: r.Sketches,
				View: views[i].String(), Slot: slot, KeyColumns: set.KeyColumns, ItemType: string(set.ItemType), From: keys.Start, To: keys.Stop,
			}
			if set.KeyColumns == nil {
				part.Start = &keys.First
			}
			if keys.Last != math.MaxInt64 {
				part.Stop = new(keys.Last + 1)
			}
			parts = append(parts, part)
		}
	}
	return parts, nil
}

// Scan calls start with the reply's schema, and emits its rows.
func (e *Engine) Scan(ctx context.Context, r protocol.ScanSketches, start func(*arrowipc.Schema) error, emit task.Emit) error {
	var shards []shardArgs
	itemType := sketch.ItemType(r.ItemType)
	a := scanArgs{Condition: r.Condition, KeyColumns: r.KeyColumns, Keys: scanRange(r), Sketches: r.Sketches}
	if r.View != "" {
		var err error
		if a.View, err = e.ticketView(ctx, r); err != nil {
			return err
		}
		shards = []shardArgs{{sketch.Ref{Slot: r.Slot}}}
	} else {
		set, err := e.open(ctx, r.Dataset)
		if err != nil {
			return err
		}
		a.KeyColumns, itemType = set.KeyColumns, set.ItemType
		for _, slot := range chosenSlots(set.UsedSlots(), r) {
			shards = append(shards, set.shard(slot))
		}
	}
	schema, err := scanSchema(a.KeyColumns, itemType, r)
	if err != nil {
		return about(r.Name, err)
	}
	if err := start(schema); err != nil {
		return err
	}
	for _, a.shardArgs = range shards {
		if _, err := e.scanTask(a).Read(ctx, a.Shard.Slot, a, emit); err != nil {
			return about(r.Name, err)
		}
	}
	return nil
}

func (e *Engine) scanTask(a scanArgs) *task.Task[scanArgs, task.None] {
	if a.View != (store.ID{}) {
		return e.scan
	}
	return e.scanNow
}

func (e *Engine) view(ctx context.Context, a shardArgs) (v *sketch.View, err error) {
	err = e.use(ctx, a, func(s *sketch.Shard) error {
		v, err = s.View(ctx)
		return err
	})
	return v, err
}

type sizesResult struct{ Sizes []sketch.Size }

// shardSizes describes a shard's partitions.
func (e *Engine) shardSizes(ctx context.Context, a shardArgs, _ task.Emit) (r sizesResult, err error) {
	v, err := e.view(ctx, a)
	if err != nil {
		return r, err
	}
	defer v.Release()
	r.Sizes, err = v.Sizes(ctx)
	return r, err
}

type pinArgs struct {
	shardArgs
	protocol.Condition // only evens the splits out
	View               store.ID
	Until              time.Time
	Keys               sketch.Range
	MaxSplits          int
}

type pinResult struct{ Splits []sketch.Range }

// pinShard pins a view of a shard, and splits a range of its keys.
func (e *Engine) pinShard(ctx context.Context, a pinArgs, _ task.Emit) (r pinResult, err error) {
	err = e.use(ctx, a.shardArgs, func(s *sketch.Shard) error {
		v, err := s.Pin(ctx, a.View, a.Until)
		if err != nil {
			return err
		}
		defer v.Release()
		sel, err := v.Columns().Select(a.Keys, a.Condition)
		if err == nil {
			r.Splits, err = v.Split(sel, a.MaxSplits)
		}
		return err
	})
	return r, err
}

type scanArgs struct {
	shardArgs
	protocol.Condition
	KeyColumns []protocol.KeyColumn `json:",omitempty"`
	View       store.ID
	Keys       sketch.Range
	Sketches   bool
}

// scanShard emits the rows of a pinned view or, without one, of the shard as it is now.
func (e *Engine) scanShard(ctx context.Context, a scanArgs, emit task.Emit) (none task.None, err error) {
	var v *sketch.View
	if a.View == (store.ID{}) {
		v, err = e.view(ctx, a.shardArgs)
	} else {
		v, err = e.shards.Pinned(a.View)
	}
	if err != nil {
		return none, err
	}
	defer v.Release()
	if !slices.Equal(a.KeyColumns, v.KeyColumns()) {
		return none, fault.Invalid.Errorf("key_columns are not those of the ticket's view")
	}
	sel, err := v.Columns().Select(a.Keys, a.Condition)
	if err != nil {
		return none, err
	}

	schema := replySchema(v.Columns(), "", a.Sketches, false)
	var keys sketch.Keys
	var estimates []float64
	var serial sketch.Blobs
	flush := func() error {
		columns := append(v.Columns().Decode(&keys, nil), arrowipc.Numbers(estimates), serial.Array())
		keys.Reset()
		estimates, serial.Offsets, serial.Values = make([]float64, 0, len(estimates)), nil, make([]byte, 0, len(serial.Values))
		return emit(arrowipc.NewBatch(schema, columns[:len(schema.Fields)]...))
	}
	err = v.Scan(ctx, sel, a.Sketches, func(key sketch.Key, estimate float64, s *hllcore.Sketch) error {
		keys.Append(key)
		if estimates = append(estimates, estimate); s != nil {
			serial.Extend(s.AppendSerial(serial.Values))
		}
		if 16*len(estimates)+len(keys.Encoded.Values)+len(serial.Values) < sketchScanBytes {
			return nil
		}
		return flush()
	})
	if err != nil || len(estimates) == 0 {
		return none, err
	}
	return none, flush()
}
