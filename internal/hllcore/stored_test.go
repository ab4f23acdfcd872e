package hllcore

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawCoupons mixes hashed items with values that hashing all but never gives.
func drawCoupons(t *rapid.T) (coupons []Coupon) {
	first := rapid.Int64Range(0, 300).Draw(t, "first")
	for i := range rapid.Int64Range(0, 3000).Draw(t, "count") {
		coupons = append(coupons, HashInt64(first+i, Seed))
	}
	for range rapid.IntRange(0, 5).Draw(t, "rare") {
		coupons = append(coupons, NewCoupon(rapid.IntRange(0, addressMask).Draw(t, "address"),
			rapid.Uint8Range(1, maxValue).Draw(t, "value")))
	}
	return coupons
}

func TestStoredFormAndNewCouponsRebuildTheSketch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lgK := rapid.IntRange(MinLgK, 13).Draw(t, "lgK")
		var want, s, delta, rebuilt Sketch
		for _, each := range []*Sketch{&want, &s, &delta, &rebuilt} {
			each.Reset(lgK)
		}
		before, after := drawCoupons(t), drawCoupons(t)
		want.Add(slices.Concat(after, before)...)
		s.Add(before...)
		stored := s.AppendStored(nil)
		delta.Add(s.AddNew(slices.Clone(after))...)
		for _, part := range rapid.Permutation([][]byte{stored, delta.AppendStored(nil)}).Draw(t, "order") {
			if err := rebuilt.MergeStored(part); err != nil {
				t.Fatal(err)
			}
		}
		if serial := want.AppendSerial(nil); !bytes.Equal(s.AppendSerial(nil), serial) || !bytes.Equal(rebuilt.AppendSerial(nil), serial) {
			t.Fatalf("estimates %v and %v, want %v", s.Estimate(), rebuilt.Estimate(), want.Estimate())
		}
		if again := s.AddNew(after); len(again) > 0 {
			t.Fatalf("%d coupons were new twice", len(again))
		}
	})
}

func TestLooseAndSortedPartsMakeTheSameSketch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lgK := rapid.IntRange(MinLgK, 15).Draw(t, "lgK")
		var want, part, got Sketch
		want.Reset(lgK)
		got.Reset(lgK)
		for range rapid.IntRange(1, 5).Draw(t, "parts") {
			coupons := drawCoupons(t)
			want.AddNew(slices.Clone(coupons))
			part.Reset(lgK)
			part.Add(coupons...)
			stored := part.AppendStored(nil)
			if joined, ok := ExtendLoose(AppendLoose(nil, coupons), stored); ok && rapid.Bool().Draw(t, "loose") {
				stored = joined
			}
			if err := got.MergeStored(stored); err != nil {
				t.Fatal(err)
			}
			if rapid.Bool().Draw(t, "estimate") && got.Estimate() != want.Estimate() {
				t.Fatalf("estimate %v, want %v", got.Estimate(), want.Estimate())
			}
		}
		if !bytes.Equal(got.AppendSerial(nil), want.AppendSerial(nil)) {
			t.Fatalf("the sketches differ, with estimates %v and %v", got.Estimate(), want.Estimate())
		}
	})
}

func TestStoredSizeNeverExceedsEitherForm(t *testing.T) {
	var s Sketch
	s.Reset(12)
	for n := 1; n < 20_000; n++ {
		s.Add(HashInt64(int64(n), Seed))
		if size, limit := len(s.AppendStored(nil)), min(1+4*n, 2048+16); size > limit {
			t.Fatalf("%d items take %d bytes, more than %d", n, size, limit)
		}
	}
}

func TestMalformedStoredFormsAreRefused(t *testing.T) {
	for _, stored := range [][]byte{nil, {9}, {storedCoupons, 1}, {storedPacked, 0, 1}} {
		var s Sketch
		s.Reset(8)
		if s.MergeStored(stored) == nil {
			t.Errorf("%v was accepted", stored)
		}
	}
}
