package anf

import (
	"context"
	"math/bits"
)

const (
	// A round is quiet if it changes less than one node in quietShare.
	quietShare = 32
	// patience is the number of quiet rounds that scan every arc before the
	// graph is reversed, which costs about as much as they did.
	patience = 16
)

// schedule chooses the blocks that a round visits. Usually that is all of
// them. But a long chain hanging off a large graph makes thousands of rounds
// in which a few nodes change, and those visit only the blocks affected.
type schedule struct {
	*graph
	mem   *arena
	quiet int

	// The blocks readers[starts[u]:starts[u+1]] have u as a neighbour.
	starts  []int
	readers []uint32

	due    []uint32
	marked []bool
}

// blocks returns the blocks that hold one of the n changed nodes or have one
// as a neighbour, and possibly others.
func (s *schedule) blocks(ctx context.Context, changed nodeSet, n int) ([]uint32, error) {
	blocks := divideUp(len(s.ids), blockNodes)
	if s.due == nil {
		s.due, s.marked = alloc[uint32](s.mem, blocks), alloc[bool](s.mem, blocks)
		if s.mem.err != nil {
			return nil, s.mem.err
		}
	}
	quiet := n < len(s.ids)/quietShare
	if quiet {
		s.quiet++
	}
	if !quiet || s.quiet <= patience {
		for b := range s.due {
			s.due[b] = uint32(b)
		}
		return s.due, nil
	}
	if s.starts == nil {
		if err := s.reverse(ctx); err != nil {
			return nil, err
		}
	}

	clear(s.marked)
	due := s.due[:0]
	mark := func(b uint32) {
		if !s.marked[b] {
			s.marked[b], due = true, append(due, b)
		}
	}
	for i, word := range changed {
		for ; word != 0 && len(due) < blocks; word &= word - 1 {
			u := i*64 + bits.TrailingZeros64(word)
			mark(uint32(u / blockNodes))
			for _, b := range s.readers[s.starts[u]:s.starts[u+1]] {
				mark(b)
			}
		}
	}
	return due, nil
}

func (s *schedule) reverse(ctx context.Context) error {
	s.starts, s.readers = alloc[int](s.mem, len(s.offsets)), alloc[uint32](s.mem, len(s.neighbours))
	if s.mem.err != nil {
		return s.mem.err
	}
	eachBlock := func(visit func(block uint32, neighbours []uint32)) error {
		return pool{ctx, 1}.spans(len(s.ids), blockNodes, func(lo, hi int) {
			visit(uint32(lo/blockNodes), s.neighbours[s.offsets[lo]:s.offsets[hi]])
		})
	}
	err := eachBlock(func(_ uint32, neighbours []uint32) {
		for _, u := range neighbours {
			s.starts[u]++
		}
	})
	if err != nil {
		return err
	}
	for u := range s.ids {
		s.starts[u+1] += s.starts[u]
	}
	return eachBlock(func(block uint32, neighbours []uint32) {
		for _, u := range neighbours {
			s.starts[u]--
			s.readers[s.starts[u]] = block
		}
	})
}

func (s *schedule) free() {
	free(s.mem, s.starts)
	free(s.mem, s.readers)
}
