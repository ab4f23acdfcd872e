package client

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/layout"
)

// Job is a computation on the server that gives an array: an [Eval], a [Join],
// a [Reduce] or a [Rechunk]. Run it with [Client.Compute] or [Client.Store].
type Job interface {
	request(result protocol.ArrayResult) (op string, request any)
}

// Join combines two arrays cell by cell, whatever their chunks. Its result
// starts at 0.
type Join struct {
	Left, Right Operand
	// Func is add, subtract, multiply, divide, minimum, maximum or hypot, as in
	// NumPy, or a function that the server's host has registered.
	Func string
	// Shape is by default what both sides have left from their starts.
	Shape []int64
	// DType, if not empty, is what both sides are converted to first.
	DType string
	// Chunks are those of the result, and by default the left array's.
	Chunks []int64
}

// Operand is one side of a Join: Array[Start + i] × Scale + Offset. What is nil
// is left out.
type Operand struct {
	Array         Array
	Start         []int64
	Scale, Offset *float64
}

func (j Join) request(result protocol.ArrayResult) (string, any) { return "array.join", j.wire(result) }

func (j Join) wire(result protocol.ArrayResult) protocol.ArrayJoin {
	side := func(o Operand) protocol.ArrayOperand {
		return protocol.ArrayOperand{Dataset: o.Array.ref, Start: o.Start, Scale: o.Scale, Offset: o.Offset}
	}
	result.Chunks = j.Chunks
	return protocol.ArrayJoin{Left: side(j.Left), Right: side(j.Right), Fn: j.Func, Shape: j.Shape, DType: j.DType, ArrayResult: result}
}

// Reduce turns each window of an array into one cell, and keeps the rank.
type Reduce struct {
	Array Array
	// Func is sum, min, max, mean, count, median, var, std, any or all.
	Func string
	// Box is by default the whole array.
	Box layout.Box
	// A window spans the whole of Axes, and Stride cells along the others.
	// Without either it is the whole box.
	Axes    []int
	Stride  []int64
	SkipNaN bool
	// Missing, DDof, Groups and GroupCount are as in [transform.Reduce].
	Missing    any
	DDof       float64
	Groups     []int64
	GroupCount int64
	// Chunks are those of the result.
	Chunks []int64
}

func (r Reduce) request(result protocol.ArrayResult) (string, any) {
	result.Chunks = r.Chunks
	return "array.reduce", protocol.ArrayReduce{Dataset: r.Array.ref, Start: r.Box.Start, Shape: r.Box.Shape, ArrayReduction: r.wire(), ArrayResult: result}
}

func (r Reduce) wire() protocol.ArrayReduction {
	return protocol.ArrayReduction{
		Fn: r.Func, Axes: r.Axes, Stride: r.Stride, SkipNaN: r.SkipNaN,
		Missing: protocol.Scalar{Value: r.Missing}, DDof: r.DDof, Groups: r.Groups, GroupCount: r.GroupCount,
	}
}

// Rechunk copies an array into other chunks. It can only be stored.
type Rechunk struct {
	Array  Array
	Chunks []int64
}

func (r Rechunk) request(result protocol.ArrayResult) (string, any) {
	result.Chunks = r.Chunks
	request := protocol.ArrayRechunk{Dataset: r.Array.ref, ArrayResult: result}
	if result.Out != nil {
		request.Compression, result.Out.Compression = result.Out.Compression, ""
	}
	return "array.rechunk", request
}

// Compute streams the result of a job.
func (c *Client) Compute(ctx context.Context, job Job) (*Pieces, error) {
	op, request := job.request(protocol.ArrayResult{})
	s, err := c.begin(ctx, "DoExchange", true, op, request, c.compressed())
	if err != nil {
		return nil, err
	}
	s.closeSend()
	return newPieces(s.decoder.Schema(), s)
}

// Out is the array that takes the result of a job. It is created if it is
// missing; otherwise only the result's window is replaced.
type Out struct {
	Name  string
	Start []int64
	// Overwrite replaces the whole array with a new one.
	Overwrite bool
	// Compression is "zstd" or "none", for the chunks of a new array.
	Compression string
	// Stage leaves the commit to [Array.Commit], and the array must exist; or, with
	// Overwrite, to a [Client.CommitArrays] that creates it.
	Stage bool
	Guard
}

