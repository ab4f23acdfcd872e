package cluster

import (
	"maps"
	"slices"
)

// placement says which nodes hold each slot. Nodes are named by their ids.
type placement struct {
	Replicas int    `json:"replicas"`
	Slots    []slot `json:"slots"`
	// Nodes has every node that has joined and has not been forgotten.
	Nodes map[string]nodeEntry `json:"nodes"`
}

type nodeEntry struct {
	URI string `json:"uri"`
	// Drained nodes are given no slots.
	Drained bool `json:"drained,omitempty"`
}

type slot struct {
	// Owners have all of the slot's data, and answer for it.
	Owners []string `json:"owners"`
	// Joining nodes get new files while they copy the older ones.
	Joining []string `json:"joining,omitempty"`
	// Leaving nodes get every write, since they may still think they are owners.
	Leaving []string `json:"leaving,omitempty"`
}

func (s slot) holders() []string { return slices.Concat(s.Owners, s.Leaving, s.Joining) }

func without(nodes []string, node string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(n string) bool { return n == node })
}

// owners returns a slot's owners with its primary first. Rotating by the slot
// spreads the primaries over the nodes.
func (p *placement) owners(number int) []string {
	owners := p.Slots[number].Owners
	first := number % len(owners)
	return slices.Concat(owners[first:], owners[:first])
}

func (p *placement) holds(node string) bool {
	return slices.ContainsFunc(p.Slots, func(s slot) bool { return slices.Contains(s.holders(), node) })
}

// evict takes a dead node out of its slots, and reports whether it was in any.
// It stays an owner where no sound owner remains: the data is on its disk.
func (p *placement) evict(node string, sound func(node string, slot int) bool) (changed bool) {
	for i, s := range p.Slots {
		next := slot{Owners: s.Owners, Joining: without(s.Joining, node), Leaving: without(s.Leaving, node)}
		if slices.ContainsFunc(s.Owners, func(owner string) bool { return sound(owner, i) }) {
			next.Owners = without(s.Owners, node)
		}
		changed = changed || len(next.holders()) != len(s.holders())
		p.Slots[i] = next
	}
	return changed
}

// balanced returns the owners that each slot should have: as many of the usable
// nodes as there are replicas, evenly loaded, and as few moves away as can be.
// Those that are also full keep their slots, and get no more.
func (p *placement) balanced(usable []string, full ...string) [][]string {
	load := map[string]int{}
	for _, node := range usable {
		load[node] = 0
	}
	byLoad := func() []string {
		nodes := slices.DeleteFunc(slices.Sorted(maps.Keys(load)), func(node string) bool { return slices.Contains(full, node) })
		slices.SortStableFunc(nodes, func(a, b string) int { return load[a] - load[b] })
		return nodes
	}
	want := make([][]string, len(p.Slots))
	add := func(i int, candidates []string) {
		for _, node := range candidates {
			if _, ok := load[node]; ok && len(want[i]) < p.Replicas && !slices.Contains(want[i], node) {
				want[i] = append(want[i], node)
				load[node]++
			}
		}
	}
	for i, s := range p.Slots {
		add(i, s.Owners)
	}
	for i := range want {
		add(i, byLoad())
	}
	for nodes := byLoad(); len(nodes) > 0; nodes = byLoad() {
		least, most := nodes[0], nodes[len(nodes)-1]
		if load[most]-load[least] <= 1 {
			break
		}
		i := slices.IndexFunc(want, func(owners []string) bool {
			return slices.Contains(owners, most) && !slices.Contains(owners, least)
		})
		want[i] = without(want[i], most)
		load[most]--
		add(i, []string{least})
	}
	return want
}
