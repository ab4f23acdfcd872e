package transform

import (
	"fmt"
	"slices"

	"github.com/flightd/flightd/layout"
)

// Operand is one side of a join.
type Operand struct {
	Source Source
	// Start is the cell that meets the result's first. Nil is the origin.
	Start []int64
	// If either is given, cells become float64 and then cell*Scale + Offset, with
	// two roundings. The step that is not given is left out.
	Scale, Offset *float64
}

// Join combines two arrays of one rank cell by cell. The result's cell i is
// Func(left[Left.Start+i], right[Right.Start+i]). An axis on which an array has
// length 1 is broadcast: its one cell meets every i. It is a [Formula] of one
// function that goes by position.
type Join struct {
	Left, Right Operand
	Func        Func
	// Shape is the result's. If it is nil, both arrays must have the same extent
	// left from their starts, and that is the shape.
	Shape []int64
	// Type, if not zero, is what both sides are converted to before Func.
	Type Type
}

// Plan checks the join. The result starts at the origin, in the left array's chunks.
func (j Join) Plan() (*Plan, error) {
	if j.Func.apply == nil {
		return nil, fmt.Errorf("%w: a join needs a function", ErrInvalid)
	}
	shape, err := j.shape()
	if err != nil {
		return nil, err
	}
	if _, err := layout.NewGrid(shape, j.Left.Source.Grid().Chunks()); err != nil {
		return nil, err
	}
	b, sides, args := newBuilder(), make([]side, 2), make([]*term, 2)
	for i, o := range []Operand{j.Left, j.Right} {
		if sides[i], err = o.side(shape); err != nil {
			return nil, fmt.Errorf("%s: %w", sideNames[i], err)
		}
		if args[i] = b.scaled(inputTerm(i, o.Source.Type()), o.Scale, o.Offset); j.Type != 0 {
			args[i] = b.convert(j.Type, args[i], sideNames[i]+": dtype")
		}
	}
	if l, r := args[0].typ, args[1].typ; j.Func.name == "hypot" && max(l.Size(), r.Size()) == 1 {
		args[0] = b.cast(Float32, args[0])
	}
	value := j.Func.apply(b, args)
	if b.err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, b.err)
	}
	return newPlan(sides, value, shape, j.Left.Source.Grid().Chunks())
}

var sideNames = [2]string{"left", "right"}

func (j Join) shape() ([]int64, error) {
	left, right := j.Left.Source.Grid(), j.Right.Source.Grid()
	switch {
	case left.Rank() != right.Rank():
		return nil, fmt.Errorf("%w: left has rank %d and right has rank %d; they must be equal", layout.ErrGeometry, left.Rank(), right.Rank())
	case j.Shape != nil && len(j.Shape) != left.Rank():
		return nil, fmt.Errorf("%w: shape has rank %d, but the arrays have rank %d", layout.ErrGeometry, len(j.Shape), left.Rank())
	case j.Shape != nil:
		return j.Shape, nil
	}
	l, err := left.Window(j.Left.Start, nil)
	if err != nil {
		return nil, fmt.Errorf("left: %w", err)
	}
	r, err := right.Window(j.Right.Start, nil)
	if err != nil {
		return nil, fmt.Errorf("right: %w", err)
	}
	shape := make([]int64, left.Rank())
	for d := range shape {
		switch {
		case l.Shape[d] == r.Shape[d] || right.Shape()[d] == 1:
			shape[d] = l.Shape[d]
		case left.Shape()[d] == 1:
			shape[d] = r.Shape[d]
		default:
			return nil, fmt.Errorf("%w: from their starts, left has the extent %v and right %v; make them equal or give a shape",
				layout.ErrGeometry, l.Shape, r.Shape)
		}
	}
	return shape, nil
}

func (o Operand) side(shape []int64) (side, error) {
	needed := slices.Clone(shape)
	for d, n := range o.Source.Grid().Shape() {
		if n == 1 {
			needed[d] = min(needed[d], 1)
		}
	}
	from, err := Selection{Start: o.Start, Shape: needed}.of(o.Source)
	if err != nil {
		return side{}, err
	}
	return from.side(nil), nil
}
