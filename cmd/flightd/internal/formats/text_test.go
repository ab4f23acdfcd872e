package formats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/fault"
)

// load reads content as standard input and spells the table on one line.
func load(content string, opts ReadOptions) (table, notes string, err error) {
	opts.Note = func(s string) { notes += s + "\n" }
	s, err := Open(context.Background(), "-", strings.NewReader(content), opts)
	if err != nil {
		return "", "", err
	}
	defer s.Close()
	r, err := s.Table()
	if err != nil {
		return "", notes, err
	}
	var out []byte
	for _, f := range r.Schema().Fields() {
		out = fmt.Appendf(out, "%s:%s ", f.Name, f.Type)
	}
	for {
		rec, err := r.Read()
		if errors.Is(err, io.EOF) {
			return string(bytes.TrimSpace(out)), notes, nil
		}
		if err != nil {
			return "", notes, err
		}
		out = appendRows(out, rec)
	}
}

func appendRows(out []byte, rec arrow.Record) []byte {
	for row := range int(rec.NumRows()) {
		out = append(out, '|')
		for _, column := range rec.Columns() {
			out = append(appendJSON(append(out, ' '), column, row, math.MaxInt), ' ')
		}
	}
	return out
}

const matrix = "%%MatrixMarket matrix coordinate "

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

