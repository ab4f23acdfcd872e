package anf_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/pmem"
)

type edgeList struct{ source, target []int64 }

func (g *edgeList) add(source, target int64) {
	g.source, g.target = append(g.source, source), append(g.target, target)
}

func (g edgeList) edges(add func(source, target []int64) error) error {
	half := len(g.source) / 2
	if err := add(g.source[:half], g.target[:half]); err != nil {
		return err
	}
	return add(g.source[half:], g.target[half:])
}

func randomGraph(r *rand.Rand, nodes int64, arcs int) edgeList {
	g := edgeList{make([]int64, 0, arcs), make([]int64, 0, arcs)}
	for range arcs {
		g.add(r.Int64N(nodes), r.Int64N(nodes))
	}
	return g
}

func scratchOf(dir *pmem.Dir) anf.Allocator {
	return func(size int64) ([]byte, func(), error) {
		m, err := dir.Scratch(size)
		if err != nil {
			return nil, nil, err
		}
		return m.Bytes(), m.Release, nil
	}
}

func run(t testing.TB, g edgeList, o anf.Options) *anf.Result {
	t.Helper()
	result, err := anf.Run(t.Context(), g.edges, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(result.Close)
	return result
}

type measures struct {
	ID                               int64
	Reachable, DistanceSum, Harmonic float64
}

func measuresOf(r *anf.Result, i int) measures {
	return measures{r.IDs[i], r.Reachable[i], r.DistanceSum[i], r.Harmonic[i]}
}

// oracle answers by breadth-first search.
type oracle struct {
	ids  []int64
	next map[int64][]int64
}

func newOracle(g edgeList, direction anf.Direction) oracle {
	next := map[int64][]int64{}
	for i, source := range g.source {
		target := g.target[i]
		next[source], next[target] = append(next[source], source), append(next[target], target)
		if direction != anf.In {
			next[source] = append(next[source], target)
		}
		if direction != anf.Out {
			next[target] = append(next[target], source)
		}
	}
	return oracle{slices.Sorted(maps.Keys(next)), next}
}

// levels returns the nodes at each distance from id, up to limit if it is not 0.
func (o oracle) levels(id int64, limit int) [][]int64 {
	seen, levels := map[int64]bool{id: true}, [][]int64{{id}}
	for limit == 0 || len(levels) <= limit {
		var level []int64
		for _, u := range levels[len(levels)-1] {
			for _, v := range o.next[u] {
				if !seen[v] {
					seen[v], level = true, append(level, v)
				}
			}
		}
		if level == nil {
			break
		}
		levels = append(levels, level)
	}
	return levels
}

func (o oracle) exact(id int64) measures {
	node := measures{ID: id, Reachable: 1}
	for t, level := range o.levels(id, 0)[1:] {
		node.Reachable += float64(len(level))
		node.DistanceSum += float64(len(level) * (t + 1))
		node.Harmonic += float64(len(level)) / float64(t+1)
	}
	return node
}

// sketched adds each level to one sketch, which is what the rounds amount to.
func (o oracle) sketched(id int64, options anf.Options) (measures, []byte) {
	node, regs := measures{ID: id, Reachable: 1}, make([]byte, 1<<options.LgK)
	for t, level := range o.levels(id, options.MaxRounds) {
		before := slices.Clone(regs)
		for _, u := range level {
			c := hllcore.HashInt64(anf.Item(u, options.Seed), hllcore.Seed)
			regs[c.Register(options.LgK)] = max(regs[c.Register(options.LgK)], c.Value())
		}
		if t > 0 && !slices.Equal(before, regs) {
			found := max(0, hllcore.Estimate(regs)-node.Reachable)
			node.Reachable += found
			node.DistanceSum += found * float64(t)
			node.Harmonic += found / float64(t)
		}
	}
	return node, regs
}
