package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openStore(t *testing.T, dir *pmem.Dir, retention time.Duration) *Store {
	s := must(Open(dir, Options{Retention: retention, ManualSweep: true}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// write commits one segment that holds text, as the part with this key.
func write(t *testing.T, s *Store, u Update, key int64, text string) (Result, error) {
	tx := must(s.Begin(t.Context()))
	defer tx.Close()
	file := must(tx.writeBlob(0, u.Volatile, []byte(text)))
	u.Kind = Table
	u.Edit = func(base *Snapshot) (Edit, error) {
		if u.Mode == Append && base != nil {
			key = base.Rows()
		}
		return Edit{Put: []Part{{Key: key, File: file, Rows: 1, Bytes: 1}}, Written: int64(len(text))}, nil
	}
	return tx.Commit(t.Context(), u)
}

func texts(t *testing.T, s *Store, snap *Snapshot) (all []string) {
	for p := range snap.Parts() {
		all = append(all, string(must(s.readBlob(t.Context(), p.File))))
	}
	return all
}

func expect(t *testing.T, s *Store, ref Ref, want ...string) {
	t.Helper()
	snap := must(s.Open(t.Context(), ref))
	defer snap.Release()
	if got := texts(t, s, snap); !slices.Equal(got, want) {
		t.Fatalf("%+v holds %q, want %q", ref, got, want)
	}
}

func expectClass(t *testing.T, err error, want fault.Class) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want class %q", err, want)
	}
}

func sweepAndCount(t *testing.T, s *Store) int {
	t.Helper()
	if err := s.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	return len(must(ListFiles(s.dir, s.memory)))
}

func TestManifestsReloadToTheSameParts(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := pmem.Volatile()
		defer dir.Close()
		s := must(Open(dir, Options{Retention: time.Nanosecond, ManualSweep: true}))
		defer s.Close()
		// The follower applies only the manifests that changed, as another node would.
		follower := &Store{dir: dir, states: stateCache{newest: map[ID]*state{}}}
		defer follower.segments.evict(func(File) bool { return true })
		model := map[int64]Part{}
		for range rapid.IntRange(1, 30).Draw(rt, "commits") {
			keys := rapid.SliceOfN(rapid.Int64Range(-200, 200), 0, 150)
			edit := Edit{Delete: keys.Draw(rt, "delete")}
			for _, key := range edit.Delete {
				delete(model, key)
			}
			file := File{Tx: NewID(), Serial: uint64(len(model))}
			for i, key := range keys.Draw(rt, "put") {
				p := Part{Key: key, File: file, FileSize: 9, Row: int64(i), Rows: 1, Bytes: 7}
				if key%50 == 0 {
					p.Layers = []Layer{{file, 9, 1, []int{0, -1, 1}}, {File{Tx: file.Tx, Serial: 1000}, 5, 2, nil}}
				}
				model[key], edit.Put = p, append(edit.Put, p)
			}
			must(s.Apply(t.Context(), Update{Name: "a", Kind: Array, Mode: Modify, Edit: func(*Snapshot) (Edit, error) { return edit, nil }}))
			sweepAndCount(t, s)
			_, r, _ := s.get(t.Context(), "a", false)
			if rapid.IntRange(0, 5).Draw(rt, "restart") == 0 {
				follower.states.keep(nil)
			}
			for _, reader := range []*Store{s, follower} {
				snap := must(reader.load(t.Context(), r)).snapshot("a", r.Version)
				got := map[int64]Part{}
				for p := range snap.Parts() {
					got[p.Key] = p
				}
				if !maps.EqualFunc(got, model, Part.Equal) || snap.Bytes() != 7*int64(len(model)) {
					rt.Fatalf("loaded %d parts of %d bytes, want %d parts", len(got), snap.Bytes(), len(model))
				}
			}
		}
	})
}