// Progress is how far a job has come.
type Progress struct {
	ChunksDone  int64 `json:"chunks_done"`
	ChunksTotal int64 `json:"chunks_total"`
	// Input cells are local if the node that used them had them already.
	LocalCells   int64 `json:"local_cells"`
	RemoteCells  int64 `json:"remote_cells"`
	WrittenCells int64 `json:"written_cells"`
	// Version or Stage is set at the end.
	Version int64 `json:"version,omitempty"`
	Stage   Stage `json:"stage,omitempty"`
}

// Store writes the result of a job as one transaction, without it leaving the
// server. It reports to progress, if that is not nil, and returns the last
// report.
func (c *Client) Store(ctx context.Context, job Job, out Out, progress func(Progress)) (last Progress, err error) {
	result := protocol.ArrayResult{
		Out:       &protocol.ArrayOut{Name: out.Name, Start: out.Start, Compression: out.Compression},
		Overwrite: out.Overwrite,
	}
	if out.Stage {
		result.Commit, result.Guard = protocol.CommitStage, protocol.Guard(out.Guard)
		return c.runJob(ctx, job, result, progress)
	}
	commit, err := c.commitStream(ctx, out.Name, out.Guard, func(guard protocol.Guard) (_ protocol.PutResult, err error) {
		result.Guard = guard
		last, err = c.runJob(ctx, job, result, progress)
		return protocol.PutResult{Version: last.Version}, err
	})
	if err == nil { // also if the last report was lost
		last.Version, last.ChunksDone = commit.Version, last.ChunksTotal
	}
	return last, err
}

func (c *Client) runJob(ctx context.Context, job Job, result protocol.ArrayResult, progress func(Progress)) (last Progress, err error) {
	op, request := job.request(result)
	err = c.run(ctx, op, request, nil, func(b *arrowipc.Batch) (err error) {
		for row := range b.Rows {
			if last, err = progressAt(b, row); err != nil {
				return err
			}
			if progress != nil {
				progress(last)
			}
		}
		return nil
	})
	return last, err
}

func progressAt(b *arrowipc.Batch, row int) (p Progress, err error) {
	for name, field := range map[string]*int64{
		"chunks_done": &p.ChunksDone, "chunks_total": &p.ChunksTotal, "local_cells": &p.LocalCells,
		"remote_cells": &p.RemoteCells, "written_cells": &p.WrittenCells, "version": &p.Version,
	} {
		values, err := column[int64](b, name)
		if err != nil {
			return p, err
		}
		if a, _ := b.Column(name); !a.IsNull(row) {
			*field = values[row]
		}
	}
	stage, err := textAt(b, "stage", row)
	p.Stage = Stage(stage)
	return p, err
}

// textAt returns a string of a reply, or "" for a null.
func textAt(b *arrowipc.Batch, name string, row int) (string, error) {
	a, err := b.Column(name)
	if err != nil || !a.Field.IsString() {
		return "", badReply("it lacks the column " + name)
	}
	if a.IsNull(row) {
		return "", nil
	}
	return string(a.Bytes(row)), nil
}

// Totals reduces the result of a join without holding it. It returns one row
// with a column for each of funcs: sum, min, max, mean or count.
func (c *Client) Totals(ctx context.Context, j Join, funcs ...string) (arrow.Record, error) {
	request := j.wire(protocol.ArrayResult{})
	request.Reduce = append([]string{}, funcs...) // not nil, which would ask for pieces
	var totals arrow.Record
	err := c.run(ctx, "array.join", request, nil, func(b *arrowipc.Batch) error {
		schema, err := b.Schema.Arrow()
		if err == nil {
			b, err = arrowipc.Concat([]*arrowipc.Batch{b}) // a copy
		}
		if err != nil {
			return badReply(err)
		}
		totals = b.Record(schema)
		return nil
	})
	if err == nil && totals == nil {
		err = badReply("it has no row")
	}
	return totals, err
}

// Explain returns the server's plan for a job, as JSON, and runs nothing. out
// is nil for the plan of Compute.
func (c *Client) Explain(ctx context.Context, job Job, out *Out) (plan json.RawMessage, err error) {
	result := protocol.ArrayResult{Explain: true}
	if out != nil {
		result.Out, result.Overwrite = &protocol.ArrayOut{Name: out.Name, Start: out.Start, Compression: out.Compression}, out.Overwrite
	}
	op, request := job.request(result)
	err = c.run(ctx, op, request, nil, func(b *arrowipc.Batch) error {
		text, err := textAt(b, "plan", 0)
		plan = json.RawMessage(text)
		return err
	})
	return plan, err
}
