package task

import (
	"context"
	"encoding/json"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// Call is a task with its arguments, as a cluster sees it.
type Call interface {
	Traits() Traits
	// Run does the task with this node's data, and keeps its result.
	Run(context.Context, Emit) error
	// Request returns what another node's [Router.Parse] makes the same call from.
	Request() (Request, error)
	// Result points to the result, which travels as JSON.
	Result() any
}

// Request is a call between nodes.
type Request struct {
	Name string          `json:"name"`
	Args json.RawMessage `json:"task"`
	// Bulk is nil unless the arguments implement [Bulk].
	Bulk *arrowipc.Batch `json:"-"`
}

type call[A, R any] struct {
	task   *Task[A, R]
	args   A
	result R
}

func (c *call[A, R]) Traits() Traits { return c.task.traits }
func (c *call[A, R]) Result() any    { return &c.result }

func (c *call[A, R]) Run(ctx context.Context, emit Emit) (err error) {
	c.result, err = c.task.run(ctx, c.args, emit)
	return err
}

func (c *call[A, R]) Request() (r Request, err error) {
	if bulk, ok := any(&c.args).(Bulk); ok {
		r.Bulk = bulk.Pack()
	}
	r.Name = c.task.name
	r.Args, err = json.Marshal(c.args)
	return r, err
}

func (t *Task[A, R]) parse(r Request) (Call, error) {
	c := &call[A, R]{task: t}
	if err := json.Unmarshal(r.Args, &c.args); err != nil {
		return nil, fault.Invalid.Errorf("task %s: %w", t.name, err)
	}
	if bulk, ok := any(&c.args).(Bulk); ok && r.Bulk != nil {
		bulk.Unpack(r.Bulk)
	}
	return c, nil
}
