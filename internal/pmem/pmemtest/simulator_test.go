package pmemtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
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

func put(t testing.TB, d *pmem.Dir, name string, contents []byte) {
	w, err := d.Create(name)
	ok(t, err)
	_, err = w.Write(contents)
	ok(t, errors.Join(err, w.Sync(), w.Close()))
}

func get(t testing.TB, d *pmem.Dir, name string) []byte {
	m, err := d.Map(name)
	ok(t, err)
	defer m.Release()
	return bytes.Clone(m.Bytes())
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		verb  Verb
		cause error
		final bool
	}{
		{Write, syscall.ENOSPC, false},
		{Create, syscall.EDQUOT, false},
		{SyncFile, syscall.EIO, true},
		{SyncFile, syscall.ENOSPC, true},
		{SyncDir, syscall.EIO, true},
	} {
		sim := NewSimulator(Pages)
		d := sim.Open(pmem.Options{})
		put(t, d, "old", []byte("kept"))
		write := func(name string) error {
			w, err := d.Create(name)
			if err != nil {
				return err
			}
			return errors.Join(w.WriteAt(0, []byte("new")), w.Sync(), w.Close(), d.Sync())
		}
		sim.Intercept(func(op Op) error {
			if op.Verb == c.verb {
				return c.cause
			}
			return nil
		})
		err := write("first")
		is(t, err, fault.Unavailable)
		is(t, err, c.cause)
		sim.Intercept(nil)
		if err := write("second"); (err != nil) != c.final || string(get(t, d, "old")) != "kept" {
			t.Errorf("%+v: the next write gave %v", c, err)
		}
		if err := d.Remove("old"); (err != nil) != c.final {
			t.Errorf("%+v: a removal gave %v", c, err)
		}
		ok(t, sim.Close())
	}
}

func TestSimulatorKeepsWhatWasSyncedAndTearsTheRest(t *testing.T) {
	for _, unit := range []int{Pages, Words} {
		sim := NewSimulator(unit)
		d := sim.Open(pmem.Options{})
		put(t, d, "f", bytes.Repeat([]byte("s"), 3*unit))
		ok(t, d.Sync())
		put(t, d, "unnamed", nil)
		w, err := d.Edit("f")
		ok(t, err)
		ok(t, errors.Join(w.WriteAt(int64(unit), bytes.Repeat([]byte("u"), 3*unit)), w.Close()))
		killed := sim.Kill()
		seen, r := map[string]bool{}, rand.New(rand.NewPCG(1, 1))
		for range 3000 {
			crashed := killed.Crash(r)
			after := crashed.Open(pmem.Options{})
			names, err := after.List()
			ok(t, err)
			state := strings.Join(names, ",") + ":"
			for piece := range slices.Chunk(get(t, after, "f"), unit) {
				if bytes.Count(piece, piece[:1]) != unit {
					t.Fatal("a unit was torn")
				}
				state += string(piece[:1])
			}
			if !strings.Contains(state, ":s") {
				t.Fatalf("lost synced data: %q", state)
			}
			seen[state] = true
			ok(t, crashed.Close())
		}
		// With or without the name; two units old or new; the last absent, zero or new.
		if len(seen) != 2*4*3 {
			t.Errorf("saw %d states: %v", len(seen), seen)
		}
		ok(t, errors.Join(killed.Close(), sim.Close()))
	}
}

func TestAppenderFindsAFullDiskWithoutStoppingOthers(t *testing.T) {
	sim := NewSimulator(Pages)
	d := sim.Open(pmem.Options{})
	a, err := d.CreateAppender("a")
	ok(t, err)
	ok(t, errors.Join(a.Append([][]byte{make([]byte, 2<<20)}), a.Append([][]byte{{1}})))
	sim.Intercept(func(op Op) error {
		if op.Grows {
			return syscall.ENOSPC
		}
		return nil
	})
	is(t, a.Sync(), fault.Unavailable)
	ok(t, errors.Join(a.Close(), d.Err(), d.Close()))
}
