package tables

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
)

var modes = map[string]store.Mode{
	protocol.ModeCreate: store.Create, protocol.ModeAppend: store.Append, protocol.ModeOverwrite: store.Overwrite,
}

func newUpdate(name, mode string, guard protocol.Guard) (store.Update, error) {
	m, ok := modes[mode]
	if !ok {
		return store.Update{}, fault.Invalid.Errorf(`table %.300q: mode is %.64q, and must be "create", "append" or "overwrite"`, name, mode)
	}
	return engine.Guarded(name, store.Table, m, guard), nil
}

// Put stores the input as one transaction, or as a stage.
func (e *Engine) Put(ctx context.Context, r protocol.TablePut, in engine.Input) (protocol.PutResult, error) {
	staging := r.Commit == protocol.CommitStage
	if staging && r.Mode == "" {
		r.Mode = protocol.ModeOverwrite // which checks the least; the commit has the mode that counts
	}
	u, err := newUpdate(r.Name, r.Mode, r.Guard)
	if err != nil {
		return protocol.PutResult{}, err
	}
	if err := engine.CheckStage(u); staging && err != nil {
		return protocol.PutResult{}, engine.Named("table", r.Name, err)
	}
	if u.Volatile = r.Memory == "volatile"; r.Memory != "" && (!u.Volatile || staging) {
		return protocol.PutResult{}, fault.Invalid.Errorf(`table %.300q: memory is %.64q, and can only be "volatile", in a write that is not staged`, r.Name, r.Memory)
	}
	// A retry is still read to its end, or the client would see its stream cut.
	if _, err := e.Store.Check(ctx, u); err != nil {
		return protocol.PutResult{}, err
	}
	converter, binding, err := e.prepareUpload(ctx, r, &u, in)
	if err != nil {
		return protocol.PutResult{}, engine.Named("table", r.Name, err)
	}
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return protocol.PutResult{}, err
	}
	defer tx.Close()
	parts, err := copyRows(table.NewWriter(tx, e.Store.Slots(), u.Volatile && !staging, converter.Schema().Schema), converter, in)
	if err != nil {
		return protocol.PutResult{}, engine.Named("table", r.Name, err)
	}
	upload := table.Upload{Schema: converter.Schema(), Binding: binding, Parts: parts}
	if staging {
		edit, err := table.Create(upload)
		if err != nil {
			return protocol.PutResult{}, err
		}
		stage, err := tx.Stage(ctx, r.Name, store.Table, edit)
		return protocol.PutResult{Rows: edit.Written, Stage: stage}, err
	}
	u.Edit = func(base *store.Snapshot) (store.Edit, error) { return e.putUploads(ctx, tx, u, base, upload) }
	result, err := tx.Commit(ctx, u)
	return e.committed(r.Name, result, err)
}

// prepareUpload returns the converter to the schema that an upload is stored with. An
// append takes the table's, and its kind of memory, so that a mismatch fails early.
func (e *Engine) prepareUpload(ctx context.Context, r protocol.TablePut, u *store.Update, in engine.Input) (*contract.Converter, *table.Binding, error) {
	declared, err := in.InputSchema()
	if err != nil {
		return nil, nil, err
	}
	target := contract.New(declared)
	var binding *table.Binding
	if u.Mode == store.Append || r.Commit == protocol.CommitStage {
		switch base, spec, err := e.openForWrite(ctx, u.Name); {
		case errors.Is(err, fault.NotFound), u.Mode != store.Append && errors.Is(err, fault.Corrupt):
		case err != nil:
			return nil, nil, err
		default:
			defer base.Release()
			if u.Mode == store.Append {
				if u.Volatile && !base.Volatile {
					return nil, nil, fault.Invalid.Errorf("the table is durable; append to it without the memory option")
				}
				u.Volatile, target = base.Volatile, spec.Schema
			} else if r.Adapt {
				target = adaptLayout(target, spec.Schema)
			}
			binding = table.NewBinding(base.ID, spec.Schema, target)
		}
	}
	converter := contract.NewConverter(target, contract.Options{Cast: r.Cast})
	_, err = converter.GetPlan(declared)
	return converter, binding, err
}

// adaptLayout returns the types of a table with the annotations of input, if the two differ
// only in layout, and otherwise input. Such a stage suits both an append and an overwrite.
func adaptLayout(input, existing *contract.Schema) *contract.Schema {
	converter := contract.NewConverter(existing.WithoutAnnotations(), contract.Options{Cast: true})
	if plan, err := converter.Plan(input); err != nil || plan.ChangesKind {
		return input
	}
	return converter.Schema()
}

func copyRows(w *table.Writer, converter *contract.Converter, in engine.Input) ([]store.Part, error) {
	err := engine.EachBatch(in, func(batch *arrowipc.Batch) error {
		plan, err := converter.GetPlan(batch.Schema)
		if err != nil {
			return err
		}
		if plan.Rewrites {
			defer in.Recycle()
			return plan.ConvertInSlices(batch, w.Append)
		}
		if batch, err = plan.Convert(batch); err != nil {
			return err
		}
		memory, free := in.Detach()
		return w.AppendLent(batch, memory, free)
	})
	if err != nil {
		return nil, err
	}
	return w.Finish()
}

// Commit commits stages, in the order given, as one transaction.
func (e *Engine) Commit(ctx context.Context, r protocol.TableCommit) (protocol.PutResult, error) {
	u, err := newUpdate(r.Name, r.Mode, r.Guard)
	if err != nil {
		return protocol.PutResult{}, err
	}
	if len(r.Stages) == 0 {
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: a commit needs at least one stage, which may have no rows", r.Name)
	}
	result, err := e.Store.CommitStages(ctx, u, r.Stages, func(tx *store.Tx, base *store.Snapshot, stages []*store.Snapshot) (store.Edit, error) {
		uploads := make([]table.Upload, len(stages))
		for i, stage := range stages {
			spec, err := table.ParseSpec(stage)
			if err != nil {
				return store.Edit{}, err
			}
			uploads[i] = table.Upload{Spec: spec, Parts: slices.Collect(stage.Parts())}
		}
		return e.putUploads(ctx, tx, u, base, uploads...)
	})
	return e.committed(r.Name, result, err)
}

// putUploads returns the edit that appends uploads to base, or makes a table of them if base is nil.
func (e *Engine) putUploads(ctx context.Context, tx *store.Tx, u store.Update, base *store.Snapshot, uploads ...table.Upload) (edit store.Edit, err error) {
	committer := table.Committer{Store: e.Store, Tx: tx, Volatile: u.Volatile}
	if base != nil {
		edit, err = committer.Append(ctx, base, uploads)
		return edit, engine.Named("table", u.Name, err)
	}
	var previous *table.Spec
	if u.Mode == store.Overwrite {
		// A corrupt table can be overwritten too.
		switch old, err := e.Store.Open(ctx, store.Ref{Name: u.Name, Kind: store.Table}); {
		case err == nil:
			defer old.Release()
			if spec, err := table.ParseSpec(old); err == nil {
				previous = &spec
			}
		case !errors.Is(err, fault.NotFound) && !errors.Is(err, fault.Corrupt):
			return edit, err
		}
	}
	edit, err = committer.Create(ctx, previous, uploads)
	return edit, engine.Named("table", u.Name, err)
}

func (e *Engine) committed(name string, result store.Result, err error) (protocol.PutResult, error) {
	if err == nil {
		e.requestUpkeep(name)
	}
	return engine.PutResult(result), err
}
