package arrays

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// The limits of the formulas in one request, and of the inner results that it holds.
// In a cluster those travel with each task.
const (
	maxInputs       = 64
	maxNesting      = 4
	maxHeldBytes    = 1 << 30
	maxTravelsBytes = 256 << 20
	// An inner result of more than heldOnHeap bytes lies in a scratch file.
	heldOnHeap = 4 << 20
)

// operand is an input of a job, as a task gets it: a layout of a stored array, or cells
// that the request holds.
type operand struct {
	Array  protocol.Dataset
	Layout int
	Held   *held

	array *pinnedArray // on the node that planned the job
	named bool         // the request gave its version
}

// held is an array that a request sent, or that an inner formula computes.
type held struct {
	Type          transform.Type
	Shape, Chunks []int64
	Dims          []string

	cells []byte
	from  *Plan // until that has run
}

// heldSource is the transform.Source of a held array, whose cells may come later.
type heldSource struct {
	held *held
	grid layout.Grid
}

func (s heldSource) Type() transform.Type { return s.held.Type }
func (s heldSource) Grid() layout.Grid    { return s.grid }

func (s heldSource) Read(_ context.Context, _ layout.Box, visit func(transform.Block) error) error {
	return pmem.Guard(func() error { return visit(s.held.block()) })
}

func (h *held) block() transform.Block {
	return transform.Block{Type: h.Type, Box: layout.Whole(h.Shape), Data: h.cells}
}

// request is what the plans of one request share. An array that it names twice is read
// at one version, and an inner formula that it repeats is computed once.
type request struct {
	engine   *Engine
	arrays   []*pinnedArray
	opened   map[string]*pinnedArray
	pins     map[*protocol.Dataset]*pinnedArray
	inner    map[string]*held
	inputs   int
	bytes    int64 // of the inner results
	mappings []*pmem.Mapping
}

func (r *request) close() {
	for _, a := range r.arrays {
		a.Release()
	}
	for _, m := range r.mappings {
		m.Release()
	}
}

// operands opens the inputs of a job that lies so deep in other formulas.
func (r *request) operands(ctx context.Context, j Job, depth int) (operands []operand, err error) {
	if j.Eval == nil {
		for _, d := range j.datasets() {
			o, err := r.stored(ctx, d)
			if err != nil {
				return nil, err
			}
			operands = append(operands, o)
		}
		return operands, nil
	}
	if r.inputs += len(j.Eval.Inputs); r.inputs > maxInputs || depth > maxNesting {
		return nil, j.about(fault.Invalid.Errorf("a request has at most %d inputs, in formulas that nest at most %d deep", maxInputs, maxNesting))
	}
	for _, name := range inputNames(j.Eval.ArrayFormula) {
		var o operand
		switch in := j.Eval.Inputs[name]; {
		case in == nil || in.Data != nil && in.Eval != nil || (in.Data == nil && in.Eval == nil) == (in.Dataset == protocol.Dataset{}):
			err = fault.Invalid.Errorf("it needs just one of name, data and eval")
		case in.Data != nil:
			o.Held, err = sent(in.Data)
		case in.Eval != nil:
			o.Held, err = r.nested(ctx, in, depth+1)
		default:
			o, err = r.stored(ctx, &in.Dataset)
		}
		if err != nil {
			return nil, fmt.Errorf("input %.64q: %w", name, classified(err))
		}
		operands = append(operands, o)
	}
	return operands, nil
}

func (r *request) stored(ctx context.Context, d *protocol.Dataset) (operand, error) {
	key, err := json.Marshal(d)
	if err != nil {
		return operand{}, err
	}
	a := r.opened[string(key)]
	if a == nil {
		if a, err = r.engine.openArray(ctx, *d); err != nil {
			return operand{}, err
		}
		r.opened[string(key)], r.arrays = a, append(r.arrays, a)
	}
	r.pins[d] = a
	return operand{Array: engine.Pinned(a.Snapshot), array: a, named: d.Version != nil || d.Tag != ""}, nil
}

