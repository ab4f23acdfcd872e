package transform

import (
	"fmt"
	"slices"

	"github.com/flightd/flightd/layout"
)

// Selection picks cells of an array, which then form an array of their own. The
// zero Selection picks them all. Each field is nil, or has an entry for each axis.
type Selection struct {
	// Start and Shape are a box, as for [layout.Grid.Window].
	Start, Shape []int64
	// Step is NumPy's box[::step]. A negative one begins at the box's last cell.
	Step []int64
	// Indices, on each axis where it is not nil, lists the array's indices to take
	// in place of the box's. They may come in any order, and repeat.
	Indices [][]int64
	// Points is like Indices, but its lists have one length and advance together.
	// Their axes become one, in the place of the first.
	Points [][]int64
}

// index says which cell along one of a source's axes meets each cell of a formula.
type index struct {
	along       int // the formula's axis, or fixed
	start, step int64
	picks       []int64 // if not nil, these replace start, and step is 1
}

// fixed is the axis of an index that is the same for every cell.
const fixed = -1

func (x *index) at(i int64) int64 {
	if x.picks != nil {
		return x.picks[i]
	}
	return x.start + i*x.step
}

// selected is a checked Selection. Its indices run along the axes of its shape.
type selected struct {
	source        Source
	axes          []index
	shape, chunks []int64
}

func (s Selection) of(source Source) (selected, error) {
	grid, to := source.Grid(), selected{source: source}
	box, err := grid.Window(s.Start, s.Shape)
	if err != nil {
		return to, err
	}
	rank := grid.Rank()
	if s.Step != nil && (len(s.Step) != rank || slices.Contains(s.Step, 0)) {
		return to, fmt.Errorf("%w: step must have %d numbers other than 0", layout.ErrGeometry, rank)
	}
	if s.Indices != nil && len(s.Indices) != rank || s.Points != nil && len(s.Points) != rank {
		return to, fmt.Errorf("%w: indices and points must have a list or null for each of the %d axes", layout.ErrGeometry, rank)
	}
	points := fixed
	for d, n := range box.Shape {
		x := index{along: len(to.shape), start: box.Start[d], step: 1}
		indices, point := entry(s.Indices, d), entry(s.Points, d)
		switch {
		case indices != nil && point != nil:
			return to, fmt.Errorf("%w: axis %d has both indices and points", layout.ErrGeometry, d)
		case indices != nil:
			x.picks, n = indices, int64(len(indices))
		case point != nil:
			x.picks, n = point, int64(len(point))
		case s.Step != nil && n > 0:
			if x.step = s.Step[d]; x.step < 0 {
				x.start += n - 1
			}
			n = abs((n-1)/x.step) + 1
		}
		if i := slices.IndexFunc(x.picks, func(i int64) bool { return i < 0 || i >= grid.Shape()[d] }); i >= 0 {
			return to, fmt.Errorf("%w: index %d is out of bounds on axis %d: the array's shape is %v", layout.ErrGeometry, x.picks[i], d, grid.Shape())
		}
		switch {
		case point == nil || points == fixed:
			if point != nil {
				points = x.along
			}
			to.shape, to.chunks = append(to.shape, n), append(to.chunks, grid.Chunks()[d])
		case n != to.shape[points]:
			return to, fmt.Errorf("%w: points has lists of %d and %d indices; they must be equally long", layout.ErrGeometry, to.shape[points], n)
		default:
			x.along, to.chunks[points] = points, max(to.chunks[points], grid.Chunks()[d])
		}
		to.axes = append(to.axes, x)
	}
	return to, nil
}

func entry(lists [][]int64, d int) []int64 {
	if lists == nil {
		return nil
	}
	return lists[d]
}

func abs(n int64) int64 { return max(n, -n) }

// side lays each axis k along the formula's axis along[k]; nil keeps their order.
// An axis of length 1 is broadcast.
func (s selected) side(along []int) side {
	to := side{source: s.source, grid: s.source.Grid(), axes: slices.Clone(s.axes), dense: true}
	for a := range to.axes {
		switch x := &to.axes[a]; {
		case s.shape[x.along] == 1:
			*x = index{along: fixed, start: x.at(0)}
		case along != nil:
			x.along = along[x.along]
			fallthrough
		default:
			to.dense = to.dense && x.picks == nil && abs(x.step) == 1
		}
	}
	return to
}
