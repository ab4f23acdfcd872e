package flight_test

import (
	"errors"
	"math/bits"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"google.golang.org/grpc"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/varlen"
)

// publisher is a host with the table "docs" of one array, tokens.
type publisher struct {
	*flight.Service
	path   string
	tokens *varlen.Array[int32]
	client *client.Client
	docs   client.Table
	spy    *spy
}

func publish(t *testing.T, rows int) publisher {
	p := publisher{Service: must(flight.Open(t.TempDir(), flight.Config{})), path: t.TempDir()}
	p.spy = &spy{Listener: flight.Listener(must(net.Listen("tcp", "127.0.0.1:0")))}
	mount(t, p.Service, grpc.NewServer(p.ServerOptions()...), p.spy)
	p.tokens = must(varlen.Open[int32](p.path, varlen.Options{}))
	p.client = must(client.Dial(p.spy.Addr().String(), client.Options{}))
	t.Cleanup(func() { check(errors.Join(p.client.Close(), p.tokens.Close())) })
	grow(p.tokens, rows)
	check(p.Publish("docs", flight.Column("tokens", p.tokens)))
	p.docs = p.client.Table("docs")
	return p
}

// spy counts the bytes that reach its connections still in the mapping of a file.
type spy struct {
	net.Listener
	mapped atomic.Int64
}

type spiedConn struct {
	net.Conn
	spy *spy
}

func (s *spy) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	return spiedConn{conn, s}, err
}

func (c spiedConn) Write(b []byte) (int, error) {
	if m := pmem.Lease(b); m != nil {
		if m.FileID() != (pmem.FileID{}) {
			c.spy.mapped.Add(int64(len(b)))
		}
		m.Release()
	}
	return c.Conn.Write(b)
}

func sequence(row int64) []int32 {
	values := make([]int32, row*37%1000)
	for i := range values {
		values[i] = int32(row) + int32(i)
	}
	return values
}

func grow(a *varlen.Array[int32], rows int) {
	for row := a.Rows(); row < int64(rows); row++ {
		check(a.Append(sequence(row)))
	}
	check(a.Commit())
}

func listAt(column arrow.Array, i int) []int32 {
	lists := column.(*array.LargeList)
	from, to := lists.ValueOffsets(i)
	return lists.ListValues().(*array.Int32).Int32Values()[from:to]
}

// readFrom checks a scan that begins at row, and returns where it ends.
func readFrom(t *testing.T, r *client.Reader, row int64, eachRecord func()) (int64, error) {
	t.Helper()
	for record, err := range r.All() {
		if err != nil {
			return row, err
		}
		for i := range int(record.NumRows()) {
			if !slices.Equal(listAt(record.Column(0), i), sequence(row)) {
				t.Fatalf("row %d differs", row)
			}
			row++
		}
		eachRecord()
	}
	return row, nil
}

func scanned(t *testing.T, table client.Table) (int64, error) {
	t.Helper()
	r, err := table.Scan(t.Context(), client.ScanOptions{})
	if err != nil {
		return 0, err
	}
	return readFrom(t, r, 0, func() {})
}

func TestPublishedValuesReachTheSocketUncopied(t *testing.T) {
	p := publish(t, 3000)
	d := must(p.docs.Describe(t.Context()))
	if memory := map[bool]string{false: "file", true: "dax"}[os.Getenv("FLIGHTD_TEST_DAX") != ""]; !d.Published || d.Memory != memory {
		t.Errorf("the description is %+v", d.TableFacts)
	}
	if rows, values := must(scanned(t, p.docs)), d.Bytes-8*d.Rows; rows != 3000 || p.spy.mapped.Load() != values {
		t.Errorf("of %d rows and %d bytes of values, %d came from the mapping", rows, values, p.spy.mapped.Load())
	}
}

// Short rows make large offsets, whose space is reused while others are in flight.
func TestManyReadersOfShortPublishedRows(t *testing.T) {
	p, counts := publish(t, 0), must(varlen.Volatile[byte]())
	defer func() { check(counts.Close()) }()
	const rows = 1_000_000
	length := func(row int) int { return bits.OnesCount(uint(row)) % 4 }
	for row := range rows {
		check(counts.Append(make([]byte, length(row))))
	}
	check(errors.Join(counts.Commit(), p.Publish("counts", flight.Column("n", counts))))
	var readers sync.WaitGroup
	for start := range 4 {
		readers.Go(func() {
			row := start
			for record, err := range must(p.client.Table("counts").Scan(t.Context(), client.ScanOptions{Start: int64(start)})).All() {
				offsets := must(record, err).Column(0).(*array.LargeList).Offsets()
				for i := range int(record.NumRows()) {
					if int(offsets[i+1]-offsets[i]) != length(row) {
						t.Errorf("row %d differs", row)
						return
					}
					row++
				}
			}
			if row != rows {
				t.Errorf("a scan ended at row %d", row)
			}
		})
	}
	readers.Wait()
}

