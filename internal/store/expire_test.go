package store

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func TestPinnedVersionRetainsNoLaterVersion(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Nanosecond)
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "first"))
	reader := must(s.Open(t.Context(), Ref{Name: "t"}))
	defer reader.Release()
	for i := range 40 {
		must(write(t, s, Update{Name: "t", Mode: []Mode{Overwrite, Modify}[i%2]}, 0, fmt.Sprint(i)))
	}
	sweepAndCount(t, s)
	if versions := numbers(t, s, "t", 0, 100); !slices.Equal(versions, []int64{1, 41}) {
		t.Errorf("versions = %v, expected 1 and 41", versions)
	}
	must(s.Apply(t.Context(), Update{Name: "t", Mode: Drop}))
	if fileCount := sweepAndCount(t, s); fileCount != 1 {
		t.Errorf("%d files remain after the drop, expected the reader's 1", fileCount)
	}
	if actual := texts(t, s, reader); !slices.Equal(actual, []string{"first"}) {
		t.Errorf("the reader has %q", actual)
	}
	_, err := s.Open(t.Context(), Ref{Name: "t", ID: reader.ID, Version: 41})
	expectClass(t, err, fault.NotFound)
	reader.Release()
	if fileCount, records := sweepAndCount(t, s), must(s.catalog.List(t.Context(), pastPrefix)); fileCount+len(records) != 0 {
		t.Errorf("%d files and %d records remain", fileCount, len(records))
	}
}

// putChunks commits parts that reference file, which need not exist.
func putChunks(t *testing.T, s *Store, mode Mode, file File, keys []int64) {
	var edit Edit
	for _, key := range keys {
		edit.Put = append(edit.Put, Part{Key: key, File: file, Row: key, Rows: 1})
	}
	must(s.Apply(t.Context(), Update{Name: "a", Kind: Array, Mode: mode, Edit: func(*Snapshot) (Edit, error) { return edit, nil }}))
}

func TestUsedFilesAreExactlyThoseOfRetainedRoots(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, ctx := pmem.Volatile(), t.Context()
		defer dir.Close()
		s := must(Open(dir, Options{Retention: time.Nanosecond, ManualSweep: true}))
		defer s.Close()
		files := []File{{Serial: 1}, {Serial: 2}, {Serial: 3}, {Serial: 4}, {Serial: 5}, {Serial: 6}, {Serial: 7}}
		tagNames := rapid.SampledFrom([]string{"a", "b", "c"})
		putChunks(t, s, Create, files[0], nil)
		rt.Repeat(map[string]func(*rapid.T){
			"commit": func(rt *rapid.T) {
				keys := make([]int64, rapid.SampledFrom([]int{1, 2, 150, 400}).Draw(rt, "part count"))
				for i := range keys {
					keys[i] = int64(i)
				}
				mode := rapid.SampledFrom([]Mode{Modify, Modify, Rearrange, Overwrite}).Draw(rt, "mode")
				putChunks(t, s, mode, rapid.SampledFrom(files).Draw(rt, "file"), keys)
			},
			"tag":   func(rt *rapid.T) { must(0, s.Tag(ctx, Ref{Name: "a"}, tagNames.Draw(rt, "tag"), true)) },
			"untag": func(rt *rapid.T) { _ = s.Untag(ctx, "a", tagNames.Draw(rt, "tag")) },
			"sweep": func(rt *rapid.T) {
				sweepAndCount(t, s)
				expected := map[File]bool{}
				for _, r := range must(s.readCatalog(ctx)).listRetainedRoots() {
					for _, f := range must(s.applyManifests(ctx, nil, r, func(manifest) {})).files() {
						expected[f] = true
					}
				}
				if actual := must(s.UsedFiles(ctx)); !maps.Equal(actual, expected) {
					rt.Fatalf("used files = %v, expected %v", actual, expected)
				}
			},
		})
	})
}

func TestSweepLoadsNoUnchangedTag(t *testing.T) {
	const chunkCount, tagCount = 5000, 100
	s := openStore(t, pmem.Volatile(), time.Nanosecond)
	keys := make([]int64, chunkCount)
	for i := range keys {
		keys[i] = int64(i)
	}
	putChunks(t, s, Create, File{}, keys)
	for i := range tagCount {
		putChunks(t, s, Modify, File{Serial: uint64(i + 1)}, keys[:1])
		must(0, s.Tag(t.Context(), Ref{Name: "a"}, fmt.Sprint("tag-", i), false))
	}
	// Loading the array even once allocates more than this.
	const maxAllocations = 1000
	if count := testing.AllocsPerRun(3, func() {
		putChunks(t, s, Modify, File{Tx: NewID()}, keys[1:2])
		sweepAndCount(t, s)
	}); count > maxAllocations {
		t.Errorf("a commit and a sweep make %.0f allocations, expected at most %d", count, maxAllocations)
	}
}
