package anf_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/pmem"
)

// TestMain fixes rapid's seed, unless the command line gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func nearNode(got, want measures, tolerance float64) bool {
	return got.ID == want.ID && near(got.Reachable, want.Reachable, tolerance) &&
		near(got.DistanceSum, want.DistanceSum, tolerance) && near(got.Harmonic, want.Harmonic, tolerance)
}

// checkAgainstSearch compares every stepth node with a sketch of its true ball.
func checkAgainstSearch(t rapid.TB, g edgeList, o anf.Options, step int) {
	t.Helper()
	result, err := anf.Run(context.Background(), g.edges, o)
	if err != nil {
		t.Fatal(err)
	}
	defer result.Close()
	search := newOracle(g, o.Direction)
	if len(result.IDs) != len(search.ids) {
		t.Fatalf("%d nodes, want %d", len(result.IDs), len(search.ids))
	}
	for i := len(result.IDs) - 1; i >= 0; i -= step {
		want, regs := search.sketched(search.ids[i], o)
		got, counter := measuresOf(result, i), result.Registers[i<<o.LgK:(i+1)<<o.LgK]
		if !bytes.Equal(counter, regs) || !nearNode(got, want, 1e-9) || result.Closeness(i) > 1 {
			t.Fatalf("got %+v with %v, want %+v with %v", got, counter, want, regs)
		}
	}
}

func TestCountersAreSketchesOfTheTrueBalls(t *testing.T) {
	anyID := rapid.OneOf(rapid.Int64Range(-5, 200), rapid.Int64Min(1<<27), rapid.Int64Max(0))
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.SampledFrom(rapid.SliceOfN(anyID, 1, 60).Draw(t, "ids"))
		var g edgeList
		for range rapid.IntRange(0, 120).Draw(t, "edges") {
			g.add(id.Draw(t, "source"), id.Draw(t, "target"))
		}
		checkAgainstSearch(t, g, anf.Options{
			LgK:       rapid.IntRange(4, 9).Draw(t, "lgK"),
			Direction: anf.Direction(rapid.IntRange(0, 2).Draw(t, "direction")),
			Seed:      rapid.Int64().Draw(t, "seed"),
			MaxRounds: rapid.IntRange(0, 4).Draw(t, "maxRounds"),
		}, 1)
	})
}

func TestLargerShapes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var star, extremes edgeList
	for i := range int64(20_000) {
		star.add(i<<40, 7)
	}
	extremes.add(math.MaxInt64, 0)
	extremes.add(0, math.MinInt64)
	extremes.add(1<<27-1, 1<<27)
	// Scattered among the core's ids, the chain crosses blocks at every step.
	chain := randomGraph(r, 3000, 12_000)
	for i := range chain.source {
		chain.source[i], chain.target[i] = 2*chain.source[i], 2*chain.target[i]
	}
	last := chain.source[0]
	for _, i := range r.Perm(3000)[:400] {
		chain.add(last, int64(2*i+1))
		last = int64(2*i + 1)
	}

	t.Run("extreme ids", func(t *testing.T) { checkAgainstSearch(t, extremes, anf.Options{LgK: 21}, 1) })
	t.Run("hub wider than a window", func(t *testing.T) {
		checkAgainstSearch(t, star, anf.Options{LgK: 10, Direction: anf.Both}, 4999)
	})
	t.Run("several runs of arcs", func(t *testing.T) {
		checkAgainstSearch(t, randomGraph(r, 40_000, 300_000), anf.Options{LgK: 6, Direction: anf.Both, MaxRounds: 3}, 997)
	})
	// With 16 registers, most counters here stand still and then grow again.
	t.Run("long quiet tail", func(t *testing.T) { checkAgainstSearch(t, chain, anf.Options{LgK: 4}, 23) })
}

func TestWorkersAndEdgeOrderDoNotMatter(t *testing.T) {
	g := randomGraph(rand.New(rand.NewPCG(2, 2)), 5000, 15_000)
	one := run(t, g, anf.Options{Workers: 1, Seed: 5})
	slices.Reverse(g.source)
	slices.Reverse(g.target)
	many := run(t, g, anf.Options{Workers: 7, Seed: 5})
	if !slices.Equal(one.Neighbourhood, many.Neighbourhood) {
		t.Fatalf("%v differs from %v", one.Neighbourhood, many.Neighbourhood)
	}
	if !bytes.Equal(one.Registers, many.Registers) {
		t.Fatal("the registers differ")
	}
	for i := range one.IDs {
		if a, b := measuresOf(one, i), measuresOf(many, i); a != b {
			t.Fatalf("%+v differs from %+v", a, b)
		}
	}
}

