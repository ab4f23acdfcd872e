package hllcore

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/registers"
)

// The stored form is a tag and then one of four bodies. The precision is the
// sketch set's, and is not repeated.
const (
	// storedCoupons is a sparse sketch: ascending coupons, four bytes each.
	storedCoupons = 1
	// storedListed is a dense sketch as one coupon per non-zero register, used
	// while that is smaller than packing them all.
	storedListed = 2
	// storedPacked is a dense sketch as its least register, then four bits per
	// register above that, then a coupon for each register that four bits do
	// not reach. Byte i holds register i in its low half and register
	// i + m/2 in its high half, so that words unpack without shuffling.
	storedPacked = 3
	// storedLoose is coupons as they were added: in any order, perhaps repeated,
	// and perhaps more than a sparse sketch holds. It costs nothing to make.
	storedLoose = 4
)

const (
	eachByte   = 0x0101010101010101
	lowNibbles = 0x0f * eachByte
)

var (
	le        = binary.LittleEndian
	errStored = errors.New("a stored sketch has an unknown form or the wrong length")
)

// AppendStored appends the stored form of s to dst.
func (s *Sketch) AppendStored(dst []byte) []byte {
	coupons, regs := s.Contents()
	if regs == nil {
		return appendCoupons(append(dst, storedCoupons), coupons)
	}
	return AppendStoredRegisters(dst, regs)
}

// AppendLoose appends the loose stored form of coupons.
func AppendLoose(dst []byte, coupons []Coupon) []byte {
	return appendCoupons(append(dst, storedLoose), coupons)
}

// IsLoose reports whether a stored sketch is in the loose form.
func IsLoose(stored []byte) bool { return len(stored) > 0 && stored[0] == storedLoose }

// ExtendLoose unions a stored sketch into the loose one at the end of dst. It
// reports false if that cannot be done by copying.
func ExtendLoose(dst, stored []byte) ([]byte, bool) {
	if len(stored) == 0 || stored[0] != storedLoose && stored[0] != storedCoupons {
		return dst, false
	}
	return append(dst, stored[1:]...), true
}

// AppendStoredRegisters appends the stored form of the dense sketch regs.
func AppendStoredRegisters(dst, regs []byte) []byte {
	counts := registers.Histogram(regs)
	if used := len(regs) - int(counts[0]); 4*used <= len(regs)/2 {
		return appendAbove(append(dst, storedListed), regs, 0, 0)
	}
	base := byte(slices.IndexFunc(counts[:], func(n uint32) bool { return n > 0 }))
	dst = append(dst, storedPacked, base)
	start, half := len(dst), len(regs)/2
	dst = slices.Grow(dst, half)[:start+half]
	for i := 0; i < half; i += 8 {
		low := le.Uint64(regs[i:]) - uint64(base)*eachByte
		high := le.Uint64(regs[half+i:]) - uint64(base)*eachByte
		// A nibble that overflows keeps its low bits: too small is harmless,
		// since its coupon raises it.
		le.PutUint64(dst[start+i:], low&lowNibbles|high&lowNibbles<<4)
		if (low|high)&^lowNibbles != 0 {
			dst = appendAbove(dst, regs[i:i+8], i, base+15)
			dst = appendAbove(dst, regs[half+i:half+i+8], half+i, base+15)
		}
	}
	return dst
}

// appendAbove appends a coupon for each of regs, which start at register
// first, that exceeds floor.
func appendAbove(dst, regs []byte, first int, floor byte) []byte {
	for i, v := range regs {
		if v > floor {
			dst = le.AppendUint32(dst, uint32(NewCoupon(first+i, v)))
		}
	}
	return dst
}

func appendCoupons(dst []byte, coupons []Coupon) []byte {
	return append(dst, arrow.GetBytes(coupons)...)
}

// MergeStored unions in a stored sketch of the same precision. It
// checks only lengths: the bytes come from under a checksum.
func (s *Sketch) MergeStored(stored []byte) error {
	if len(stored) == 0 {
		return errStored
	}
	tag, body := stored[0], stored[1:]
	switch half := 1 << s.lgK / 2; {
	case tag == storedPacked && len(body) > half:
		s.densify()
		s.mergePacked(body[0], body[1:1+half])
		body = body[1+half:]
	case tag == storedListed:
		s.densify()
	case tag != storedCoupons && tag != storedLoose:
		return errStored
	}
	if len(body)%4 != 0 {
		return errStored
	}
	if s.dense {
		regs, mask := s.registers, uint32(len(s.registers)-1)
		for ; len(body) >= 4; body = body[4:] {
			c := le.Uint32(body)
			regs[c&mask] = max(regs[c&mask], Coupon(c).Value())
		}
		return nil
	}
	had := len(s.coupons)
	s.coupons = slices.Grow(s.coupons, len(body)/4)[:had+len(body)/4]
	added := s.coupons[had:]
	copy(arrow.GetBytes(added), body)
	switch ascending := tag == storedCoupons && s.settled == had; {
	case ascending && had == 0:
		s.settled, s.distinct = len(added), len(added)
	case ascending && 2*len(added) > had: // merging many small ones in turn would be quadratic
		s.coupons = s.coupons[:had]
		s.absorb(added)
	default:
		s.bound()
	}
	return nil
}

func (s *Sketch) mergePacked(base byte, packed []byte) {
	var low, high [512]byte
	floor, half := uint64(base)*eachByte, len(packed)
	for at := 0; at < half; at += len(low) {
		n := min(len(low), half-at)
		for i := 0; i < n; i += 8 {
			word := le.Uint64(packed[at+i:])
			le.PutUint64(low[i:], word&lowNibbles+floor)
			le.PutUint64(high[i:], word>>4&lowNibbles+floor)
		}
		registers.Merge(s.registers[at:at+n], low[:n])
		registers.Merge(s.registers[half+at:half+at+n], high[:n])
	}
}
