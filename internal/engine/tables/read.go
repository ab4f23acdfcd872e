package tables

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
)

// Table is a pinned version of a table, with a choice of columns.
type Table struct {
	*store.Snapshot
	// Schema is that of the rows that are read.
	Schema    *arrowipc.Schema
	contract  *contract.Schema // of all columns
	engine    *Engine
	selection table.Selection
}

// OpenTable pins a table, which the caller releases.
func (e *Engine) OpenTable(ctx context.Context, r protocol.TableTake) (*Table, error) {
	snap, err := e.Open(ctx, r.Dataset, store.Table)
	if err != nil {
		return nil, err
	}
	t := &Table{Snapshot: snap, engine: e, selection: table.Selection{Lengths: r.Lengths}}
	spec, err := table.ParseSpec(snap)
	if err == nil {
		t.Schema, t.contract = spec.Schema.Schema, spec.Schema
		err = t.failure(t.choose(r.Columns))
	}
	if err != nil {
		snap.Release()
		return nil, err
	}
	return t, nil
}

func (t *Table) choose(columns []string) (err error) {
	if t.selection.Columns, err = t.Schema.Indices(columns); err != nil {
		return err
	}
	t.Schema = t.selection.Of(t.Schema)
	return nil
}

func (t *Table) failure(err error) error { return engine.Named("table", t.Name, err) }

// Clamp returns the rows of a range that the table has.
func (t *Table) Clamp(r protocol.RowRange) (start, stop int64) {
	if stop = t.Rows(); r.Stop != nil {
		stop = min(max(*r.Stop, 0), stop)
	}
	return min(max(r.Start, 0), stop), stop
}

// Scan emits rows [start, stop) in order.
func (t *Table) Scan(ctx context.Context, start, stop int64, emit task.Emit) error {
	return t.failure(t.engine.scanRows(ctx, t.Snapshot, start, stop, t.selection, t.withCategories(emit)))
}

// scanRows emits rows [start, stop) as they are stored.
func (e *Engine) scanRows(ctx context.Context, snap *store.Snapshot, start, stop int64, selection table.Selection, emit task.Emit) error {
	for p := range table.Range(snap, start, stop) {
		if _, err := e.scan.Read(ctx, int(p.File.Slot), scanArgs{p, selection}, emit); err != nil {
			return err
		}
	}
	return nil
}

type scanArgs struct {
	Part      store.Part
	Selection table.Selection
}

func (e *Engine) scanPart(ctx context.Context, a scanArgs, emit task.Emit) (task.None, error) {
	return task.None{}, table.Scan(ctx, e.Store, a.Part, a.Selection, emit)
}