func TestSeedsGiveIndependentErrors(t *testing.T) {
	const nodes, seeds, standardError = 2048, 100, 1.04 / 16
	var star edgeList
	for i := range int64(nodes) {
		star.add(i, 0)
	}
	var sum, squares float64
	for seed := range int64(seeds) {
		e := run(t, star, anf.Options{Seed: seed}).Reachable[0]/nodes - 1
		sum, squares = sum+e, squares+e*e
	}
	mean := sum / seeds
	if spread := math.Sqrt(squares/seeds - mean*mean); math.Abs(mean) > 0.3*standardError || !near(spread, standardError, 0.25) {
		t.Errorf("errors have mean %.4f and deviation %.4f, want about 0 and %.4f", mean, spread, standardError)
	}
}

func TestProgress(t *testing.T) {
	path := edgeList{[]int64{1, 2, 3}, []int64{2, 3, 4}}
	for _, c := range []struct {
		g         edgeList
		maxRounds int
		changed   []int
	}{{path, 0, []int{4, 3, 2, 1, 0}}, {path, 2, []int{4, 3, 2}}, {edgeList{}, 0, []int{0}}} {
		var rounds []anf.Round
		result := run(t, c.g, anf.Options{LgK: 12, MaxRounds: c.maxRounds, Progress: func(r anf.Round) error {
			rounds = append(rounds, r)
			return nil
		}})
		var want []anf.Round
		for i, changed := range c.changed {
			want = append(want, anf.Round{Number: i, Pairs: result.Neighbourhood[i], Changed: changed, Last: i == len(c.changed)-1})
		}
		if !slices.Equal(rounds, want) {
			t.Errorf("got %+v, want %+v", rounds, want)
		}
	}
}

func TestMeasuresWithoutPaths(t *testing.T) {
	result := run(t, edgeList{[]int64{5}, []int64{5}}, anf.Options{})
	f := result.Neighbourhood
	got := []float64{result.Reachable[0], result.Closeness(0), result.Lin(0), f.MeanDistance(), f.EffectiveDiameter()}
	if want := []float64{1, 0, 1, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestInvalidInput(t *testing.T) {
	short := func(size int64) ([]byte, func(), error) { return make([]byte, size-1), func() {}, nil }
	for _, o := range []anf.Options{{LgK: 3}, {LgK: 22}, {Direction: 3}, {MaxRounds: -1}, {Workers: -1}, {Allocate: short}} {
		if _, err := anf.Run(t.Context(), edgeList{}.edges, o); !errors.Is(err, anf.ErrInvalid) {
			t.Errorf("%+v: got %v", o, err)
		}
	}
	careless := func(add func(source, target []int64) error) error {
		_ = add([]int64{1}, nil)
		return nil
	}
	if _, err := anf.Run(t.Context(), careless, anf.Options{}); !errors.Is(err, anf.ErrInvalid) {
		t.Errorf("unequal lengths: got %v", err)
	}
}

// Each allocation in turn fails, or cancels the run. The memory is really
// unmapped, so a worker that outlived the run would crash the test.
func TestEveryWayOutReleasesMemory(t *testing.T) {
	g := randomGraph(rand.New(rand.NewPCG(3, 3)), 5000, 15_000)
	for i := range g.source {
		g.source[i], g.target[i] = -g.source[i], -g.target[i]
	}
	for i := range int64(100) {
		g.add(i, i+1)
	}
	scratch := scratchOf(pmem.Volatile())
	for _, want := range []error{errors.New("no space"), context.Canceled} {
		for stop, finished := 1, false; !finished; stop++ {
			ctx, cancel := context.WithCancel(t.Context())
			calls := 0
			result, err := anf.Run(ctx, g.edges, anf.Options{Allocate: func(size int64) ([]byte, func(), error) {
				if calls++; calls == stop && !errors.Is(want, context.Canceled) {
					return nil, nil, want
				} else if calls == stop {
					cancel()
				}
				return scratch(size)
			}})
			cancel()
			if finished = calls < stop; finished && err == nil {
				result.Close()
			} else if !errors.Is(err, want) {
				t.Fatalf("allocation %d: got %v, want %v", stop, err, want)
			}
			if live, _ := pmem.Live(); live != 0 {
				t.Fatalf("allocation %d: %d mappings are left", stop, live)
			}
		}
	}
}

func TestHeapDoesNotGrowWithTheGraph(t *testing.T) {
	allocated := func(nodes int64) int64 {
		g := randomGraph(rand.New(rand.NewPCG(4, 4)), nodes, 2*int(nodes))
		for i := range g.source {
			g.source[i] <<= 32
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(t, g, anf.Options{LgK: 4, MaxRounds: 2, Workers: 1, Allocate: scratchOf(pmem.Volatile())}).Close()
		runtime.ReadMemStats(&after)
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	const small, large = 150_000, 600_000
	if grew := allocated(large) - allocated(small); grew > large-small {
		t.Errorf("%d more nodes took %d more bytes of heap", large-small, grew)
	}
}
