package hllcore

import (
	"slices"

	"github.com/flightd/flightd/internal/registers"
)

// MaxCoupons returns how many distinct coupons a sketch holds before it turns
// into registers. It is the most that DataSketches' serial form can carry at
// that precision: with more, exporting a sketch would change its estimate.
func MaxCoupons(lgK int) int {
	if lgK < minSetLgK {
		return listSlots - 1
	}
	return 3 << (lgK - 5)
}

// Sketch is a sketch in working form. Reset keeps its memory, so one Sketch
// can serve many keys in turn without allocating.
//
// It is dense if it has seen registers or more than MaxCoupons distinct
// coupons. That depends on what it has seen and not on the order, and so does
// everything else about it. Even reading may reorder it, so it is for one
// goroutine at a time.
type Sketch struct {
	lgK       int
	dense     bool
	registers []byte
	// coupons ascend up to settled, do not repeat up to distinct, and then are as added.
	coupons           []Coupon
	settled, distinct int
}

// Reset empties s and sets its precision.
func (s *Sketch) Reset(lgK int) {
	s.lgK, s.dense, s.coupons, s.settled, s.distinct = lgK, false, s.coupons[:0], 0, 0
}

// LgK returns the precision.
func (s *Sketch) LgK() int { return s.lgK }

// Bytes returns the memory that s holds on to.
func (s *Sketch) Bytes() int { return cap(s.registers) + 4*cap(s.coupons) }

// Empty reports whether s has seen no item.
func (s *Sketch) Empty() bool { return !s.dense && len(s.coupons) == 0 }

// Contents returns the ascending coupons of a sparse sketch or the registers
// of a dense one; the other is nil. They are valid until s next changes.
func (s *Sketch) Contents() (coupons []Coupon, regs []byte) {
	s.settle()
	if s.dense {
		return nil, s.registers
	}
	return s.coupons, nil
}

// Add adds coupons, none of which may be 0.
func (s *Sketch) Add(coupons ...Coupon) {
	if s.dense {
		Raise(s.registers, coupons)
		return
	}
	s.coupons = append(s.coupons, coupons...)
	s.bound()
}

// bound keeps coupons that repeat, or that registers should replace, from piling up.
func (s *Sketch) bound() {
	if len(s.coupons) > 2*MaxCoupons(s.lgK) {
		s.dropRepeats()
	}
}

// AddNew adds coupons and returns enough of them to bring a copy of s as it
// was to the same state: none if s did not change. It overwrites coupons.
func (s *Sketch) AddNew(coupons []Coupon) []Coupon {
	s.settle()
	fresh := coupons[:0]
	if s.dense {
		for _, c := range coupons {
			if r := &s.registers[c.Register(s.lgK)]; c.Value() > *r {
				*r = c.Value()
				fresh = append(fresh, c)
			}
		}
		return fresh
	}
	sortCoupons(coupons)
	return s.absorb(coupons)
}

// Raise applies coupons to registers, whose length is a power of two.
func Raise(regs []byte, coupons []Coupon) {
	mask := Coupon(len(regs) - 1)
	for _, c := range coupons {
		regs[c&mask] = max(regs[c&mask], c.Value())
	}
}

// MergeRegisters unions in registers of the same or a finer precision, not all
// zero. A register is the low bits of an address and its value does not depend
// on the precision, so folding is a maximum over equal stretches.
func (s *Sketch) MergeRegisters(regs []byte) {
	s.densify()
	for stretch := range slices.Chunk(regs, len(s.registers)) {
		registers.Merge(s.registers, stretch)
	}
}

// Merge unions other into s. It reports false, and changes nothing, if other
// is dense and coarser than s.
func (s *Sketch) Merge(other *Sketch) bool {
	coupons, regs := other.Contents()
	switch {
	case regs == nil:
		s.Add(coupons...)
	case other.lgK < s.lgK:
		return false
	default:
		s.MergeRegisters(regs)
	}
	return true
}

// Estimate returns the number of distinct items seen.
func (s *Sketch) Estimate() float64 {
	if s.dropRepeats(); !s.dense {
		return estimateCoupons(len(s.coupons))
	}
	return Estimate(s.registers)
}

func (s *Sketch) densify() {
	if s.dense {
		return
	}
	s.registers = slices.Grow(s.registers[:0], 1<<s.lgK)[:1<<s.lgK]
	clear(s.registers)
	Raise(s.registers, s.coupons)
	s.dense, s.coupons, s.settled, s.distinct = true, s.coupons[:0], 0, 0
}

// settle sorts in the coupons added since it last ran.
func (s *Sketch) settle() {
	if s.settled < len(s.coupons) {
		added := s.coupons[s.settled:]
		s.coupons = s.coupons[:s.settled]
		sortCoupons(added)
		s.absorb(added)
	}
}
