package arrays

import (
	"fmt"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/transform"
)

// Job is a request for cells of arrays. Exactly one field is set.
type Job struct {
	Read    *protocol.ArrayRead
	Join    *protocol.ArrayJoin
	Eval    *protocol.ArrayEval
	Reduce  *protocol.ArrayReduce
	Rechunk *protocol.ArrayRechunk
}

// datasets points at the arrays that a job other than a formula reads.
func (j Job) datasets() []*protocol.Dataset {
	switch {
	case j.Read != nil:
		return []*protocol.Dataset{&j.Read.Dataset}
	case j.Join != nil:
		return []*protocol.Dataset{&j.Join.Left.Dataset, &j.Join.Right.Dataset}
	case j.Reduce != nil:
		return []*protocol.Dataset{&j.Reduce.Dataset}
	}
	return []*protocol.Dataset{&j.Rechunk.Dataset}
}

func (j Job) result() protocol.ArrayResult {
	switch {
	case j.Read != nil:
		return protocol.ArrayResult{}
	case j.Join != nil:
		return j.Join.ArrayResult
	case j.Eval != nil:
		return j.Eval.ArrayResult
	case j.Reduce != nil:
		return j.Reduce.ArrayResult
	}
	return j.Rechunk.ArrayResult
}

func (j Job) split() protocol.ArraySplit {
	switch {
	case j.Read != nil:
		return j.Read.ArraySplit
	case j.Join != nil:
		return j.Join.ArraySplit
	case j.Eval != nil:
		return j.Eval.ArraySplit
	}
	return protocol.ArraySplit{}
}

// Writes reports whether running the job changes an array.
func (j Job) Writes() bool { return j.result().Out != nil && !j.result().Explain }

// about names the job's arrays in an error.
func (j Job) about(err error) error {
	switch {
	case err == nil:
		return nil
	case j.Join != nil:
		return fmt.Errorf("join of %.300q with %.300q: %w", j.Join.Left.Name, j.Join.Right.Name, classified(err))
	case j.Eval != nil:
		return fmt.Errorf("formula %.80q: %w", j.Eval.Expr, classified(err))
	}
	return about(j.datasets()[0].Name, err)
}

// stats returns what a join is to be reduced to, or nil.
func (j Job) stats() (stats []transform.Stat, err error) {
	if j.Join == nil || j.Join.Reduce == nil {
		return nil, nil
	}
	for _, name := range j.Join.Reduce {
		stat, err := transform.ParseStat(name)
		if err != nil || stat > transform.Count || slices.Contains(stats, stat) {
			return nil, fault.Invalid.Errorf("reduce has %.64q, and takes each of sum, min, max, mean and count at most once", name)
		}
		stats = append(stats, stat)
	}
	if len(stats) == 0 || j.Join.Out != nil {
		return nil, fault.Invalid.Errorf("reduce needs at least one of sum, min, max, mean and count, and does not go with out")
	}
	return stats, nil
}

// plan checks the job against a source for each of its inputs.
func (j Job) plan(in []input, funcs []transform.Func) (*transform.Plan, error) {
	switch {
	case j.Eval != nil:
		return planFormula(j.Eval.ArrayFormula, in, funcs)
	case j.Join != nil:
		return planJoin(j.Join, in[0], in[1], funcs)
	case j.Rechunk != nil:
		return transform.Copy(in[0], nil, nil)
	case j.Reduce != nil:
		r, err := reduction(j.Reduce.ArrayReduction)
		if err != nil {
			return nil, err
		}
		r.Source, r.Start, r.Shape = in[0], j.Reduce.Start, j.Reduce.Shape
		return r.Plan()
	case j.Read.Step == nil && j.Read.Indices == nil && j.Read.Points == nil:
		return transform.Copy(in[0], j.Read.Start, j.Read.Shape)
	case j.Read.Written:
		return nil, fault.Invalid.Errorf("written does not go with step, indices or points")
	}
	return transform.Select(in[0], selection(j.Read.ArraySelection))
}

