package anf

import (
	"bytes"
	"math/bits"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/registers"
)

// blockNodes is the number of nodes in a block, a worker's unit of work. It is
// a multiple of 64, so that workers never share a word of a nodeSet, and it is
// fixed, so that sums round the same way with any number of workers.
const blockNodes = 256

// nodeSet has a bit for each node.
type nodeSet []uint64

func (s nodeSet) bit(v uint32) uint64 { return s[v/64] >> (v % 64) & 1 }

func (s nodeSet) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// counters is the state of a run between rounds.
type counters struct {
	*graph
	workers pool
	mem     *arena
	lgK     int

	// seeds are the counters of round 0, which have one register set. Round 1
	// reads these four bytes a node, and is the first to write whole counters.
	seeds []hllcore.Coupon
	// A round reads current and writes next, and then they swap. They differ
	// only for the nodes in changed.
	current, next []byte
	// changed is the nodes that grew in the last round; growing, in this one.
	changed, growing nodeSet

	reachable, distanceSum, harmonic []float64

	blockPairs []float64
	schedule   schedule
	scratch    []*scratch // for each worker
}

// scratch is what a worker needs for one node after another.
type scratch struct {
	union  []byte
	window window
}

func newCounters(workers pool, mem *arena, g *graph, lgK int, coupon func(id int64) hllcore.Coupon) (*counters, error) {
	n := len(g.ids)
	c := &counters{
		graph: g, workers: workers, mem: mem, lgK: lgK,
		current:     alloc[byte](mem, n<<lgK),
		next:        alloc[byte](mem, n<<lgK),
		seeds:       alloc[hllcore.Coupon](mem, n),
		changed:     alloc[uint64](mem, divideUp(n, 64)),
		growing:     alloc[uint64](mem, divideUp(n, 64)),
		reachable:   alloc[float64](mem, n),
		distanceSum: alloc[float64](mem, n),
		harmonic:    alloc[float64](mem, n),
		blockPairs:  alloc[float64](mem, divideUp(n, blockNodes)),
		schedule:    schedule{graph: g, mem: mem},
		scratch:     make([]*scratch, workers.size),
	}
	if mem.err != nil {
		return nil, mem.err
	}
	return c, workers.spans(n, spanIDs, func(lo, hi int) {
		for v := lo; v < hi; v++ {
			c.seeds[v] = coupon(g.ids[v])
			c.reachable[v] = 1
		}
	})
}

// advance runs the round after last.
func (c *counters) advance(last Round) (Round, error) {
	round := Round{Number: last.Number + 1}
	due, err := c.schedule.blocks(c.workers.ctx, c.changed, last.Changed)
	if err != nil {
		return round, err
	}
	sources := c.changed
	if last.Changed > len(c.ids)-len(c.ids)/16 {
		sources = nil // merging the few others again costs less than picking
	}
	clear(c.growing)
	err = c.workers.each(len(due), func(worker, i int) {
		if c.scratch[worker] == nil {
			c.scratch[worker] = &scratch{union: make([]byte, 1<<c.lgK)}
		}
		lo := int(due[i]) * blockNodes
		hi := min(lo+blockNodes, len(c.ids))
		if round.Number == 1 {
			c.start(lo, hi, c.scratch[worker])
		} else {
			c.spread(lo, hi, round.Number, sources, c.scratch[worker])
		}
		pairs := 0.0
		for _, reachable := range c.reachable[lo:hi] {
			pairs += reachable
		}
		c.blockPairs[due[i]] = pairs
	})
	if err != nil {
		return round, err
	}
	c.current, c.next = c.next, c.current
	c.changed, c.growing = c.growing, c.changed
	for _, pairs := range c.blockPairs {
		round.Pairs += pairs
	}
	round.Changed = c.changed.count()
	return round, nil
}

func (c *counters) of(generation []byte, v int) []byte { return generation[v<<c.lgK : (v+1)<<c.lgK] }

// isCancelledMidBlock checks the context only where counters are so large that a block
// takes milliseconds.
func (c *counters) isCancelledMidBlock() bool { return c.lgK > 12 && c.workers.ctx.Err() != nil }

// start runs round 1 for the nodes [lo, hi).
func (c *counters) start(lo, hi int, s *scratch) {
	union, seeds, lgK := s.union, c.seeds, c.lgK
	for v := lo; v < hi && !c.isCancelledMidBlock(); v++ {
		clear(union)
		union[seeds[v].Register(lgK)] = seeds[v].Value()
		var grew uint8
		for _, u := range c.neighbours[c.offsets[v]:c.offsets[v+1]] {
			register := &union[seeds[u].Register(lgK)]
			raised := max(*register, seeds[u].Value())
			grew |= raised ^ *register
			*register = raised
		}
		if grew != 0 {
			c.record(v, 1, union)
		} else {
			copy(c.of(c.current, v), union)
		}
		copy(c.of(c.next, v), union)
	}
}

// spread runs a later round for the nodes [lo, hi). It merges the neighbours in sources, or
// all if that is nil. One that did not change in the last round has already been taken in.
func (c *counters) spread(lo, hi, round int, sources nodeSet, s *scratch) {
	w := &s.window
	w.end = 0
	for v := lo; v < hi && !c.isCancelledMidBlock(); v++ {
		own, merged := c.of(c.current, v), false
		for at, end := c.offsets[v], c.offsets[v+1]; at < end; at = min(end, w.end) {
			if at >= w.end {
				if c.workers.ctx.Err() != nil {
					return
				}
				w.fill(c.neighbours[:c.offsets[hi]], at, sources)
			}
			which, n := w.from(at, end)
			if n > 0 && !merged {
				copy(s.union, own)
				merged = true
				// The random reads below defeat the processor's own prefetching.
				registers.Prefetch(c.of(c.current, min(v+2, hi-1)))
				registers.Prefetch(c.of(c.next, v))
			}
			registers.MergeMany(s.union, c.current, which, n)
		}
		if merged && !bytes.Equal(s.union, own) {
			c.record(v, round, s.union)
			copy(c.of(c.next, v), s.union)
		} else if c.changed.bit(uint32(v)) != 0 {
			copy(c.of(c.next, v), own)
		}
	}
}

// record notes that the counter of v grew to regs in a round.
func (c *counters) record(v, round int, regs []byte) {
	c.growing[v/64] |= 1 << (v % 64)
	estimate := hllcore.Estimate(regs)
	if found := estimate - c.reachable[v]; found > 0 {
		c.reachable[v] = estimate
		// The conversion forbids a fused multiply-add, which only some processors have.
		c.distanceSum[v] += float64(found * float64(round))
		c.harmonic[v] += found / float64(round)
	}
}

// result gives back the memory that only rounds need.
func (c *counters) result(pairs Neighbourhood) *Result {
	free(c.mem, c.next)
	free(c.mem, c.offsets)
	free(c.mem, c.neighbours)
	c.schedule.free()
	return &Result{
		IDs: c.ids, Reachable: c.reachable, DistanceSum: c.distanceSum, Harmonic: c.harmonic, Registers: c.current,
		Arcs: len(c.neighbours), Neighbourhood: pairs, mem: c.mem,
	}
}
