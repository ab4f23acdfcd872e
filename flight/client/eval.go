package client

import (
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/transform"
)

// Eval computes a formula of any number of arrays, as a [transform.Formula] does. Its
// result starts at 0.
type Eval struct {
	Expr   string
	Inputs map[string]Input
	// Params are bools, integers and floats.
	Params map[string]any
	Dims   []string
	Shape  []int64
	// Reduce, if not nil, applies in the same pass. Its Array, Box and Chunks are not used.
	Reduce *Reduce
	// DType, if not empty, is what the result is converted to.
	DType string
	// Chunks are those of the result, and by default the largest input's.
	Chunks []int64
}

// Input is an array in a formula: a stored Array, a small Block that is sent with the
// request, or the result of another Eval, which the server computes first.
type Input struct {
	Array Array
	Block *transform.Block
	Eval  *Eval
	transform.Selection
	// Dims, if not nil, name the selected axes in place of the array's own names.
	Dims          []string
	Scale, Offset *float64
}

func (e Eval) request(result protocol.ArrayResult) (string, any) {
	result.Chunks = e.Chunks
	return "array.eval", protocol.ArrayEval{ArrayFormula: e.wire(), ArrayResult: result}
}

func (e Eval) wire() protocol.ArrayFormula {
	f := protocol.ArrayFormula{Expr: e.Expr, Inputs: map[string]*protocol.ArrayInput{}, Params: e.Params, Dims: e.Dims, Shape: e.Shape, DType: e.DType}
	for name, in := range e.Inputs {
		w := &protocol.ArrayInput{Dataset: in.Array.ref, ArraySelection: wireSelection(in.Selection), Dims: in.Dims, Scale: in.Scale, Offset: in.Offset}
		if b := in.Block; b != nil {
			w.Data = &protocol.ArrayData{DType: b.Type.String(), Shape: b.Box.Shape, Bytes: b.Data}
		}
		if in.Eval != nil {
			w.Eval = new(in.Eval.wire())
		}
		f.Inputs[name] = w
	}
	if e.Reduce != nil {
		f.Reduce = new(e.Reduce.wire())
	}
	return f
}

func wireSelection(s transform.Selection) protocol.ArraySelection {
	w := protocol.ArraySelection{Start: s.Start, Shape: s.Shape, Step: s.Step}
	for _, list := range s.Indices {
		w.Indices = append(w.Indices, list)
	}
	for _, list := range s.Points {
		w.Points = append(w.Points, list)
	}
	return w
}
