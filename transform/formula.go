package transform

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/expr"
)

// The limits of a formula. Its text also has at most 64 KiB, and nests at most 256 deep.
const (
	maxInputs     = 32
	maxOperations = 1000
)

// Input is an array in a formula.
type Input struct {
	Source Source
	Selection
	// Dims names the axes of the selected cells, or is nil.
	Dims []string
	// Scale and Offset are as for an [Operand].
	Scale, Offset *float64
}

// Formula computes an expression of any number of arrays, in one pass.
//
// Expr has Python's syntax, and NumPy 2's types and values. It may use the operators,
// where, clip, NumPy's common ufuncs, casts such as float32(x), and nan, inf, pi and e.
// If every input has Dims, their axes meet by name, and otherwise from the right.
// Either way an axis of length 1 is broadcast.
type Formula struct {
	Expr   string
	Inputs map[string]Input
	// Params are bools, integers and floats, which act as Python's do in NumPy.
	Params map[string]any
	// Funcs may be called by their names, which hide NumPy's.
	Funcs []Func
	// Dims orders the axes. The default is those of the input that has most, and then
	// any others. An input's axis of length 1 may be left out, and a new one added.
	Dims []string
	// Shape, if not nil, is the formula's. Inputs that have no Shape are cut down to it.
	Shape []int64
	// Reduce, if not nil, reduces the formula. Its Source, Start and Shape are not used.
	Reduce *Reduce
	// Type, if not zero, is what the result is converted to, last of all. Floats convert
	// only to other floats.
	Type Type
}

// Plan checks the formula. The result starts at the origin, in the chunks of its
// largest input.
func (f Formula) Plan() (*Plan, error) {
	tree, err := expr.ParseFormula(f.Expr, f.Params)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	names, err := f.named(tree)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	frame, err := f.broadcast(names)
	if err != nil {
		return nil, err
	}
	t := translator{builder: newBuilder(), funcs: f.Funcs, inputs: map[string]*term{}, made: map[*term]bool{}}
	for i, side := range frame.sides {
		in := f.Inputs[side.name]
		t.inputs[side.name] = t.scaled(inputTerm(i, in.Source.Type()), in.Scale, in.Offset)
	}
	value, err := t.term(tree)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if f.Type != 0 && f.Reduce == nil {
		if value = t.convert(f.Type, value, "dtype"); t.err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, t.err)
		}
	}
	p, err := newPlan(frame.sides, value, frame.shape, frame.chunks)
	if err != nil {
		return nil, err
	}
	if p.dims = frame.dims; f.Reduce != nil {
		return p.reduced(*f.Reduce, f.Type)
	}
	return p, nil
}

var constants = map[string]float64{"nan": nan, "inf": math.Inf(1), "pi": math.Pi, "e": math.E}

// nan is NumPy's, where Go's has a payload.
var nan = math.Float64frombits(0x7ff8 << 48)

// named returns the inputs that a tree names, from left to right.
func (f Formula) named(tree *expr.Node) (names []string, err error) {
	all := slices.Sorted(maps.Keys(f.Inputs))
	if i := slices.IndexFunc(all, func(name string) bool { _, ok := f.Params[name]; return ok }); i >= 0 {
		return nil, fmt.Errorf("%.64q is both an input and a parameter", all[i])
	}
	tree.Walk(func(n *expr.Node) {
		_, isConstant := constants[n.Name]
		switch _, isInput := f.Inputs[n.Name]; {
		case n.Op != expr.Name || err != nil || slices.Contains(names, n.Name):
		case isInput && len(names) == maxInputs:
			err = n.Errorf("there are more than %d inputs, which is the limit", maxInputs)
		case isInput:
			names = append(names, n.Name)
		case !isConstant:
			err = n.Errorf("there is no input or parameter %.64q; the inputs are %.64q", n.Name, all)
		}
	})
	if err == nil && len(names) == 0 {
		err = tree.Errorf("the formula uses no input")
	}
	return names, err
}

var operators = map[expr.Op]string{
	expr.Negate: "negative", expr.Plus: "positive", expr.Invert: "invert", expr.Not: "logical_not",
	expr.Add: "add", expr.Subtract: "subtract", expr.Multiply: "multiply", expr.Divide: "divide",
	expr.FloorDivide: "floor_divide", expr.Remainder: "remainder", expr.Power: "power",
	expr.BitAnd: "bitwise_and", expr.BitOr: "bitwise_or", expr.BitXor: "bitwise_xor",
	expr.ShiftLeft: "left_shift", expr.ShiftRight: "right_shift", expr.And: "logical_and", expr.Or: "logical_or",
	expr.Equal: "equal", expr.NotEqual: "not_equal", expr.Less: "less", expr.LessEqual: "less_equal",
	expr.Greater: "greater", expr.GreaterEqual: "greater_equal",
}

// translator turns a tree into terms.
type translator struct {
	*builder
	funcs  []Func
	inputs map[string]*term
	made   map[*term]bool // by the operations of the tree
}

func (t *translator) term(n *expr.Node) (*term, error) {
	switch _, isText := n.Value.(string); {
	case isText:
		return nil, n.Errorf("a formula has no strings; a cast is written as float32(x)")
	case n.Op == expr.Literal:
		return &term{scalar: n.Value}, nil
	case n.Op == expr.Name && t.inputs[n.Name] != nil:
		return t.inputs[n.Name], nil
	case n.Op == expr.Name:
		return &term{scalar: constants[n.Name]}, nil
	}
	args := make([]*term, len(n.Args))
	for i, arg := range n.Args {
		var err error
		if args[i], err = t.term(arg); err != nil {
			return nil, err
		}
	}
	value := t.operate(n, args)
	if value != nil && value.run != nil {
		t.made[value] = true
	}
	if len(t.made) > maxOperations || len(t.known) > 16*maxOperations {
		t.fail("there are more than %d different operations, which is the limit", maxOperations)
	}
	if t.err != nil {
		return nil, n.Errorf("%v", t.err)
	}
	return value, nil
}

func (t *translator) operate(n *expr.Node, args []*term) *term {
	if n.Op == expr.Call {
		return t.call(n.Name, args)
	}
	f := functions[operators[n.Op]]
	for len(args) > 2 {
		args = append([]*term{f.apply(t.builder, args[:2])}, args[2:]...)
	}
	first, last := args[0], args[len(args)-1]
	switch i := integer(last.scalar); {
	case first.scalar != nil && last.scalar != nil:
		return t.python(n.Op, f, args)
	case n.Op == expr.Power && first.typ == Bool && i != nil && i.IsInt64() && i.Int64() == 2:
		return functions["square"].apply(t.builder, args[:1]) // as NumPy's operator does
	}
	return f.apply(t.builder, args)
}

func (t *translator) call(name string, args []*term) *term {
	f, known := builtin(name)
	if i := slices.IndexFunc(t.funcs, func(f Func) bool { return f.name == name }); i >= 0 {
		f, known = function{2, t.funcs[i].apply}, true
	}
	switch _, err := ParseStat(name); {
	case !known && err == nil:
		t.fail("%s is a reduction, which applies to the whole formula; give it as reduce", name)
	case !known:
		t.fail("there is no function %.64q; functions have NumPy's names, such as sqrt, arctan2 and where", name)
	case len(args) != f.args:
		t.fail("%s takes %d arguments, not %d", name, f.args, len(args))
	default:
		return f.apply(t.builder, args)
	}
	return nil
}
