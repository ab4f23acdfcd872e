package hllcore

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
)

// scratch is working memory. A roll-up holds many sketches, so none has its own.
type scratch struct {
	coupons []Coupon
	buckets []uint32
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// multiplier is random, so that no choice of coupons makes probes long.
var multiplier = rand.Uint64() | 1

// dropRepeats leaves each coupon once, or turns s dense. An estimate needs no
// more than that, and it costs a third of sorting.
func (s *Sketch) dropRepeats() {
	if s.distinct == len(s.coupons) {
		return
	}
	most := MaxCoupons(s.lgK)
	lgSlots := bits.Len(uint(min(len(s.coupons), most))) + 3
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	work.buckets = append(work.buckets[:0], make([]uint32, 1<<lgSlots)...)
	seen, coupons, n := work.buckets, s.coupons, 0
	shift, mask, factor := uint(64-lgSlots)&63, uint64(len(seen)-1), multiplier
	for _, c := range coupons {
		i := uint64(c) * factor >> shift
		was := seen[i]
		// One test for "taken by another", since whether c repeats cannot be predicted.
		for min(was, was^uint32(c)) != 0 {
			i = (i + 1) & mask
			was = seen[i]
		}
		seen[i], coupons[n] = uint32(c), c
		if was == 0 {
			n++
		}
		if n > most {
			s.densify()
			return
		}
	}
	s.coupons, s.distinct = coupons[:n], n
}

// Sorting and merging coupons is most of a checkpoint's work on sparse
// sketches. Coupons are random, so both avoid branching on comparisons.

// rank is the share of all items, out of 2^32, whose coupons are less than c.
// It rises with c, and is uniform over hashed items.
func rank(c Coupon) uint32 {
	v := c.Value()
	return ^(^uint32(0) >> (v - 1)) | uint32(c)<<(32-addressBits)>>v
}

// sortCoupons takes linear time: it spreads coupons over buckets by rank, and
// then few are out of place.
func sortCoupons(coupons []Coupon) {
	const few = 12
	if len(coupons) <= few {
		slices.Sort(coupons)
		return
	}
	lgBuckets := bits.Len(uint(len(coupons)))
	shift := (32 - lgBuckets) & 31
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	work.buckets = append(work.buckets[:0], make([]uint32, 1<<lgBuckets)...)
	work.coupons = append(work.coupons[:0], coupons...)
	buckets := work.buckets
	for _, c := range coupons {
		buckets[rank(c)>>shift]++
	}
	var start, fullest uint32
	for i, n := range buckets {
		buckets[i], start, fullest = start, start+n, max(fullest, n)
	}
	if fullest > 4*few { // repeated or chosen items
		slices.Sort(coupons)
		return
	}
	for _, c := range work.coupons {
		next := &buckets[rank(c)>>shift]
		coupons[*next] = c
		*next++
	}
	for i := 1; i < len(coupons); i++ {
		for j := i; j > 0 && coupons[j] < coupons[j-1]; j-- {
			coupons[j], coupons[j-1] = coupons[j-1], coupons[j]
		}
	}
}

// absorb unions ascending coupons into a settled, sparse s. It moves those
// that were new to the front of added, and returns them. If added lies in the
// spare capacity of s.coupons, the result means nothing.
func (s *Sketch) absorb(added []Coupon) []Coupon {
	old, added := s.coupons, slices.Compact(added)
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	work.coupons = slices.Grow(work.coupons[:0], len(old)+len(added))
	out := work.coupons[:len(old)+len(added)]
	i, j, n, fresh := 0, 0, 0, 0
	for ; i < len(old) && j < len(added); n++ {
		a, b := old[i], added[j]
		out[n], added[fresh] = min(a, b), b
		less, more := int((uint64(a)-uint64(b))>>63), int((uint64(b)-uint64(a))>>63)
		i, j, fresh = i+1-more, j+1-less, fresh+more
	}
	n += copy(out[n:], old[i:])
	n += copy(out[n:], added[j:])
	fresh += copy(added[fresh:], added[j:])
	s.coupons, s.settled, s.distinct = append(old[:0], out[:n]...), n, n
	if n > MaxCoupons(s.lgK) {
		s.densify()
	}
	return added[:fresh]
}
