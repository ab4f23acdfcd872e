package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func stageText(t *testing.T, s *Store, text string) string {
	tx := must(s.Begin(t.Context()))
	defer tx.Close()
	return must(tx.Stage(t.Context(), "t", Table, Edit{Put: []Part{{File: must(tx.writeBlob(0, false, []byte(text))), Rows: 1}}}))
}

// commitStages creates a table of stages, and calls meanwhile once it has read them.
func commitStages(t *testing.T, s *Store, name string, meanwhile func(), ids ...string) (Result, error) {
	return s.CommitStages(t.Context(), Update{Name: name, Kind: Table, Mode: Create}, ids, func(_ *Tx, _ *Snapshot, stages []*Snapshot) (edit Edit, _ error) {
		for i, staged := range stages {
			p, _ := staged.Part(0)
			p.Key = int64(i)
			edit.Put = append(edit.Put, p)
		}
		meanwhile()
		return edit, nil
	})
}

// keepsStages is a catalog that fails between a commit and the drop of its stages.
type keepsStages struct{ catalog.Catalog }

func (c keepsStages) Swap(ctx context.Context, changes ...catalog.Change) error {
	for _, change := range changes {
		if change.Op == catalog.OpDelete && strings.Contains(change.Key, stagePrefix) {
			return errors.New("crashed")
		}
	}
	return c.Catalog.Swap(ctx, changes...)
}

func TestAStageIsCommittedOnce(t *testing.T) {
	for _, dropped := range []bool{true, false} {
		s := openStore(t, pmem.Volatile(), time.Hour)
		if !dropped {
			s.catalog = keepsStages{s.catalog}
		}
		a, b, c := stageText(t, s, "a"), stageText(t, s, "b"), stageText(t, s, "c")
		_, err := commitStages(t, s, "late", func() {
			must(commitStages(t, s, "early", func() {}, a))
			must(commitStages(t, s, "other", func() {}, c))
		}, a, b)
		expectClass(t, err, fault.NotFound)
		must(commitStages(t, s, "late", func() {}, b))
		expect(t, s, Ref{Name: "early"}, "a")
		expect(t, s, Ref{Name: "late"}, "b")
	}
}

func TestIfIDRefusesANewDatasetOfTheSameVersion(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	first := must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
	must(s.Apply(t.Context(), Update{Name: "t", Mode: Drop}))
	second := must(write(t, s, Update{Name: "t", Mode: Create}, 0, "b"))
	_, err := write(t, s, Update{Name: "t", Mode: Append, IfID: &first.ID, IfVersion: &first.Version}, 0, "z")
	expectClass(t, err, fault.Conflict)
	must(write(t, s, Update{Name: "t", Mode: Append, IfID: &second.ID}, 0, "c"))
	expect(t, s, Ref{Name: "t"}, "b", "c")
}

func TestACommitThatWaitsForAnotherCanBeCancelled(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	must(commitStages(t, s, "t", func() {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := s.Rename(ctx, "a", "t", true, false); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the rename gave %v", err)
		}
	}))
	must(write(t, s, Update{Name: "a", Mode: Create}, 0, "its other lock is free"))
}

func TestASlowReaderAndTheSweepHoldUpNoOtherReader(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
	leave := s.finders.enter()
	swept := make(chan error)
	go func() { swept <- s.Sweep(t.Context()) }()
	for range 20 {
		expect(t, s, Ref{Name: "t"}, "a")
		select {
		case err := <-swept:
			t.Fatal("the sweep did not wait, and returned", err)
		case <-time.After(time.Millisecond):
		}
	}
	leave()
	must(0, <-swept)
}

func TestOpenRaisesAnEarlierFormat(t *testing.T) {
	dir := pmem.Volatile()
	must(0, openStore(t, dir, time.Hour).Close())
	must(0, writeFormat(dir, format{Version: 1}, nil))
	openStore(t, dir, time.Hour)
	if version := must(readFormat(dir)).Version; version != LatestFormat {
		t.Errorf("the format is %d after Open, expected %d", version, LatestFormat)
	}
}

func TestOverwritesKeepSmallVersionsAndTheirTokens(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	var bytes []int64
	for n := range 600 {
		must(write(t, s, Update{Name: "t", Mode: Overwrite, Token: strconv.Itoa(n)}, int64(n%3), strconv.Itoa(n)))
		if n == 59 || n == 599 {
			sweepAndCount(t, s)
			var size int64
			for _, f := range must(ListFiles(s.dir)) {
				size += int64(len(must(s.readBlob(t.Context(), f))))
			}
			bytes = append(bytes, size)
		}
	}
	if bytes[1] > 30*bytes[0] {
		t.Errorf("ten times the overwrites took %d bytes after %d", bytes[1], bytes[0])
	}
	s.states.keep(nil)
	expect(t, s, Ref{Name: "t"}, "599")
	expect(t, s, Ref{Name: "t", Version: 301}, "300")
	if again := must(write(t, s, Update{Name: "t", Mode: Overwrite, Token: "7"}, 0, "late")); again.Version != 8 {
		t.Errorf("a retry of version 8 gave %+v", again)
	}
}

func TestOverwritingAHiddenDatasetKeepsNoOldFile(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	files := func() []File {
		snap := must(s.Open(t.Context(), Ref{Name: "h", Hidden: true}))
		defer snap.Release()
		return snap.Files()
	}
	for range 200 {
		must(write(t, s, Update{Name: "h", Hidden: true, Mode: Overwrite}, 0, "old"))
	}
	before := files()
	must(write(t, s, Update{Name: "h", Hidden: true, Mode: Overwrite}, 0, "new"))
	if len(before) < 2 || slices.ContainsFunc(files(), func(f File) bool { return slices.Contains(before, f) }) {
		t.Errorf("%v were followed by %v", before, files())
	}
}
