package client_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/flight/client"
)

func TestEdits(t *testing.T) {
	eachPath(t, func(t *testing.T, c *client.Client) {
		table, ctx := c.Table("t"), t.Context()
		want := func(columns, json string) {
			t.Helper()
			expected, seen := record(columns, json), int64(0)
			for got, err := range must(table.Scan(ctx, client.ScanOptions{})).All() {
				if !array.RecordEqual(must(got, err), expected.NewSlice(seen, seen+got.NumRows())) || !got.Schema().Equal(expected.Schema()) {
					t.Errorf("got %v at row %d", got, seen)
				}
				seen += got.NumRows()
			}
			if seen != expected.NumRows() {
				t.Errorf("got %d rows", seen)
			}
		}
		must(table.Put(ctx, nil, client.Seq(record("url:string n:int64", `[{"url": "a", "n": 1}, {"url": "b", "n": 2}, {"url": "c", "n": 3}]`)), client.PutOptions{}))
		must(table.CreateIndex(ctx, "url", client.Guard{}))
		must(table.Alter(ctx, nil, map[string]string{"n": "count"}, client.Guard{}))
		want("url:string count:int64", `[{"url": "a", "count": 1}, {"url": "b", "count": 2}, {"url": "c", "count": 3}]`)

		first := must(table.Delete(ctx, "count = :n", map[string]any{"n": 2}, client.Guard{Token: "once"}))
		if again := must(table.Delete(ctx, "count = :n", map[string]any{"n": 2}, client.Guard{Token: "once"})); again != first || first.Rows != 1 {
			t.Errorf("a delete gave %+v, and its retry %+v", first, again)
		}
		changes := record("count:int64 url:string", `[{"url": "d", "count": 4}, {"url": "a"}]`)
		wantError(t, second(table.Update(ctx, nil, client.Seq(changes), client.UpdateOptions{Key: "url"})), client.ErrNotFound)
		commit := must(table.Update(ctx, nil, client.Seq(changes), client.UpdateOptions{Key: "url", Insert: true}))
		must(table.AddColumns(ctx, nil, client.Seq(record("ok:bool", `[{"ok": true}, {}, {"ok": false}]`)), client.Guard{IfVersion: &commit.Version}))
		d := must(table.Describe(ctx))
		byRow := client.UpdateOptions{IfID: d.ID, IfVersion: &d.Version}
		must(table.Update(ctx, nil, client.Seq(record("row:int64 ok:bool", `[{"row": 1, "ok": true}]`)), byRow))
		const columns, edited = "url:string count:int64 ok:bool", `[{"url": "a", "ok": true}, {"url": "c", "count": 3, "ok": true}, {"url": "d", "count": 4, "ok": false}]`
		want(columns, edited)

		got := must(table.Get(ctx, "url", changes.Column(1), client.TakeOptions{Columns: []string{"count"}}))
		if text := fmt.Sprint(got[0].Column(0)); text != "[4 (null)]" {
			t.Errorf("by key, got %s", text)
		}
		wantError(t, second(table.Get(ctx, "url", record("url:string", `[{"url": "b"}]`).Column(0), client.TakeOptions{})), client.ErrNotFound)
		if d := must(table.Compact(ctx)); !slices.Equal(d.Indexes, []string{"url"}) {
			t.Errorf("the indexes are %q", d.Indexes)
		}
		must(table.DropIndex(ctx, "url", client.Guard{}))
		want(columns, edited)
	})
}
