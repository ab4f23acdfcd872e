package sketches

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

// parseExportedSet returns the set of a history, and the schema of its exported rows: those
// of a scan with sketches and then, if HyperANF made the set, each key's distance sum.
func parseExportedSet(h *store.History) (*sketchSet, *arrowipc.Schema, error) {
	set, err := sketchSetOf(&store.Snapshot{Name: h.Name, ID: h.ID, Spec: h.Versions[0].Spec})
	if err != nil {
		return nil, nil, err
	}
	fields := append(slices.Clone(set.Columns), arrowipc.NumberField[float64]("estimate"), binaryField("sketch"))
	if set.Graph != nil {
		fields = append(fields, arrowipc.NumberField[float64]("distance_sum"))
	}
	return set, arrowipc.SchemaOf(nil, fields...), nil
}

// Export implements engine.Exporter. Each slot is as of the moment that it is read.
func (e *Engine) Export(ctx context.Context, h *store.History, w *engine.ExportWriter) error {
	set, schema, err := parseExportedSet(h)
	if err != nil {
		return err
	}
	return w.WriteSegment(schema, func(emit task.Emit) error {
		emitRows := func(b *arrowipc.Batch) error {
			if set.Graph == nil {
				return emit(b)
			}
			var keys sketch.Keys
			if err := set.appendKeys(&keys, b); err != nil {
				return err
			}
			sums, err := e.sketchNumbers(ctx, set, &keys, true)
			if err != nil {
				return err
			}
			return emit(arrowipc.NewBatch(schema, append(slices.Clone(b.Columns), arrowipc.Numbers(sums))...))
		}
		for _, slot := range set.UsedSlots() {
			args := scanArgs{shardArgs: set.shard(slot), KeyColumns: set.KeyColumns, Keys: sketch.AllKeys, Sketches: true}
			if _, err := e.scanNow.Read(ctx, slot, args, emitRows); err != nil {
				return err
			}
		}
		return nil
	})
}

// Import implements engine.Kind. The set gets new shards on this cluster's slots.
func (e *Engine) Import(ctx context.Context, tx *store.Tx, h *store.History, next store.SegmentStream) error {
	set, expected, err := parseExportedSet(h)
	if err != nil || len(h.Versions) > 1 || len(h.Versions[0].Tags) > 0 {
		return fault.Invalid.Errorf("the spec of the sketch set is malformed, or the set has tags")
	}
	schema, batches, err := next()
	if err != nil {
		return err
	} else if err := expected.Accepts(schema); err != nil {
		return fault.Invalid.Errorf("the rows are not those of the sketch set: %w", err)
	}
	if set.Spec, err = set.Relocate(e.Store.Slots()); err != nil {
		return err
	}
	v := &h.Versions[0]
	if v.Edit, err = set.Edit(); err != nil {
		return err
	}
	if set.Graph != nil {
		v.Put, err = importSeed(tx, set, batches)
		return err
	}
	// The stage lets the shards take writes, and be repaired, before any name has the set.
	if h.Stage, err = e.stageSet(ctx, h.Name, v.Edit); err != nil {
		return err
	}
	set.stage = h.Stage
	return batches.Each(func(b *arrowipc.Batch) error {
		w := &Write{e, set, spareChanges()}
		if err := w.readSketches(set, b, set.ItemType); err != nil {
			return err
		}
		return w.Run(ctx)
	})
}

func (e *Engine) stageSet(ctx context.Context, name string, edit store.Edit) (string, error) {
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return "", err
	}
	defer tx.Close()
	return tx.Stage(ctx, name, store.Sketches, edit)
}

// importSeed stores a set that HyperANF made as it was first stored, with its distance sums.
func importSeed(tx *store.Tx, set *sketchSet, batches store.Batches) ([]store.Part, error) {
	w := sketch.NewSeedWriter(tx, &set.Spec)
	var rows changes
	err := batches.Each(func(b *arrowipc.Batch) error {
		rows.reset()
		if err := rows.readSketches(set, b, set.ItemType); err != nil {
			return err
		} else if rows.keys.Len() != b.Rows {
			return fault.Invalid.Errorf("a sketch of the set is null or empty")
		}
		for i, sum := range arrowipc.Values[float64](b.Columns[len(b.Columns)-1]) {
			if err := w.Add(rows.keys.At(i), rows.sketches.At(i), sum); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.Finish()
}
