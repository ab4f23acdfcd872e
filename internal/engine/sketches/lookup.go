package sketches

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

// sketchReplyBytes bounds the sketches that a lookup holds at a time.
const sketchReplyBytes = 16 << 20

var numberSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[float64]("number"))

// replySchema returns the columns of a lookup, a scan or a roll-up.
func replySchema(keys sketch.Columns, itemType sketch.ItemType, sketches, distances bool) *arrowipc.Schema {
	fields := slices.Clone(keys)
	fields = append(fields, arrowipc.NumberField[float64]("estimate"))
	if sketches {
		fields = append(fields, newSketchField(itemType))
	}
	if distances {
		fields = append(fields, arrowipc.NumberField[float64]("n_over_distance"))
	}
	return arrowipc.SchemaOf(nil, fields...)
}

// Lookup answers the batches of one hll.get or hll.union.
type Lookup struct {
	Schema *arrowipc.Schema
	// Answer emits a row for each row of batch. They may view it.
	Answer func(ctx context.Context, batch *arrowipc.Batch, emit task.Emit) error
}

// Get starts an hll.get.
func (e *Engine) Get(ctx context.Context, r protocol.GetSketches) (Lookup, error) {
	reader := &sketchReader{engine: e, name: r.Name}
	if err := reader.refresh(ctx); err != nil {
		return Lookup{}, err
	}
	first, schema := reader.set, replySchema(reader.set.Columns, reader.set.ItemType, r.Sketches, r.N != nil)
	check := func(set *sketchSet) error {
		if r.N != nil && set.Graph == nil {
			return fault.Invalid.Errorf("n needs distance sums, which only a set made by hll.anf has")
		} else if !slices.Equal(set.KeyColumns, first.KeyColumns) {
			return fault.Invalid.Errorf("it has been replaced by a set with other key columns; start a new lookup")
		} else if r.Sketches {
			return set.checkItemTypeLabel(first)
		}
		return nil
	}
	answer := func(ctx context.Context, batch *arrowipc.Batch, emit task.Emit) error {
		done := 0
		return reader.read(ctx, func(set *sketchSet) error {
			if err := check(set); err != nil {
				return err
			}
			room := spareChanges()
			defer e.recycle(room)
			all, given, err := set.readKeys(&room.keys, batch)
			step := batch.Rows
			if r.Sketches {
				step = set.rowsPerReply()
			}
			for err == nil && done < batch.Rows {
				stop := min(done+step, batch.Rows)
				keys := all.Slice(done, stop)
				var columns []*arrowipc.Array
				if columns, err = e.getColumns(ctx, set, r, &keys); err == nil {
					err = emit(arrowipc.NewBatch(schema, append(set.echo(given, done, &keys), columns...)...))
				}
				if err == nil {
					done = stop
				}
			}
			return err
		})
	}
	return Lookup{schema, answer}, about(r.Name, check(first))
}

// echo returns the columns of keys, which were read from given from a row on. They
// view those if they have the set's own types.
func (s *sketchSet) echo(given []*arrowipc.Array, start int, keys *sketch.Keys) (columns []*arrowipc.Array) {
	for i, column := range given {
		if column.Field.Type != s.Columns[i].Type {
			return s.Columns.Decode(keys, nil)
		}
		columns = append(columns, column.Slice(start, start+keys.Len()))
	}
	return columns
}

func (s *sketchSet) rowsPerReply() int { return min(sketchReplyBytes>>s.LgK, 1<<16) }

func (e *Engine) getColumns(ctx context.Context, set *sketchSet, r protocol.GetSketches, keys *sketch.Keys) ([]*arrowipc.Array, error) {
	var estimates []float64
	var serial *arrowipc.Array
	var err error
	if r.Sketches { // the estimate must be that of the same sketch
		each := keyLists{*keys, make([]int32, keys.Len()+1)}
		for i := range each.offsets {
			each.offsets[i] = int32(i)
		}
		estimates, serial, err = e.unions(ctx, set, each, true)
	} else {
		estimates, err = e.sketchNumbers(ctx, set, keys, false)
	}
	if err != nil {
		return nil, err
	}
	present := nonZero(estimates)
	columns := []*arrowipc.Array{arrowipc.Numbers(estimates).WithValidity(present)}
	if r.Sketches {
		columns = append(columns, serial.WithValidity(present))
	}
	if r.N == nil {
		return columns, nil
	}
	sums, err := e.sketchNumbers(ctx, set, keys, true)
	if err != nil {
		return nil, err
	}
	known := bitmap(len(sums), func(i int) bool { return estimates[i] != 0 && !math.IsNaN(sums[i]) })
	for i, sum := range sums {
		if sum != 0 {
			sums[i] = *r.N / sum
		}
	}
	return append(columns, arrowipc.Numbers(sums).WithValidity(known)), nil
}

func bitmap(n int, set func(i int) bool) []byte {
	bits := make([]byte, bitutil.BytesForBits(int64(n)))
	for i := range n {
		bitutil.SetBitTo(bits, i, set(i))
	}
	return bits
}

// nonZero returns the validity of estimates, nil if all are valid. It has no
// branch on the data, which a mix of present and absent keys would mispredict.
func nonZero(estimates []float64) []byte {
	if !slices.Contains(estimates, 0) {
		return nil
	}
	bits := make([]byte, bitutil.BytesForBits(int64(len(estimates))))
	for i, estimate := range estimates {
		bits[i/8] |= byte(-math.Float64bits(estimate)>>63) << (i % 8)
	}
	return bits
}

// sketchNumbers returns each key's estimate, or its distance sum.
func (e *Engine) sketchNumbers(ctx context.Context, set *sketchSet, keys *sketch.Keys, distances bool) (numbers []float64, err error) {
	if len(set.UsedSlots()) > 1 {
		numbers = make([]float64, keys.Len())
	}
	err = set.bySlot(ctx, keys, func(ctx context.Context, share keyArgs, at positions) error {
		_, err := e.numbers.Read(ctx, share.Shard.Slot, numbersArgs{share, distances}, func(out *arrowipc.Batch) error {
			switch values := arrowipc.Values[float64](out.Columns[0]); {
			case at != nil:
				for i, value := range values {
					numbers[at[i]] = value
				}
				at = at[len(values):]
			case numbers == nil:
				numbers = slices.Clip(values)
			default:
				numbers = append(numbers, values...)
			}
			return nil
		})
		return err
	})
	return numbers, err
}

type numbersArgs struct {
	keyArgs
	Distances bool
}

// shardNumbers emits each key's estimate (0 if it is absent) or its distance sum (NaN
// if it has none).
func (e *Engine) shardNumbers(ctx context.Context, a numbersArgs, emit task.Emit) (task.None, error) {
	keys, numbers := a.split(), make([]float64, a.keys.Len())
	err := e.use(ctx, a.shardArgs, func(s *sketch.Shard) error {
		if a.Distances {
			return s.DistanceSums(&keys, numbers)
		}
		return s.Estimates(ctx, &keys, numbers)
	})
	if err != nil {
		return task.None{}, err
	}
	return task.None{}, emit(arrowipc.NewBatch(numberSchema, arrowipc.Numbers(numbers)))
}
