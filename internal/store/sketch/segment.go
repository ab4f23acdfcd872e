package sketch

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// A run's segment has a batch for each block, and then a directory: a batch
// whose keys are the blocks' first, and whose first state is the run's summary
// and, if keys are encoded, its period.
const (
	keyColumn = iota
	estimateColumn
	indexColumn // two of the index's slots a row
	stateColumn
	distanceColumn // in a seed only
)

func binaryField(name string) *arrowipc.Field {
	return arrowipc.NewField(name, arrowipc.Type{ID: arrowipc.TypeBinary})
}

// runSchema returns the schema of a run. An unsettled one names its estimates
// differently, so that a release that knows only format 1 refuses it.
func runSchema(encoded, settled, seed bool) *arrowipc.Schema {
	format, fields := "1", []*arrowipc.Field{
		arrowipc.NumberField[int64]("key"),
		arrowipc.NumberField[float64]("estimate"),
		arrowipc.NumberField[uint64]("index"),
		binaryField("state"),
	}
	if encoded {
		format, fields[keyColumn] = "2", binaryField("key")
	}
	if !settled {
		format, fields[estimateColumn] = "2", arrowipc.NumberField[float64]("known_estimate")
	}
	if seed {
		fields = append(fields, arrowipc.NumberField[float64]("distance_sum"))
	}
	return arrowipc.SchemaOf([][2]string{{"flightd.sketches", format}}, fields...)
}

// openRun maps a run and reads its directory.
func openRun(ctx context.Context, st *store.Store, part store.Part) (*run, error) {
	seg, err := st.Segment(ctx, part.File)
	if err != nil {
		return nil, err
	}
	r := &run{part: part, segment: seg, states: segment.Column[byte](seg, []int{stateColumn}, 0)}
	if err := r.readDirectory(); err != nil {
		seg.Release()
		return nil, err
	}
	return r, nil
}

func (r *run) readDirectory() error {
	notARun := func() error { return fault.Corrupt.Errorf("segment %s is not a run of sketches", r.part.File) }
	schema, blocks := r.segment.Schema(), r.segment.NumBatches()-1
	if blocks < 1 || len(schema.Fields) <= stateColumn {
		return notARun()
	}
	encoded, settled := !schema.Fields[keyColumn].IsInteger(), schema.Fields[estimateColumn].Name == "estimate"
	if r.seed = len(schema.Fields) > distanceColumn; runSchema(encoded, settled, r.seed).Accepts(schema) != nil {
		return notARun()
	}
	directory, err := r.segment.Batch(blocks, []int{keyColumn, stateColumn})
	if err != nil {
		return err
	} else if directory.Rows != blocks {
		return notARun()
	}
	r.starts, r.blocks = KeysOf(directory.Columns[0]), make([]atomic.Pointer[block], blocks)
	data := directory.Columns[1].Bytes(0)
	n, err := binary.Decode(data, binary.LittleEndian, &r.summary)
	if err == nil && encoded {
		_, err = binary.Decode(data[n:], binary.LittleEndian, &r.period)
	}
	if err != nil {
		return notARun()
	}
	return nil
}

func (r *run) mapBlock(i int) (*block, error) {
	columns := []int{keyColumn, estimateColumn, indexColumn}
	if r.seed {
		columns = append(columns, distanceColumn)
	}
	batch, err := r.segment.Batch(i, columns)
	if err != nil {
		return nil, err
	}
	b := &block{
		keys:      KeysOf(batch.Columns[0]),
		estimates: arrowipc.Values[float64](batch.Columns[1]),
		index:     arrow.GetData[uint32](batch.Columns[2].Raw()),
		run:       r, number: i,
	}
	if r.seed {
		b.distanceSums = arrowipc.Values[float64](batch.Columns[3])
	}
	r.blocks[i].Store(b)
	return b, nil
}
