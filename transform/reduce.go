package transform

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// Reduce turns each window of a box into one cell. The result has the box's rank.
// With neither Axes nor Stride, the whole box is one window.
type Reduce struct {
	Source Source
	Stat   Stat
	// Start and Shape are the box, as for [layout.Grid.Window].
	Start, Shape []int64
	// Axes are reduced to length 1. A negative axis counts from the last.
	Axes []int
	// Stride is the window's length along each other axis; nil is 1. The last
	// window along an axis may be shorter.
	Stride []int64
	// SkipNaN leaves NaN out. A window of nothing else gives 0 for Sum and Count,
	// false for Any, true for All, and NaN for the rest.
	SkipNaN bool
	// Missing, if not nil, is a number. Cells that equal it are left out, and so is NaN.
	// It is also the Min and Max of integers where there are no others.
	Missing any
	// DDof is subtracted from the count that Var and Std divide by.
	DDof float64
	// Groups, if not nil, has a label for each index along the first of Axes. Index g of
	// the result along that axis then reduces those labelled g; -1 leaves one out.
	Groups []int64
	// GroupCount is the length of that axis. The default is one more than the greatest label.
	GroupCount int64
}

// reducer is a checked Reduce.
type reducer struct {
	stat    Stat
	from    Type    // of the cells
	shape   []int64 // of the formula
	window  []int64 // at least 1, and else no longer than the formula
	groups  *groups // or nil
	skipNaN bool
	missing []byte // an integer to leave out, in the working type
	ddof    float64
}

// Plan checks the reduction. The result starts at the origin, in the source's
// chunks clipped to its shape.
func (r Reduce) Plan() (*Plan, error) {
	p, err := Select(r.Source, Selection{Start: r.Start, Shape: r.Shape})
	if err != nil {
		return nil, err
	}
	return p.reduced(r, 0)
}

// reduced returns the plan that reduces p's result, and converts that to t unless t is zero.
func (p *Plan) reduced(r Reduce, t Type) (*Plan, error) {
	switch {
	case int(r.Stat) >= len(statNames):
		return nil, fmt.Errorf("%w: there is no statistic %d", ErrInvalid, uint8(r.Stat))
	case r.DDof != 0 && r.Stat != Var && r.Stat != Std || math.IsNaN(r.DDof):
		return nil, fmt.Errorf("%w: ddof is a number for var and std, and this is %v", ErrInvalid, r.Stat)
	case t != 0 && !t.IsFloat() && r.Stat.Type(p.typ).IsFloat():
		return nil, fmt.Errorf("%w: dtype would turn %v into %v; floats convert only to other floats", ErrInvalid, r.Stat.Type(p.typ), t)
	}
	to := &reducer{stat: r.Stat, from: p.typ, shape: p.box.Shape, skipNaN: r.SkipNaN || r.Missing != nil, ddof: r.DDof}
	shape, err := to.lay(r)
	if err != nil {
		return nil, err
	}
	chunks := make([]int64, len(shape))
	for d, n := range shape {
		chunks[d] = max(min(p.chunks[d], n), 1)
	}
	reduced := *p
	if reduced.grid, err = layout.NewGrid(shape, chunks); err != nil {
		return nil, err
	}
	cells, err := to.admit(p.value, r.Missing)
	if err != nil {
		return nil, fmt.Errorf("%w: missing: %w", ErrInvalid, err)
	}
	reduced.typ, reduced.box = cmp.Or(t, r.Stat.Type(p.typ)), layout.Whole(shape)
	reduced.reducer, reduced.program = to, compile(len(p.sides), cells)
	return &reduced, nil
}

