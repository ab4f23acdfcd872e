package sketch

import (
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
)

// A chain runs from its newest link to one of two ends.
const (
	openEnd    = 1 + iota // older layers count
	deletedEnd            // they do not
	firstLink
)

const (
	pageLinks = 256
	pageBytes = 8 * pageLinks
	// chainGroup chains are gathered together, each up to chainDepth links.
	chainGroup = 32
	chainDepth = 512
)

// link is a coupon. With the coupon 0 it is a stored sketch instead, and the link
// numbered one less has its place in overlay.stored. Links never change.
type link struct {
	coupon hllcore.Coupon
	older  uint32
}

func (o *overlay) linkAt(number uint32) *link { return &o.pages[number/pageLinks][number%pageLinks] }

// link puts a coupon before a chain, and returns the new head.
func (o *overlay) link(coupon hllcore.Coupon, older uint32) uint32 {
	number := o.links
	if o.links++; int(number/pageLinks) == len(o.pages) {
		o.pages = append(o.pages, new([pageLinks]link))
	}
	*o.linkAt(number) = link{coupon, older}
	return number
}

func (o *overlay) linkStored(stored []byte, older uint32) uint32 {
	o.link(0, uint32(len(o.stored)))
	o.stored, o.storedBytes = append(o.stored, slices.Clone(stored)), o.storedBytes+len(stored)
	return o.link(0, older)
}

func (o *overlay) storedAt(number uint32) (stored []byte, older uint32) {
	return o.stored[o.linkAt(number-1).older], o.linkAt(number).older
}

// load unions a chain into into, and reports whether older layers do not count.
func (o *overlay) load(w *worker, at uint32, into *hllcore.Sketch) (whole bool, err error) {
	w.coupons = w.coupons[:0]
	for ; at >= firstLink && err == nil; at = o.linkAt(at).older {
		if coupon := o.linkAt(at).coupon; coupon == 0 {
			stored, _ := o.storedAt(at)
			err = mergeStored(into, stored)
		} else if w.coupons = append(w.coupons, coupon); len(w.coupons) == chainDepth {
			into.Add(w.coupons...)
			w.coupons = w.coupons[:0]
		}
	}
	into.Add(w.coupons...)
	return at == deletedEnd, err
}

// fold replaces e's chain with one sketch that holds it all.
func (o *overlay) fold(w *worker, e *entry, all *hllcore.Sketch) {
	at := e.head
	for ; at >= firstLink; at = o.linkAt(at).older {
		if o.linkAt(at).coupon == 0 {
			stored := &o.stored[o.linkAt(at-1).older]
			o.storedBytes, *stored = o.storedBytes-len(*stored), nil
		}
	}
	w.state = all.AppendStored(w.state[:0])
	e.head = o.linkStored(w.state, at)
}

// chains is the newest coupons of some chains.
type chains struct {
	// rest is each chain's head before gather, and then where it stopped.
	rest    [chainGroup]uint32
	lengths [chainGroup]int
	// The padding keeps the rows from competing for the same lines of the cache.
	coupons [chainGroup][chainDepth + 16]hllcore.Coupon
}

// gather follows n chains in step, each to its end or its first stored sketch.
// Followed one at a time, each link would wait for memory alone.
func (c *chains) gather(o *overlay, n int) {
	var unfinished [chainGroup]uint8
	live, pages := unfinished[:0], o.pages
	for i := range n {
		if c.lengths[i] = 0; c.rest[i] >= firstLink {
			live = append(live, uint8(i))
		}
	}
	for depth := 0; depth < chainDepth && len(live) > 0; depth++ {
		kept := 0
		for _, i := range live {
			i %= chainGroup
			at := c.rest[i]
			if at < firstLink {
				continue
			}
			if l := pages[at/pageLinks][at%pageLinks]; l.coupon != 0 {
				c.coupons[i][depth], c.lengths[i], c.rest[i] = l.coupon, depth+1, l.older
				live[kept] = i
				kept++
			}
		}
		live = live[:kept]
	}
}

func (c *chains) couponsOf(i int) []hllcore.Coupon { return c.coupons[i][:c.lengths[i]] }