func TestPublishedReads(t *testing.T) {
	p, ctx := publish(t, 2000), t.Context()
	pinned := must(p.docs.Pin(ctx))
	grow(p.tokens, 2500)
	check(p.tokens.Append([]int32{7})) // not committed
	if old, now := must(scanned(t, pinned)), must(scanned(t, p.docs)); old != 2000 || now != 2500 {
		t.Errorf("the pinned table has %d rows, and the newest %d", old, now)
	}
	row := int64(3)
	for _, part := range must(p.docs.Split(ctx, client.ScanOptions{Start: row}, 4)) {
		if part.Rows() < 550 || part.Rows() > 700 {
			t.Errorf("a quarter has %d rows", part.Rows())
		}
		row = must(readFrom(t, part, row, func() {}))
	}
	if row != 2500 {
		t.Errorf("the splits end at row %d", row)
	}
	rows := []int64{2499, 0, 1000, 17, 17}
	lists := must(p.docs.Take(ctx, rows, client.TakeOptions{}))[0].Column(0)
	lengths := must(p.docs.Take(ctx, rows, client.TakeOptions{Lengths: true}))[0].Column(0).(*array.Int64)
	for i, row := range rows {
		if want := sequence(row); !slices.Equal(listAt(lists, i), want) || lengths.Value(i) != int64(len(want)) {
			t.Errorf("taken row %d differs", row)
		}
	}
	if _, err := pinned.Take(ctx, rows, client.TakeOptions{}); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("a take past the pinned rows gave %v", err)
	}
	if _, err := scanned(t, p.docs.At(2502)); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("a future version gave %v", err)
	}
}

func TestPublishedColumnsHaveTheRowsOfTheShortest(t *testing.T) {
	p, ctx := publish(t, 5), t.Context()
	mask := must(varlen.Volatile[byte]())
	defer func() { check(mask.Close()) }()
	check(p.Publish("both", flight.Column("tokens", p.tokens), flight.Column("mask", mask)))
	both := p.client.Table("both")
	if rows := must(scanned(t, both)); rows != 0 {
		t.Errorf("got %d rows", rows)
	}
	check(errors.Join(mask.AppendRows([]byte{1, 0, 1}, []int64{2, 0, 1}), mask.Commit()))
	var got []string
	for _, o := range []client.ScanOptions{{Columns: []string{"mask"}, Start: 1}, {Columns: []string{"mask", "tokens"}, Lengths: true}} {
		for record, err := range must(both.Scan(ctx, o)).All() {
			for _, column := range must(record, err).Columns() {
				got = append(got, column.String())
			}
		}
	}
	if want := []string{"[[] [1]]", "[2 0 1]", "[0 37 74]"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if d := must(p.client.List(ctx)); len(d) != 2 || d[0].Name != "both" || d[0].Rows != 3 || d[0].Memory != "volatile" {
		t.Errorf("the listing is %+v", d)
	}
	for _, columns := range [][]flight.PublishedColumn{
		nil, {{}}, {flight.Column[byte]("m", nil)}, {flight.Column("", mask)}, {flight.Column("m", mask), flight.Column("m", mask)},
	} {
		if p.Publish("bad", columns...) == nil {
			t.Errorf("%v was published", columns)
		}
	}
}

func TestPublishedAndStoredNamesKeepApart(t *testing.T) {
	p, ctx := publish(t, 5), t.Context()
	record := must(p.docs.Take(ctx, []int64{0}, client.TakeOptions{}))[0]
	put := func(name string) error {
		return failure(p.client.Table(name).Put(ctx, nil, client.Seq(record), client.PutOptions{}))
	}
	check(put("stored"))
	for _, name := range []string{"stored", "docs", ""} {
		if p.Publish(name, flight.Column("tokens", p.tokens)) == nil {
			t.Errorf("%q was published", name)
		}
	}
	if err := put("docs"); !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), "published") {
		t.Errorf("a write gave %v", err)
	}
	check(errors.Join(p.Unpublish("docs"), put("docs")))
	if p.Unpublish("docs") == nil || must(scanned(t, p.docs)) != 1 {
		t.Error("the name is not that of a stored table")
	}
}

func TestClosingAPublishedArrayUnderAReader(t *testing.T) {
	const rows = 20_000 // more than the connection buffers
	p := publish(t, rows)
	r := must(p.docs.Scan(t.Context(), client.ScanOptions{}))
	if end := must(readFrom(t, r, 0, func() { check(p.tokens.Close()) })); end != rows {
		t.Errorf("the scan ended at row %d", end)
	}
	if _, err := scanned(t, p.docs); !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "closed") {
		t.Errorf("the next scan gave %v", err)
	}
}

func TestDamageToAPublishedArrayIsNotSent(t *testing.T) {
	flip := func(at int64) func(*os.File, publisher) error {
		return func(f *os.File, _ publisher) error { return failure(f.WriteAt([]byte{0xa5}, at)) }
	}
	cut := func(bytes int64) func(*os.File, publisher) error {
		return func(f *os.File, p publisher) error {
			must(scanned(t, p.docs)) // so that all has been verified
			d := must(p.docs.Describe(t.Context()))
			return f.Truncate(d.Bytes - 8*d.Rows - bytes)
		}
	}
	for name, damage := range map[string]func(*os.File, publisher) error{
		"values flipped": flip(1 << 20), "offsets flipped": flip(8*530 + 5), "values cut": cut(1 << 20), "values trimmed": cut(4),
	} {
		t.Run(name, func(t *testing.T) {
			p := publish(t, 1000)
			f := must(os.OpenFile(filepath.Join(p.path, strings.Fields(name)[0]), os.O_RDWR, 0))
			check(errors.Join(damage(f, p), f.Close()))
			every := make([]int64, 1000)
			for i := range every {
				every[i] = int64(i)
			}
			for _, err := range []error{failure(scanned(t, p.docs)), failure(p.docs.Take(t.Context(), every, client.TakeOptions{}))} {
				if err == nil || !strings.Contains(err.Error(), "damaged") {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}
