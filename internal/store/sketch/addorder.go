package sketch

import (
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
)

// roomyKeys bounds the room that is kept free in a small table of keys. While that is in
// the cache, most of a search's cost is the mispredicted branch of a collision.
const roomyKeys = 1 << 14

// addOrder is the memory that sorts waiting adds by key.
type addOrder struct {
	table   overlay  // an entry's head is its key's number, counted from 1
	numbers []uint32 // of each add's key
	ends    []uint32 // of each key's coupons, by its number
	coupons []hllcore.Coupon
}

// write passes each key of some adds to out, in order.
func (a *addOrder) write(w *worker, adds *waiting, out *rewriter) error {
	a.number(w, adds)
	sorted, start := w.order.sort(&a.table), uint32(0)
	for i, r := range sorted {
		number := a.table.entries[r.entry].head
		sorted[i].entry, a.ends[number], start = number, start, start+a.ends[number]
	}
	a.coupons = slices.Grow(a.coupons[:0], adds.adds)[:adds.adds]
	coupons, ends := a.coupons, a.ends
	for i, page := range adds.pages {
		for j, number := range a.numbers[i*pageAdds : min((i+1)*pageAdds, adds.adds)] {
			coupons[ends[number]] = page.coupons[j]
			ends[number]++
		}
	}
	start = 0
	for _, r := range sorted {
		if err := out.putCoupons(Key{Int: int64(r.word ^ 1<<63)}, unknown, coupons[start:ends[r.entry]], false); err != nil {
			return err
		}
		start = ends[r.entry]
	}
	return nil
}

// number gives each key a number, and counts its adds in a.ends.
func (a *addOrder) number(w *worker, adds *waiting) {
	t := &a.table
	// The last partition's table is likely to be the right size.
	if t.entries == nil || len(t.entries) > 16*min(t.used, adds.adds) {
		*t = *newOverlay()
	}
	clear(t.entries)
	t.used, a.ends, a.numbers = 0, append(a.ends[:0], 0), slices.Grow(a.numbers[:0], adds.adds)[:adds.adds]
	for i := range adds.pages {
		r, rows := adds.page(i)
		t.reserve(len(rows) + min(3*t.used, roomyKeys))
		entries, shift, numbers := t.entries, t.shift&63, a.numbers[i*pageAdds:]
		for j, hash := range t.fetch(w, &r.keys, rows) {
			word, at := uint64(r.keys.Ints[j]), int(hash>>shift)
			for entries[at].word != word && entries[at].head != 0 {
				at = (at + 1) & (len(entries) - 1)
			}
			if entries[at].head == 0 {
				t.used++
				entries[at], a.ends = entry{word: word, head: uint32(t.used)}, append(a.ends, 0)
			}
			numbers[j] = entries[at].head
			a.ends[numbers[j]]++
		}
	}
}
