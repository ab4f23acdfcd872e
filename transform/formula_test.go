package transform

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/layout"
)

// input draws an input that has some of the named axes of a shape, in any order and
// selected in any way, and returns the naive way to each of its cells.
func (t drawer) input(shape []int64, dims []string) (Input, func(place) cell) {
	type way struct {
		axis int
		at   []int64
	}
	var (
		in            Input
		ways          []way
		outer, chunks []int64
		hasPoints     bool
	)
	plain := t.IntN(3) == 0
	for _, d := range t.Perm(len(shape))[:1+t.IntN(len(shape))] {
		n, kind := shape[d], t.IntN(6)
		if t.IntN(8) == 0 {
			n = 1
		}
		step, copies := []int64{1, 1, -1, 3, -2, 1}[kind], 1
		if plain {
			step, kind = 1, 0
		}
		if in.Dims = append(in.Dims, dims[d]); kind == 5 && !hasPoints && len(shape) < 4 && t.IntN(2) == 0 {
			copies, hasPoints = 2, true
		}
		for range copies {
			start, extent := t.Int64N(3), (n-1)*abs(step)+1+t.Int64N(abs(step))
			if copies == 2 {
				extent = min(extent, 9)
			}
			length, at := start+extent+t.Int64N(2), make([]int64, n)
			for i := range n {
				switch {
				case kind == 5 && i > 0 && at[i-1]+1 < length && t.IntN(2) == 0:
					at[i] = at[i-1] + 1
				case kind == 5:
					at[i] = t.Int64N(length)
				case step > 0:
					at[i] = start + i*step
				default:
					at[i] = start + extent - 1 + i*step
				}
			}
			var lists [3][]int64
			if kind == 5 {
				lists[copies] = at
			}
			in.Start, in.Shape, in.Step = append(in.Start, start), append(in.Shape, extent), append(in.Step, step)
			in.Indices, in.Points = append(in.Indices, lists[1]), append(in.Points, lists[2])
			outer, chunks = append(outer, length), append(chunks, []int64{1, 2, 4, 1 + t.Int64N(length), length}[t.IntN(5)])
			ways = append(ways, way{d, at})
		}
	}
	grid, err := layout.NewGrid(outer, chunks)
	t.must(err)
	a := t.array(grid)
	t.Logf("shape %v, chunks %v, dims %v, %+v", outer, chunks, in.Dims, in.Selection)
	in.Source = a
	return in, func(at place) cell {
		var from place
		for k, w := range ways {
			from[k] = w.at[min(at[w.axis], int64(len(w.at)-1))]
		}
		return a.cells[from]
	}
}

// formula draws a formula whose values are exact, and returns the naive way to each.
func (t drawer) formula() (Formula, func(place) cell) {
	f := Formula{Inputs: map[string]Input{}}
	for f.Shape == nil || len(f.Shape) > 4 {
		f.Shape = t.shape()
	}
	f.Dims = strings.Split("wxyz", "")[:len(f.Shape)]
	var cells []func(place) cell
	for _, name := range strings.Split("abc", "")[:1+t.IntN(3)] {
		in, naive := t.input(f.Shape, f.Dims)
		f.Inputs[name], cells = in, append(cells, naive)
	}
	if len(cells) == 1 {
		f.Expr = "a"
		return f, cells[0]
	}
	f.Expr = fmt.Sprintf("where(float64(a) > 0, float64(b), -float64(%c))", 'a'+len(cells)-1)
	return f, func(at place) cell {
		if cells[0](at).as(Float64).f > 0 {
			return cells[1](at).as(Float64)
		}
		return cell{t: Float64, f: -cells[len(cells)-1](at).as(Float64).f}
	}
}

func TestFormulaEqualsNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		f, want := t.formula()
		p, err := f.Plan()
		t.must(err)
		t.check(p, 0, want)
	})
}

