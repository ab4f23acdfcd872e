package layout_test

import (
	"math"
	"slices"
	"testing"

	"github.com/flightd/flightd/layout"
)

func TestRangePartitionsHoldTheirKeys(t *testing.T) {
	bounds := []int64{-5, 0, 1, 7, 8, 20}
	p, err := layout.RangePartitions(bounds)
	if first, last := p.Keys(); err != nil || p.Len() != 5 || first != -5 || last != 19 {
		t.Fatalf("%d partitions of %d to %d: %v", p.Len(), first, last, err)
	}
	for key := int64(-5); key < 20; key++ {
		if i := p.Of(key); key < bounds[i] || key >= bounds[i+1] {
			t.Errorf("key %d is in partition %d", key, i)
		}
	}
	for _, bad := range [][]int64{nil, {1}, {1, 1}, {0, 5, 3}} {
		if _, err := layout.RangePartitions(bad); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}

func TestHashPartitionsAreEven(t *testing.T) {
	p, err := layout.HashPartitions(16)
	if first, last := p.Keys(); err != nil || first != math.MinInt64 || last != math.MaxInt64 {
		t.Fatalf("keys %d to %d: %v", first, last, err)
	}
	counts := make([]int, p.Len())
	for key := range int64(16_000) {
		counts[p.Of(key<<20)]++
	}
	if slices.Min(counts) < 850 || slices.Max(counts) > 1150 {
		t.Errorf("the partitions have %v keys", counts)
	}
}
