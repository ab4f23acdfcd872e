package client_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

func box(row, column, rows, columns int64) layout.Box {
	return layout.Box{Start: []int64{row, column}, Shape: []int64{rows, columns}}
}

func wantCells[T transform.Number](t *testing.T, got transform.Block, want ...T) {
	t.Helper()
	if got.Type != transform.TypeOf[T]() || !slices.Equal(transform.Cells[T](got), want) {
		t.Errorf("%v of %v does not hold %.200s", got.Box, got.Type, must(json.Marshal(want)))
	}
}

func TestArray(t *testing.T) {
	a, ctx := connect(t).Array("a"), t.Context()
	must(a.Create(ctx, client.ArrayFacts{DType: "int32", Shape: []int64{2, 3}, Chunks: []int64{2, 2}, Fill: json.RawMessage("-1")}, false))
	empty := must(a.Pin(ctx))
	must(a.Write(ctx, client.Seq[transform.Block](), client.Guard{}))
	must(a.Write(ctx, client.Seq(
		transform.NewBlock(box(0, 1, 2, 2), []int8{7}), // one cell for all
		transform.NewBlock(box(1, 0, 1, 2), []int8{1, 2}),
		transform.NewBlock(box(1, 1, 0, 2), []int8{}),
	), client.Guard{}))
	stage := must(a.Stage(ctx, client.Seq(transform.NewBlock(box(0, 0, 1, 1), []float64{9}))))
	for _, bad := range [][]transform.Block{
		{{}},
		{transform.NewBlock(box(0, 0, 2, 2), []int8{1, 2})},
		{transform.NewBlock(box(0, 0, -1, -2), []int8{1, 2})},
		{transform.NewBlock(box(2, 0, 1, 1), []int8{1})},
		{transform.NewBlock(box(0, 0, 1, 1), []int8{1}), transform.NewBlock(box(0, 0, 1, 1), []uint8{1})},
	} {
		wantError(t, second(a.Write(ctx, client.Seq(bad...), client.Guard{})), client.ErrInvalid)
	}
	wantCells[int32](t, must(a.Read(ctx, layout.Box{})), -1, 7, 7, 1, 2, 7)
	wantCells[int32](t, must(empty.Read(ctx, box(1, 1, 1, 2))), -1, -1)
	wantCells[int32](t, must(a.Read(ctx, box(1, 1, 0, 2))))

	must(a.Commit(ctx, []client.Stage{stage}, client.Guard{}))
	must(a.Resize(ctx, []int64{3, 1}, client.Guard{}))
	wantCells[int32](t, must(a.Read(ctx, layout.Box{})), 9, 1, -1)
	if d := must(a.Update(ctx, []string{"y", "x"}, json.RawMessage(`{"units":"m"}`), client.Guard{})); d.Dims[1] != "x" || string(d.Attrs) != `{"units":"m"}` {
		t.Errorf("described as %+v", d.ArrayFacts)
	}
}

func TestBlockLargerThanAMessage(t *testing.T) {
	a, ctx := connect(t).Array("a"), t.Context()
	must(a.Create(ctx, client.ArrayFacts{DType: "float64", Shape: []int64{1100, 1001}, Chunks: []int64{300, 700}}, false))
	cells := make([]float64, 1100*1001)
	for i := range cells {
		cells[i] = float64(i)
	}
	if commit := must(a.Write(ctx, client.Seq(transform.NewBlock(box(0, 0, 1100, 1001), cells)), client.Guard{})); commit.Rows < 2 {
		t.Errorf("it went as %d pieces", commit.Rows)
	}
	wantCells(t, must(a.Read(ctx, layout.Box{})), cells...)

	must(a.Resize(ctx, []int64{1 << 40, 1001}, client.Guard{}))
	wantError(t, second(a.Read(ctx, layout.Box{})), client.ErrInvalid)
}

func TestJobs(t *testing.T) {
	c, ctx := connect(t), t.Context()
	a, out := c.Array("a"), c.Array("out")
	must(a.Create(ctx, client.ArrayFacts{DType: "int16", Shape: []int64{2, 3}, Chunks: []int64{1, 2}}, false))
	must(a.Write(ctx, client.Seq(transform.NewBlock(box(0, 0, 2, 3), []int16{1, 2, 3, 4, 5, 6})), client.Guard{}))
	join := client.Join{
		Left: client.Operand{Array: a}, Right: client.Operand{Array: a, Start: []int64{0, 1}, Scale: new(10.0)},
		Func: "add", Shape: []int64{2, 2},
	}
	wantCells[float64](t, must(must(c.Compute(ctx, join)).Block()), 21, 32, 54, 65)
	wantCells[int64](t, must(must(c.Compute(ctx, client.Reduce{Array: a, Func: "sum", Axes: []int{1}})).Block()), 6, 15)
	if got := string(must(json.Marshal(must(c.Totals(ctx, join, "max", "count"))))); got != `[{"count":4,"max":65}]` {
		t.Errorf("the totals are %s", got)
	}
	if plan := string(must(c.Explain(ctx, join, nil))); !strings.Contains(plan, `"float64"`) {
		t.Errorf("the plan is %s", plan)
	}

	var reported client.Progress
	last := must(c.Store(ctx, join, client.Out{Name: "out"}, func(p client.Progress) { reported = p }))
	if last != reported || last.WrittenCells != 4 || last.Version != must(out.Describe(ctx)).Version {
		t.Errorf("returned %+v after reporting %+v", last, reported)
	}
	join.Func = "minimum"
	staged := must(c.Store(ctx, join, client.Out{Name: "out", Stage: true}, nil))
	wantCells[float64](t, must(out.Read(ctx, layout.Box{})), 21, 32, 54, 65)
	must(out.Commit(ctx, []client.Stage{staged.Stage}, client.Guard{}))
	must(c.Store(ctx, client.Rechunk{Array: out, Chunks: []int64{2, 1}}, client.Out{Name: "out", Overwrite: true, Compression: "zstd"}, nil))
	wantCells[float64](t, must(out.Read(ctx, layout.Box{})), 1, 2, 4, 5)
	if d := must(out.Describe(ctx)); d.Compression != "zstd" || d.Chunks[0] != 2 {
		t.Errorf("rechunked to %+v", d.ArrayFacts)
	}
	join.Func = "power"
	wantError(t, second(c.Compute(ctx, join)), client.ErrInvalid)
}
