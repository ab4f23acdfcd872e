package pmem

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/flightd/flightd/internal/fault"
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

func onDisk(t testing.TB, o Options) *Dir {
	d, err := Open(filepath.Join(t.TempDir(), "new", "data"), o)
	ok(t, err)
	t.Cleanup(func() { ok(t, d.Close()) })
	return d
}

func put(t testing.TB, d *Dir, name string, contents []byte) {
	w, err := d.Create(name)
	ok(t, err)
	_, err = w.Write(contents)
	ok(t, errors.Join(err, w.Sync(), w.Close()))
}

func get(t testing.TB, d *Dir, name string) []byte {
	m, err := d.Map(name)
	ok(t, err)
	defer m.Release()
	return bytes.Clone(m.Bytes())
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

// everyKind runs a test on each device, and checks that it leaks no mapping.
// The temporary directory is on DAX under make test-dax.
func everyKind(t *testing.T, test func(*testing.T, *Dir)) {
	for name, d := range map[string]*Dir{"disk": onDisk(t, Options{}), "volatile": Volatile()} {
		t.Run(name, func(t *testing.T) {
			before, _ := Live()
			test(t, d)
			ok(t, d.Close())
			if after, _ := Live(); after != before {
				t.Fatalf("%d mappings leaked", after-before)
			}
		})
	}
}

func TestWrites(t *testing.T) {
	everyKind(t, func(t *testing.T, d *Dir) {
		w, err := d.Create("f")
		ok(t, err)
		// More buffers than one system call takes, and one that spans DAX windows.
		bufs := slices.Repeat([][]byte{noise(3), nil, noise(70)}, maxIovecs)
		bufs = append(bufs, noise(daxWindow+5))
		want := bytes.Join(bufs, nil)
		ok(t, w.WriteBuffers(bufs))
		ok(t, errors.Join(w.Sync(), w.Close()))

		w, err = d.Edit("f")
		ok(t, err)
		ok(t, w.WriteAt(61, []byte("over"), []byte("written")))
		copy(want[61:], "overwritten")
		ok(t, errors.Join(w.Resize(w.Size()-10), w.Resize(w.Size()+5000)))
		want = append(want[:len(want)-10], make([]byte, 5000)...)
		if ok(t, w.Sync()); w.Size() != int64(len(want)) || !bytes.Equal(get(t, d, "f"), want) {
			t.Fatal("the contents differ")
		}
		ok(t, w.Close())
	})
}

func TestNames(t *testing.T) {
	everyKind(t, func(t *testing.T, d *Dir) {
		put(t, d, "b", []byte("old"))
		put(t, d, "a", []byte("new"))
		put(t, d, "empty", nil)
		old, err := d.Map("b")
		ok(t, err)
		_, err = d.Create("a")
		is(t, err, fault.Exists)
		ok(t, errors.Join(d.Rename("a", "b"), d.Sync()))
		_, err = d.Map("a")
		is(t, err, fault.NotFound)
		is(t, d.Remove("a"), fault.NotFound)
		names, err := d.List()
		ok(t, err)
		if !slices.Equal(names, []string{"b", "empty"}) || string(get(t, d, "b")) != "new" || len(get(t, d, "empty")) != 0 {
			t.Fatalf("got %q", names)
		}
		if ok(t, d.Close()); string(old.Bytes()) != "old" {
			t.Fatal("a mapping did not outlive its name and its directory")
		}
		old.Release()
		_, err = d.Create("late")
		is(t, err, fault.Unavailable)
	})
}

func TestScratchAndLease(t *testing.T) {
	everyKind(t, func(t *testing.T, d *Dir) {
		m, err := d.Scratch(1 << 20)
		ok(t, err)
		b := m.Bytes()
		if names, _ := d.List(); len(names) != 0 || !bytes.Equal(b, make([]byte, 1<<20)) {
			t.Fatalf("scratch is not zeroed or has a name: %q", names)
		}
		b[len(b)-1] = 7
		if Lease(make([]byte, 8)) != nil || Lease(nil) != nil {
			t.Fatal("leased what is not mapped")
		}
		first, last := Lease(b[:1]), Lease(b[len(b)-1:])
		m.Release()
		first.Release()
		if last != m || b[len(b)-1] != 7 {
			t.Fatal("the lease does not hold the mapping")
		}
		if last.Release(); Lease(b) != nil {
			t.Fatal("leased a released mapping")
		}
	})
}

func TestScratchBeyondTheDisk(t *testing.T) {
	_, err := onDisk(t, Options{}).Scratch(1 << 60)
	is(t, err, syscall.ENOSPC)
}

func TestLock(t *testing.T) {
	d := onDisk(t, Options{})
	for _, o := range []Options{{}, {ReadOnly: true}} {
		_, err := Open(d.Path(""), o)
		is(t, err, ErrLocked)
	}
	ok(t, d.Close())
	for range 2 {
		reader, err := Open(d.Path(""), Options{ReadOnly: true})
		ok(t, err)
		defer func() { ok(t, reader.Close()) }()
		_, err = reader.Create("f")
		is(t, err, fault.Invalid)
	}
}

func TestRequireDAX(t *testing.T) {
	d, err := Open(t.TempDir(), Options{RequireDAX: true})
	if os.Getenv("FLIGHTD_TEST_DAX") != "" || err == nil {
		if ok(t, err); d.Kind() != DAX {
			t.Fatalf("got %v", d.Kind())
		}
		ok(t, d.Close())
	} else if !strings.Contains(err.Error(), "not on a DAX filesystem") {
		t.Fatal(err)
	}
}

func TestModes(t *testing.T) {
	expect := func(path string, want fs.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		if ok(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", path, info.Mode().Perm(), want)
		}
	}
	d := onDisk(t, Options{})
	put(t, d, "before", nil)
	expect(d.Path(""), 0o700)
	expect(d.Path("before"), 0o600)
	ok(t, d.Close())

	_, err := Open(d.Path(""), Options{Group: "no such group"})
	is(t, err, fault.Invalid)
	d, err = Open(d.Path(""), Options{Group: strconv.Itoa(os.Getgid())})
	ok(t, err)
	put(t, d, "after", nil)
	expect(d.Path(""), 0o750)
	expect(d.Path("before"), 0o640)
	ok(t, d.RevokeGroupAccess())
	expect(d.Path("after"), 0o640)
	ok(t, d.Close())

	d, err = Open(d.Path(""), Options{})
	ok(t, err)
	ok(t, d.RevokeGroupAccess())
	expect(d.Path(""), 0o700)
	expect(d.Path("before"), 0o600)
	expect(d.Path("after"), 0o600)
	ok(t, d.Close())
}

func TestGuardSurvivesTruncation(t *testing.T) {
	d := onDisk(t, Options{})
	put(t, d, "f", noise(1<<20))
	m, err := d.Map("f")
	ok(t, err)
	defer m.Release()
	ok(t, os.Truncate(d.Path("f"), 0))
	is(t, Guard(func() error { return errors.New(string(m.Bytes()[1<<19:])) }), fault.Corrupt)
}

func BenchmarkLease(b *testing.B) {
	var slices [][]byte
	for range 4096 {
		m, err := anonymous(4096)
		ok(b, err)
		defer m.Release()
		slices = append(slices, m.Bytes())
	}
	for i := 0; b.Loop(); i++ {
		Lease(slices[i/8%len(slices)]).Release()
	}
}