// input is a source, and the names of its axes.
type input struct {
	transform.Source
	dims []string
}

func planJoin(j *protocol.ArrayJoin, left, right input, funcs []transform.Func) (_ *transform.Plan, err error) {
	if l, r := left.dims, right.dims; !slices.Equal(l, r) && slices.Equal(slices.Sorted(slices.Values(l)), slices.Sorted(slices.Values(r))) {
		return nil, fault.Invalid.Errorf("left has the dims %q and right %q, and a join goes by position; use array.eval, which goes by name", l, r)
	}
	operand := func(source input, o protocol.ArrayOperand) transform.Operand {
		return transform.Operand{Source: source, Start: o.Start, Scale: o.Scale, Offset: o.Offset}
	}
	join := transform.Join{Left: operand(left, j.Left), Right: operand(right, j.Right), Shape: j.Shape}
	if join.Func, err = transform.ParseFunc(j.Fn, funcs...); err != nil {
		return nil, err
	}
	if join.Type, err = optionalType(j.DType); err != nil {
		return nil, err
	}
	return join.Plan()
}

func planFormula(r protocol.ArrayFormula, sources []input, funcs []transform.Func) (_ *transform.Plan, err error) {
	f := transform.Formula{Expr: r.Expr, Inputs: map[string]transform.Input{}, Params: r.Params, Funcs: funcs, Dims: r.Dims, Shape: r.Shape}
	for i, name := range inputNames(r) {
		in := r.Inputs[name]
		dims := in.Dims
		if dims == nil {
			dims = selectedDims(sources[i].dims, in.Points)
		}
		f.Inputs[name] = transform.Input{Source: sources[i], Selection: selection(in.ArraySelection), Dims: dims, Scale: in.Scale, Offset: in.Offset}
	}
	if f.Type, err = optionalType(r.DType); err != nil {
		return nil, err
	}
	if r.Reduce != nil {
		if f.Reduce, err = reduction(*r.Reduce); err != nil {
			return nil, err
		}
	}
	return f.Plan()
}

// inputNames gives a formula's inputs the order in which its job lists them.
func inputNames(f protocol.ArrayFormula) []string { return slices.Sorted(maps.Keys(f.Inputs)) }

// selectedDims returns an array's dims, with one named "points" for those that have points.
func selectedDims(dims []string, points []protocol.Indices) (selected []string) {
	seen := false
	for d, dim := range dims {
		if d >= len(points) || points[d] == nil {
			selected = append(selected, dim)
		} else if !seen {
			selected, seen = append(selected, "points"), true
		}
	}
	return selected
}

func selection(s protocol.ArraySelection) transform.Selection {
	lists := func(indices []protocol.Indices) (lists [][]int64) {
		if indices != nil {
			lists = make([][]int64, len(indices))
		}
		for d, list := range indices {
			lists[d] = list
		}
		return lists
	}
	return transform.Selection{Start: s.Start, Shape: s.Shape, Step: s.Step, Indices: lists(s.Indices), Points: lists(s.Points)}
}

func reduction(r protocol.ArrayReduction) (*transform.Reduce, error) {
	stat, err := transform.ParseStat(r.Fn)
	return &transform.Reduce{
		Stat: stat, Axes: r.Axes, Stride: r.Stride, SkipNaN: r.SkipNaN,
		Missing: r.Missing.Value, DDof: r.DDof, Groups: r.Groups, GroupCount: r.GroupCount,
	}, err
}

func optionalType(name string) (transform.Type, error) {
	if name == "" {
		return 0, nil
	}
	return transform.ParseType(name)
}

// order returns, for each input of a plan, its place among the job's.
func (j Job) order(plan *transform.Plan) (places []int) {
	for i, name := range plan.Inputs() {
		if j.Eval != nil {
			i = slices.Index(inputNames(j.Eval.ArrayFormula), name)
		}
		places = append(places, i)
	}
	return places
}
