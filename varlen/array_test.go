package varlen

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func openAt[T Element](t testing.TB, path string, o Options) *Array[T] {
	t.Helper()
	a, err := Open[T](path, o)
	ok(t, err)
	t.Cleanup(func() { ok(t, a.Close()) })
	return a
}

// randomRow is usually short, and now and then spans blocks or the buffer.
func randomRow(r *rand.Rand) []int32 {
	n := r.IntN(40)
	if r.IntN(40) == 0 {
		n = r.IntN(bufferSize / 3)
	}
	row := make([]int32, n)
	for i := range row {
		row[i] = r.Int32()
	}
	return row
}

func expectRows(t testing.TB, a *Array[int32], want [][]int32) {
	t.Helper()
	if a.Rows() != int64(len(want)) {
		t.Fatalf("got %d rows, want %d", a.Rows(), len(want))
	}
	for i := range want {
		row, err := a.Row(int64(i))
		ok(t, err)
		n, err := a.Len(int64(i))
		ok(t, err)
		if !slices.Equal(row, want[i]) || n != int64(len(row)) {
			t.Fatalf("row %d differs", i)
		}
	}
}

func TestAgainstSlices(t *testing.T) {
	for _, volatile := range []bool{false, true} {
		before, _ := pmem.Live()
		r, path := rand.New(rand.NewPCG(1, 2)), t.TempDir()
		a, err := Volatile[int32]()
		if !volatile {
			ok(t, a.Close())
			a, err = Open[int32](path, Options{})
		}
		ok(t, err)
		var rows, views [][]int32
		for range 400 {
			switch r.IntN(10) {
			case 0:
				ok(t, a.Commit())
				for i := len(views); i < len(rows); i++ {
					view, err := a.Row(int64(i))
					ok(t, err)
					views = append(views, view)
				}
			case 1:
				a.Rollback()
				rows = rows[:a.Rows()]
			case 2:
				if !volatile {
					rows, views = rows[:a.Rows()], nil
					ok(t, a.Close())
					a = openAt[int32](t, path, Options{})
				}
			case 3, 4:
				x, y := randomRow(r), randomRow(r)
				ok(t, a.AppendRows(slices.Concat(x, y), []int64{int64(len(x)), 0, int64(len(y))}))
				rows = append(rows, x, nil, y)
			default:
				rows = append(rows, randomRow(r))
				ok(t, a.Append(rows[len(rows)-1]))
			}
			expectRows(t, a, rows[:a.Rows()])
		}
		ok(t, a.Commit())
		expectRows(t, a, rows)
		for i, view := range views {
			if !slices.Equal(view, rows[i]) {
				t.Fatalf("the view of row %d did not survive growth", i)
			}
		}
		ok(t, a.Verify())
		ok(t, a.Close())
		if after, _ := pmem.Live(); after != before {
			t.Fatalf("%d mappings leaked", after-before)
		}
	}
}

func TestPowerLoss(t *testing.T) {
	states := 0
	for seed := range uint64(4) {
		r := rand.New(rand.NewPCG(seed, 0))
		sim := pmemtest.NewSimulator([]int{pmemtest.Pages, pmemtest.Words}[seed%2])
		var rows [][]int32
		acknowledged := 0
		sim.Intercept(func(pmemtest.Op) error {
			crashed := sim.Crash(r)
			a, err := open[int32](crashed.Open(pmem.Options{}))
			ok(t, err)
			if a.Rows() == int64(len(rows)) {
				expectRows(t, a, rows)
			} else {
				expectRows(t, a, rows[:acknowledged])
			}
			ok(t, errors.Join(a.Append([]int32{1}), a.Commit(), a.Verify(), a.Close(), crashed.Close()))
			states++
			return nil
		})
		a, err := open[int32](sim.Open(pmem.Options{}))
		ok(t, err)
		a.logSlack = 400
		for range 20 {
			for range r.IntN(6) {
				row := randomRow(r)
				ok(t, a.Append(row))
				rows = append(rows, row)
			}
			ok(t, a.Commit())
			acknowledged = len(rows)
		}
		ok(t, errors.Join(a.Close(), sim.Close()))
	}
	t.Logf("%d crash states", states)
}

