package arrays

import (
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/cells"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

var (
	explainSchema = arrowipc.SchemaOf(nil, arrowipc.NewField("plan", arrowipc.Type{ID: arrowipc.TypeString}))
	partialSchema = arrowipc.SchemaOf(nil,
		arrowipc.ListField("start", arrowipc.NumberType[int64]()), arrowipc.ListField("shape", arrowipc.NumberType[int64]()),
		arrowipc.ListField("state", arrowipc.NumberType[uint64]()))
	progressSchema = arrowipc.SchemaOf(nil,
		arrowipc.NumberField[int64]("chunks_done"), arrowipc.NumberField[int64]("chunks_total"),
		arrowipc.NumberField[int64]("local_cells"), arrowipc.NumberField[int64]("remote_cells"),
		arrowipc.NumberField[int64]("written_cells"), arrowipc.NumberField[int64]("version"),
		arrowipc.NewField("stage", arrowipc.Type{ID: arrowipc.TypeString}))
)

// nullUnless makes a column of one value null unless it exists.
func nullUnless(exists bool, column *arrowipc.Array) *arrowipc.Array {
	if exists {
		return column
	}
	return column.WithValidity([]byte{0})
}

func progressBatch(p protocol.ArrayProgress) *arrowipc.Batch {
	one := func(n int64) *arrowipc.Array { return arrowipc.Numbers([]int64{n}) }
	return arrowipc.NewBatch(progressSchema,
		one(p.ChunksDone), one(p.ChunksTotal), one(p.LocalCells), one(p.RemoteCells), one(p.WrittenCells),
		nullUnless(p.Version != 0, one(p.Version)), nullUnless(p.Stage != "", arrowipc.Strings(p.Stage)))
}

// progressOf reads the counts of a task's progressBatch.
func progressOf(batch *arrowipc.Batch) protocol.ArrayProgress {
	count := func(column int) int64 { return arrowipc.Values[int64](batch.Columns[column])[0] }
	return protocol.ArrayProgress{ChunksDone: count(0), LocalCells: count(2), RemoteCells: count(3), WrittenCells: count(4)}
}

func partialBatch(p transform.Partial) *arrowipc.Batch {
	list := func(items *arrowipc.Array) *arrowipc.Array {
		return arrowipc.Lists([]int32{0, int32(items.Len)}, items)
	}
	return arrowipc.NewBatch(partialSchema, list(arrowipc.Numbers(p.Box.Start)), list(arrowipc.Numbers(p.Box.Shape)), list(arrowipc.Numbers(p.State)))
}

// partialOf returns views of a partialBatch.
func partialOf(batch *arrowipc.Batch) transform.Partial {
	items := func(column int) *arrowipc.Array { return batch.Columns[column].Children[0] }
	box := layout.Box{Start: arrowipc.Values[int64](items(0)), Shape: arrowipc.Values[int64](items(1))}
	return transform.Partial{Box: box, State: arrowipc.Values[uint64](items(2))}
}

func summarySchema(stats []transform.Stat, of transform.Type) *arrowipc.Schema {
	fields := make([]*arrowipc.Field, len(stats))
	for i, stat := range stats {
		fields[i] = arrowipc.NewField(stat.String(), cells.ArrowType(stat.Type(of)))
	}
	return arrowipc.SchemaOf(nil, fields...)
}

func summaryBatch(schema *arrowipc.Schema, totals []transform.Total) *arrowipc.Batch {
	columns := make([]*arrowipc.Array, len(totals))
	for i, total := range totals {
		value, exists := total.Value()
		columns[i] = nullUnless(exists, cells.ToArrow(value.Type, value.Data))
	}
	return arrowipc.NewBatch(schema, columns...)
}
