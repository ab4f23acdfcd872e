package segment

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/crc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/pmem/pmemtest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	labels = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	schema = arrow.NewSchema([]arrow.Field{
		{Name: "tokens", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), Nullable: true},
		{Name: "label", Type: labels, Nullable: true},
		{Name: "tags", Type: arrow.ListOf(labels), Nullable: true},
	}, nil)
)

// records has an empty batch, and dictionaries that stay and that change.
func records(t testing.TB) (all []arrow.Record) {
	for _, rows := range []string{
		`[{"tokens":[1,2,3],"label":"cat","tags":["a"]}, {"tokens":null,"label":"dog","tags":[]}, {"tokens":[],"label":null,"tags":["b","a"]}]`,
		`[]`,
		`[{"tokens":[1234567,null],"label":"emu","tags":null}]`,
	} {
		r, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
		ok(t, err)
		all = append(all, r)
	}
	return slices.Insert(all, 1, all[0].NewSlice(1, 3))
}

func write(t testing.TB, d *pmem.Dir, name string) {
	in, err := arrowipc.NewImporter(schema)
	ok(t, err)
	w, err := Create(d, name, in.Schema())
	ok(t, err)
	for _, r := range records(t) {
		b, err := in.Batch(r)
		ok(t, err)
		ok(t, w.Append(b))
	}
	ok(t, w.Finish())
}

func open(t testing.TB, d *pmem.Dir, name string) *Segment {
	s, err := Open(d, name)
	ok(t, err)
	t.Cleanup(s.Release)
	return s
}

func onDisk(t testing.TB) *pmem.Dir {
	d, err := pmem.Open(t.TempDir(), pmem.Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, d.Close()) })
	return d
}

func sample(t testing.TB) []byte {
	d := onDisk(t)
	write(t, d, "s")
	data, err := os.ReadFile(d.Path("s"))
	ok(t, err)
	return data
}

// with opens data as a segment named "the-file".
func with(t testing.TB, data []byte, use func(*Segment) error) error {
	d := pmem.Volatile()
	defer func() { ok(t, d.Close()) }()
	w, err := d.Create("the-file")
	ok(t, err)
	ok(t, errors.Join(w.WriteAt(0, data), w.Close()))
	s, err := Open(d, "the-file")
	if err != nil {
		return err
	}
	defer s.Release()
	return use(s)
}

func isDamage(err error) bool {
	return errors.Is(err, fault.Corrupt) && strings.Contains(err.Error(), "the-file")
}

func TestRandomAccess(t *testing.T) {
	d, want := onDisk(t), records(t)
	write(t, d, "s")
	s := open(t, d, "s")
	for _, columns := range [][]int{{2}, {1, 0}, {}, nil} {
		for i := s.NumBatches() - 1; i >= 0; i-- {
			b, err := s.Batch(i, columns)
			ok(t, err)
			wanted := columns
			if columns == nil {
				wanted = []int{0, 1, 2}
			}
			if len(b.Columns) != len(wanted) || int64(b.Rows) != want[i].NumRows() {
				t.Fatalf("batch %d, columns %v: %d columns of %d rows", i, columns, len(b.Columns), b.Rows)
			}
			for at, c := range wanted {
				if got := b.Columns[at].Arrow(schema.Field(c).Type); !array.Equal(got, want[i].Column(c)) {
					t.Fatalf("batch %d, column %d: got %v, want %v", i, c, got, want[i].Column(c))
				}
			}
		}
	}
	for row, want := range [][2]int64{{0, 0}, {0, 0}, {0, 0}, {1, 3}, {1, 3}, {3, 5}} {
		if batch, first := s.Locate(int64(row)); int64(batch) != want[0] || first != want[1] {
			t.Errorf("row %d is in batch %d from %d, want %v", row, batch, first, want)
		}
	}
	first, _ := s.Batch(0, nil)
	second, _ := s.Batch(1, []int{1})
	if s.Rows() != 6 || first.Columns[1].Dictionary != second.Columns[0].Dictionary {
		t.Fatal("wrong rows, or a shared dictionary is not one array")
	}
	ok(t, s.Verify())
}

