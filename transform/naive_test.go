package transform

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/layout"
)

// cell is one value of any type: an integer's bits, sign-extended, or a float.
type cell struct {
	t Type
	i int64
	f float64
}

func isSigned(t Type) bool { return t <= Int64 }

func (c cell) as(t Type) cell {
	switch {
	case !t.IsFloat():
		unused := 64 - 8*t.Size()
		if isSigned(t) {
			return cell{t: t, i: c.i << unused >> unused}
		}
		return cell{t: t, i: int64(uint64(c.i) << unused >> unused)}
	case t == Float32:
		return cell{t: t, f: float64(toFloat[float32](c))}
	}
	return cell{t: t, f: toFloat[float64](c)}
}

func toFloat[F float32 | float64](c cell) F {
	switch {
	case c.t.IsFloat():
		return F(c.f)
	case isSigned(c.t):
		return F(c.i)
	}
	return F(uint64(c.i))
}

func (c cell) less(o cell) bool {
	if c.t == Uint64 {
		return uint64(c.i) < uint64(o.i)
	}
	return c.i < o.i || c.f < o.f
}

func (c cell) near(o cell, tolerance float64) bool {
	return c.t == o.t && c.i == o.i && (math.Float64bits(c.f) == math.Float64bits(o.f) || math.IsNaN(c.f) && math.IsNaN(o.f) ||
		tolerance > 0 && math.Abs(c.f-o.f) <= tolerance*max(math.Abs(o.f), 1))
}

func (c cell) appendTo(data []byte) []byte {
	bits := uint64(c.i) | math.Float64bits(c.f)
	if c.t == Float32 {
		bits = uint64(math.Float32bits(float32(c.f)))
	}
	for i := range c.t.Size() {
		data = append(data, byte(bits>>(8*i)))
	}
	return data
}

func cellAt(b Block, i int) cell {
	var bits uint64
	for k := range b.Type.Size() {
		bits |= uint64(b.Data[i*b.Type.Size()+k]) << (8 * k)
	}
	switch b.Type {
	case Float32:
		return cell{t: Float32, f: float64(math.Float32frombits(uint32(bits)))}
	case Float64:
		return cell{t: Float64, f: math.Float64frombits(bits)}
	}
	return cell{t: Int64, i: int64(bits)}.as(b.Type)
}

type place [6]int64

func indices(b layout.Box) []place {
	all := make([]place, b.Cells())
	for i := range all {
		for d, rest := b.Rank()-1, int64(i); d >= 0; d-- {
			all[i][d], rest = b.Start[d]+rest%b.Shape[d], rest/b.Shape[d]
		}
	}
	return all
}

// array is a Source whose chunks lie apart. Some are uniform.
type array struct {
	typ    Type
	grid   layout.Grid
	cells  map[place]cell
	chunks []Block
	visits atomic.Int64
}

func (a *array) Type() Type        { return a.typ }
func (a *array) Grid() layout.Grid { return a.grid }

func (a *array) Read(_ context.Context, box layout.Box, visit func(Block) error) error {
	if !layout.Whole(a.grid.Shape()).Contains(box) {
		return fmt.Errorf("read of %v is out of bounds", box)
	}
	for chunk := range a.grid.Overlapping(box) {
		a.visits.Add(1)
		if err := visit(a.chunks[chunk]); err != nil {
			return err
		}
	}
	return nil
}

var anyType = rapid.SampledFrom([]Type{Float64, Float32, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64})

// drawer draws the sizes in a test evenly; rapid's own favour the smallest.
type drawer struct {
	*rapid.T
	*rand.Rand
}

