package table

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// Editor makes one commit that changes a table part by part.
//
// It works on a snapshot, while others go on writing, and then once more on the
// newest version, inside the commit. The second time it redoes only the parts that
// changed in between. So an edit takes effect as if it had all happened at its
// commit, and a concurrent append is neither lost nor missed.
type Editor struct {
	// Schema is that of Base. If another commit changes its columns, the edit fails.
	// New class names and categories are no such change.
	Schema *arrowipc.Schema
	// Contract is Schema with its column ids and categories.
	Contract *contract.Schema
	// Base is the version that the edit began with.
	Base *store.Snapshot
	// ByRow is set if what becomes of a part depends on the numbers of its rows.
	ByRow bool

	store    *store.Store
	tx       *store.Tx
	update   store.Update
	volatile bool
	done     map[place]outcome
}

type place struct {
	file store.File
	key  int64
}

type outcome struct {
	before store.Part
	after  []store.Part
}

// NewEditor begins the update u, which has no Edit yet. The caller closes it.
func NewEditor(ctx context.Context, st *store.Store, u store.Update) (*Editor, error) {
	snap, err := st.Open(ctx, store.Ref{Name: u.Name, Kind: store.Table})
	if err != nil {
		return nil, err
	}
	e := &Editor{Base: snap, store: st, update: u, volatile: snap.Volatile, done: map[place]outcome{}}
	spec, err := ParseSpec(snap)
	if err == nil {
		e.Schema, e.Contract = spec.Schema.Schema, spec.Schema
		e.tx, err = st.Begin(ctx)
	}
	if err != nil {
		snap.Release()
		return nil, err
	}
	return e, nil
}

// Close ends the edit. What was not committed disappears.
func (e *Editor) Close() {
	e.tx.Close()
	e.Base.Release()
}

// Tx identifies the edit's transaction, for tasks that write files for it.
func (e *Editor) Tx() store.ID { return e.tx.ID() }

// Commit commits what plan makes of the newest version.
func (e *Editor) Commit(ctx context.Context, plan func(base *store.Snapshot) (store.Edit, error)) (store.Result, error) {
	planned, err := plan(e.Base)
	if err != nil {
		// Base may be what an earlier try of this edit, or a write that it excludes, made.
		if replay, refusal := e.store.Check(ctx, e.update); replay != nil {
			return *replay, nil
		} else if refusal != nil {
			err = refusal
		}
		return store.Result{}, err
	}
	u := e.update
	u.Edit = func(base *store.Snapshot) (store.Edit, error) {
		if err := e.admit(base); err != nil {
			return store.Edit{}, err
		}
		if base.Version == e.Base.Version && bytes.Equal(base.Spec, e.Base.Spec) &&
			slices.EqualFunc(slices.Collect(base.Parts()), slices.Collect(e.Base.Parts()), store.Part.Equal) {
			return planned, nil
		}
		return plan(base)
	}
	return e.tx.Commit(ctx, u)
}

func (e *Editor) admit(base *store.Snapshot) error {
	if base == nil {
		return store.Missing(e.update.Name)
	}
	spec, err := ParseSpec(base)
	if err == nil && (base.ID != e.Base.ID || base.Volatile != e.volatile || !spec.HasSameColumns(e.Schema) || !slices.Equal(spec.IDs, e.Contract.IDs)) {
		err = errChanged
	}
	return err
}

// ExtendSpec returns the spec of base with the class names and categories that the edit's
// input has added to Contract, making extended. It returns nil if base has them all.
func (e *Editor) ExtendSpec(base *store.Snapshot, extended *contract.Schema) ([]byte, error) {
	if extended == e.Contract && bytes.Equal(base.Spec, e.Base.Spec) {
		return nil, nil
	}
	spec, err := ParseSpec(base)
	if err != nil {
		return nil, err
	}
	converter := contract.NewConverter(spec.Schema, contract.Options{})
	if plan, err := converter.Plan(extended); err != nil || plan.Rewrites {
		return nil, errChanged // another write has given the same ids to other classes
	}
	if merged := converter.Schema(); merged != spec.Schema {
		spec.Schema = merged
		return spec.Encode()
	}
	return nil, nil
}

var errChanged = fault.Conflict.Errorf("another write replaced it or changed its columns during this edit; nothing was committed")

// ignoreChanged is for background work, which the other write will ask for again.
func ignoreChanged(err error) error {
	if errors.Is(err, errChanged) {
		return nil
	}
	return err
}

// EachPart returns the edit that puts what change makes of each part in its place,
// and then appends some more. It does not ask again about a part that it has seen.
func (e *Editor) EachPart(base *store.Snapshot, change func(store.Part) ([]store.Part, error), more ...store.Part) (edit store.Edit, err error) {
	var key int64
	put := func(p store.Part) {
		p.Key = key
		edit.Put, key = append(edit.Put, p), key+p.Rows
	}
	for p := range base.Parts() {
		at := place{file: p.File}
		if e.ByRow {
			at.key = p.Key
		}
		known := e.done[at]
		if !SameRows(known.before, p) {
			if known.after, err = change(p); err != nil {
				return edit, err
			}
			e.done[at] = outcome{p, known.after}
		}
		if len(known.after) == 1 && SameRows(known.after[0], p) && p.Key == key {
			key += p.Rows
			continue
		}
		edit.Delete = append(edit.Delete, p.Key)
		for _, p := range known.after {
			put(p)
		}
	}
	for _, p := range more {
		put(p)
	}
	return edit, nil
}

// layerWriter returns a writer of one file that lies where p does.
func (e *Editor) layerWriter(p store.Part, schema *arrowipc.Schema) *Writer {
	return &Writer{tx: e.tx, schema: schema, volatile: e.volatile, slot: int(p.File.Slot), target: targetBytes(schema)}
}

func (w *Writer) finishLayer(role int, columns []int) (store.Layer, error) {
	parts, err := w.Finish()
	if err != nil {
		return store.Layer{}, err
	}
	return store.Layer{File: parts[0].File, FileSize: parts[0].FileSize, Role: role, Columns: columns}, nil
}