func TestAppendedVersionsStayReadableForGood(t *testing.T) {
	dir := pmem.Volatile()
	s := openStore(t, dir, time.Nanosecond)
	var rows []string
	for i := range 300 {
		rows = append(rows, fmt.Sprint(i))
		must(write(t, s, Update{Name: "t", Mode: Append}, 0, rows[i]))
	}
	if files := sweepAndCount(t, s); files > 300+5 {
		t.Errorf("%d files for 300 segments", files)
	}
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s = openStore(t, dir, time.Nanosecond)
	for _, version := range []int64{1, 137, 300} {
		expect(t, s, Ref{Name: "t", Version: version}, rows[:version]...)
	}
	_, err := s.Open(t.Context(), Ref{Name: "t", Version: 301})
	expectClass(t, err, fault.NotFound)
}

func TestPinKeepsFilesThatLaterCommitsFree(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Nanosecond)
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
	snap := must(s.Open(t.Context(), Ref{Name: "t"}))
	must(write(t, s, Update{Name: "t", Mode: Modify}, 1, "b"))
	must(write(t, s, Update{Name: "t", Mode: Modify}, 0, "c"))
	must(s.Apply(t.Context(), Update{Name: "t", Mode: Drop}))
	sweepAndCount(t, s)
	if got := texts(t, s, snap); !slices.Equal(got, []string{"a"}) {
		t.Errorf("pinned snapshot holds %q", got)
	}
	snap.Release()
	if files := sweepAndCount(t, s); files != 0 {
		t.Errorf("%d files remain", files)
	}
	_, err := s.Open(t.Context(), Ref{Name: snap.Name, ID: snap.ID, Version: snap.Version})
	expectClass(t, err, fault.NotFound)
}

func TestPromiseOutlivesOverwriteRenameDropAndRestart(t *testing.T) {
	dir := pmem.Volatile()
	s := openStore(t, dir, time.Hour)
	must(write(t, s, Update{Name: "t", Mode: Append}, 0, "a"))
	snap := must(s.Open(t.Context(), Ref{Name: "t"}))
	s.Promise(snap)
	snap.Release()
	must(write(t, s, Update{Name: "t", Mode: Append}, 0, "b"))
	last := must(write(t, s, Update{Name: "t", Mode: Overwrite}, 0, "c"))
	if err := s.Rename(t.Context(), "t", "u", false, false); err != nil {
		t.Fatal(err)
	}
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a stranger"))
	expect(t, s, Ref{Name: "t", ID: last.ID}, "c")
	must(s.Apply(t.Context(), Update{Name: "u", Mode: Drop}))
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s = openStore(t, dir, time.Hour)
	sweepAndCount(t, s)
	expect(t, s, Ref{Name: snap.Name, ID: snap.ID, Version: snap.Version}, "a")
	expect(t, s, Ref{Name: "t", ID: last.ID, Version: last.Version}, "c")
}

func TestDropWithoutTicketsReturnsSpaceAtOnce(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
	must(write(t, s, Update{Name: "t", Mode: Overwrite}, 0, "b"))
	must(s.Apply(t.Context(), Update{Name: "t", Mode: Drop}))
	if files := sweepAndCount(t, s); files != 0 {
		t.Errorf("%d files remain", files)
	}
}

func TestGuards(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	first := must(write(t, s, Update{Name: "t", Mode: Create, Token: "once"}, 0, "abc"))
	must(write(t, s, Update{Name: "t", Mode: Overwrite}, 0, "b"))
	if again := must(write(t, s, Update{Name: "t", Mode: Create, Token: "once"}, 0, "z")); again != first {
		t.Errorf("retry = %+v, want %+v", again, first)
	}
	_, err := write(t, s, Update{Name: "t", Mode: Create}, 0, "z")
	expectClass(t, err, fault.Exists)
	_, err = write(t, s, Update{Name: "t", Mode: Append, IfVersion: &first.Version}, 0, "z")
	expectClass(t, err, fault.Conflict)
	_, err = write(t, s, Update{Name: "t", Mode: Append, Volatile: true}, 0, "z")
	expectClass(t, err, fault.Invalid)
	_, err = s.Open(t.Context(), Ref{Name: "t", Kind: Array})
	expectClass(t, err, fault.Invalid)
	for _, name := range []string{"", "a\x00", "\xff", string(make([]byte, 256))} {
		_, err = write(t, s, Update{Name: name, Mode: Create}, 0, "z")
		expectClass(t, err, fault.Invalid)
	}
	expect(t, s, Ref{Name: "t"}, "b")
}

