package tables

import (
	"context"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
)

// requestUpkeep has a table compacted, and its new parts indexed, in the background.
func (e *Engine) requestUpkeep(name string) {
	e.Chores.Request("compact table "+name, func(ctx context.Context) error { return e.rewrite(ctx, name, table.Compact) })
}

// rewrite runs some steps, and then indexes the parts that they made. Rewrites of one
// table take turns: they would copy the same rows, and a purge must not end while
// another still holds the old files.
func (e *Engine) rewrite(ctx context.Context, name string, steps ...func(context.Context, *store.Store, string) error) error {
	unlock, err := e.rewriting.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	for _, step := range steps {
		if err := step(ctx, e.Store, name); err != nil {
			return engine.Named("table", name, err)
		}
	}
	return engine.Named("table", name, table.FillIndexes(ctx, e.Store, name, e.indexPart))
}

// writable refuses a table that no commit could change, such as a published one.
func writable(ctx context.Context, st *store.Store, name string) error {
	_, err := st.Check(ctx, store.Update{Name: name, Kind: store.Table, Mode: store.Rearrange})
	return err
}

// Compact turns all of a table's edited parts into plain segments.
func (e *Engine) Compact(ctx context.Context, r protocol.TableCompact) (protocol.Description, error) {
	if _, err := e.Store.Check(ctx, store.Update{Name: r.Name, Kind: store.Table, Mode: store.Rearrange}); err != nil {
		return protocol.Description{}, err
	}
	if err := e.rewrite(ctx, r.Name, writable, e.recordCategories, table.Compact, table.Flatten); err != nil {
		return protocol.Description{}, err
	}
	return e.Engine.Describe(ctx, protocol.Dataset{Name: r.Name})
}

// Purge implements engine.Purger.
func (e *Engine) Purge(ctx context.Context, name string) error {
	return e.rewrite(ctx, name, writable, e.removeUnusedCategories, table.Compact, table.Purge)
}

// Index makes or drops the index of a column.
func (e *Engine) Index(ctx context.Context, r protocol.TableIndex) (protocol.PutResult, error) {
	return e.edit(ctx, r.Name, r.Guard, nil, func(editor *table.Editor) (store.Result, error) {
		column, err := table.KeyColumn(editor.Schema, r.Column)
		if err != nil {
			return store.Result{}, err
		}
		return editor.Commit(ctx, func(base *store.Snapshot) (store.Edit, error) {
			return editor.Index(ctx, base, column, r.Drop, e.indexPart)
		})
	})
}

type indexArgs struct {
	Tx     store.ID
	Part   store.Part
	Column int
}

func (e *Engine) indexPart(ctx context.Context, tx store.ID, p store.Part, column int) (store.Layer, error) {
	return e.index.Read(ctx, int(p.File.Slot), indexArgs{tx, p, column}, task.Discard)
}

func (e *Engine) writeIndex(ctx context.Context, a indexArgs, _ task.Emit) (store.Layer, error) {
	release, err := e.Memory.Reserve(ctx, table.IndexMemory(a.Part))
	if err != nil {
		return store.Layer{}, err
	}
	defer release()
	tx := e.Store.Join(a.Tx)
	defer tx.Close()
	layer, err := table.WriteIndex(ctx, e.Store, tx, a.Part, a.Column)
	if err != nil {
		return layer, err
	}
	return layer, tx.Publish(ctx)
}
