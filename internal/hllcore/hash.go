// Package hllcore is the HyperLogLog arithmetic behind package hll, sketch
// sets and HyperANF: hashing, the estimator, a reusable working sketch, and
// its two byte forms, DataSketches' and the smaller one that segments hold.
package hllcore

import (
	"math"
	"math/bits"

	"github.com/twmb/murmur3"
)

// The precisions that DataSketches allows. A sketch has 2^lgK registers.
const (
	MinLgK     = 4
	MaxLgK     = 21
	DefaultLgK = 12
)

// Seed is DataSketches' hash seed. Stored registers depend on it.
const Seed = 9001

const (
	addressBits = 26
	addressMask = 1<<addressBits - 1
	maxValue    = 63
)

// Coupon is all that a sketch keeps of an item: a value from 1 to 63 above a
// 26-bit address. It serves every precision, whose register is the low bits of
// the address. No item has the coupon 0.
type Coupon uint32

// Register returns the index of the register that c updates.
func (c Coupon) Register(lgK int) int { return int(c) & (1<<lgK - 1) }

// Value returns the value that c raises its register to.
func (c Coupon) Value() uint8 { return uint8(c >> addressBits) }

// NewCoupon returns the coupon that raises a register to value.
func NewCoupon(register int, value uint8) Coupon {
	return Coupon(value)<<addressBits | Coupon(register)
}

func couponOf(h1, h2 uint64) Coupon {
	return NewCoupon(int(h1&addressMask), uint8(bits.LeadingZeros64(h2|2)+1))
}

// HashInt64 returns the coupon of v. With any seed but Seed, sketches do not
// combine with DataSketches'.
//
// It is Murmur3 x64-128 of v's eight little-endian bytes. Knowing the length
// removes the general function's loop and tail switch from the hottest path.
func HashInt64(v int64, seed uint64) Coupon {
	k := bits.RotateLeft64(uint64(v)*0x87c37b91114253d5, 31) * 0x4cf5ad432745937f
	h1, h2 := seed^k^8, seed^8
	h1 += h2
	h2 += h1
	h1, h2 = avalanche(h1), avalanche(h2)
	h1 += h2
	return couponOf(h1, h1+h2)
}

// HashInt64s sets coupons[i] to the coupon of items[i].
func HashInt64s(coupons []Coupon, items []int64) {
	for i := hashVectors(coupons, items); i < len(items); i++ {
		coupons[i] = HashInt64(items[i], Seed)
	}
}

func avalanche(h uint64) uint64 {
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}

// HashFloat64 returns the coupon of v. Both zeros are one item, as are all NaNs.
func HashFloat64(v float64) Coupon {
	const javaNaN = 0x7ff8000000000000
	switch {
	case v == 0:
		return HashInt64(0, Seed)
	case math.IsNaN(v):
		return HashInt64(javaNaN, Seed)
	}
	return HashInt64(int64(math.Float64bits(v)), Seed)
}

// HashBytes returns the coupon of b, or 0 if b is empty, which is not an item.
func HashBytes(b []byte) Coupon {
	if len(b) == 0 {
		return 0
	}
	return couponOf(murmur3.SeedSum128(Seed, Seed, b))
}

// HashString is HashBytes for a string.
func HashString(s string) Coupon {
	if s == "" {
		return 0
	}
	return couponOf(murmur3.SeedStringSum128(Seed, Seed, s))
}