func TestArrowReadsTheFileAndItsSpans(t *testing.T) {
	d, want := onDisk(t), records(t)
	write(t, d, "s")
	s := open(t, d, "s")
	id := s.Identity()
	data, err := os.ReadFile(id.Path)
	ok(t, err)
	if id.Size != int64(len(data)) || id.Inode == 0 || !bytes.HasPrefix(data[id.TagOffset:], id.Tag[:]) {
		t.Fatalf("wrong identity %+v", id)
	}
	expect := func(stream []byte, want []arrow.Record) {
		r, err := ipc.NewReader(bytes.NewReader(stream))
		ok(t, err)
		for _, record := range want {
			got, err := r.Read()
			if ok(t, err); !array.RecordEqual(got, record) {
				t.Fatalf("got %v, want %v", got, record)
			}
		}
		if _, err := r.Read(); !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	}
	expect(data, want)
	for i := range want {
		dictionaries, batch, err := s.Spans(i)
		ok(t, err)
		stream := s.Schema().Framed()
		for _, span := range append(dictionaries, batch) {
			stream = append(stream, data[span.Offset:][:span.Size]...)
		}
		expect(stream, want[i:i+1])
	}
}

func TestEveryFlippedBitAndTruncationIsFound(t *testing.T) {
	data, want := sample(t), records(t)
	for at := range data {
		data[at] ^= 1 << (at % 8)
		err := with(t, data, func(s *Segment) error {
			for i := range want {
				if b, err := s.Batch(i, nil); err == nil && !array.RecordEqual(b.Record(schema), want[i]) || err != nil && !isDamage(err) {
					t.Fatalf("byte %d: batch %d was served wrong, or gave %v", at, i, err)
				}
			}
			return s.Verify()
		})
		if data[at] ^= 1 << (at % 8); !isDamage(err) {
			t.Fatalf("a flip in byte %d gave %v", at, err)
		}
		if err := with(t, data[:at], (*Segment).Verify); !isDamage(err) {
			t.Fatalf("truncation to %d bytes gave %v", at, err)
		}
	}
}

func TestDamageSparesOtherColumnsAndBatches(t *testing.T) {
	for column, value := range [][]byte{le.AppendUint32(nil, 1234567), []byte("emu")} {
		data := sample(t)
		data[bytes.Index(data, value)]++
		ok(t, with(t, data, func(s *Segment) error {
			_, damaged := s.Batch(3, []int{column})
			_, _, mapped := s.Spans(3)
			if !isDamage(damaged) || !isDamage(mapped) {
				t.Fatal(damaged, mapped)
			}
			_, otherColumns := s.Batch(3, []int{2, 1 - column})
			_, otherBatch := s.Batch(0, nil)
			return errors.Join(otherColumns, otherBatch)
		}))
	}
}

func TestTruncationUnderAWarmMapping(t *testing.T) {
	for _, keep := range []func(size int64) int64{func(int64) int64 { return 0 }, func(size int64) int64 { return size - 1 }} {
		d := onDisk(t)
		write(t, d, "the-file")
		s := open(t, d, "the-file")
		_, err := s.Batch(0, nil)
		ok(t, errors.Join(err, os.Truncate(d.Path("the-file"), keep(s.Size()))))
		batch, _ := s.Locate(0)
		if _, err := s.Batch(batch, nil); !isDamage(err) || !isDamage(s.Verify()) {
			t.Fatal(err)
		}
	}
}

// The file is what sample gave in format 1. It must never be written again.
func TestFormat1(t *testing.T) {
	data, err := os.ReadFile("testdata/format1.seg")
	ok(t, err)
	ok(t, with(t, data, func(s *Segment) error {
		for i, want := range records(t) {
			if b, err := s.Batch(i, nil); err != nil || !array.RecordEqual(b.Record(schema), want) {
				t.Errorf("batch %d reads differently, or gave %v", i, err)
			}
		}
		return s.Verify()
	}))
}

func TestNewerFormat(t *testing.T) {
	data := sample(t)
	data[len(data)-trailerSize+48]++
	reseal(data)
	if err := with(t, data, nil); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "newer") {
		t.Fatal(err)
	}
}

func TestFailedWriteCannotBeFinished(t *testing.T) {
	sim := pmemtest.NewSimulator(pmemtest.Pages)
	d, b := sim.Open(pmem.Options{}), numbers(1)
	w, err := Create(d, "s", b.Schema)
	ok(t, err)
	sim.Intercept(func(pmemtest.Op) error { return syscall.ENOSPC })
	failure := w.Append(b)
	sim.Intercept(nil)
	if err := w.Finish(); !errors.Is(failure, fault.Unavailable) || err == nil {
		t.Fatal(failure, err)
	}
	w.Abort()
	if names, _ := d.List(); len(names) != 0 {
		t.Fatalf("left %q", names)
	}
	ok(t, sim.Close())
}

