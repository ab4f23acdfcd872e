package transform

import (
	"fmt"
	"slices"
	"testing"

	"github.com/flightd/flightd/layout"
)

const benchSide = 4096

func benchArray(b *testing.B, chunks ...int64) Source {
	grid, err := layout.NewGrid([]int64{benchSide, benchSide}, chunks)
	if err != nil {
		b.Fatal(err)
	}
	a := &array{typ: Float64, grid: grid}
	for chunk := range grid.Len() {
		box := grid.Box(chunk)
		a.chunks = append(a.chunks, NewBlock(box, slices.Repeat([]float64{1}, int(box.Cells()))))
	}
	return a
}

func timeCells(b *testing.B, name string, work func() error) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if err := work(); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N)/benchSide/benchSide, "ns/cell")
	})
}

func BenchmarkJoin(b *testing.B) {
	for _, c := range [][2][]int64{{{512, 512}, {512, 512}}, {{512, 512}, {300, 700}}, {{1, benchSide}, {benchSide, 1}}, {{16, 16}, {10, 10}}} {
		p := plan(b, benchArray(b, c[0]...), benchArray(b, c[1]...), add)
		timeCells(b, fmt.Sprint("pieces", c), func() error { return p.Run(b.Context(), discard, Options{}) })
		timeCells(b, fmt.Sprint("sum", c), func() error {
			_, err := p.Summarize(b.Context(), []Stat{Sum}, Options{})
			return err
		})
	}
}

func BenchmarkReduce(b *testing.B) {
	source := benchArray(b, 512, 512)
	for _, stat := range []Stat{Mean, Max, Median} {
		for _, stride := range [][]int64{nil, {benchSide, 1}, {1, benchSide}, {2, 2}} {
			p, err := Reduce{Source: source, Stat: stat, Stride: stride}.Plan()
			if err != nil {
				b.Fatal(err)
			}
			timeCells(b, fmt.Sprint(stat, stride), func() error { return p.Run(b.Context(), discard, Options{}) })
		}
	}
}

func BenchmarkFormula(b *testing.B) {
	for _, c := range [][3][]int64{{{512, 512}, {512, 512}, {512, 512}}, {{512, 512}, {300, 700}, {700, 300}}} {
		f := Formula{Expr: "a * b + c", Inputs: map[string]Input{}, Reduce: &Reduce{Stat: Sum}}
		for i, name := range []string{"a", "b", "c"} {
			f.Inputs[name] = Input{Source: benchArray(b, c[i]...)}
		}
		timeFormula(b, fmt.Sprint(c), f)
	}
}

// BenchmarkCube has 16 times the cells of the others, so that it stays out of the cache.
func BenchmarkCube(b *testing.B) {
	shape := []int64{512, 512, 1024}
	grid, _ := layout.NewGrid(shape, []int64{8, 256, 512})
	cube := &array{typ: Float32, grid: grid}
	for chunk := range grid.Len() {
		box := grid.Box(chunk)
		cube.chunks = append(cube.chunks, NewBlock(box, slices.Repeat([]float32{1, 2, 3, float32(nan)}, int(box.Cells()/4))))
	}
	weights, _ := Chunked(NewBlock(layout.Whole([]int64{512, 1}), make([]float64, 512)), []int64{512, 1})
	inputs := map[string]Input{"t": {Source: cube}, "w": {Source: weights}}
	months := make([]int64, shape[0])
	for day := range months {
		months[day] = int64(day) / 30 % 12
	}
	for _, r := range []Reduce{{Stat: Mean}, {Stat: Mean, Axes: []int{0}}, {Stat: Std, Axes: []int{0}}, {Stat: Mean, Axes: []int{0}, Groups: months}} {
		r.SkipNaN = true
		timeFormula(b, fmt.Sprint(r.Stat, r.Axes, len(r.Groups)), Formula{Expr: "t", Inputs: inputs, Reduce: &r})
	}
	for _, text := range []string{"where(isnan(t), 0, t) * w", "~isnan(t) * w"} {
		timeFormula(b, text, Formula{Expr: text, Inputs: inputs, Reduce: &Reduce{Stat: Sum, Axes: []int{1, 2}}})
	}
}

func timeFormula(b *testing.B, name string, f Formula) {
	p, err := f.Plan()
	if err != nil {
		b.Fatal(err)
	}
	timeCells(b, name, func() error { return p.Run(b.Context(), discard, Options{}) })
}
