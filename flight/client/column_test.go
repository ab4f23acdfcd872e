package client_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/varlen"
)

func TestOpenColumn(t *testing.T) {
	c, ctx := connect(t), t.Context()
	for _, volatile := range []bool{false, true} {
		table := c.Table(fmt.Sprint(volatile))
		for _, start := range []int64{0, 30_000} {
			must(table.Put(ctx, nil, client.Seq(rows(start, start+30_000)), client.PutOptions{Volatile: volatile}))
		}
		if volatile {
			wantError(t, second(client.OpenColumn[int64](ctx, table, "copies", client.ColumnOptions{})), client.ErrInvalid)
		}
		column := must(client.OpenColumn[int64](ctx, table, "copies", client.ColumnOptions{MayCopy: volatile}))
		wantError(t, c.Drop(ctx, fmt.Sprint(volatile)), nil)
		for id := range int64(60_000) {
			if !slices.Equal(must(column.Row(id)), slices.Repeat([]int64{id}, int(id%7))) {
				t.Fatalf("row %d differs", id)
			}
		}
		if n := testing.AllocsPerRun(100, func() { must(column.Row(45_678)) }); n != 0 || column.Rows() != 60_000 {
			t.Errorf("a row of %d takes %v allocations", column.Rows(), n)
		}
		lists := must(column.Arrow(29_999, 30_001))
		column.Close()
		if got := fmt.Sprint(lists.Chunks()); got != "[[[29999 29999 29999 29999]] [[30000 30000 30000 30000 30000]]]" {
			t.Errorf("got %s", got)
		}
		lists.Release()
	}
}

func lastRow[T varlen.Element](t *testing.T, table client.Table, name string) (string, error) {
	column, err := client.OpenColumn[T](t.Context(), table, name, client.ColumnOptions{})
	if err != nil {
		return "", err
	}
	defer column.Close()
	return fmt.Sprint(must(column.Row(column.Rows() - 1))), nil
}

func TestOpenColumnTypes(t *testing.T) {
	table := connect(t).Table("t")
	must(table.Put(t.Context(), nil, client.Seq(record("n:int64 s:string p:pair null_row:list null_item:list d:dictionary", `[
		{"n": 1, "s": "a", "p": [1, 2], "null_row": null, "null_item": [null], "d": "x"},
		{"n": 2, "s": "bc", "p": [3, 4], "null_row": [], "null_item": [1], "d": "y"}]`)), client.PutOptions{}))
	if text, pair := must(lastRow[byte](t, table, "s")), must(lastRow[float32](t, table, "p")); text != "[98 99]" || pair != "[3 4]" {
		t.Errorf("got %s and %s", text, pair)
	}
	for _, name := range []string{"n", "s", "p", "null_row", "null_item", "d", "missing"} {
		wantError(t, second(lastRow[int64](t, table, name)), client.ErrInvalid)
	}
}
