// Package task runs the part of a request that concerns one slot where that slot's
// data is. On one node a task is a plain call. Only a cluster serialises one: its
// arguments and result as JSON, and their bulk as Arrow batches.
package task

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Emit takes a batch of results. Mapped bytes in it are valid only until it
// returns; heap bytes are the receiver's to keep.
type Emit func(*arrowipc.Batch) error

// Discard is the Emit of those who want no batches.
func Discard(*arrowipc.Batch) error { return nil }

// None is the result of a task that has none.
type None struct{}

// Traits are what a cluster must know of a task.
type Traits struct {
	// OwnState marks a task that uses what a node keeps for itself, and discards when
	// it leaves the slot. Other tasks use files, which any node can fetch.
	OwnState bool
	// Unrepeatable marks a task that may emit other rows if it runs again, and so
	// cannot move to another owner once it has emitted some.
	Unrepeatable bool
	// HoldsMemory marks a task that reserves from the engine's memory.
	HoldsMemory bool
}

// Bulk is implemented, on the pointer, by arguments that have too much data for JSON.
// Those fields are unexported, and travel as a batch.
type Bulk interface {
	Pack() *arrowipc.Batch
	// Unpack takes what Pack gave, and may keep views of it.
	Unpack(*arrowipc.Batch)
}

// Task is work with arguments A and a small result R. Large results are emitted.
type Task[A, R any] struct {
	router *Router
	name   string
	traits Traits
	run    func(context.Context, A, Emit) (R, error)
}

// Define adds a task to a router. Nodes know it by its name. run must not modify its arguments.
func (r *Router) Define[A, R any](name string, traits Traits, run func(context.Context, A, Emit) (R, error)) *Task[A, R] {
	t := &Task[A, R]{r, name, traits, run}
	r.tasks[name] = t.parse
	return t
}

// Read runs the task on one owner of the slot: this node if it is one. If the owner
// fails, the task runs again on another, and the rows already emitted are skipped.
func (t *Task[A, R]) Read(ctx context.Context, slot int, args A, emit Emit) (R, error) {
	if t.router.Alone() {
		return t.run(ctx, args, emit)
	}
	c := &call[A, R]{task: t, args: args}
	err := t.router.nodes.Read(ctx, slot, c, emit)
	return c.result, err
}

// Write runs the task on every owner of the slot, and returns the result of one. All
// owners see a slot's writes in the same order, and may see one twice.
func (t *Task[A, R]) Write(ctx context.Context, slot int, args A) (R, error) {
	if t.router.Alone() {
		return t.run(ctx, args, Discard)
	}
	c := &call[A, R]{task: t, args: args}
	err := t.router.nodes.Write(ctx, slot, c)
	return c.result, err
}

// Bind returns a call for a caller who picks the node itself.
func (t *Task[A, R]) Bind(args A) Call { return &call[A, R]{task: t, args: args} }