func newDrawer(t *rapid.T) drawer {
	return drawer{t, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
}

// shape has some thousands of cells at most, and at times one long axis.
func (t drawer) shape() []int64 {
	shape := make([]int64, 1+t.IntN(6))
	for d := range shape {
		shape[d] = 1 + t.Int64N([]int64{1500, 70, 14, 7, 4, 3}[len(shape)-1])
	}
	return shape
}

// around returns a grid, and a start in it that leaves room for shape.
func (t drawer) around(shape []int64) (layout.Grid, []int64) {
	outer, chunks, start := make([]int64, len(shape)), make([]int64, len(shape)), make([]int64, len(shape))
	for d, n := range shape {
		start[d] = t.Int64N(2) * t.Int64N(n+1)
		outer[d] = max(start[d]+n+t.Int64N(2), 1)
		chunks[d] = []int64{1, 2, 4, 1 + t.Int64N(outer[d]+1), outer[d]}[t.IntN(5)]
	}
	grid, err := layout.NewGrid(outer, chunks)
	t.must(err)
	t.Logf("shape %v, chunks %v, start %v", outer, chunks, start)
	return grid, start
}

func (t drawer) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t drawer) array(grid layout.Grid) *array { return t.arrayOf(anyType.Draw(t.T, "type"), grid) }

func (t drawer) arrayOf(typ Type, grid layout.Grid) *array {
	a := &array{typ: typ, grid: grid, cells: map[place]cell{}}
	odd := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)}
	rarity := []int{3, 100, 1 << 30}[t.IntN(3)]
	for chunk := range grid.Len() {
		block, uniform := Block{Type: a.typ, Box: grid.Box(chunk)}, t.IntN(5) == 0
		var c cell
		for i, at := range indices(block.Box) {
			if i == 0 || !uniform {
				c = cell{t: Int64, i: int64(t.Uint64()) >> t.IntN(64)}
				if a.typ.IsFloat() {
					if c = (cell{t: Float64, f: t.NormFloat64()}); t.IntN(rarity) == 0 {
						c.f = odd[t.IntN(len(odd))]
					}
				}
				c = c.as(a.typ)
				block.Data = c.appendTo(block.Data)
			}
			a.cells[at] = c
		}
		a.chunks = append(a.chunks, block)
	}
	return a
}

// shares returns options that together run all of a plan once.
func (t drawer) shares(p *Plan) (all []Options) {
	o := Options{Workers: 1 + t.IntN(3), Memory: []int64{0, 0, 1, 300, 5000}[t.IntN(5)]}
	nodes := []int64{1, 1, 3}[t.IntN(3)]
	t.Logf("%+v on %d nodes", o, nodes)
	for _, part := range p.Grid().Split(p.Box(), 1+t.IntN(3)) {
		for node := range nodes {
			if o.Part = &part; nodes > 1 {
				o.Keep = func(chunk int64) bool { return chunk%nodes == node }
			}
			all = append(all, o)
		}
	}
	return all
}

// check runs a plan, at times into another grid, and compares every cell.
func (t drawer) check(p *Plan, tolerance float64, want func(place) cell) {
	if t.IntN(2) == 0 {
		var err error
		p, err = p.Into(t.around(p.Box().Shape))
		t.must(err)
	}
	var mu sync.Mutex
	got := map[place][]cell{}
	sink := func(chunk int64, piece Block) error {
		mu.Lock()
		defer mu.Unlock()
		if !p.Grid().Box(chunk).Intersect(p.Box()).Contains(piece.Box) {
			return fmt.Errorf("piece %v is not the result's part of chunk %d", piece.Box, chunk)
		}
		for i, at := range indices(piece.Box) {
			got[at] = append(got[at], cellAt(piece, i))
		}
		return nil
	}
	if shares := t.shares(p); p.Combines() && t.IntN(2) == 0 {
		t.must(p.Combine(context.Background(), func(part layout.Box, add func(Partial) error) (err error) {
			for _, o := range shares {
				o.Part = new(part.Intersect(*o.Part))
				err = errors.Join(err, p.RunPartial(context.Background(), add, o))
			}
			return err
		}, sink, Options{Memory: []int64{0, 300, 5000}[t.IntN(3)]}))
	} else {
		for _, o := range shares {
			t.must(p.Run(context.Background(), sink, o))
		}
	}
	relative := indices(layout.Whole(p.Box().Shape))
	for i, at := range indices(p.Box()) {
		if w := want(relative[i]); len(got[at]) != 1 || !got[at][0].near(w, tolerance) {
			t.Fatalf("cell %v is %v, want %v", relative[i], got[at], w)
		}
	}
}
