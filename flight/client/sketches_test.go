package client_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/hll"
)

func wantNear(t *testing.T, got []float64, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 0.01*b }) {
		t.Errorf("got %v, want about %v", got, want)
	}
}

func TestSketches(t *testing.T) {
	c, ctx := connect(t), t.Context()
	s := c.Sketches("s")
	wantError(t, second(s.AddInt64s(ctx, []int64{1}, []int64{1})), client.ErrNotFound)
	must(s.Create(ctx, client.SketchOptions{Bounds: []int64{-10, 0, 10}}))

	items, local := make([]int64, 300_000), must(hll.New(12))
	for i := range items {
		items[i] = int64(i)
		local.AddInt64(items[i])
	}
	if rows := must(s.AddInt64s(ctx, slices.Repeat([]int64{-10}, len(items)), items)); rows != int64(len(items)) {
		t.Errorf("%d rows are durable", rows)
	}
	must(s.AddStrings(ctx, []int64{1, 1, 2, 2}, []string{"a", "b", "b", "7"}))
	must(s.AddInt64s(ctx, []int64{2}, []int64{7}))
	wantError(t, second(s.AddStrings(ctx, []int64{2}, []string{"\xff"})), client.ErrInvalid)
	texts := c.Sketches("texts")
	must(texts.Create(ctx, client.SketchOptions{ItemType: "string"}))
	must(texts.AddStrings(ctx, []int64{1, 1}, []string{"7", "\xff"}))
	must(texts.AddInt64s(ctx, []int64{1}, []int64{7}))
	wantNear(t, must(texts.Estimates(ctx, []int64{1})), 2)
	must(s.Add(ctx, client.Seq(record("key:int64 item:string", `[{"key": 1, "item": "a"}, {"key": 1, "item": "c"}]`))))
	estimates := must(s.Estimates(ctx, []int64{2, 5, 1, -10}))
	if wantNear(t, estimates[:3], 2, 0, 3); estimates[3] != local.Estimate() {
		t.Errorf("the server estimates %v, and the library %v", estimates[3], local.Estimate())
	}
	wantNear(t, must(s.Union(ctx, [][]int64{{1, 2}, {}, {2}}, false))[0].Column(0).(*array.Float64).Float64Values(), 4, 0, 2)

	rows, err := s.Add(ctx, client.Seq(record("key:int64 item:int64", `[{"key": 3, "item": 1}]`), record("key:int64 item:int64", `[{"key": 10, "item": 1}]`)))
	if wantError(t, err, client.ErrInvalid); rows > 1 {
		t.Errorf("%d rows are said to be durable", rows)
	}
	wantError(t, second(s.AddInt64s(ctx, []int64{1}, nil)), client.ErrInvalid)
	must(s.AddInt64s(ctx, nil, nil))
	must(s.Delete(ctx, []int64{2, 3}))

	other := c.Sketches("copy")
	must(other.Create(ctx, client.SketchOptions{}))
	must(other.Merge(ctx, must(s.Scan(ctx, client.SketchScanOptions{Sketches: true})).All()))
	wantNear(t, must(other.Estimates(ctx, []int64{-10, 1, 2})), estimates[3], 3, 0)
	if d := must(other.Describe(ctx)); d.Keys != 2 || d.ItemType != "int64" {
		t.Errorf("the copy has %d keys and the item type %q", d.Keys, d.ItemType)
	}
}

func TestANF(t *testing.T) {
	c, ctx := connect(t), t.Context()
	must(c.Table("path").Put(ctx, nil, client.Seq(record("src:int64 dst:int64", `[{"src": 1, "dst": 2}, {"src": 2, "dst": 3}]`)), client.PutOptions{}))
	job := client.ANF{Edges: "path", Name: "counters", Out: "nodes", LgK: 12}
	var pairs []float64
	wantError(t, c.ANF(ctx, job, func(r client.Round) { pairs = append(pairs, r.Pairs) }), nil)
	wantNear(t, pairs, 3, 5, 6, 6)
	if g := must(c.Describe(ctx, "counters")).Graph; g.Nodes != 3 || g.Arcs != 2 || !g.Converged {
		t.Errorf("the graph is %+v", g)
	}
	got := must(c.Sketches("counters").Get(ctx, []int64{3}, client.GetOptions{N: 6}))[0]
	wantNear(t, got.Column(got.Schema().FieldIndices("n_over_distance")[0]).(*array.Float64).Float64Values(), 2)
	wantError(t, c.ANF(ctx, job, nil), client.ErrExists)
}

func TestSketchesWithKeyColumns(t *testing.T) {
	c, ctx := connect(t), t.Context()
	s, columns := c.Sketches("s"), []client.KeyColumn{{Name: "url", Type: "string"}, {Name: "n", Type: "int64"}}
	if d := must(s.Create(ctx, client.SketchOptions{KeyColumns: columns})); !slices.Equal(d.KeyColumns, columns) {
		t.Errorf("the key columns are %v", d.KeyColumns)
	}
	must(s.Add(ctx, client.Seq(record("url:string n:int64 item:int64", `[
		{"url": "a", "n": 1, "item": 1}, {"url": "a", "n": 2, "item": 1}, {"url": "b", "n": 1, "item": 1},
		{"url": "b", "n": 2, "item": 2}, {"url": "b", "n": 2, "item": 3}]`))))
	estimates := func(records ...arrow.Record) (all []float64) {
		for _, r := range records {
			all = append(all, r.Column(int(r.NumCols())-1).(*array.Float64).Float64Values()...)
		}
		return all
	}
	read := func(r *client.Reader, err error) (all []float64) {
		for rec, err := range must(r, err).All() {
			all = append(all, estimates(must(rec, err))...)
		}
		return all
	}
	keys := record("url:string n:int64", `[{"url": "b", "n": 2}, {"url": "a", "n": 1}]`)
	lookup := must(s.Lookup(ctx, client.GetOptions{}))
	defer lookup.Close()
	wantNear(t, estimates(slices.Concat(must(lookup.GetRecord(keys)), must(lookup.GetRecord(keys)))...), 2, 1, 2, 1)
	wantNear(t, read(s.Rollup(ctx, client.RollupOptions{By: []string{"url"}, Top: 5})), 3, 1)
	wantNear(t, read(s.Rollup(ctx, client.RollupOptions{Where: "n = :n", Params: map[string]any{"n": 1}})), 1)
	wantNear(t, read(s.Scan(ctx, client.SketchScanOptions{Where: "url = 'b'"})), 1, 2)

	lists := arrow.NewSchema([]arrow.Field{{Name: "keys", Type: arrow.ListOf(arrow.StructOf(keys.Schema().Fields()...))}}, nil)
	groups, _, err := array.RecordFromJSON(memory.DefaultAllocator, lists, strings.NewReader(`[{"keys": [{"url": "b", "n": 2}, {"url": "a", "n": 1}]}]`))
	wantNear(t, estimates(must(s.UnionRecord(ctx, must(groups, err), false))...), 3)

	must(s.DeleteRecords(ctx, client.Seq(keys)))
	wantNear(t, estimates(must(s.GetRecord(ctx, keys, client.GetOptions{}))...), 0, 0)
	if pruned := must(s.Prune(ctx, "n > 1", nil)); pruned != 1 {
		t.Errorf("%d keys were pruned", pruned)
	}
	wantError(t, second(s.Get(ctx, []int64{1}, client.GetOptions{})), client.ErrInvalid)
}
