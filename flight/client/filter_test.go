package client_test

import (
	"testing"

	"github.com/flightd/flightd/flight/client"
)

func TestFilters(t *testing.T) {
	table, ctx := connect(t).Table("t"), t.Context()
	must(table.Put(ctx, nil, client.Seq(rows(0, 60_000)), client.PutOptions{}))
	must(table.Put(ctx, nil, client.Seq(rows(60_000, 60_010)), client.PutOptions{}))

	o := client.ScanOptions{Where: "id BETWEEN :from AND :to", Params: map[string]any{"from": 99.5, "to": uint16(60_004)}}
	wantRows(t, must(table.Scan(ctx, o)), 100, 60_005)
	total := int64(0)
	for _, part := range must(table.Split(ctx, o, 3)) {
		for record, err := range part.All() {
			total += must(record, err).NumRows()
		}
	}
	if count := must(table.Count(ctx, o.Where, o.Params)); count != 59_905 || total != count {
		t.Errorf("the count is %d, and the splits have %d rows", count, total)
	}
	o.Offset, o.Limit = 59_890, new(int64(12))
	wantRows(t, must(table.Scan(ctx, o)), 59_990, 60_002)
	wantRows(t, must(table.Scan(ctx, client.ScanOptions{Start: 3, Offset: 2, Limit: new(int64(4))})), 5, 9)

	o = client.ScanOptions{Columns: []string{}, Where: "len(copies) IN :n", Params: map[string]any{"n": []int{6}}, Limit: new(int64(3)), RowColumn: "row"}
	var numbers string
	for record, err := range must(table.Scan(ctx, o)).All() {
		numbers += must(record, err).Column(0).String()
	}
	if numbers != "[6 13 20]" {
		t.Errorf("the rows are %s", numbers)
	}
	wantError(t, second(table.Count(ctx, "id >", nil)), client.ErrInvalid)
}
