package sketches

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

var unionSchema = arrowipc.SchemaOf(nil, binaryField("stored"))

// Union starts an hll.union.
func (e *Engine) Union(ctx context.Context, r protocol.UnionSketches) (Lookup, error) {
	reader := &sketchReader{engine: e, name: r.Name}
	if err := reader.refresh(ctx); err != nil {
		return Lookup{}, err
	}
	first, schema := reader.set, replySchema(nil, reader.set.ItemType, r.Sketches, false)
	answer := func(ctx context.Context, batch *arrowipc.Batch, emit task.Emit) error {
		done := 0
		return reader.read(ctx, func(set *sketchSet) error {
			if err := set.checkItemTypeLabel(first); err != nil && r.Sketches {
				return err
			}
			column, err := batch.Column("keys")
			if err != nil {
				return err
			}
			lists, err := set.keyListsOf(column)
			if err != nil {
				return err
			}
			// Each slot answers with a sketch for every row.
			for step := max(1, set.rowsPerReply()/len(set.UsedSlots())); done < batch.Rows; done += step {
				rows := min(step, batch.Rows-done)
				estimates, serial, err := e.unions(ctx, set, keyLists{lists.keys, lists.offsets[done:][:rows+1]}, r.Sketches)
				if err != nil {
					return err
				}
				valid := bitmap(rows, func(i int) bool { return !column.IsNull(done + i) })
				columns := []*arrowipc.Array{arrowipc.Numbers(estimates).WithValidity(valid)}
				if r.Sketches {
					columns = append(columns, serial.WithValidity(valid))
				}
				if err := emit(arrowipc.NewBatch(schema, columns...)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return Lookup{schema, answer}, nil
}

// only returns the same rows with just the keys at some positions, which it sorts.
func (l keyLists) only(at positions) keyLists {
	if at == nil {
		return l
	}
	slices.Sort(at)
	offsets := make([]int32, len(l.offsets))
	for row, offset := range l.offsets {
		before, _ := slices.BinarySearch(at, offset)
		offsets[row] = int32(before)
	}
	return keyLists{l.keys.Pick(at), offsets}
}

// unions returns the estimate of each list's union, and optionally its serial form.
func (e *Engine) unions(ctx context.Context, set *sketchSet, lists keyLists, sketches bool) ([]float64, *arrowipc.Array, error) {
	rows, first := len(lists.offsets)-1, lists.offsets[0]
	lists = keyLists{lists.keys.Slice(int(first), int(lists.offsets[rows])), slices.Clone(lists.offsets)}
	for i := range lists.offsets {
		lists.offsets[i] -= first
	}

	var mu sync.Mutex
	var partials [][][]byte // by slot and row
	err := set.bySlot(ctx, &lists.keys, func(ctx context.Context, share keyArgs, at positions) error {
		stored := make([][]byte, 0, rows)
		_, err := e.union.Read(ctx, share.Shard.Slot, unionArgs{share.shardArgs, lists.only(at)}, func(out *arrowipc.Batch) error {
			for i := range out.Rows {
				stored = append(stored, out.Columns[0].Bytes(i))
			}
			return nil
		})
		mu.Lock()
		defer mu.Unlock()
		partials = append(partials, stored)
		return err
	})
	if err != nil {
		return nil, nil, err
	}

	estimates, serial, cores := make([]float64, rows), make([][]byte, rows), min(rows, work.Cores())
	err = work.Parallel(ctx, cores, cores, func(_ context.Context, core int) error {
		var union hllcore.Sketch
		for row := core * rows / cores; row < (core+1)*rows/cores; row++ {
			union.Reset(set.LgK)
			for _, stored := range partials {
				if err := union.MergeStored(stored[row]); err != nil {
					return err
				}
			}
			if estimates[row] = union.Estimate(); sketches {
				serial[row] = union.AppendSerial(nil)
			}
		}
		return nil
	})
	return estimates, joinBinaries(serial), err
}

func joinBinaries(values [][]byte) *arrowipc.Array {
	offsets := make([]int32, len(values)+1)
	for i, value := range values {
		offsets[i+1] = offsets[i] + int32(len(value))
	}
	return arrowipc.Binaries(offsets, slices.Concat(values...))
}

type unionArgs struct {
	shardArgs
	keyLists
}

func (a *unionArgs) Pack() *arrowipc.Batch {
	keys := a.keys.Array()
	return arrowipc.NewBatch(arrowipc.SchemaOf(nil, arrowipc.ListField("keys", keys.Field.Type)), arrowipc.Lists(a.offsets, keys))
}

func (a *unionArgs) Unpack(b *arrowipc.Batch) {
	lists := b.Columns[0]
	a.keyLists = keyLists{sketch.KeysOf(lists.Children[0]), arrow.GetData[int32](lists.Buffers[1])[lists.Offset:][:lists.Len+1]}
}

// shardUnions emits each list's union in stored form.
func (e *Engine) shardUnions(ctx context.Context, a unionArgs, emit task.Emit) (task.None, error) {
	stored := make([][]byte, len(a.offsets)-1)
	err := e.use(ctx, a.shardArgs, func(s *sketch.Shard) error {
		return s.Unions(ctx, &a.keys, a.offsets, func(i int, union *hllcore.Sketch) { stored[i] = union.AppendStored(nil) })
	})
	if err != nil {
		return task.None{}, err
	}
	return task.None{}, emit(arrowipc.NewBatch(unionSchema, joinBinaries(stored)))
}
