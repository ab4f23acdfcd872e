package cluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestBalancedIsEvenAndMovesLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := placement{Replicas: rapid.IntRange(1, 3).Draw(t, "replicas"), Slots: make([]slot, rapid.IntRange(1, 64).Draw(t, "slots"))}
		var nodes []string
		for n := range rapid.IntRange(1, 10).Draw(t, "nodes") {
			nodes = append(nodes, fmt.Sprint("node", n))
			load, copies := map[string]int{}, min(p.Replicas, len(nodes))
			for _, node := range nodes {
				load[node] = 0
			}
			moved := 0
			for i, owners := range p.balanced(nodes) {
				if len(slices.Compact(slices.Sorted(slices.Values(owners)))) != copies {
					t.Fatalf("slot %d has the owners %v, want %d distinct ones", i, owners, copies)
				}
				for _, node := range owners {
					if load[node]++; !slices.Contains(p.Slots[i].Owners, node) {
						moved++
					}
				}
				p.Slots[i].Owners = owners
			}
			loads := slices.Sorted(maps.Values(load))
			if most := loads[len(loads)-1]; most-loads[0] > 1 || moved > most {
				t.Fatalf("a new node moved %d copies, and left the loads %v", moved, loads)
			}
		}
	})
}

func TestEvictKeepsTheLastCopies(t *testing.T) {
	p := placement{Slots: []slot{{Owners: []string{"dead", "live"}}, {Owners: []string{"dead", "dead too"}}, {Owners: []string{"live"}, Joining: []string{"dead"}}}}
	alive := func(node string, _ int) bool { return node == "live" }
	if !p.evict("dead", alive) || p.evict("dead", alive) {
		t.Error("only the first eviction should change the placement")
	}
	for i, want := range [][]string{{"live"}, {"dead", "dead too"}, {"live"}} {
		if got := p.Slots[i].holders(); !slices.Equal(got, want) {
			t.Errorf("slot %d is held by %v, want %v", i, got, want)
		}
	}
}
