package hllcore

import (
	"math"

	"github.com/flightd/flightd/internal/registers"
)

// Products in this file are converted explicitly. That forbids fused
// multiply-adds, so every architecture computes the same bits.

// Estimate returns the number of distinct items in some registers.
//
// It is Ertl's improved estimator (arXiv 1702.01284) with two changes. His
// term for saturated registers matters only near 2^62 items a register, and
// without it every sketch has a finite estimate. And his estimate is too high
// by a factor of 1 + b/m, 7% with 16 registers, which is divided out: b rises
// from linear counting's 1/2 to HyperLogLog's 3 ln 2 - 1 as registers fill.
func Estimate(regs []byte) float64 {
	zeros, sum := registers.Weigh(regs)
	if zeros == len(regs) {
		return 0
	}
	m := float64(len(regs))
	empty := float64(zeros) / m
	bias := 0.5 + float64((3*math.Ln2-1.5)*(1-empty))
	return m * m * m / (2 * math.Ln2 * (m + bias) * (sum + float64(m*sigma(empty))))
}

// sigma is x + Σ x^(2^k) 2^(k-1) over k ≥ 1, for 0 ≤ x < 1.
func sigma(x float64) float64 {
	sum := x
	for weight := 1.0; ; weight *= 2 {
		x *= x
		next := sum + float64(x*weight)
		if next == sum {
			return sum
		}
		sum = next
	}
}

// estimateCoupons adds to n distinct coupons the items expected to be hidden
// by collisions. Two items share an address once in 2^26 and a value once in 3.
func estimateCoupons(n int) float64 {
	x := float64(n)
	return x + x*(x-1)/(6<<addressBits)
}
