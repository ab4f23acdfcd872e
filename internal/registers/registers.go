// Package registers holds the inner loops over HyperLogLog registers, one
// byte each. They run on AVX2, AVX-512 or NEON, whichever the processor has,
// and on their plain Go twins elsewhere or under the build tag purego.
package registers

import "fmt"

//go:generate go run -C ../../tools ./registers -pkg registers -out ../internal/registers/kernels_amd64.s

const (
	// line is the kernels' step. What is left over goes to the Go twins.
	line = 64
	// countBlock keeps a histogram's repeated passes in the first-level cache
	// and its per-lane byte counters from overflowing.
	countBlock = 4096
	// prefetchBytes is how far MergeMany reads ahead of itself.
	prefetchBytes = 2048
)

// kernels is one implementation. Its functions take a positive number of
// whole lines and check no bounds.
type kernels struct {
	name      string
	merge     func(dst, src []byte) bool
	mergeMany func(dst, counters []byte, which []uint32, n, ahead int)
	// count returns an array, as a pointer passed to a function value would
	// move the caller's histogram to the heap.
	count func(regs []byte) [64]uint32
	// weigh, which may be nil, sums 2^31 >> value. That is exact if no value is above 31.
	weigh func(regs []byte) (zeros int, sum uint64, exact bool)
}

var portable = kernels{"go", mergeGo, mergeManyGo, countGo, nil}

// active is the fastest implementation that this processor can run.
var active = append(vectorKernels(), portable)[0]

// Merge raises each register of dst to the one in src, which must be as long,
// and reports whether any grew.
func Merge(dst, src []byte) bool {
	if len(dst) != len(src) {
		panic(fmt.Sprintf("registers: merging %d registers into %d", len(src), len(dst)))
	}
	whole := len(dst) &^ (line - 1)
	grew := whole > 0 && active.merge(dst[:whole], src[:whole])
	return mergeGo(dst[whole:], src[whole:]) || grew
}

// MergeMany treats counters as a row of counters as long as dst, and merges
// those numbered which[:n] into dst. The rest of which says what the caller
// will ask for next, and is only prefetched.
func MergeMany(dst, counters []byte, which []uint32, n int) {
	if n == 0 || len(dst) == 0 {
		return
	}
	var last uint32
	for _, i := range which[:n:len(which)] {
		last = max(last, i)
	}
	_ = counters[(int(last)+1)*len(dst)-1]
	if len(dst)%line != 0 {
		mergeManyGo(dst, counters, which, n, 0)
		return
	}
	active.mergeMany(dst, counters, which, n, 1+prefetchBytes/len(dst))
}

// Prefetch starts to bring the beginning of regs into the cache. The processor
// follows a longer counter by itself.
func Prefetch(regs []byte) {
	if len(regs) > 0 {
		prefetch(regs[:min(len(regs), 4*line)])
	}
}

// Histogram returns how many registers hold each value. Values above 63,
// which no sketch has, are not counted.
func Histogram(regs []byte) [64]uint32 {
	if n := len(regs); n > 0 && n <= countBlock && n%line == 0 {
		return active.count(regs)
	}
	whole := len(regs) &^ (line - 1)
	total := countGo(regs[whole:])
	for at := 0; at < whole; at += countBlock {
		for value, n := range active.count(regs[at:min(at+countBlock, whole)]) {
			total[value] += n
		}
	}
	return total
}

// Weigh returns how many registers are zero, and the sum of 2^-value over the others.
// For up to 2^21 registers, every implementation gives the same bits.
func Weigh(regs []byte) (zeros int, sum float64) {
	if active.weigh != nil && len(regs) > 0 && len(regs)%line == 0 {
		if zeros, sum, exact := active.weigh(regs); exact {
			return zeros, float64(int64(sum)-int64(zeros)<<31) / (1 << 31)
		}
	}
	counts, weight := Histogram(regs), 1.0
	for v, left := 1, uint32(len(regs))-counts[0]; left > 0 && v < len(counts); v++ {
		weight /= 2
		sum += float64(float64(counts[v]) * weight) // the conversion forbids a fused multiply-add
		left -= counts[v]
	}
	return int(counts[0]), sum
}
