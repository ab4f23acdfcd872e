package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

func eraseNothing(context.Context, *Tx, *History) error { return nil }

func numbers(t *testing.T, s *Store, name string, after int64, limit int) (all []int64) {
	snap := must(s.Open(t.Context(), Ref{Name: name}))
	defer snap.Release()
	for _, v := range must(s.Versions(t.Context(), snap, after, limit)) {
		if all = append(all, v.Number); time.Since(v.Time) > time.Hour {
			t.Errorf("version %d has the time %v", v.Number, v.Time)
		}
	}
	return all
}

func TestTagsKeepTheirVersionsAndNothingElse(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, options := pmem.Volatile(), Options{Retention: time.Nanosecond, ManualSweep: true}
		defer dir.Close()
		s, ctx := must(Open(dir, options)), t.Context()
		defer func() { _ = s.Close() }()
		history, tags := [][]string{nil}, map[string]int64{}
		commit := func(mode Mode, kept []string) {
			text := fmt.Sprint("row ", len(history))
			must(write(t, s, Update{Name: "t", Mode: mode}, 0, text))
			history = append(history, append(slices.Clone(kept), text))
		}
		commit(Create, nil)
		aTag := rapid.SampledFrom([]string{"a", "b", "c/d"})
		aVersion := func() int64 { return rapid.SampledFrom(numbers(t, s, "t", 0, 1000)).Draw(rt, "version") }
		rt.Repeat(map[string]func(*rapid.T){
			"append":    func(*rapid.T) { commit(Append, history[len(history)-1]) },
			"overwrite": func(*rapid.T) { commit(Overwrite, nil) },
			"tag": func(rt *rapid.T) {
				name := aTag.Draw(rt, "tag")
				tags[name] = aVersion()
				must(0, s.Tag(ctx, Ref{Name: "t", Version: tags[name]}, name, true))
			},
			"untag": func(rt *rapid.T) {
				name := aTag.Draw(rt, "tag")
				if err := s.Untag(ctx, "t", name); (err == nil) != (tags[name] != 0) {
					rt.Fatal(err)
				}
				delete(tags, name)
			},
			"restore": func(*rapid.T) {
				from := must(s.Open(ctx, Ref{Name: "t", Version: aVersion()}))
				defer from.Release()
				must(s.Restore(ctx, Update{Name: "t", Kind: Table}, from))
				history = append(history, history[from.Version])
			},
			"purge": func(rt *rapid.T) {
				must(s.Purge(ctx, "t", eraseNothing))
				want := slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Values(tags)), int64(len(history)-1)))))
				if got := numbers(t, s, "t", 0, 1000); !slices.Equal(got, want) {
					rt.Fatalf("versions %v are left, want %v", got, want)
				}
			},
			"sweep":   func(*rapid.T) { sweepAndCount(t, s) },
			"restart": func(*rapid.T) { s = must(Open(dir, must(options, s.Close()))) },
			"": func(*rapid.T) {
				for name, version := range tags {
					expect(t, s, Ref{Name: "t", Tag: name}, history[version]...)
				}
				for _, version := range numbers(t, s, "t", 0, 1000) {
					expect(t, s, Ref{Name: "t", Version: version}, history[version]...)
				}
			},
		})
		must(s.Apply(ctx, Update{Name: "t", Mode: Drop, Force: true}))
		if files := sweepAndCount(t, s); files != 0 {
			rt.Errorf("%d files outlive the drop", files)
		}
	})
}

func TestAReadOutlivesItsTagAndAPurge(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Nanosecond)
	must(write(t, s, Update{Name: "t", Mode: Create}, 0, "a"))
	must(0, s.Tag(t.Context(), Ref{Name: "t"}, "first", false))
	must(write(t, s, Update{Name: "t", Mode: Overwrite}, 0, "b"))
	if held := must(s.Purge(t.Context(), "t", eraseNothing)); !slices.Equal(held, []string{"first"}) {
		t.Errorf("held by %q", held)
	}
	snap := must(s.Open(t.Context(), Ref{Name: "t", Tag: "first"}))
	must(0, s.Untag(t.Context(), "t", "first"))
	must(s.Purge(t.Context(), "t", eraseNothing))
	_, err := s.Open(t.Context(), Ref{Name: "t", Version: 1})
	expectClass(t, err, fault.NotFound)
	if got := texts(t, s, snap); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the reader has %q", got)
	}
	snap.Release()
	if files := sweepAndCount(t, s); files != 1 {
		t.Errorf("%d files, want 1", files)
	}
}

func TestVersionsComeInPages(t *testing.T) {
	s := openStore(t, pmem.Volatile(), time.Hour)
	for _, mode := range []Mode{Create, Append, Append, Overwrite, Append, Overwrite, Append} {
		must(write(t, s, Update{Name: "t", Mode: mode}, 0, "a"))
	}
	must(0, s.Tag(t.Context(), Ref{Name: "t"}, "last", false))
	for after, want := range map[int64][]int64{0: {1, 2, 3}, 2: {3, 4, 5}, 5: {6, 7}, 7: nil} {
		if got := numbers(t, s, "t", after, 3); !slices.Equal(got, want) {
			t.Errorf("after %d come %v", after, got)
		}
	}
}