func TestSpellingsOfOneTable(t *testing.T) {
	const clean = "id,name,score,day,ok\n1,Zoë,1234.5,2024-01-15,true\n2,Bo,-2.25,2024-02-03,false\n"
	const want = `id:int64 name:utf8 score:float64 day:date32 ok:bool | 1 "Zoë" 1234.5 "2024-01-15" true | 2 "Bo" -2.25 "2024-02-03" false`
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"clean":              clean,
		"byte-order mark":    "\ufeff" + clean,
		"CRLF":               swap("\n", "\r\n"),
		"CR":                 swap("\n", "\r"),
		"no last line end":   strings.TrimSpace(clean),
		"tabs":               swap(",", "\t"),
		"bars":               swap(",", "|"),
		"spaces":             swap(",", " , "),
		"all quoted":         `"` + strings.TrimSuffix(swap(",", `","`, "\n", "\"\n\""), `"`),
		"empty rows":         swap("\n", "\n\n  \n,,,,\n"),
		"last separator":     swap("\n", ",\n"),
		"last in data only":  swap("e\n", "e,\n"),
		"title":              "Sales, first quarter\n\n" + clean,
		"padded title":       "Sales,,,,\nExported:,2024-05-01,,,\n,,,,\n" + clean,
		"comment":            "# made by hand\n" + clean,
		"Excel's hint":       "sep=;\n" + swap(",", ";"),
		"German":             swap(",", ";", "1234.5", "1.234,5", "2.25", "2,25", "2024-01-15", "15.01.2024", "2024-02-03", "03.02.2024"),
		"American":           swap("1234.5", `"1,234.5"`, "2024-01-15", "1/15/2024", "2024-02-03", "2/3/2024", "true", "TRUE"),
		"British":            swap("2024-01-15", "15/01/2024", "2024-02-03", "03/02/2024"),
		"month names":        swap("2024-01-15", "15 JAN 2024", "2024-02-03", `"February 3, 2024"`),
		"exponent and minus": swap("1234.5", "1.2345E+3", "-2.25", "\u22122.25"),
	} {
		if got, _, err := load(content, ReadOptions{}); err != nil || squeeze(got) != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestValuesAreKept(t *testing.T) {
	late := "a\n" + strings.Repeat("1\n", 300_000)
	for _, c := range []struct{ content, want, note string }{
		{"zip\n01234\n99999\n", `zip:utf8 | "01234" | "99999"`, "line 2"},
		{"a\n+4915112345678\n", `a:utf8 | "+4915112345678"`, "plus sign"},
		{"a\n9223372036854775807\n-9223372036854775808\n", `a:int64 | 9223372036854775807 | -9223372036854775808`, ""},
		{"a\n18446744073709551615\n1\n", `a:uint64 | 18446744073709551615 | 1`, ""},
		{"a\n18446744073709551616\n1\n", `a:utf8 | "18446744073709551616" | "1"`, "64 bits"},
		{"a\n9007199254740993\n0.5\n", `a:utf8 | "9007199254740993" | "0.5"`, "more digits"},
		{"a\n12345678901234567.89\n1e999\n", `a:utf8 | "12345678901234567.89" | "1e999"`, "more digits"},
		{"a\n1.000000000000000056e-01\n-inf\nNA\n", `a:float64 | 0.1 | -Infinity | null`, ""},
		{"a,b\nNA,1\n\"\",\n,2\n", `a:utf8 b:int64 | "NA" 1 | "" null | null 2`, ""},
		{"a,b\n\"12\",1\n\" x\r\n\"\"y\",2\n", `a:utf8 b:int64 | "12" 1 | " x\u000d\n\"y" 2`, ""},
		{"a,b\n\"1,5\",1\n", `a:utf8 b:int64 | "1,5" 1`, "--decimal comma"},
		{"a\tb\n\"Hi\" there\t5\" disk\n", `a:utf8 b:utf8 | "\"Hi\" there" "5\" disk"`, "--header no"},
		{"name,polls,polls_2,polls\nx,1,2,3\n", `name:utf8 polls:int64 polls_2:int64 polls_3:int64 | "x" 1 2 3`, "column 4 is also named"},
		{"# A graph\n# From To Sign\n1\t2\t-1\n3\t4\t1\n", `column1:int64 column2:int64 column3:int64 | 1 2 -1 | 3 4 1`, ""},
		{"% sym\n% 2\t4\t4\n1\t2\t9\n3\t4\t1\n", `column1:int64 column2:int64 column3:int64 | 1 2 9 | 3 4 1`, ""},
		{"#,a,b\n1,2,3\n2,4,5\n", `#:int64 a:int64 b:int64 | 1 2 3 | 2 4 5`, ""},
		{matrix + "real general\n% c\n9 9 2\n1 2 0.5\n2 3 1e2\n", `src:int64 dst:int64 value:float64 | 1 2 0.5 | 2 3 100.0`, ""},
		{matrix + "pattern symmetric\r\n3 3 2\r\n2 1\r\n3 3", `src:int64 dst:int64 | 2 1 | 1 2 | 3 3`, ""},
		{matrix + "integer skew-symmetric\n3 3 2\n2 1 -7\n3 1 4\n", `src:int64 dst:int64 value:int64 | 2 1 -7 | 1 2 7 | 3 1 4 | 1 3 -4`, ""},
		{matrix + "complex Hermitian\n2 2 1\n2 1 1 2\n", `src:int64 dst:int64 real:float64 imag:float64 | 2 1 1.0 2.0 | 1 2 1.0 -2.0`, ""},
		{"a\n2024-01-15T10:30:00+01:00\n2024-01-15 3:04:05.25 PM UTC\n", `a:timestamp[us, tz=UTC] | "2024-01-15T09:30:00Z" | "2024-01-15T15:04:05.25Z"`, ""},
		{"a\n1969-12-31 23:59:59.999999999\n", `a:timestamp[ns] | "1969-12-31T23:59:59.999999999"`, ""},
		{"a\n2024-01-15T10:30Z\n2024-01-15T10:30\n", `a:utf8 | "2024-01-15T10:30Z" | "2024-01-15T10:30"`, "no time zone"},
		{"a\n2024-02-29\n2023-02-29\n", `a:utf8 | "2024-02-29" | "2023-02-29"`, "line 3"},
		{late + "2.5\n", `a:float64 | 1.0 | 1.0`, ""},
		{late + "x\n", `a:utf8 | "1" | "1"`, "line 300002"},
		{"# a graph\r\n% of two\r\n1\t2\r\n 3  4 \r\n# end", `src:int64 dst:int64 | 1 2 | 3 4`, ""},
		{"id\tv\n#1\t2\n3\t4\n5\t6\n", `id:utf8 v:int64 | "#1" 2 | "3" 4 | "5" 6`, "line 2"},
		{"My graph\t\n\t\n1\t2\n3\t4\n", `src:int64 dst:int64 | 1 2 | 3 4`, "My graph"},
		{"a\tb\n2.000\tx\n", `a:float64 b:utf8 | 2.0 "x"`, "--decimal comma"},
		{"NaN,NA,0.5\n1,2,3\n", `column1:float64 column2:int64 column3:float64 | NaN null 0.5 | 1.0 2 3.0`, ""},
		{"a\tb\n1\t\"x\ny\"\n", `a:int64 b:utf8 | 1 "x\ny"`, ""},
		{"a\tb\n1\t\"x\n2\ty\"\n3\t\"z\" w\n", `a:int64 b:utf8 | 1 "\"x" | 2 "y\"" | 3 "\"z\" w"`, "--quote double"},
		{"a,b\n1,2\n,\n3,4\n", `a:int64 b:int64 | 1 2 | 3 4`, "line 3 (--skip none"},
		{"1,2\n3,4\n", `src:int64 dst:int64 | 1 2 | 3 4`, ""},
		{"1 2 0.5\n3 4 1\n", `src:int64 dst:int64 column3:float64 | 1 2 0.5 | 3 4 1.0`, ""},
		{`{"a":1,"b":{"c":[1,NaN]}}` + "\n" + `{"d":"\ud83d\ude00","a":2.5,"b":null}`,
			`a:float64 b:struct<c: list<item: float64, nullable>> d:utf8 | 1.0 {"c":[1.0,NaN]} null | 2.5 null "😀"`, ""},
		{"[\n {\"a\": \"}\"},\n {\n  \"a\": \"007\"\n }\n]\n", `a:utf8 | "}" | "007"`, ""},
		{`{"a":-Infinity,"b":"\"Infinity"}`, `a:float64 b:utf8 | -Infinity "\"Infinity"`, ""},
		{`{"a":123456789012345678901234567890}`, `a:utf8 | "123456789012345678901234567890"`, "64 bits"},
	} {
		got, notes, err := load(c.content, ReadOptions{})
		if len(c.content) > 1000 && err == nil {
			got = squeeze(got[:100])[:len(c.want)]
		}
		if err != nil || squeeze(got) != squeeze(c.want) || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%.60q:\ngot  %s, %v, %q\nwant %s, %q", c.content, got, err, notes, c.want, c.note)
		}
	}
}

