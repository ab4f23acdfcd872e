package anf

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
)

// idTable numbers ids from smallIDs on, in order of appearance.
// It is a hash table with linear probing, at most half full.
type idTable struct {
	mem   *arena
	slots []idSlot
	count int
	// salt keeps any fixed set of ids from colliding in every run. It cannot
	// affect the result, as nodes are renumbered in order of id.
	salt uint64
}

type idSlot struct {
	id     int64
	number uint32 // 0 in an empty slot
}

const (
	firstSlots = 1 << 12
	// lookupGroup is few enough ids for their slots to stay in the cache.
	lookupGroup = 256
)

func newIDTable(mem *arena) (*idTable, error) {
	return &idTable{mem: mem, slots: alloc[idSlot](mem, firstSlots), salt: rand.Uint64()}, mem.err
}

// home returns where the search for id starts. It keeps the order of slots as
// the table grows, so that growing reads and writes sequentially.
func (t *idTable) home(id int64) int {
	hi, lo := bits.Mul64(uint64(id)^t.salt, 0x9E3779B97F4A7C15)
	slot, _ := bits.Mul64((hi^lo)*0xD6E8FEB86659FD93, uint64(len(t.slots)))
	return int(slot)
}

// find returns the slot that holds id, or the empty one that would.
func (t *idTable) find(id int64) *idSlot {
	for i := t.home(id); ; i = (i + 1) & (len(t.slots) - 1) {
		if s := &t.slots[i]; s.id == id || s.number == 0 {
			return s
		}
	}
}

// lookup sets numbers[i] to the number of ids[i], or to 0 if it has none yet.
func (t *idTable) lookup(ids []int64, numbers []uint32) {
	for lo := 0; lo < len(ids); lo += lookupGroup {
		group, found := ids[lo:min(lo+lookupGroup, len(ids))], numbers[lo:]
		// Without branches to mispredict, these loads overlap in memory.
		for i, id := range group {
			found[i] = t.slots[t.home(id)].number
		}
		for i, id := range group {
			found[i] = t.find(id).number
		}
	}
}

// add returns the number of id, and gives it the next one if it has none.
func (t *idTable) add(id int64) (uint32, error) {
	s := t.find(id)
	if s.number != 0 {
		return s.number, nil
	}
	if smallIDs+t.count > math.MaxUint32 {
		return 0, fmt.Errorf("%w: the graph has more than %d nodes", ErrInvalid, t.count)
	}
	number := uint32(smallIDs + t.count)
	*s = idSlot{id, number}
	if t.count++; 2*t.count <= len(t.slots) {
		return number, nil
	}
	old := t.slots
	if t.slots = alloc[idSlot](t.mem, 2*len(old)); t.mem.err != nil {
		return 0, t.mem.err
	}
	for _, s := range old {
		if s.number != 0 {
			*t.find(s.id) = s
		}
	}
	free(t.mem, old)
	return number, nil
}
