package sketch

import (
	"sync/atomic"

	"github.com/flightd/flightd/varlen"
)

const (
	// An index slot has 16 bits for a row's number, counted from 1.
	maxBlockRows  = 1<<16 - 1
	maxBlockBytes = 4 << 20
	rowMask       = 0xffff
	// rowOverhead is a row's int64 key, estimate, offset and two index slots.
	rowOverhead = 28
)

// A row's state is one of these bytes, and then a sketch in stored form.
const (
	// stateMore adds to the key's older rows.
	stateMore = iota
	// stateWhole hides them. With no sketch after it, it deletes the key.
	stateWhole
)

func stateOf(whole bool) byte {
	if whole {
		return stateWhole
	}
	return stateMore
}

// absent is the estimate of a missing key. No sketch that is kept is empty.
const absent = 0

// block is a batch of a run's rows.
type block struct {
	keys      Keys // ascending
	estimates []float64
	// index is a linearly probed table with two slots a row. A slot holds 16
	// bits of the key's hash above its row, so that a probe rarely has to fetch
	// a key that is not the one it wants.
	index []uint32
	// distanceSums is only in a seed.
	distanceSums []float64

	run    *run
	number int
	// states is checked and paged in only when needed, which a lookup rarely does.
	states atomic.Pointer[varlen.Chunk[byte]]
}

func (b *block) state(row int) ([]byte, error) {
	states := b.states.Load()
	if states == nil {
		rows := b.run.segment.Index
		chunk, err := b.run.states.Chunk(rows[b.number], rows[b.number+1])
		if err != nil {
			return nil, err
		}
		states = &chunk
		b.states.Store(states)
	}
	return states.Row(int64(row)), nil
}

func (b *block) home(hash uint64) int { return int(hash >> 32 * uint64(len(b.index)) >> 32) }

func tagOf(hash uint64) uint32 { return uint32(hash) &^ rowMask }

func (b *block) next(slot int) int {
	if slot++; slot == len(b.index) {
		return 0
	}
	return slot
}

func (b *block) buildIndex(salt uint64) {
	b.index = append(b.index[:0], make([]uint32, 2*len(b.estimates))...)
	for row := range b.estimates {
		hash := b.keys.At(row).hash(salt)
		slot := b.home(hash)
		for b.index[slot] != 0 {
			slot = b.next(slot)
		}
		b.index[slot] = tagOf(hash) | uint32(row+1)
	}
}

// candidate returns the first row from slot on that has hash's tag, and the
// slot to go on from. The row is -1 if there is none.
func (b *block) candidate(hash uint64, slot int) (row, next int) {
	for tag := tagOf(hash); ; slot = b.next(slot) {
		if entry := b.index[slot]; entry&^rowMask == tag || entry == 0 {
			return int(entry&rowMask) - 1, b.next(slot)
		}
	}
}

// find returns the row of key, or -1.
func (b *block) find(key Key, hash uint64) int {
	row, slot := b.candidate(hash, b.home(hash))
	for row >= 0 && !b.keys.At(row).equal(key) {
		row, slot = b.candidate(hash, slot)
	}
	return row
}