func sent(data *protocol.ArrayData) (h *held, err error) {
	h = &held{Shape: data.Shape, cells: data.Bytes}
	if h.Type, err = transform.ParseType(data.DType); err != nil {
		return nil, err
	}
	for _, n := range data.Shape {
		h.Chunks = append(h.Chunks, max(n, 1))
	}
	if _, err := layout.NewGrid(h.Shape, h.Chunks); err != nil {
		return nil, err
	}
	switch size := h.Type.Size(); {
	case len(h.cells)%size != 0 || int64(len(h.cells)/size) != h.block().Box.Cells():
		return nil, fault.Invalid.Errorf("data has %d bytes, which are not the cells of %v in the shape %v", len(h.cells), h.Type, h.Shape)
	case h.Type == transform.Bool && slices.ContainsFunc(h.cells, func(cell byte) bool { return cell > 1 }):
		return nil, fault.Invalid.Errorf("data has a bool that is neither 0 nor 1")
	}
	return h, nil
}

func (r *request) nested(ctx context.Context, in *protocol.ArrayInput, depth int) (*held, error) {
	key, err := json.Marshal(in.Eval)
	if err != nil {
		return nil, err
	}
	// Even a repeat is planned, so that a ticket pins its inputs too.
	p, err := r.plan(ctx, Job{Eval: &protocol.ArrayEval{ArrayFormula: *in.Eval}}, depth)
	if err != nil || r.inner[string(key)] != nil {
		return r.inner[string(key)], err
	}
	limit, box, t := int64(maxHeldBytes), p.geometry.Box(), p.geometry.Type()
	if !r.engine.Tasks.Alone() {
		limit = maxTravelsBytes
	}
	if box.Cells() > (limit-r.bytes)/int64(t.Size()) {
		return nil, fault.Invalid.Errorf("its result has the shape %v, and the inner results of a request may take %d MiB; store it, or write it into the outer formula", box.Shape, limit>>20)
	}
	r.bytes += box.Cells() * int64(t.Size())
	r.inner[string(key)] = &held{Type: t, Shape: box.Shape, Chunks: p.geometry.Grid().Chunks(), Dims: p.dims(), from: p}
	return r.inner[string(key)], nil
}

// compute runs the inner formula of a held array, if it has one that has not run.
func (r *request) compute(ctx context.Context, h *held) error {
	if h == nil || h.from == nil {
		return nil
	}
	if size := h.block().Box.Cells() * int64(h.Type.Size()); size <= heldOnHeap {
		h.cells = make([]byte, size)
	} else {
		m, err := r.engine.Store.Dir().Scratch(size)
		if err != nil {
			return err
		}
		r.mappings, h.cells = append(r.mappings, m), m.Bytes()[:size]
	}
	p, spec := h.from, array.Spec{Type: h.Type, Grid: h.from.geometry.Grid()}
	h.from = nil
	return p.Run(ctx, func(batch *arrowipc.Batch) error {
		return pmem.Guard(func() error {
			return array.EachPiece(batch, spec, func(piece transform.Block) error { h.block().CopyFrom(piece); return nil })
		})
	})
}

// bound is a job planned over sources of its own.
type bound struct {
	*transform.Plan
	sources []*arraySource // for each operand; nil if it is held
}

// bind plans a job over operands whose arrays are open.
func (e *Engine) bind(j Job, operands []operand, cache int64) (b bound, err error) {
	inputs := make([]input, len(operands))
	b.sources = make([]*arraySource, len(operands))
	for i, o := range operands {
		if o.Held == nil {
			b.sources[i] = e.newArraySource(o.array.layout(o.Layout), cache)
			inputs[i] = input{b.sources[i], o.array.spec.Dims()}
			continue
		}
		grid, err := layout.NewGrid(o.Held.Shape, o.Held.Chunks)
		if err != nil {
			return b, err
		}
		inputs[i] = input{heldSource{o.Held, grid}, o.Held.Dims}
	}
	b.Plan, err = j.plan(inputs, e.funcs)
	return b, classified(err)
}

func (b bound) close() {
	for _, s := range b.sources {
		if s != nil {
			s.close()
		}
	}
}
