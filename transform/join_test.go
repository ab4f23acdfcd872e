package transform

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/layout"
)

var add, _ = ParseFunc("add")

func naiveApply(fn string, a, b cell) cell {
	c := cell{t: a.t}
	switch fn {
	case "add":
		c.i, c.f = a.i+b.i, a.f+b.f
	case "subtract":
		c.i, c.f = a.i-b.i, a.f-b.f
	case "multiply":
		c.i, c.f = a.i*b.i, a.f*b.f
	case "divide":
		c.f = a.f / b.f
	case "hypot":
		c.f = math.Hypot(a.f, b.f)
	default:
		if c = b; math.IsNaN(a.f) || fn == "minimum" && a.less(b) || fn == "maximum" && b.less(a) {
			c = a
		}
	}
	return c.as(a.t)
}

func naiveSide(o Operand, t Type, at place) cell {
	for d, n := range o.Source.Grid().Shape() {
		if at[d] += o.Start[d]; n == 1 {
			at[d] = 0
		}
	}
	c := o.Source.(*array).cells[at]
	if o.Scale != nil {
		c = cell{t: Float64, f: float64(c.as(Float64).f * *o.Scale)}
	}
	if o.Offset != nil {
		c = cell{t: Float64, f: c.as(Float64).f + *o.Offset}
	}
	if t != 0 {
		c = c.as(t)
	}
	return c
}

func (t drawer) operand(shape []int64) Operand {
	grid, start := t.around(shape)
	outer := slices.Clone(grid.Shape())
	for d := range outer {
		if t.IntN(8) == 0 {
			outer[d], start[d] = 1, 0
		}
	}
	grid, err := layout.NewGrid(outer, grid.Chunks())
	t.must(err)
	o := Operand{Source: t.array(grid), Start: start}
	if t.IntN(6) == 0 {
		o.Scale = new(t.NormFloat64())
	}
	if t.IntN(6) == 0 {
		o.Offset = new(t.NormFloat64())
	}
	return o
}

// join draws a join, and returns its plan and the naive way to each cell.
func (t drawer) join() (Join, *Plan, func(place) cell) {
	f, err := ParseFunc(joinFuncs[t.IntN(len(joinFuncs))])
	t.must(err)
	j := Join{Shape: t.shape(), Func: f}
	j.Left, j.Right = t.operand(j.Shape), t.operand(j.Shape)
	if t.IntN(4) == 0 {
		j.Type = anyType.Draw(t.T, "dtype")
	}
	p, err := j.Plan()
	if errors.Is(err, ErrInvalid) && j.Type != 0 && !j.Type.IsFloat() {
		j.Type = Float32
		p, err = j.Plan()
	}
	t.must(err)
	return j, p, func(at place) cell {
		return naiveApply(j.Func.name, naiveSide(j.Left, j.Type, at).as(p.typ), naiveSide(j.Right, j.Type, at).as(p.typ))
	}
}

func TestJoinEqualsNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		j, p, want := t.join()
		tolerance := 0.0
		if j.Func.name == "hypot" {
			tolerance = map[Type]float64{Float32: 2e-7, Float64: 5e-16}[p.typ]
		}
		t.check(p, tolerance, want)
	})
}

func TestCopyEqualsNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		shape := t.shape()
		grid, start := t.around(shape)
		o := Operand{Source: t.array(grid), Start: start}
		p, err := Copy(o.Source, start, shape)
		t.must(err)
		t.check(p, 0, func(at place) cell { return naiveSide(o, 0, at) })
	})
}

func TestExplainCountsThePaths(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		j, p, _ := t.join()
		p, err := p.Into(t.around(j.Shape))
		t.must(err)
		e, err := p.Explain(context.Background(), Options{})
		t.must(err)
		var chunks [2]int64 // direct, gathered
		for tile := range p.box.Tiles(make([]int64, len(e.Tile)), e.Tile) {
			path := 0
			for i := range p.sides {
				if p.sides[i].grid.Count(p.sides[i].hull(p.relative(Options{Part: &tile}))) > 1 {
					path = 1
				}
			}
			chunks[path] += p.grid.Count(tile)
		}
		if chunks != [2]int64{e.Direct, e.Gathered} {
			t.Fatalf("%+v, want %v", e, chunks)
		}
	})
}