func TestFullDisk(t *testing.T) {
	sim := pmemtest.NewSimulator(pmemtest.Pages)
	a, err := open[int32](sim.Open(pmem.Options{}))
	ok(t, err)
	ok(t, a.Append([]int32{1}))
	sim.Intercept(func(op pmemtest.Op) error {
		if op.Grows {
			return syscall.ENOSPC
		}
		return nil
	})
	large := make([]int32, blockSize)
	is(t, a.Append(large), syscall.ENOSPC)
	ok(t, a.Commit())
	expectRows(t, a, [][]int32{{1}})
	sim.Intercept(nil)
	ok(t, errors.Join(a.Append(large), a.Commit()))
	expectRows(t, a, [][]int32{{1}, large})
	ok(t, errors.Join(a.Close(), sim.Close()))
}

func TestReadsAllocateNothing(t *testing.T) {
	a := openAt[float32](t, t.TempDir(), Options{})
	ok(t, errors.Join(a.Append([]float32{1, 2}), a.Commit()))
	var row []float32
	if n := testing.AllocsPerRun(100, func() {
		row, _ = a.Row(0)
		_, _ = a.Len(0)
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
	m := pmem.Lease(arrow.GetBytes(row))
	if m == nil {
		t.Fatal("the row is not a view of a mapping")
	}
	m.Release()
}

func TestReadersBesideAWriter(t *testing.T) {
	a := openAt[int64](t, t.TempDir(), Options{})
	const rows = 5000
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for n := a.Rows(); n < rows && !t.Failed(); n = a.Rows() {
				if row, err := a.Row(n - 1); n > 0 && (err != nil || row[49] != n-1) {
					t.Errorf("row %d is %v, %v", n-1, row, err)
				}
			}
		})
	}
	defer readers.Wait()
	for i := range int64(rows) {
		ok(t, a.Append(slices.Repeat([]int64{i}, 50)))
		if i%500 == 499 {
			ok(t, a.Commit())
		}
	}
}

func TestArrowViewOutlivesCloseAndSurvivesIPC(t *testing.T) {
	before, _ := pmem.Live()
	a := openAt[uint16](t, t.TempDir(), Options{})
	empty, err := a.Arrow(0, 0)
	ok(t, err)
	empty.Release()
	ok(t, errors.Join(a.AppendRows([]uint16{1, 2, 3, 4, 5, 6}, []int64{2, 1, 0, 2, 1}), a.Commit()))
	list, err := a.Arrow(1, 4)
	ok(t, err)
	row, err := a.Row(1)
	ok(t, err)
	if &list.ListValues().(*array.Uint16).Uint16Values()[2] != &row[0] {
		t.Fatal("the values were copied")
	}
	ok(t, a.Close())

	schema := arrow.NewSchema([]arrow.Field{{Name: "row", Type: list.DataType()}}, nil)
	record := array.NewRecord(schema, []arrow.Array{list}, 3)
	var stream bytes.Buffer
	w := ipc.NewWriter(&stream, ipc.WithSchema(schema))
	ok(t, errors.Join(w.Write(record), w.Close()))
	record.Release()
	list.Release()
	r, err := ipc.NewReader(&stream)
	ok(t, err)
	defer r.Release()
	back, err := r.Read()
	ok(t, err)
	if got := back.Column(0).String(); got != "[[3] [] [4 5]]" {
		t.Fatalf("got %s", got)
	}
	if after, _ := pmem.Live(); after != before {
		t.Fatalf("%d mappings leaked", after-before)
	}
}

