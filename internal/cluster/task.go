package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/wire"
)

// peerLimits leave the limits to the node that took the client's request.
var peerLimits = arrowipc.Limits{MaxDepth: math.MaxInt, MaxFields: math.MaxInt, MaxDecoded: math.MaxInt64 / 2}

// taskRequest carries a task. Its bulk follows as a batch. The answer is the task's
// batches, and then its result as app metadata.
type taskRequest struct {
	task.Request
	// Sequence orders the writes that a primary passes on within an epoch.
	Sequence int64 `json:"turn,omitempty"`
	// AtLeast is the position that an export needs.
	AtLeast position `json:"at_least,omitzero"`
}

func describeTask(call task.Call) (taskRequest, error) {
	r, err := call.Request()
	return taskRequest{Request: r}, err
}

// delegate runs a task on another node, and decodes into result unless that is nil.
func (n *Node) delegate(ctx context.Context, v *view, node, op string, slot int, r taskRequest, result any, emit task.Emit) error {
	x, err := n.call(ctx, v, node, op, slot, r)
	if err != nil {
		return err
	}
	defer x.close()
	if in := r.Bulk; in != nil {
		send := func(m arrowipc.Message) error { return x.send(&wire.Data{Header: m.Header, Body: m.Body}) }
		if err := send(arrowipc.Message{Header: in.Schema.Header()}); err != nil {
			return err
		}
		if err := arrowipc.NewEncoder(in.Schema, arrowipc.Uncompressed).Encode(in, send); err != nil {
			return err
		}
	}
	decoder := arrowipc.NewDecoder(peerLimits)
	return x.replies(func(data *wire.Data) error {
		if len(data.Header) == 0 {
			if result == nil {
				return nil
			}
			return json.Unmarshal(data.Metadata, result)
		}
		if kind, _, _ := arrowipc.Inspect(data.Header); kind == arrowipc.SchemaMessage {
			decoder = arrowipc.NewDecoder(peerLimits)
		}
		batch, err := decoder.Decode(data.Header, data.Bytes())
		if batch == nil {
			return err
		}
		return emit(batch)
	})
}

// serveTask is the other end of delegate.
func (n *Node) serveTask(c peerCall[taskRequest], run func(taskRequest, task.Call) error) (err error) {
	r := c.Request
	if r.Bulk, err = c.Recv(); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	call, err := n.engine.Tasks.Parse(r.Request)
	if err != nil {
		return err
	}
	if err := run(r, call); err != nil {
		return err
	}
	results, err := json.Marshal(call.Result())
	if err != nil {
		return err
	}
	return c.SendMetadata(results)
}