func zeros(t testing.TB, typ Type, shape, chunks []int64) Source {
	t.Helper()
	s, err := Chunked(Block{typ, layout.Whole(shape), make([]byte, typ.Size())}, chunks)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func plan(t testing.TB, left, right Source, f Func) *Plan {
	t.Helper()
	p, err := Join{Left: Operand{Source: left}, Right: Operand{Source: right}, Func: f}.Plan()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func discard(int64, Block) error { return nil }

func TestHugePlansCostNothing(t *testing.T) {
	shape := []int64{6e15}
	p := plan(t, zeros(t, Int8, shape, []int64{2}), zeros(t, Int8, shape, []int64{3}), add)
	e, err := p.Explain(t.Context(), Options{})
	if err != nil || e.Direct != 2e15 || e.Gathered != 1e15 {
		t.Errorf("%+v, %v", e, err)
	}
}

func TestRowsAgainstColumnsVisitChunksInBulk(t *testing.T) {
	const n = 256
	shape := []int64{n, n}
	columns := &array{typ: Int8, grid: zeros(t, Int8, shape, []int64{n, 1}).Grid()}
	for chunk := range int64(n) {
		columns.chunks = append(columns.chunks, Block{Int8, columns.grid.Box(chunk), make([]byte, n)})
	}
	p, o := plan(t, zeros(t, Int8, shape, []int64{1, n}), columns, add), Options{Workers: 1, Memory: 3 * 64 * n}
	if err := p.Run(t.Context(), discard, o); err != nil {
		t.Fatal(err)
	}
	if visits := columns.visits.Load(); visits != n*n/64 || p.Memory(o) > o.Memory {
		t.Errorf("%d visits in %d bytes", visits, p.Memory(o))
	}
}

func TestDirectPathCopiesNothing(t *testing.T) {
	cells := make([]float64, 400)
	source, _ := Chunked(NewBlock(layout.Whole([]int64{400}), cells), []int64{400})
	direct := false
	spy := NewFunc("spy", func(_, left, right []float64) { direct = &left[0] == &cells[0] && &right[0] == &cells[0] })
	if err := plan(t, source, source, spy).Run(t.Context(), discard, Options{}); err != nil || !direct {
		t.Errorf("direct: %v, error: %v", direct, err)
	}
}

func TestRunStops(t *testing.T) {
	endless := zeros(t, Int8, []int64{1 << 60}, []int64{8})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := plan(t, endless, endless, add).Run(ctx, func(int64, Block) error { cancel(); return nil }, Options{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	broken := NewFunc("broken", func(_, _, _ []int8) { panic("oops") })
	if err := plan(t, endless, endless, broken).Run(t.Context(), discard, Options{}); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("panicked: %v", err)
	}
}

func TestJoinRefusals(t *testing.T) {
	four := Operand{Source: zeros(t, Float32, []int64{4}, []int64{3})}
	for want, j := range map[string]Join{
		"rank 1 and right has rank 2":  {Right: Operand{Source: zeros(t, Int8, []int64{4, 1}, []int64{1, 1})}},
		"extent [4] and right [1]":     {Right: Operand{Source: four.Source, Start: []int64{3}}},
		"out of bounds":                {Right: four, Shape: []int64{5}},
		"negative":                     {Right: four, Shape: []int64{-1}},
		"would turn float32 into int8": {Right: four, Type: Int8},
	} {
		j.Left, j.Func = four, add
		if _, err := j.Plan(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOrderedRunsRepeat(t *testing.T) {
	shape := []int64{300, 300}
	p := plan(t, zeros(t, Int8, shape, []int64{7, 30}), zeros(t, Int8, shape, []int64{11, 13}), add)
	var chunks []int64
	err := p.Run(t.Context(), func(chunk int64, _ Block) error { chunks = append(chunks, chunk); return nil }, Options{Workers: 8, Ordered: true})
	if err != nil || int64(len(chunks)) != p.Grid().Len() || !slices.IsSorted(chunks) {
		t.Errorf("chunks %v, error %v", chunks, err)
	}
}

func TestColumnsGatheredIntoPaddedRows(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		grid, err := layout.NewGrid([]int64{3, 1024}, []int64{3, 1 + t.Int64N(3)})
		t.must(err)
		o := Operand{Source: t.array(grid), Start: []int64{0, 0}}
		p, err := Copy(o.Source, nil, nil)
		t.must(err)
		rows, err := layout.NewGrid(grid.Shape(), []int64{2, 1024})
		t.must(err)
		p, err = p.Into(rows, nil)
		t.must(err)
		t.check(p, 0, func(at place) cell { return naiveSide(o, 0, at) })
	})
}
