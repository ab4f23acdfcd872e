// Package tables carries out the operations on tables.
package tables

import (
	"context"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

// Engine serves tables.
type Engine struct {
	*engine.Engine
	scan   *task.Task[scanArgs, task.None]
	search *task.Task[searchArgs, task.None]
	count  *task.Task[searchArgs, int64]
	take   *task.Task[takeArgs, task.None]
	match  *task.Task[searchArgs, task.None]
	find   *task.Task[findArgs, task.None]
	index  *task.Task[indexArgs, store.Layer]

	// rewriting has the names of the tables that this node is compacting or purging.
	rewriting work.Locks
}

// New adds tables to an engine.
func New(core *engine.Engine) *Engine {
	e := &Engine{Engine: core}
	e.scan = e.Tasks.Define("table.scan", task.Traits{}, e.scanPart)
	e.search = e.Tasks.Define("table.search", task.Traits{}, e.searchPart)
	e.count = e.Tasks.Define("table.count", task.Traits{}, e.countPart)
	e.take = e.Tasks.Define("table.take", task.Traits{}, e.takeRows)
	e.match = e.Tasks.Define("table.match", task.Traits{}, e.matchRows)
	e.find = e.Tasks.Define("table.find", task.Traits{}, e.findKeys)
	e.index = e.Tasks.Define("table.index", task.Traits{HoldsMemory: true}, e.writeIndex)
	core.Kinds[store.Table] = e
	return e
}

// Describe implements engine.Kind.
func (e *Engine) Describe(_ context.Context, snap *store.Snapshot, d *protocol.Description) (err error) {
	d.TableFacts = &protocol.TableFacts{Rows: snap.Rows(), Memory: e.Store.Dir().Kind().String()}
	if snap.Volatile {
		d.Memory = "volatile"
	}
	if snap.Published != nil {
		d.Published, d.Memory = true, snap.Published.Memory()
		return nil
	}
	for range snap.Parts() {
		d.Segments++
	}
	d.Indexes, err = table.IndexNames(snap)
	return err
}
