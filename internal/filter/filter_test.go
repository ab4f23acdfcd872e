package filter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

// tests/test_filters.py compares random conditions on every type with DuckDB.

func sample(t *testing.T) *arrowipc.Batch {
	var fields []arrow.Field
	var columns []arrow.Array
	add := func(name string, of arrow.DataType, values string) {
		column, _, err := array.FromJSON(memory.DefaultAllocator, of, strings.NewReader(values), array.WithUseNumber())
		if err != nil {
			t.Fatal(name, err)
		}
		fields, columns = append(fields, arrow.Field{Name: name, Type: of, Nullable: true}), append(columns, column)
	}
	add("i", arrow.PrimitiveTypes.Int64, `[-9223372036854775808, -7, null, 9223372036854775807]`)
	add("u", arrow.PrimitiveTypes.Uint64, `[0, 5, 18446744073709551615, null]`)
	add("f", arrow.PrimitiveTypes.Float32, `[0.1, "NaN", -0.0, null]`)
	add("price", &arrow.Decimal128Type{Precision: 38, Scale: 2}, `["0.10", "-1.25", "3.00", null]`)
	add("s", arrow.BinaryTypes.String, `["añb", "", "a%", null]`)
	add("lang", &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, `["en", null, "de", "en"]`)
	add("ok", arrow.FixedWidthTypes.Boolean, `[true, false, null, true]`)
	add("day", arrow.FixedWidthTypes.Date32, `["2024-03-30", "2024-03-31", "1969-12-31", null]`)
	add("at", &arrow.TimestampType{Unit: arrow.Second, TimeZone: "Europe/Berlin"}, `[1711839600, 1711922400, 0, null]`)
	add("tokens", arrow.ListOf(arrow.PrimitiveTypes.Int32), `[[1, 2], [], null, [3]]`)
	add("meta", arrow.StructOf(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int8, Nullable: true}), `[{"n": 1}, null, {"n": null}, {"n": 4}]`)
	schema := arrow.NewSchema(fields, nil)
	importer, err := arrowipc.NewImporter(schema)
	if err != nil {
		t.Fatal(err)
	}
	batch, err := importer.Batch(array.NewRecord(schema, columns, 4))
	if err != nil {
		t.Fatal(err)
	}
	return batch
}

var params = protocol.Params{"tenth": 0.1, "none": []any{}, "langs": []string{"de", "fr"}, "nan": math.NaN(), "long": strings.Repeat("_", 60_000)}

func bound(t testing.TB, where string, schema *arrowipc.Schema) *Filter {
	t.Helper()
	f, err := New(protocol.Condition{Where: where, Params: params}, schema)
	if err != nil {
		t.Fatalf("%s: %v", where, err)
	}
	return f
}

func selectRuns(f *Filter, columns *arrowipc.Batch) []arrowipc.Run {
	runs, _ := f.Select(context.Background(), columns) // only a cancellation fails it
	return runs
}

func selected(f *Filter, b *arrowipc.Batch) (rows []int) {
	for _, run := range selectRuns(f, b.Project(f.Columns())) {
		for i := range run.Len {
			rows = append(rows, run.Start+i)
		}
	}
	return rows
}

func decided(f *Filter, b *arrowipc.Batch) Verdict {
	return f.Decide(func(l Leaf) (Bounds, bool) { return l.Measure(b.Columns[l.Column]), true })
}

