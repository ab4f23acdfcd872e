package transform

import (
	"context"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/layout"
)

func naiveStat(stat Stat, t Type, cells []cell, skipNaN bool) cell {
	isNaN := func(c cell) bool { return math.IsNaN(c.f) }
	if skipNaN {
		cells = slices.DeleteFunc(cells, isNaN)
	}
	result := cell{t: stat.Type(t)}
	switch {
	case stat == Count:
		result.i = int64(len(cells))
	case stat == Any || stat == All:
		if slices.ContainsFunc(cells, func(c cell) bool { return (c.i != 0 || c.f != 0) == (stat == Any) }) == (stat == Any) {
			result.i = 1
		}
	case len(cells) == 0 && stat != Sum || slices.ContainsFunc(cells, isNaN):
		result.f = math.NaN()
	case stat == Var || stat == Std:
		var near []cell // to zero, where the mean is not rounded away
		for _, c := range cells {
			near = append(near, cell{t: Float64, f: c.as(Float64).f - cells[0].as(Float64).f})
		}
		mean := naiveStat(Mean, Float64, near, false).f
		for _, c := range near {
			d := c.f - mean
			result.f += d * d / float64(len(cells))
		}
		if stat == Std {
			result.f = math.Sqrt(result.f)
		}
	case stat == Median:
		var v []float64
		for _, c := range cells {
			v = append(v, c.as(Float64).f)
		}
		slices.Sort(v)
		result.f = (v[(len(v)-1)/2] + v[len(v)/2]) / 2
	case stat == Sum || stat == Mean:
		for _, c := range cells {
			result = naiveApply("add", result, c.as(result.t))
		}
		if stat == Mean {
			result.f /= float64(len(cells))
		}
	default:
		result = cells[0]
		for _, c := range cells {
			result = naiveApply(stat.String()+"imum", result, c)
		}
	}
	return result
}

func TestReduceEqualsNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		shape := t.shape()
		grid, start := t.around(shape)
		a := t.array(grid)
		r := Reduce{Source: a, Stat: Stat(t.IntN(6)), Start: start, Shape: shape, SkipNaN: t.IntN(2) == 0}
		window := shape
		if mode := t.IntN(5); mode > 0 {
			window, r.Axes = slices.Repeat([]int64{1}, len(shape)), []int{}
			for d, n := range shape {
				if t.IntN(3) == 0 {
					window[d], r.Axes = n, append(r.Axes, d-t.IntN(2)*len(shape))
				} else if mode > 2 {
					window[d] = 1 + t.Int64N(2)*t.Int64N(n+1)
				}
			}
			if mode > 2 {
				r.Stride = window
			}
		}
		t.Logf("%v in windows of %v", r.Stat, window)
		p, err := r.Plan()
		t.must(err)
		t.check(p, 1e-7, func(at place) cell {
			box := layout.Box{Start: make([]int64, len(shape)), Shape: window}
			for d := range shape {
				box.Start[d] = start[d] + at[d]*window[d]
			}
			var cells []cell
			for _, at := range indices(box.Intersect(layout.Box{Start: start, Shape: shape})) {
				cells = append(cells, a.cells[at])
			}
			return naiveStat(r.Stat, a.typ, cells, r.SkipNaN)
		})
	})
}

func TestSummarizeEqualsNaive(t *testing.T) {
	stats := []Stat{Sum, Min, Max, Mean, Count}
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		_, p, naive := t.join()
		var totals []Total
		for _, o := range t.shares(p) {
			part, err := p.Summarize(context.Background(), stats, o)
			t.must(err)
			for i, total := range totals {
				part[i] = total.Merge(part[i])
			}
			totals = part
		}
		var cells []cell
		magnitude := 1.0 // terms that cancel leave the naive sum this much rounding
		for _, at := range indices(p.box) {
			cells = append(cells, naive(at))
			if x := math.Abs(naive(at).as(Float64).f); x < math.Inf(1) {
				magnitude += x
			}
		}
		for i, total := range totals {
			value, _ := total.Value()
			got, want := cellAt(value, 0), naiveStat(stats[i], p.typ, cells, false)
			if !got.near(want, max(1e-6, 1e-13*magnitude/max(math.Abs(want.f), 1))) {
				t.Fatalf("%v is %v, want %v", stats[i], got, want)
			}
		}
	})
}

func TestSumsAreCompensated(t *testing.T) {
	cells := slices.Repeat([]float64{1}, 2002)
	cells[0], cells[2001] = 1e17, -1e17
	source, _ := Chunked(NewBlock(layout.Whole([]int64{2002}), cells), []int64{1})
	p, err := Reduce{Source: source, Stat: Sum}.Plan()
	if err != nil {
		t.Fatal(err)
	}
	var sum float64
	err = p.Run(t.Context(), func(_ int64, piece Block) error { sum = Cells[float64](piece)[0]; return nil }, Options{})
	if err != nil || sum != 2000 {
		t.Errorf("sum %v, error %v", sum, err)
	}
}

func TestMeansOfMapsEqualNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		shape := []int64{4 + t.Int64N(20), 1 + t.Int64N(4), 1 + t.Int64N(50)}
		grid, err := layout.NewGrid(shape, []int64{4 + t.Int64N(9), 1 + t.Int64N(4), 1 + t.Int64N(60)})
		t.must(err)
		a := t.arrayOf(Float32, grid)
		r := Reduce{Source: a, Stat: Mean, Stride: []int64{1 + t.Int64N(30), 1, 1}, SkipNaN: t.IntN(2) == 0}
		p, err := r.Plan()
		t.must(err)
		t.check(p, 1e-12, func(at place) cell {
			var cells []cell
			for day := at[0] * r.Stride[0]; day < min((at[0]+1)*r.Stride[0], shape[0]); day++ {
				cells = append(cells, a.cells[place{day, at[1], at[2]}])
			}
			return naiveStat(Mean, Float32, cells, r.SkipNaN)
		})
	})
}

func TestLargeMapsAreReducedInSlabs(t *testing.T) {
	const days, n = 9, 3 * slabResults
	cells := make([]float32, days*n)
	for i := range cells {
		cells[i] = float32(i)
	}
	source, _ := Chunked(NewBlock(layout.Whole([]int64{days, 2, n / 2}), cells), []int64{days, 2, n})
	for text, factor := range map[string]float64{"a": 1, "a + a": 2} {
		for i, got := range evaluate(t, Formula{Expr: text, Inputs: map[string]Input{"a": {Source: source}}, Reduce: &Reduce{Stat: Mean, Axes: []int{0}}}) {
			if got != factor*float64(days/2*n+i) {
				t.Fatalf("the mean of %s is %v in cell %d", text, got, i)
			}
		}
	}
}
