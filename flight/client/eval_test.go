package client_test

import (
	"math"
	"slices"
	"testing"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

func TestEval(t *testing.T) {
	c, ctx := connect(t), t.Context()
	a := c.Array("a")
	must(a.Create(ctx, client.ArrayFacts{DType: "int8", Shape: []int64{4, 2}, Chunks: []int64{1, 2}, Dims: []string{"t", "x"}}, false))
	must(a.Write(ctx, client.Seq(transform.NewBlock(box(0, 0, 4, 2), []int8{1, 2, 10, 20, 3, 6, 30, -99})), client.Guard{}))
	if d := must(a.SetLayouts(ctx, [][]int64{{4, 1}}, client.Guard{})); len(d.Layouts) != 1 {
		t.Errorf("described as %+v", d.ArrayFacts)
	}
	wantCells[int8](t, must(must(a.Select(ctx, transform.Selection{Step: []int64{-2, 1}, Indices: [][]int64{nil, {0}}})).Block()), 30, 10)

	labels := []int64{0, 1, 0, 1}
	means := client.Eval{
		Expr: "a", Inputs: map[string]client.Input{"a": {Array: a}},
		Reduce: &client.Reduce{Func: "mean", Axes: []int{0}, Groups: labels, Missing: -99},
	}
	anomalies := client.Eval{
		Expr: "where(a == -99, gap, (a - mean) * w / k)", Params: map[string]any{"gap": math.Inf(1), "k": 2.0}, DType: "float32",
		Inputs: map[string]client.Input{
			"a":    {Array: a},
			"mean": {Eval: &means, Selection: transform.Selection{Indices: [][]int64{labels, nil}}},
			"w":    {Block: new(transform.NewBlock(layout.Whole([]int64{2}), []uint8{2, 4})), Dims: []string{"x"}},
		},
	}
	wantCells(t, must(must(c.Compute(ctx, anomalies)).Block()), -1, -4, -10, 0, 1, 4, 10, float32(math.Inf(1)))
}

func TestCommitArrays(t *testing.T) {
	c, ctx := connect(t), t.Context()
	must(c.Array("old").Create(ctx, client.ArrayFacts{DType: "int8", Shape: []int64{1, 1}, Chunks: []int64{2, 2}}, false))
	grown := client.ArrayChange{Name: "old", Shape: []int64{2, 1}}
	made := client.ArrayChange{Name: "new", Create: &client.ArrayFacts{DType: "bool", Shape: []int64{2, 1}, Chunks: []int64{1, 1}}}
	for _, change := range []*client.ArrayChange{&grown, &made} {
		if err := c.StageChange(ctx, change, client.Seq(transform.NewBlock(box(1, 0, 1, 1), []int8{1}))); err != nil {
			t.Fatal(err)
		}
	}
	if versions := must(c.CommitArrays(ctx, "", grown, made)); !slices.Equal(versions, []int64{2, 1}) {
		t.Errorf("versions %v", versions)
	}
	wantCells[int8](t, must(c.Array("old").Read(ctx, layout.Box{})), 0, 1)
	if mask := must(c.Array("new").Read(ctx, layout.Box{})); mask.Type != transform.Bool || !slices.Equal(mask.Data, []byte{0, 1}) {
		t.Errorf("the mask is %+v", mask)
	}
}