func numbers(columns int) *arrowipc.Batch {
	fields := slices.Repeat([]*arrowipc.Field{arrowipc.NumberField[int64]("n")}, columns)
	arrays := slices.Repeat([]*arrowipc.Array{arrowipc.Numbers([]int64{1, 2, 3})}, columns)
	return arrowipc.NewBatch(arrowipc.SchemaOf(nil, fields...), arrays...)
}

func repeated(t testing.TB, b *arrowipc.Batch, n int) *Segment {
	d := pmem.Volatile()
	defer func() { ok(t, d.Close()) }()
	w, err := Create(d, "s", b.Schema)
	ok(t, err)
	for range n {
		ok(t, w.Append(b))
	}
	ok(t, w.Finish())
	s, err := Open(d, "s")
	ok(t, err)
	return s
}

func TestViewsAreRememberedWithinTheBudget(t *testing.T) {
	const columns = 1000
	s := repeated(t, numbers(columns), viewBudget/(columns*arrayBytes))
	scan := func(columns []int) {
		for i := range s.NumBatches() {
			_, err := s.Batch(i, columns)
			ok(t, err)
		}
	}
	for c := range 2 * maxProjections {
		scan([]int{c})
	}
	if n := testing.AllocsPerRun(1, func() { scan([]int{3, 1}) }); n != 0 {
		t.Errorf("a warm scan made %v allocations", n)
	}
	scan(nil)
	if views.bytes > viewBudget || s.project(nil, false).batches[0].Load() != nil {
		t.Errorf("%d bytes are remembered", views.bytes)
	}
	if s.Release(); views.bytes != 0 || views.stale != 0 {
		t.Errorf("%d bytes in %d entries are left", views.bytes, len(views.queue))
	}
}

// reseal gives a changed file valid checksums for its headers and index.
func reseal(data []byte) {
	if len(data) < trailerSize {
		return
	}
	rest, t := data[:len(data)-trailerSize], data[len(data)-trailerSize:]
	size := min(le.Uint64(t[16:]), uint64(len(rest)))
	entries := rest[min(size+8, uint64(len(rest))):]
	for n := 1 + le.Uint64(t[24:]) + le.Uint64(t[32:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if start, frame := le.Uint64(entries), uint64(le.Uint32(entries[32:])); start <= size && start+frame <= size {
			le.PutUint32(entries[36:], crc.Of(rest[start:start+frame]))
		}
	}
	le.PutUint32(t[44:], crc.Of(rest[size:]))
	le.PutUint32(t[52:], crc.Of(t[:52]))
}

func FuzzSegment(f *testing.F) {
	data := sample(f)
	f.Add(data)
	f.Add(data[len(data)-trailerSize:])
	s := repeated(f, numbers(1), 1)
	f.Add(bytes.Clone(s.mapping.Bytes()))
	s.Release()
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		reseal(data)
		expect := func(err error) {
			if err != nil && (fault.Of(err) == "" || !strings.Contains(err.Error(), "the-file")) {
				t.Fatal(err)
			}
		}
		expect(with(t, data, func(s *Segment) error {
			for i := range s.NumBatches() {
				_, err := s.Batch(i, []int{0}[:min(1, len(s.Schema().Fields))])
				expect(err)
				_, _, err = s.Spans(i)
				expect(err)
			}
			expect(s.Pick(make([]*arrowipc.Batch, 2), []int64{s.Rows() - 1, 0}, []int32{0, 1}, nil, true))
			return s.Verify()
		}))
	})
}

func BenchmarkBatch(b *testing.B) {
	s := repeated(b, numbers(2), 4096)
	defer s.Release()
	b.Run("warm", func(b *testing.B) {
		for row := int64(0); b.Loop(); row += 7919 {
			i, _ := s.Locate(row % s.Rows())
			if _, err := s.Batch(i, nil); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("forgotten", func(b *testing.B) {
		p := s.project(nil, false)
		for i := 0; b.Loop(); i++ {
			if _, err := s.readBatch(i%s.NumBatches(), p); err != nil {
				b.Fatal(err)
			}
		}
	})
}
