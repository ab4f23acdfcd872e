package client_test

import (
	"errors"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/daemon"
)

var types = map[string]arrow.DataType{
	"int64":      arrow.PrimitiveTypes.Int64,
	"bool":       arrow.FixedWidthTypes.Boolean,
	"string":     arrow.BinaryTypes.String,
	"null":       arrow.Null,
	"list":       arrow.ListOf(arrow.PrimitiveTypes.Int64),
	"pair":       arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32),
	"struct":     arrow.StructOf(arrow.Field{Name: "a", Type: arrow.LargeListOf(arrow.BinaryTypes.String), Nullable: true}),
	"map":        arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int8),
	"dictionary": &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String},
}

// schemaOf reads columns written as name:type.
func schemaOf(columns string) *arrow.Schema {
	var fields []arrow.Field
	for column := range strings.FieldsSeq(columns) {
		name, kind, _ := strings.Cut(column, ":")
		fields = append(fields, arrow.Field{Name: name, Type: types[kind], Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

func record(columns, json string) arrow.Record {
	r, _, err := array.RecordFromJSON(memory.DefaultAllocator, schemaOf(columns), strings.NewReader(json))
	return must(r, err)
}

// rows returns rows whose id is their number, with a list of id%7 copies of it.
func rows(start, stop int64) arrow.Record {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schemaOf("id:int64 copies:list"))
	ids, lists := b.Field(0).(*array.Int64Builder), b.Field(1).(*array.ListBuilder)
	for id := start; id < stop; id++ {
		ids.Append(id)
		lists.Append(true)
		for range id % 7 {
			lists.ValueBuilder().(*array.Int64Builder).Append(id)
		}
	}
	return b.NewRecord()
}

func wantRows(t *testing.T, r *client.Reader, start, stop int64) {
	t.Helper()
	if r.Rows() != -1 && r.Rows() != stop-start {
		t.Errorf("%d rows are promised, want %d", r.Rows(), stop-start)
	}
	wantRecords(t, r.All(), start, stop)
}

func wantRecords(t *testing.T, records iter.Seq2[arrow.Record, error], start, stop int64) {
	t.Helper()
	for got, err := range records {
		if err != nil || !array.RecordEqual(got, rows(start, start+got.NumRows())) {
			t.Errorf("the record at row %d differs, or failed with %v", start, err)
			return
		}
		start += got.NumRows()
	}
	if start != stop {
		t.Errorf("the rows end at %d, want %d", start, stop)
	}
}

// eachPath runs a test with every way that a scan can get its bytes.
func eachPath(t *testing.T, test func(*testing.T, *client.Client)) {
	for name, o := range map[string]client.Options{"mapped": {}, "socket": {NoMapping: true}, "zstd": {NoMapping: true, Compression: "zstd"}} {
		t.Run(name, func(t *testing.T) { test(t, dial(t, serve(t, daemon.Config{}), o)) })
	}
}

func TestScan(t *testing.T) {
	eachPath(t, func(t *testing.T, c *client.Client) {
		table, ctx := c.Table("t"), t.Context()
		must(table.Put(ctx, rows(0, 0).Schema(), client.Seq[arrow.Record](), client.PutOptions{Mode: client.Create}))
		wantRows(t, must(table.Scan(ctx, client.ScanOptions{})), 0, 0)
		must(table.Put(ctx, nil, client.Seq(rows(0, 50).NewSlice(0, 3), rows(3, 3), rows(0, 60_000).NewSlice(3, 60_000)), client.PutOptions{}))
		must(table.Put(ctx, nil, client.Seq(rows(60_000, 60_010)), client.PutOptions{}))

		for _, r := range [][2]int64{{0, 60_010}, {3, 11}, {31_234, 60_005}, {60_009, 1 << 40}, {9, 9}} {
			wantRows(t, must(table.Scan(ctx, client.ScanOptions{Start: r[0], Stop: &r[1]})), r[0], min(r[1], 60_010))
		}
		parts, next := must(table.Split(ctx, client.ScanOptions{Start: 5}, 3)), int64(5)
		for _, part := range parts {
			wantRows(t, part, next, next+part.Rows())
			next += part.Rows()
		}
		if len(parts) != 3 || next != 60_010 {
			t.Errorf("%d parts end at row %d", len(parts), next)
		}

		lengths := must(table.Scan(ctx, client.ScanOptions{Columns: []string{"copies"}, Lengths: true, Start: 5, Stop: new(int64(8))}))
		for got, err := range lengths.All() {
			if text := must(got, err).Column(0).String(); text != "[5 6 0]" {
				t.Errorf("the lengths are %s", text)
			}
		}
		var again error
		for _, again = range lengths.All() {
			break
		}
		wantError(t, again, client.ErrInvalid)
	})
}

func TestTypesSurvive(t *testing.T) {
	const json = `[
		{"b": true, "s": "é", "l": [1, null], "p": [1, 2], "t": {"a": ["x", null]}, "m": [{"key": "k", "value": 1}], "d": "one"},
		{},
		{"b": false, "s": "", "l": [], "p": [3, null], "t": {}, "m": [], "d": "two"}]`
	eachPath(t, func(t *testing.T, c *client.Client) {
		for _, columns := range []string{"b:bool s:string n:null l:list p:pair t:struct m:map", "d:dictionary"} {
			want := record(columns, json)
			must(c.Table("t").Put(t.Context(), nil, client.Seq(want), client.PutOptions{Mode: client.Overwrite}))
			var seen int64
			for got, err := range must(c.Table("t").Scan(t.Context(), client.ScanOptions{Start: 1})).All() {
				if seen += must(got, err).NumRows(); !array.RecordEqual(got, want.NewSlice(1, 3)) {
					t.Errorf("got %v", got)
				}
			}
			if seen != 2 {
				t.Errorf("got %d rows", seen)
			}
		}
	})
}

func TestRetainedColumnsOutliveEverything(t *testing.T) {
	eachPath(t, func(t *testing.T, c *client.Client) {
		table, ctx := c.Table("t"), t.Context()
		must(table.Put(ctx, nil, client.Seq(rows(0, 60_000)), client.PutOptions{}))
		var kept []arrow.Array
		for got, err := range must(table.Scan(ctx, client.ScanOptions{})).All() {
			kept = append(kept, array.NewSlice(must(got, err).Column(1), 0, got.NumRows()))
		}
		must(table.Put(ctx, nil, client.Seq(rows(1, 60_000)), client.PutOptions{Mode: client.Overwrite}))
		wantRows(t, must(table.Scan(ctx, client.ScanOptions{})), 1, 60_000) // would reuse free memory
		wantError(t, c.Drop(ctx, "t"), nil)
		var start int64
		for _, column := range kept {
			stop := start + int64(column.Len())
			if !array.Equal(column, rows(start, stop).Column(1)) {
				t.Errorf("the column at row %d has changed", start)
			}
			column.Release()
			start = stop
		}
	})
}

func TestFilesAreMappedWhileRecordsLive(t *testing.T) {
	if _, err := os.Stat("/proc/self/maps"); err != nil {
		t.Skip("needs /proc")
	}
	c, ctx := connect(t), t.Context()
	mappings := func() int { return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), t.Name()) }
	must(c.Table("t").Put(ctx, nil, client.Seq(rows(0, 60_000)), client.PutOptions{}))
	must(c.Table("t").Take(ctx, []int64{0}, client.TakeOptions{})) // now the server has mapped it
	before := mappings()
	var kept arrow.Record
	for got, err := range must(c.Table("t").Scan(ctx, client.ScanOptions{})).All() {
		kept = must(got, err)
		kept.Retain()
		break
	}
	during := mappings()
	if kept.Release(); during != before+1 || mappings() != before {
		t.Errorf("mappings went from %d to %d to %d", before, during, mappings())
	}

	// A volatile table has no file.
	must(c.Table("v").Put(ctx, nil, client.Seq(rows(0, 10)), client.PutOptions{Volatile: true}))
	wantRows(t, must(c.Table("v").Scan(ctx, client.ScanOptions{})), 0, 10)
}

func TestTransactions(t *testing.T) {
	c, ctx := connect(t), t.Context()
	table := c.Table("t")
	guarded := client.PutOptions{Token: "once"}
	first := must(table.Put(ctx, nil, client.Seq(rows(0, 5)), guarded))
	if again := must(table.Put(ctx, nil, client.Seq(rows(0, 5)), guarded)); again != first || first.Rows != 5 {
		t.Errorf("a commit gave %+v, and its retry %+v", first, again)
	}
	pinned := must(table.Pin(ctx))

	broken := errors.New("the input broke")
	wantError(t, second(table.Put(ctx, nil, func(yield func(arrow.Record, error) bool) {
		_ = yield(rows(0, 60_000), nil) && yield(nil, broken)
	}, client.PutOptions{Mode: client.Overwrite})), broken)
	wantError(t, second(table.Put(ctx, nil, client.Seq(rows(0, 1)), client.PutOptions{Mode: client.Create})), client.ErrExists)
	wantError(t, second(table.Put(ctx, nil, client.Seq(record("x:bool", "[{}]")), client.PutOptions{})), client.ErrInvalid)
	wantError(t, second(table.Put(ctx, nil, client.Seq[arrow.Record](), client.PutOptions{})), client.ErrInvalid)
	conflict := second(table.Put(ctx, nil, client.Seq(rows(0, 1)), client.PutOptions{IfVersion: new(first.Version + 1)}))
	wantError(t, conflict, client.ErrConflict)
	wantError(t, conflict, client.ErrInvalid)

	var stages []client.Stage
	for _, start := range []int64{8, 5, 99} {
		stages = append(stages, must(table.Stage(ctx, nil, client.Seq(rows(start, start+3)))))
	}
	wantRows(t, must(table.Scan(ctx, client.ScanOptions{})), 0, 5)
	wantError(t, c.Abort(ctx, stages[2]), nil)
	wantError(t, second(table.Commit(ctx, client.Append, stages, client.Guard{})), client.ErrNotFound)
	must(table.Commit(ctx, client.Append, []client.Stage{stages[1], stages[0]}, client.Guard{}))
	wantRows(t, must(table.Scan(ctx, client.ScanOptions{})), 0, 11)
	wantRows(t, must(table.At(first.Version).Scan(ctx, client.ScanOptions{})), 0, 5)
	wantError(t, c.Drop(ctx, "t"), nil)
	wantRows(t, must(pinned.Scan(ctx, client.ScanOptions{})), 0, 5)
}

func TestPutLetsGoOfEachRecord(t *testing.T) {
	table := connect(t).Table("t")
	must(table.Put(t.Context(), nil, func(yield func(arrow.Record, error) bool) {
		for start := int64(0); start < 100_000; start += 5000 {
			r := rows(start, start+5000)
			if !yield(r, nil) {
				return
			}
			clear(r.Column(0).(*array.Int64).Int64Values())
		}
	}, client.PutOptions{}))
	wantRows(t, must(table.Scan(t.Context(), client.ScanOptions{})), 0, 100_000)
}

func TestLookup(t *testing.T) {
	table, ctx := connect(t).Table("t"), t.Context()
	must(table.Put(ctx, nil, client.Seq(rows(0, 1000)), client.PutOptions{}))
	l := must(table.Lookup(ctx, client.TakeOptions{Columns: []string{"id"}}))
	defer l.Close()
	must(table.Put(ctx, nil, client.Seq(rows(1, 2)), client.PutOptions{Mode: client.Overwrite}))

	for _, want := range [][]int64{{999, 0, 999}, {}, slices.Repeat([]int64{7, 3, 500}, 100_000)} {
		var got []int64
		for _, r := range must(l.Get(want)) {
			got = append(got, r.Column(0).(*array.Int64).Int64Values()...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("asked for %d rows, and got %d others", len(want), len(got))
		}
	}
	wantError(t, second(l.Get([]int64{1000})), client.ErrInvalid)
	wantError(t, second(l.Get([]int64{0})), client.ErrInvalid)
}