func TestRefusals(t *testing.T) {
	path := t.TempDir()
	a := openAt[byte](t, path, Options{})
	_, err := Open[byte](path, Options{ReadOnly: true})
	is(t, err, ErrLocked)
	for _, lengths := range [][]int64{nil, {1}, {3}, {3, -1}, {math.MaxInt64, math.MaxInt64, 4}} {
		is(t, a.AppendRows([]byte("ab"), lengths), ErrInvalid)
	}
	ok(t, a.Append([]byte("not committed")))
	for _, i := range []int64{0, -1, math.MaxInt64, math.MinInt64} {
		_, err = a.Row(i)
		is(t, err, ErrRange)
	}
	ok(t, a.Close())
	_, err = a.Row(0)
	is(t, err, ErrClosed)
	is(t, a.Append(nil), ErrClosed)

	_, err = Open[float32](path, Options{})
	if is(t, err, ErrInvalid); !strings.Contains(err.Error(), "holds uint8, not float32") {
		t.Fatal(err)
	}
	is(t, openAt[byte](t, path, Options{ReadOnly: true}).Append(nil), ErrInvalid)
	_, err = Open[byte](filepath.Join(path, "missing"), Options{ReadOnly: true})
	is(t, err, fs.ErrNotExist)

	other := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(other, "values"), []byte("someone else's"), 0o600))
	_, err = Open[byte](other, Options{})
	is(t, err, ErrInvalid)
}

func TestDamage(t *testing.T) {
	build := func(t *testing.T) string {
		path := t.TempDir()
		a := openAt[byte](t, path, Options{})
		for i := range 3 {
			ok(t, a.Append(bytes.Repeat([]byte{byte(i)}, blockSize-i/2)))
		}
		ok(t, errors.Join(a.Commit(), a.Close()))
		return path
	}
	for _, c := range []struct {
		file   string
		offset int
		sound  []bool // by row
	}{
		{"values", blockSize + 7, []bool{true, false, true}},
		{"values", 3*blockSize - 2, []bool{true, true, false}},
		{"offsets", 9, []bool{false, false, false}},
	} {
		path := build(t)
		b, err := os.ReadFile(filepath.Join(path, c.file))
		ok(t, err)
		b[c.offset] ^= 4
		ok(t, os.WriteFile(filepath.Join(path, c.file), b, 0o600))
		a := openAt[byte](t, path, Options{})
		// An append must not give the damaged last block a fresh checksum.
		ok(t, errors.Join(a.Append([]byte("more")), a.Commit(), a.Close()))
		a = openAt[byte](t, path, Options{})
		for i, sound := range c.sound {
			if _, err := a.Row(int64(i)); sound != (err == nil) || !sound && !errors.Is(err, ErrCorrupt) {
				t.Errorf("%+v: row %d: %v", c, i, err)
			}
		}
		is(t, a.Verify(), ErrCorrupt)
	}
	for _, file := range []string{"values", "offsets", logName} {
		path := build(t)
		ok(t, os.Truncate(filepath.Join(path, file), 30))
		_, err := Open[byte](path, Options{})
		is(t, err, ErrCorrupt)
		ok(t, os.Remove(filepath.Join(path, file)))
		_, err = Open[byte](path, Options{})
		is(t, err, ErrCorrupt)
	}
}

// Users have arrays like this one. It must never be written again.
func TestFormat1(t *testing.T) {
	path := t.TempDir()
	ok(t, os.CopyFS(path, os.DirFS("testdata/format1")))
	a := openAt[int32](t, path, Options{})
	ok(t, errors.Join(a.Append([]int32{5}), a.Commit(), a.Verify()))
	expectRows(t, a, [][]int32{{1, -2, 3}, nil, slices.Repeat([]int32{4}, blockSize/4), {5}})
}

func BenchmarkRow(b *testing.B) {
	path := b.TempDir()
	a := openAt[float32](b, path, Options{})
	const rows = 1 << 16
	ok(b, a.AppendRows(make([]float32, rows*16), slices.Repeat([]int64{16}, rows)))
	ok(b, errors.Join(a.Commit(), a.Close()))
	a = openAt[float32](b, path, Options{})
	for i := int64(0); b.Loop(); i += 7919 {
		if _, err := a.Row(i % rows); err != nil {
			b.Fatal(err)
		}
	}
}