func TestRefusalsNameTheCauseAndTheFixWorks(t *testing.T) {
	text := map[string]arrow.DataType{"A": Types["text"]}
	for _, c := range []struct {
		content, message string
		fix              ReadOptions
		want             string
	}{
		{"a\n01/02/2024\n", `line 2: the date "01/02/2024"`, ReadOptions{Dates: "mdy"}, `a:date32 | "2024-01-02"`},
		{"a;b\n1.234;x\n", `line 2: "1.234" in column "a"`, ReadOptions{Decimal: "comma"}, `a:int64 b:utf8 | 1234 "x"`},
		{"a\tb\n1,234\tx\n", `line 2: "1,234"`, ReadOptions{Decimal: "comma"}, `a:float64 b:utf8 | 1.234 "x"`},
		{"al,30\nbo,31\n", "line 1: this row could be", ReadOptions{Header: "no"}, `column1:utf8 column2:int64 | "al" 30 | "bo" 31`},
		{"a,b\n\"x\ny\",1\n2\n", "line 4: expected 2 fields but found 1", ReadOptions{Skip: []LineRange{{4, 4}}}, `a:utf8 b:int64 | "x\ny" 1`},
		{"a,b\nkg,m\n1,2\n3,4\n", "line 2: this row has text", ReadOptions{Skip: []LineRange{{2, 2}}}, `a:int64 b:int64 | 1 2 | 3 4`},
		{"a,b\nx,2\ny,4\nTotal,6\n", "line 4: \"Total\"", ReadOptions{Skip: []LineRange{}}, `a:utf8 b:int64 | "x" 2 | "y" 4 | "Total" 6`},
		{"1 2\n3 x\n5 6\n", `line 2: "x" is not an integer`, ReadOptions{Skip: []LineRange{{2, 2}}}, `src:int64 dst:int64 | 1 2 | 5 6`},
		{"{\"a\":1}\n\n{\"a\":[\"\\u0001\"]}\n", `line 3: "a" is an array`, ReadOptions{Types: text}, `a:utf8 | "1" | "[\"\\u0001\"]"`},
		{"a|b\n1|\"x\n2|y\"\n", "line 2: a field starts with a quote that is closed on line 3", ReadOptions{Quote: "none"}, `a:int64 b:utf8 | 1 "\"x" | 2 "y\""`},
		{"1^2.5\n3^4\n", "--delimiter '^'", ReadOptions{Delimiter: '^'}, `column1:int64 column2:float64 | 1 2.5 | 3 4.0`},
		{content: "1 2\n3\n5 6\n", message: "line 2: expected 2 fields"},
		{content: "a,b\n1,2\n3,\"x\n", message: "line 3: a quote is never closed"},
		{content: "a,b\n1,2\n3,Zo\xeb\n", message: "line 3: not UTF-8"},
		{content: "name\nSmith, John\nDoe, Jane\n", message: "check line 1"},
		{content: "x 2\n3 4\n5 6\n", message: "line 1: this row could be"},
		{content: "Graph,\n3,4\n5,6\n", message: "could be a title"},
		{"ann\tbob\nbob\tcy\ncy\tann\n", `"ann" comes again on line 3`, ReadOptions{Header: "no"}, `column1:utf8 column2:utf8 | "ann" "bob" | "bob" "cy" | "cy" "ann"`},
		{"a,b\n1,2\na,b\n3,4\n", "line 3: the header comes again", ReadOptions{Skip: []LineRange{{3, 3}}}, `a:int64 b:int64 | 1 2 | 3 4`},
		{content: matrix + "real general\n9 9 3\n1 2 0.5\n", message: "line 2: the file has 2 entries fewer"},
		{content: matrix + "pattern general\n9 9 1\n1 2\n2 3\n", message: "line 4: there are more entries"},
		{content: matrix + "pattern general\n9 9 1\n0 2\n", message: `line 3: "0" is not an index`},
		{content: "%%MatrixMarket matrix array real general\n1 1\n2\n", message: "coordinate form"},
		{content: "\x1b[32m" + matrix + "real general\n9 9 1\n1 2 3\n", message: "line 1: expected a first line"},
		{content: "#DIV/0!\t2\t5\n2\t3\t-1\n3\t4\t7\n", message: "line 1: this row could be"},
		{content: "1 2\n#N/A 3\n3 4\n", message: `line 2: "#N/A" is not an integer`},
		{content: "CDF\x02\x00\x00\x00\xff", message: "NetCDF file; load it from Python"},
		{content: "\x89HDF\r\n\x1a\n", message: "HDF5"},
		{content: "{\"a\":1}\n{\"a\":1\n{\"a\":1}\n", message: "line 2: the JSON object"},
		{content: "{\"a\":1}\n{\"a\":1,}\n", message: "line 2: invalid JSON"},
		{content: "{\"a\":1}\n{\"a\":1-2}\n", message: "line 2: invalid JSON"},
		{content: `{"a":"\ud800x"}`, message: "line 1: invalid JSON"},
		{content: `{"a":1,"a":2}`, message: "occurs twice"},
		{content: `[{"a":1},`, message: "never closed"},
		{content: "", message: "empty"},
		{content: "\n \n", message: "no rows"},
		{content: "PK\x03\x04....", message: "zip archive"},
	} {
		if got, _, err := load(c.content, ReadOptions{}); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%q: got %s, %v; want an error with %q", c.content, got, err, c.message)
		}
		if got, _, err := load(c.content, c.fix); c.want != "" && (err != nil || squeeze(got) != c.want) {
			t.Errorf("%q with the fix: got %s, %v; want %s", c.content, got, err, c.want)
		}
	}
}

