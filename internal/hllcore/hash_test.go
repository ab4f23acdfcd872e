package hllcore

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
)

func TestHashInt64sIsMurmurOfEachItem(t *testing.T) {
	r, items := rand.New(rand.NewPCG(1, 1)), []int64{0, -1, math.MinInt64, math.MaxInt64}
	for range 100_000 {
		items = append(items, int64(r.Uint64())>>r.IntN(64))
	}
	for _, n := range []int{0, 1, 7, 8, 9, 23, len(items)} {
		coupons := make([]Coupon, n+1)
		HashInt64s(coupons, items[:n])
		for i, item := range items[:n] {
			if want := HashBytes(binary.LittleEndian.AppendUint64(nil, uint64(item))); coupons[i] != want {
				t.Fatalf("item %d of %d, which is %d, has the coupon %#x, want %#x", i, n, item, coupons[i], want)
			}
		}
		if coupons[n] != 0 {
			t.Errorf("hashing %d items wrote past them", n)
		}
	}
}
