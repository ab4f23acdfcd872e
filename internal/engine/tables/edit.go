package tables

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
)

// edit has commit make one change to a table, unless its token has been seen. in is
// nil for an action.
func (e *Engine) edit(ctx context.Context, name string, guard protocol.Guard, in engine.Input, commit func(*table.Editor) (store.Result, error)) (protocol.PutResult, error) {
	u := engine.Guarded(name, store.Table, store.Modify, guard)
	replay, err := e.Store.Check(ctx, u)
	if replay != nil && in != nil {
		// A retry is still read to its end, or the client would see its stream cut.
		err = engine.EachBatch(in, task.Discard)
	}
	if err != nil {
		return protocol.PutResult{}, err
	}
	if replay != nil {
		return engine.PutResult(*replay), nil
	}
	editor, err := table.NewEditor(ctx, e.Store, u)
	if err == nil && in != nil && editor.Contract.HasUnrecordedCategories() {
		editor.Close()
		if err = e.recordCategories(ctx, e.Store, name); err == nil {
			editor, err = table.NewEditor(ctx, e.Store, u)
		}
	}
	if err != nil {
		return protocol.PutResult{}, err
	}
	result, err := func() (store.Result, error) {
		defer editor.Close()
		return commit(editor)
	}()
	return e.committed(name, result, engine.Named("table", name, err))
}

// upload is edit for a DoPut. commit is given the input's schema.
func (e *Engine) upload(ctx context.Context, name string, w protocol.Write, in engine.Input, commit func(*table.Editor, *arrowipc.Schema) (store.Result, error)) (protocol.PutResult, error) {
	if w.Commit == protocol.CommitStage {
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: an edit cannot be staged", name)
	}
	return e.edit(ctx, name, w.Guard, in, func(editor *table.Editor) (store.Result, error) {
		schema, err := in.InputSchema()
		if err != nil {
			return store.Result{}, err
		}
		return commit(editor, schema)
	})
}

// Delete deletes the rows that match a condition.
func (e *Engine) Delete(ctx context.Context, r protocol.TableDelete) (protocol.PutResult, error) {
	if r.Where == "" {
		return protocol.PutResult{}, fault.Invalid.Errorf(`table %.300q: a delete needs where; "true" deletes every row`, r.Name)
	}
	return e.edit(ctx, r.Name, r.Guard, nil, func(editor *table.Editor) (_ store.Result, err error) {
		s := search{Spec: editor.Schema.Header(), Condition: r.Condition}
		if s.query, err = s.compile(); err != nil {
			return store.Result{}, err
		}
		labels, err := editor.WriteIndexColumn(ctx)
		if err != nil {
			return store.Result{}, err
		}
		return editor.Commit(ctx, func(base *store.Snapshot) (_ store.Edit, err error) {
			var spec []byte
			if labels != nil {
				if spec, err = labels.EncodeSpec(base); err != nil {
					return store.Edit{}, err
				}
			}
			edit, err := editor.EachPart(base, func(p store.Part) ([]store.Part, error) {
				var gaps table.Gaps
				_, err := e.match.Read(ctx, int(p.File.Slot), searchArgs{Part: p, search: s}, func(b *arrowipc.Batch) error {
					stops := arrowipc.Values[int64](b.Columns[1])
					for i, start := range arrowipc.Values[int64](b.Columns[0]) {
						gaps.Add(start, stops[i])
					}
					return nil
				})
				if err == nil && labels != nil {
					p, err = labels.AddTo(ctx, p)
				}
				if err != nil {
					return nil, err
				}
				return editor.Delete(ctx, p, gaps)
			})
			edit.Spec = spec
			for _, key := range edit.Delete {
				p, _ := base.Part(key)
				edit.Written += p.Rows
			}
			for _, p := range edit.Put {
				edit.Written -= p.Rows
			}
			return edit, err
		})
	})
}

var runSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("start"), arrowipc.NumberField[int64]("stop"))

// matchRows emits the runs of a part's rows that match a condition.
func (e *Engine) matchRows(ctx context.Context, a searchArgs, emit task.Emit) (none task.None, _ error) {
	if a.err != nil {
		return none, a.err
	}
	return none, table.Runs(ctx, e.Store, a.Part, a.search.query.Filter, func(starts, stops []int64) error {
		return emit(arrowipc.NewBatch(runSchema, arrowipc.Numbers(starts), arrowipc.Numbers(stops)))
	})
}

// AddColumns adds the input's columns, which has one row for each of the table's.
func (e *Engine) AddColumns(ctx context.Context, r protocol.TableAddColumns, in engine.Input) (protocol.PutResult, error) {
	if r.IfVersion == nil {
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: new columns need if_version, the version whose rows they follow", r.Name)
	}
	return e.upload(ctx, r.Name, r.Write, in, func(editor *table.Editor, schema *arrowipc.Schema) (store.Result, error) {
		columns, err := editor.AddColumns(schema)
		if err != nil {
			return store.Result{}, err
		}
		converter := contract.NewConverter(contract.New(schema), contract.Options{Cast: r.Cast})
		err = engine.EachBatch(in, func(b *arrowipc.Batch) error {
			defer in.Recycle()
			return converter.Convert(b, columns.Append)
		})
		if err != nil {
			return store.Result{}, err
		}
		return editor.Commit(ctx, func(base *store.Snapshot) (store.Edit, error) { return columns.Edit(ctx, base, converter.Schema()) })
	})
}

// Alter drops and renames columns.
func (e *Engine) Alter(ctx context.Context, r protocol.TableAlter) (protocol.PutResult, error) {
	if len(r.Drop)+len(r.Rename) == 0 {
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: name some columns in drop or rename", r.Name)
	}
	return e.edit(ctx, r.Name, r.Guard, nil, func(editor *table.Editor) (store.Result, error) {
		return editor.Commit(ctx, func(base *store.Snapshot) (store.Edit, error) { return editor.Alter(base, r.Drop, r.Rename) })
	})
}