// lay sets the windows, and returns the shape of the result.
func (r *reducer) lay(by Reduce) (shape []int64, err error) {
	rank := len(r.shape)
	whole, err := by.wholeAxes(rank)
	if err != nil {
		return nil, err
	}
	if by.Stride != nil && (len(by.Stride) != rank || slices.Min(by.Stride) < 1) {
		return nil, fmt.Errorf("%w: stride must have %d lengths of at least 1", layout.ErrGeometry, rank)
	}
	extreme := by.Stat == Min || by.Stat == Max
	r.window, shape = filled(nil, rank, int64(1)), make([]int64, rank)
	for d, n := range r.shape {
		if by.Stride != nil {
			r.window[d] = max(min(by.Stride[d], n), 1)
		}
		switch {
		case whole[d] && n == 0 && extreme:
			return nil, fmt.Errorf("%w: the shape %v is empty along axis %d, so it has no %v", layout.ErrGeometry, r.shape, d, by.Stat)
		case whole[d]:
			r.window[d], shape[d] = max(n, 1), 1
		case n > 0:
			shape[d] = (n-1)/r.window[d] + 1
		}
	}
	if by.Groups == nil && by.GroupCount == 0 {
		return shape, nil
	}
	if r.groups, err = newGroups(by, r.shape); err != nil {
		return nil, err
	}
	shape[r.groups.axis] = r.groups.count
	if label := r.groups.firstEmpty(); label >= 0 && extreme && !r.from.IsFloat() && by.Missing == nil {
		return nil, fmt.Errorf("%w: group %d is empty, so it has no %v of %v; give missing, or cast to a float", layout.ErrGeometry, label, by.Stat, r.from)
	}
	return shape, nil
}

func (r Reduce) wholeAxes(rank int) ([]bool, error) {
	whole := filled(nil, rank, r.Axes == nil && r.Stride == nil)
	for _, axis := range r.Axes {
		if axis < -rank || axis >= rank {
			return nil, fmt.Errorf("%w: there is no axis %d; use 0 to %d", layout.ErrGeometry, axis, rank-1)
		}
		if axis = (axis + rank) % rank; whole[axis] {
			return nil, fmt.Errorf("%w: axis %d is given twice", layout.ErrGeometry, axis)
		}
		whole[axis] = true
	}
	return whole, nil
}

// admit returns the cells as an accumulator takes them: in the working type, and with
// the missing ones as NaN if that type has it.
func (r *reducer) admit(x *term, missing any) (*term, error) {
	b, working := newBuilder(), r.stat.working(x.typ)
	var absent *term
	if missing != nil {
		number := b.exactly(x.typ, missing)
		absent = b.relate(kernel.Equal, x.typ, x, number)
		switch {
		case x.typ.IsFloat():
			x = b.where(absent, b.number(x.typ, nan), x)
		case working.IsFloat():
			x = b.where(absent, b.number(working, nan), b.cast(working, x))
		case r.stat != Any && r.stat != All:
			r.missing = b.cast(working, number).cell
		}
	}
	if r.stat == Any || r.stat == All {
		if r.skipNaN && x.typ.IsFloat() {
			absent = b.isNaN(x)
		}
		if x = b.cast(Bool, x); absent != nil {
			x = b.where(absent, &term{scalar: r.stat == All}, x)
		}
	}
	return b.cast(working, x), b.err
}

// hull returns the least box of the formula that holds the input of a tile.
func (r *reducer) hull(tile layout.Box) layout.Box {
	in := tile.Clone()
	for d, n := range r.window {
		if r.groups != nil && d == r.groups.axis {
			s := r.groups.hull(span{tile.Start[d], tile.End(d)})
			in.Start[d], in.Shape[d] = s.start, s.end-s.start
			continue
		}
		in.Start[d] = tile.Start[d] * n
		if in.Shape[d] = r.shape[d] - in.Start[d]; tile.Shape[d] <= (in.Shape[d]-1)/n {
			in.Shape[d] = tile.Shape[d] * n
		}
	}
	return in
}

// inputs returns the boxes of the formula that a tile reduces.
func (r *reducer) inputs(tile layout.Box) (boxes []layout.Box) {
	hull := r.hull(tile)
	if r.groups == nil {
		return []layout.Box{hull}
	}
	d := r.groups.axis
	for _, s := range r.groups.spans(span{tile.Start[d], tile.End(d)}) {
		boxes = append(boxes, along(hull, d, s))
	}
	return boxes
}