func TestConcurrentAppendsAndSweeps(t *testing.T) {
	s := must(Open(must(pmem.Open(t.TempDir(), pmem.Options{})), Options{Retention: time.Nanosecond}))
	defer s.Close()
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 10 {
				must(write(t, s, Update{Name: "t", Mode: Append}, 0, fmt.Sprint(w, i)))
				sweepAndCount(t, s)
			}
		})
	}
	writers.Wait()
	snap := must(s.Open(t.Context(), Ref{Name: "t"}))
	defer snap.Release()
	if rows := slices.Compact(slices.Sorted(slices.Values(texts(t, s, snap)))); len(rows) != 80 || snap.Version != 80 {
		t.Errorf("%d distinct rows at version %d, want 80", len(rows), snap.Version)
	}
}

func TestStages(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	stage := func(text string) string { return stageText(t, s, text) }
	commit := func(ids ...string) (Result, error) { return commitStages(t, s, "t", func() {}, ids...) }
	a, b := stage("a"), stage("b")
	s.opts.StageExpiry = time.Nanosecond
	abandoned := stage("c")
	sweepAndCount(t, s)
	_, err := commit(a, abandoned)
	expectClass(t, err, fault.NotFound)
	if first, retry := must(commit(a, b, a)), must(commit(a, b)); first != retry {
		t.Errorf("retry = %+v, want %+v", retry, first)
	}
	if files := sweepAndCount(t, s); files != 2 {
		t.Errorf("%d files, want 2", files)
	}
	expect(t, s, Ref{Name: "t"}, "a", "b")
}

func TestVolatileTablesAreGoneAfterRestart(t *testing.T) {
	dir := pmem.Volatile()
	s := openStore(t, dir, time.Hour)
	must(write(t, s, Update{Name: "t", Mode: Create, Volatile: true}, 0, "a"))
	expect(t, s, Ref{Name: "t"}, "a")
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	_, err := openStore(t, dir, time.Hour).Open(t.Context(), Ref{Name: "t"})
	expectClass(t, err, fault.NotFound)
}

func TestRefusesDirectoriesWhoseFilesWouldLookUnused(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"no catalog": func(path string) error { return os.Remove(filepath.Join(path, catalog.FileName)) },
		"no format":  func(path string) error { return os.Remove(filepath.Join(path, FormatFile)) },
		"a cluster's": func(path string) error {
			return os.WriteFile(filepath.Join(path, FormatFile), []byte(`{"flightd_format":1,"cluster":"c"}`), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir()
			dir := must(pmem.Open(path, pmem.Options{}))
			defer dir.Close()
			s := openStore(t, dir, time.Hour)
			must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
			if err := errors.Join(s.Close(), spoil(path)); err != nil {
				t.Fatal(err)
			}
			if _, err := Open(dir, Options{}); err == nil || len(must(ListFiles(dir))) != 1 {
				t.Errorf("Open = %v, with files %v", err, must(dir.List()))
			}
		})
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(manifest{spec: []byte("s"), put: []Part{{Key: 1}, {Key: 5, Rows: 2}}, deleted: []int64{3}, commits: []commit{{version: 1}}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := decodeManifest(data)
		if err != nil {
			expectClass(t, err, fault.Corrupt)
			return
		}
		if again := must(decodeManifest(m.encode())); !slices.EqualFunc(again.put, m.put, Part.Equal) || !slices.Equal(again.commits, m.commits) {
			t.Errorf("round trip gave %+v, want %+v", again, m)
		}
	})
}
