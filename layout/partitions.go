package layout

import (
	"fmt"
	"math"
	"math/bits"
)

// Partitions cuts int64 keys into parts, by range or by hash. Stored data relies
// on where a key goes, so that never changes.
type Partitions struct {
	bounds []int64 // nil if keys are hashed
	n      int
}

// RangePartitions returns the partitions [b0, b1) to [bn-1, bn) of ascending
// bounds b0 to bn.
func RangePartitions(bounds []int64) (Partitions, error) {
	if len(bounds) < 2 {
		return Partitions{}, fmt.Errorf("bounds has %d values, and must have at least 2", len(bounds))
	}
	for i := 1; i < len(bounds); i++ {
		if bounds[i] <= bounds[i-1] {
			return Partitions{}, fmt.Errorf("bounds must ascend, and %d follows %d", bounds[i], bounds[i-1])
		}
	}
	return Partitions{bounds, len(bounds) - 1}, nil
}

// HashPartitions returns n partitions that share every int64 evenly.
func HashPartitions(n int) (Partitions, error) {
	if n < 1 {
		return Partitions{}, fmt.Errorf("there must be at least 1 partition, not %d", n)
	}
	return Partitions{n: n}, nil
}

// Len returns the number of partitions.
func (p Partitions) Len() int { return p.n }

// Keys returns the first and the last key that has a partition.
func (p Partitions) Keys() (first, last int64) {
	if p.bounds == nil {
		return math.MinInt64, math.MaxInt64
	}
	return p.bounds[0], p.bounds[p.n] - 1
}

// Of returns the partition of a key within Keys.
func (p Partitions) Of(key int64) int {
	if p.bounds == nil {
		// The finalizer of SplitMix64. Its last step changes only the low bits.
		x := uint64(key)
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		partition, _ := bits.Mul64((x^x>>27)*0x94d049bb133111eb, uint64(p.n))
		return int(partition)
	}
	// A search with no branch on the data, which random keys would mispredict.
	at := 0
	for n := p.n; n > 1; n -= n / 2 {
		reached := 0
		if p.bounds[at+n/2] <= key {
			reached = 1
		}
		at += n / 2 & -reached
	}
	return at
}