func TestSelect(t *testing.T) {
	batch := sample(t)
	for where, want := range map[string][]int{
		"i + 1 > i AND i * i >= 49":                  {0, 1, 3},
		"-i = 9223372036854775808":                   {0},
		"i % 4 = -3 OR i % 0 = 0":                    {1},
		"i / 2 = -3.5":                               {1},
		"i > -7.5 AND i <> 0.5":                      {1, 3},
		"u > i AND u - 6 < 0":                        {0, 1},
		"u = 18446744073709551615":                   {2},
		"f = 0.1 AND f = :tenth":                     {0},
		"f > 1e308 AND f = :nan":                     {1},
		"f = 0 OR f < 'NaN' AND f > 1":               {2},
		"price * 3 = 0.3":                            {0},
		"price IN (3, '-1.25', NULL)":                {1, 2},
		"price NOT IN (3, NULL)":                     nil,
		"s LIKE 'a_b' AND len(s) = 3":                {0},
		"s LIKE 'a!%' ESCAPE '!'":                    {2},
		"s ILIKE '%Ñ%' OR s NOT LIKE '_%'":           {0, 1},
		"lang IN :langs OR s >= lang":                {2},
		"lang NOT IN :none":                          {0, 1, 2, 3},
		"NOT ok":                                     {1},
		"ok IS NOT TRUE":                             {1, 2},
		"ok = (i < 0)":                               {0},
		"day + 1 = '2024-03-31'":                     {0},
		"day - DATE '1970-01-01' = -1":               {2},
		"day < '2024-03-30 00:00:01'":                {0, 2},
		"at = '2024-03-31'":                          {0},
		"at = DATE '2024-04-01'":                     {1},
		"at - INTERVAL 1 HOUR < '1970-01-01 00:00Z'": {2},
		"len(tokens) BETWEEN 0 AND 1":                {1, 3},
		"tokens IS NULL OR meta IS NULL":             {1, 2},
		"META.n IS NULL":                             {1, 2},
		"meta.n = '04' AND ok = 'TRUE'":              {3},
		"day - '1' = '2024-3-29'":                    {0},
		"f <= 'inf' AND f >= '-inf'":                 {0, 2},
		"f > 'nan' OR f < '-inf' OR s LIKE :long":    nil,
		"1 < meta.n":                                 {3},
		"1 + 1 = 2 AND NULL IS NULL":                 {0, 1, 2, 3},
	} {
		f := bound(t, where, batch.Schema)
		if got := selected(f, batch); !slices.Equal(got, want) {
			t.Errorf("%s: got the rows %v, want %v", where, got, want)
		}
		if got := selected(f, batch.Lengths()); !slices.Equal(got, want) {
			t.Errorf("%s: with lengths, got the rows %v, want %v", where, got, want)
		}
		for row := range batch.Rows {
			one, matches := batch.Slice(row, row+1), slices.Contains(want, row)
			if verdict := decided(f, one); (len(selected(f, one)) == 1) != matches || verdict != Some && (verdict == All) != matches {
				t.Errorf("%s: row %d alone gives %v and the verdict %d", where, row, selected(f, one), verdict)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	schema := sample(t).Schema
	for where, want := range map[string]string{
		`lang = "en"`:                  `position 8, at "\"en\"": there is no column "en"`,
		"ok AND i":                     "position 8, at \"i\": this is a number, where a condition is needed",
		"s > 5":                        "a string cannot be compared with a number",
		"i IN (1, 'x')":                `position 10, at "'x')": "x" is not a number`,
		"day > 2024-01-01":             "a date cannot be compared with a number",
		"day > '2024-02-30'":           "is not a date",
		"at > '2024-03-31 02:30'":      "skip or repeat",
		"at > '2024-10-27 02:30'":      "skip or repeat",
		"at > day":                     "the other has none",
		"at > at - INTERVAL 1 MONTH":   "from nanoseconds to weeks",
		"tokens = tokens":              "cannot be compared",
		"meta.x = 1":                   `there is no field "x" among [n]`,
		"i.x = 1":                      "only a struct",
		"len(i) = 1":                   "len takes",
		"len(len(s)) = 1":              "len takes",
		"s LIKE :long OR s LIKE :long": "patterns have more than 65536 bytes",
		strings.Repeat("s = :long OR ", 300) + "ok": "16777216 bytes",
		"lower(s) = 'a'":                 "no function",
		"s LIKE lang":                    "must be strings",
		"lang = :langs":                  "only follow IN",
		strings.Repeat("i*", 40) + "i>0": "2048 bits",
	} {
		if _, err := New(protocol.Condition{Where: where, Params: params}, schema); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", where, err, want)
		}
	}
}

// Whatever binds can be evaluated, and agrees with what its bounds decide.
func TestAnyConditionIsRefusedOrEvaluated(t *testing.T) {
	batch, random := sample(t), rand.New(rand.NewPCG(1, 4))
	atoms := strings.Fields(`i u f price s lang ok day at tokens meta meta.n 0 -7 0.1 1e400 NULL true 'a' '1' 'nan' '2024-03-31' '10:00'
		:none :langs :nan date('2024-03-31') timestamp('2024-03-31T01:00+01') interval('1day') time('10:00')`)
	forms := strings.Split("a=b|a<b|a>=b|a<>b|a+b|a-b|a*b|a/b|a%b|- a|a AND b|a OR b|NOT a|a IS NULL|a IN (b,b)|a IN :none|a LIKE b|LEN(a)|a.n", "|")
	var generate func(depth int) string
	generate = func(depth int) string {
		if depth == 0 || random.IntN(3) == 0 {
			return atoms[random.IntN(len(atoms))]
		}
		return "(" + strings.NewReplacer("a", generate(depth-1), "b", generate(depth-1)).Replace(forms[random.IntN(len(forms))]) + ")"
	}
	evaluated := 0
	for range 2500 {
		where := generate(2)
		f, err := New(protocol.Condition{Where: where, Params: params}, batch.Schema)
		if err != nil {
			if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "position") {
				t.Fatalf("%s: %v", where, err)
			}
			continue
		}
		evaluated++
		for start := range batch.Rows - 1 {
			pair := batch.Slice(start, start+2)
			if rows, verdict := len(selected(f, pair)), decided(f, pair); verdict == None && rows != 0 || verdict == All && rows != 2 {
				t.Fatalf("%s: %d rows from row %d match, with the verdict %d", where, rows, start, verdict)
			}
		}
	}
	if evaluated < 150 {
		t.Errorf("only %d conditions were valid", evaluated)
	}
}

func TestBoundsDecide(t *testing.T) {
	batch := sample(t).Slice(0, 2)
	for where, want := range map[string]Verdict{
		"i < 0 AND u BETWEEN 0 AND 5": All,
		"i >= -7":                     Some,
		"u IN (6, 7) OR i > 0":        None,
		"f > 0":                       All,
		"f < 1":                       Some, // the NaN is not
		"lang = 'en'":                 Some, // nor the null
		"NOT lang = 'en'":             None,
		"lang IS NULL OR lang = 'en'": Some,
		"s LIKE 'b%c'":                None,
		"len(tokens) > 2":             None,
		"day IS NOT NULL":             All,
		"i > 0 AND i + u = 3":         None,
	} {
		if got := decided(bound(t, where, batch.Schema), batch); got != want {
			t.Errorf("%s: got the verdict %d, want %d", where, got, want)
		}
	}
}

func TestRanges(t *testing.T) {
	schema := sample(t).Schema
	for _, c := range []struct{ column, where, want string }{
		{"s", "s IN ('b', 'a') AND i > 0", `"a".."a" "b".."b"`},
		{"s", "s LIKE 'ab%c' OR NOT s <= 'x'", `"ab".."ac" "x\x00"..`},
		{"s", "s = 'a' OR i = 1", `""..`},
		{"s", "s = 'a' AND s = 'b'", ``},
		{"day", "day >= '1970-01-03' AND day < DATE '1970-01-03' + 7 AND day <> '1970-01-05'", `2..3 5..8`},
		{"i", "NOT (i < 5 OR i > 1e30)", `5..9223372036854775807`},
	} {
		column, _ := schema.Index(c.column)
		var got []string
		for _, r := range bound(t, c.where, schema).Ranges(column) {
			switch {
			case r.Endless:
				got = append(got, fmt.Sprintf("%q..", r.Least.Bytes))
			case c.column == "s":
				got = append(got, fmt.Sprintf("%q..%q", r.Least.Bytes, r.Greatest.Bytes))
			default:
				got = append(got, fmt.Sprintf("%d..%d", r.Least.Int, r.Greatest.Int))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.where, got, c.want)
		}
	}
}

func numbers(rows int) *arrowipc.Batch {
	random := rand.New(rand.NewPCG(1, 2))
	ids, scores, langs := make([]int64, rows), make([]float32, rows), make([]string, rows)
	for i := range rows {
		ids[i], scores[i], langs[i] = int64(i), random.Float32(), []string{"en", "de", "fr", "ja"}[random.IntN(4)]
	}
	schema := arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("id"), arrowipc.NumberField[float32]("score"), arrowipc.NewField("lang", arrowipc.Type{ID: arrowipc.TypeString}))
	return arrowipc.NewBatch(schema, arrowipc.Numbers(ids), arrowipc.Numbers(scores), arrowipc.Strings(langs...))
}

func TestRunsCrossBlocks(t *testing.T) {
	batch := numbers(3*blockRows).Slice(5, 3*blockRows)
	f := bound(t, "id BETWEEN 10 AND 2999 AND id <> 2000", batch.Schema)
	if got, want := selectRuns(f, batch.Project(f.Columns())), []arrowipc.Run{{Start: 5, Len: 1990}, {Start: 1996, Len: 999}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkSelect(b *testing.B) {
	batch := numbers(16 << 10)
	for _, where := range []string{"id < 100", "score < 0.01", "id % 100 = 0", "lang = 'xx'", "score * 2 + id < 5"} {
		f := bound(b, where, batch.Schema)
		columns := batch.Project(f.Columns())
		b.Run(where, func(b *testing.B) {
			for b.Loop() {
				selectRuns(f, columns)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch.Rows), "ns/row")
		})
	}
}
