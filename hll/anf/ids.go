package anf

import (
	"math/bits"
	"slices"

	"github.com/flightd/flightd/internal/work"
)

const (
	// Most graphs number their nodes from 0. An id in [0, smallIDs) is its own
	// provisional number, and costs a bit in place of a search. Those bits and
	// their ranks are on the heap, and come to 24 MiB at most.
	smallIDs = 1 << 27
	// spanIDs is enough ids to be worth handing to a worker.
	spanIDs = 1 << 13
)

// numbering gives ids provisional 32-bit numbers as edges arrive, and then
// turns those into positions in the ascending list of all ids.
type numbering struct {
	small nodeSet
	other *idTable

	// finish fills these.
	wordPosition  []uint32 // of the first id in each word of small
	otherPosition []uint32 // by provisional number, less smallIDs
}

// assign sets numbers[i] to the provisional number of ids[i].
func (n *numbering) assign(workers pool, ids []int64, numbers []uint32) error {
	var all uint64
	for _, id := range ids {
		all |= uint64(id)
	}
	if all >= smallIDs {
		// Most ids have been seen before, so all workers search, and only the
		// missing ones are left to the loop below.
		err := workers.spans(len(ids), spanIDs, func(lo, hi int) { n.other.lookup(ids[lo:hi], numbers[lo:hi]) })
		if err != nil {
			return err
		}
	}
	for i, id := range ids {
		if uint64(id) < smallIDs {
			word := int(id >> 6)
			if word >= len(n.small) {
				n.small = append(n.small, make(nodeSet, word+1-len(n.small))...)
			}
			n.small[word] |= 1 << (id & 63)
			numbers[i] = uint32(id)
		} else if numbers[i] == 0 {
			var err error
			if numbers[i], err = n.other.add(id); err != nil {
				return err
			}
		}
	}
	return workers.ctx.Err()
}

// finish returns all ids in ascending order, and frees the table.
func (n *numbering) finish(workers pool, mem *arena) ([]int64, error) {
	defer free(mem, n.other.slots)
	small := n.small.count()
	ids := alloc[int64](mem, small+n.other.count)
	n.otherPosition = alloc[uint32](mem, n.other.count)
	if mem.err != nil {
		return nil, mem.err
	}
	others := ids[:0]
	for _, s := range n.other.slots {
		if s.number != 0 {
			others = append(others, s.id)
		}
	}
	if err := work.Sort(workers.ctx, others); err != nil {
		return nil, err
	}

	// The small ids go between the negative and the large.
	at, _ := slices.BinarySearch(others, 0)
	copy(ids[at+small:], others[at:])
	n.wordPosition = make([]uint32, len(n.small))
	for i, word := range n.small {
		n.wordPosition[i] = uint32(at)
		for ; word != 0; word &= word - 1 {
			ids[at] = int64(i*64 + bits.TrailingZeros64(word))
			at++
		}
	}
	return ids, workers.spans(len(ids), spanIDs, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			if uint64(ids[i]) >= smallIDs {
				n.otherPosition[n.other.find(ids[i]).number-smallIDs] = uint32(i)
			}
		}
	})
}

func (n *numbering) position(number uint32) uint32 {
	if number >= smallIDs {
		return n.otherPosition[number-smallIDs]
	}
	return n.wordPosition[number/64] + uint32(bits.OnesCount64(n.small[number/64]&(1<<(number%64)-1)))
}