func TestReducedFormulaEqualsNaive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		t := newDrawer(rt)
		f, naive := t.formula()
		whole, err := f.Plan()
		t.must(err)
		r := Reduce{Stat: Stat(t.IntN(len(statNames))), Axes: t.Perm(len(f.Shape))[:1+t.IntN(len(f.Shape))], SkipNaN: t.IntN(2) == 0}
		if t.IntN(2) == 0 {
			r.GroupCount = 1 + t.Int64N(5)
			for i := range f.Shape[r.Axes[0]] {
				if r.Groups = append(r.Groups, t.Int64N(r.GroupCount+1)-1); i > 0 && t.IntN(2) == 0 {
					r.Groups[i] = r.Groups[i-1]
				}
			}
		}
		missing := naive(place{})
		if t.IntN(2) == 0 || r.Groups != nil && !missing.t.IsFloat() {
			r.Missing = map[bool]any{true: missing.i, false: uint64(missing.i)}[isSigned(missing.t)]
			if missing.t.IsFloat() {
				r.Missing = missing.f
			}
		}
		windows := map[place][]cell{}
		for _, at := range indices(whole.box) {
			c, to := naive(at), at
			for _, d := range r.Axes {
				to[d] = 0
			}
			if r.Groups != nil {
				to[r.Axes[0]] = r.Groups[at[r.Axes[0]]]
			}
			if r.Missing == nil || c != missing {
				windows[to] = append(windows[to], c)
			}
		}
		t.Logf("%+v", r)
		f.Reduce = &r
		p, err := f.Plan()
		t.must(err)
		t.check(p, 1e-7, func(at place) cell {
			if len(windows[at]) == 0 && (r.Stat == Min || r.Stat == Max) && !missing.t.IsFloat() {
				return missing
			}
			return naiveStat(r.Stat, whole.typ, windows[at], r.SkipNaN || r.Missing != nil)
		})
	})
}

func evaluate(t *testing.T, f Formula) (cells []float64) {
	t.Helper()
	p, err := f.Plan()
	if err == nil {
		err = p.Run(t.Context(), func(_ int64, piece Block) error {
			cells = append(cells, Cells[float64](piece.as(Float64))...)
			return nil
		}, Options{Ordered: true})
	}
	if err != nil {
		t.Fatal(err)
	}
	return cells
}

func TestVarianceIsStable(t *testing.T) {
	const n = 30_000
	cells := make([]float64, 2*n)
	for i := range cells {
		cells[i] = 1e15 + float64(i/2%3)
	}
	for _, chunks := range [][]int64{{n, 2}, {7, 2}, {1500, 1}} {
		source, _ := Chunked(NewBlock(layout.Whole([]int64{n, 2}), cells), chunks)
		for _, axes := range [][]int{nil, {0}} {
			for _, got := range evaluate(t, Formula{Expr: "a", Inputs: map[string]Input{"a": {Source: source}}, Reduce: &Reduce{Stat: Var, Axes: axes}}) {
				if math.Abs(got-2.0/3) > 1e-13 {
					t.Errorf("chunks %v, axes %v: %v, want 2/3", chunks, axes, got)
				}
			}
		}
	}
}

func TestSelectionsVisitOnlyTheChunksThatTheyNeed(t *testing.T) {
	grid, _ := layout.NewGrid([]int64{90, 40}, []int64{1, 10})
	for want, s := range map[int64]Selection{
		3 * 4: {Step: []int64{-30, 1}},
		2 * 1: {Indices: [][]int64{{80, 3}, {12, 19, 12}}},
		3:     {Points: [][]int64{{0, 89, 40, 0}, {0, 39, 0, 5}}},
	} {
		a := &array{typ: Int8, grid: grid}
		for chunk := range grid.Len() {
			a.chunks = append(a.chunks, Block{Int8, grid.Box(chunk), make([]byte, 10)})
		}
		p, err := Select(a, s)
		if err != nil {
			t.Fatal(err)
		}
		e, err := p.Explain(t.Context(), Options{})
		if err = errors.Join(err, p.Run(t.Context(), discard, Options{})); err != nil || a.visits.Load() != want || e.Inputs[0] != want {
			t.Errorf("%+v: %d visits and %+v, want %d; error %v", s, a.visits.Load(), e, want, err)
		}
	}
}

func TestFormulasCallTheHostsFunctions(t *testing.T) {
	source, _ := Chunked(NewBlock(layout.Whole([]int64{3}), []int8{1, 2, 3}), []int64{2})
	digits := NewFunc("digits", func(dst, tens, ones []int32) {
		for i := range dst {
			dst[i] = 10*tens[i] + ones[i]
		}
	})
	got := evaluate(t, Formula{Expr: "digits(a, 7) + digits(k, 0)", Params: map[string]any{"k": 30}, Inputs: map[string]Input{"a": {Source: source}}, Funcs: []Func{digits}})
	if !slices.Equal(got, []float64{317, 327, 337}) {
		t.Error(got)
	}
}
