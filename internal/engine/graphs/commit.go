package graphs

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/store/table"
)

// measureRows bounds the heap that computed columns take.
const measureRows = 1 << 16

var measureNames = []string{"reachable", "distance_sum", "closeness", "harmonic", "lin"}

// outcome is a result in the order of its nodes' keys.
type outcome struct {
	*anf.Result
	spec sketch.Spec
	keys sketch.Keys
	// places has each key's place in the result, unless that is in order already.
	places []int32
}

func (run *graphRun) outcomeOf(ctx context.Context, result *anf.Result, last anf.Round) (o *outcome, err error) {
	o = &outcome{Result: result, keys: sketch.Keys{Ints: result.IDs}}
	var keyColumns []protocol.KeyColumn
	if run.names != nil {
		keyColumns = run.names.keyColumns
	}
	if o.spec, err = sketch.NewSpec(*run.LgK, keyColumns, nil, run.engine.Store.Slots()); err != nil {
		return nil, err
	}
	if o.spec.ItemType = sketch.Int64Items; run.names != nil {
		o.spec.ItemType = sketch.ItemType(keyColumns[0].Type)
		if o.keys, o.places, err = run.names.sorted(ctx, o.spec.Columns); err != nil {
			return nil, err
		}
	}
	f := result.Neighbourhood
	o.spec.Graph, err = json.Marshal(protocol.GraphFacts{
		Nodes: len(result.IDs), Arcs: result.Arcs, Direction: run.Direction, Seed: run.Seed,
		Rounds: last.Number, Converged: last.Changed == 0,
		Neighbourhood: f[:min(len(f), protocol.MaxNeighbourhood)],
		MeanDistance:  f.MeanDistance(), EffectiveDiameter: f.EffectiveDiameter(),
	})
	return o, err
}

func (o *outcome) place(key int) int {
	if o.places == nil {
		return key
	}
	return int(o.places[key])
}

func (run *graphRun) commit(ctx context.Context, o *outcome) error {
	st := run.engine.Store
	tx, err := st.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	fields := []*arrowipc.Field{o.spec.Columns[0]}
	for _, name := range measureNames {
		fields = append(fields, arrowipc.NumberField[float64](name))
	}
	schema := arrowipc.SchemaOf(nil, fields...)
	parts, err := o.writeMeasures(ctx, table.NewWriter(tx, st.Slots(), false, schema), schema)
	if err != nil {
		return err
	}
	seeded, err := sketch.Seed(ctx, tx, &o.spec, &o.keys, func(key int) ([]byte, float64) {
		i := o.place(key)
		return o.Registers[i<<o.spec.LgK : (i+1)<<o.spec.LgK], o.DistanceSum[i]
	})
	if err != nil {
		return err
	}
	run.sketches.Edit = func(*store.Snapshot) (store.Edit, error) { return seeded, nil }
	run.measures.Edit = func(*store.Snapshot) (store.Edit, error) {
		return table.Create(table.Upload{Schema: contract.New(schema), Parts: parts})
	}
	_, err = tx.Commit(ctx, run.sketches, run.measures)
	return err
}

func (o *outcome) writeMeasures(ctx context.Context, w *table.Writer, schema *arrowipc.Schema) ([]store.Part, error) {
	for lo := 0; lo < o.keys.Len(); lo += measureRows {
		keys := o.keys.Slice(lo, min(lo+measureRows, o.keys.Len()))
		columns, measures := o.spec.Columns.Decode(&keys, nil), make([][]float64, len(measureNames))
		for m := range measures {
			measures[m] = make([]float64, keys.Len())
			columns = append(columns, arrowipc.Numbers(measures[m]))
		}
		for row := range keys.Len() {
			i := o.place(lo + row)
			for m, value := range [...]float64{o.Reachable[i], o.DistanceSum[i], o.Closeness(i), o.Harmonic[i], o.Lin(i)} {
				measures[m][row] = value
			}
		}
		if err := cmp.Or(w.Append(arrowipc.NewBatch(schema, columns...)), ctx.Err()); err != nil {
			return nil, err
		}
	}
	return w.Finish()
}