func TestTextTakesTheShapeOfAnExistingTable(t *testing.T) {
	opts := ReadOptions{Like: arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: Types["int8"]}, {Name: "zip", Type: Types["text"], Nullable: true}, {Name: "x", Type: Types["float32"], Nullable: true},
	}, nil)}
	const want = `id:int8 zip:utf8 x:float32 | 12 "99" null`
	for _, content := range []string{"X,ZIP,Id\n,99,12.0\n", "12,99,\n", `{"zip":"99","ID":12}`} {
		if got, _, err := load(content, opts); err != nil || squeeze(got) != want {
			t.Errorf("%q: got %s, %v", content, got, err)
		}
	}
	for content, message := range map[string]string{
		"id,zip,x\n1,a,1\n128,a,1\n": `line 3: "128" does not fit`,
		"id,zip,x\n1.5,a,1\n":        `line 2: "1.5" does not fit`,
		"id,zip,x\n,a,1\n":           `line 2: "" does not fit`,
		"id,zip,y\n1,a,1\n":          "but the table has",
		"id,zip,x\n1.000,a,1\n":      "--decimal",
		`{"zip":"a"}`:                `"id" has no value`,
	} {
		if _, _, err := load(content, opts); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q: got %v, want %q", content, err, message)
		}
	}
}

func TestRowsAcrossTheWindow(t *testing.T) {
	long := strings.Repeat("é\"\"\r\n", 200_000)
	content := "a,b\r\n\"" + long + "\",1\r\n" + strings.Repeat("x,2\r\n", 100_000) + "y\r\n"
	if _, _, err := load(content, ReadOptions{}); err == nil || !strings.HasPrefix(err.Error(), "line 300003:") {
		t.Errorf("got %v", err)
	}
}

func FuzzEdges(f *testing.F) {
	for _, seed := range []string{"1 2\n3 4", "# c\r\n1\t2\r\n", "1,2,0.5\n", "a b\n1 2\n", "\"1\" 2\r3 x", "-9223372036854775808 18446744073709551616"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) { checkAnyText(t, content, Edges) })
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"T\n\na;b\n1,5;\"x\"\"\"\n", "a,b\n1 Jan 2024 3:04 pm,1e5\n", `[{"a":[{"b":"\u00e9"}]},{"a":null}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) { checkAnyText(t, content, "") })
}

// checkAnyText requires a table or a refusal, and that whatever passes the
// survey also converts.
func checkAnyText(t *testing.T, content string, format Format) {
	if content != "" && bytes.IndexByte([]byte("\x1f(PA\x93\xff"), content[0]) >= 0 {
		t.Skip("perhaps not text")
	}
	_, _, err := load(content, ReadOptions{Format: format})
	if err != nil && (!errors.Is(err, fault.Invalid) || strings.Contains(err.Error(), "does not fit")) {
		t.Fatal(err)
	}
}
