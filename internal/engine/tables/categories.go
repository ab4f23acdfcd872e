package tables

import (
	"context"
	"errors"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
)

// openForWrite pins a table whose rows are about to be written, which the caller releases.
// One that an earlier storage format wrote first gets its categories recorded.
func (e *Engine) openForWrite(ctx context.Context, name string) (*store.Snapshot, table.Spec, error) {
	for {
		snap, err := e.Store.Open(ctx, store.Ref{Name: name, Kind: store.Table})
		if err != nil {
			return nil, table.Spec{}, err
		}
		spec, err := table.ParseSpec(snap)
		if err == nil && !spec.HasUnrecordedCategories() {
			return snap, spec, nil
		}
		if snap.Release(); err == nil {
			err = e.recordCategories(ctx, e.Store, name)
		}
		if err != nil {
			return nil, table.Spec{}, err
		}
	}
}

// recordCategories stores the categories of a table's dictionaries in its spec, unless they are there.
func (e *Engine) recordCategories(ctx context.Context, st *store.Store, name string) error {
	return e.reviseCategories(ctx, st, name, func(schema *contract.Schema, scan contract.Scanner) (*contract.Schema, error) {
		if !schema.HasUnrecordedCategories() {
			return schema, nil
		}
		return schema.RecordCategories(scan)
	})
}

// removeUnusedCategories is the part of a purge that applies to the spec.
func (e *Engine) removeUnusedCategories(ctx context.Context, st *store.Store, name string) error {
	return e.reviseCategories(ctx, st, name, func(schema *contract.Schema, scan contract.Scanner) (*contract.Schema, error) {
		if len(schema.Categories) == 0 {
			return schema, nil
		}
		return schema.RemoveUnusedCategories(scan)
	})
}

var errUnchanged = errors.New("the categories are unchanged")

// reviseCategories commits the schema that revise derives from a table's rows. It changes no version.
func (e *Engine) reviseCategories(ctx context.Context, st *store.Store, name string, revise func(*contract.Schema, contract.Scanner) (*contract.Schema, error)) error {
	plan := func(snap *store.Snapshot) (edit store.Edit, _ error) {
		spec, err := table.ParseSpec(snap)
		if err != nil {
			return edit, err
		}
		revised, err := revise(spec.Schema, func(columns []int, emit func(*arrowipc.Batch) error) error {
			return e.scanRows(ctx, snap, 0, snap.Rows(), table.Selection{Columns: columns}, emit)
		})
		if err != nil {
			return edit, err
		}
		if revised == spec.Schema {
			return edit, errUnchanged
		}
		spec.Schema = revised
		edit.Spec, err = spec.Encode()
		return edit, err
	}
	snap, err := st.Open(ctx, store.Ref{Name: name, Kind: store.Table})
	if err != nil {
		return err
	}
	defer snap.Release()
	planned, err := plan(snap)
	if err == nil {
		_, err = st.Apply(ctx, store.Update{Name: name, Kind: store.Table, Mode: store.Rearrange, Edit: func(base *store.Snapshot) (store.Edit, error) {
			if base.ID == snap.ID && base.Version == snap.Version {
				return planned, nil
			}
			return plan(base)
		}})
	}
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// withCategories returns an emitter that gives batches the table's current categories.
func (t *Table) withCategories(emit task.Emit) task.Emit {
	recoder := t.contract.NewRecoder(t.selection.Columns)
	if recoder == nil {
		return emit
	}
	return func(b *arrowipc.Batch) error {
		b, err := recoder.Recode(b)
		if err != nil {
			return err
		}
		return emit(b)
	}
}
