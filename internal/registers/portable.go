package registers

import "encoding/binary"

func mergeGo(dst, src []byte) bool {
	var grew uint64
	for len(dst) >= 8 && len(src) >= 8 {
		old := binary.LittleEndian.Uint64(dst)
		merged := maxBytes(old, binary.LittleEndian.Uint64(src))
		binary.LittleEndian.PutUint64(dst, merged)
		grew |= old ^ merged
		dst, src = dst[8:], src[8:]
	}
	for i, r := range src {
		if r > dst[i] {
			dst[i], grew = r, 1
		}
	}
	return grew != 0
}

// maxBytes is the greater of each of the eight pairs of bytes in x and y.
func maxBytes(x, y uint64) uint64 {
	const top = 0x8080808080808080
	// Forcing the top bits stops borrows between bytes, and leaves set those
	// where x's low seven bits are at least y's.
	low := (x | top) - (y &^ top)
	atLeast := (x&^y | low&^(x^y)) & top
	keep := (atLeast >> 7) * 0xff
	return x&keep | y&^keep
}

func mergeManyGo(dst, counters []byte, which []uint32, n, _ int) {
	for _, i := range which[:n] {
		mergeGo(dst, counters[int(i)*len(dst):][:len(dst)])
	}
}

func countGo(regs []byte) (counts [64]uint32) {
	for _, r := range regs {
		if r < 64 {
			counts[r]++
		}
	}
	return counts
}
