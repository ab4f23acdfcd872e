package hll_test

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/hll"
)

func sketchOf(lgK int, first, count int64) *hll.Sketch {
	s := must(hll.New(lgK))
	for i := range count {
		s.AddInt64(first + i)
	}
	return s
}

func same(a, b *hll.Sketch) bool {
	return a.Estimate() == b.Estimate() && bytes.Equal(must(a.MarshalBinary()), must(b.MarshalBinary()))
}

func TestMergesEqualAddsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lgK := rapid.IntRange(hll.MinLgK, 12).Draw(t, "lgK")
		want, got := must(hll.New(lgK)), must(hll.New(lgK))
		var parts []*hll.Sketch
		for range rapid.IntRange(1, 6).Draw(t, "parts") {
			first, count := rapid.Int64Range(0, 500).Draw(t, "first"), rapid.Int64Range(0, 900).Draw(t, "count")
			for i := range count {
				want.AddInt64(first + i)
			}
			part, copied := sketchOf(lgK+rapid.IntRange(0, 3).Draw(t, "finer"), first, count), new(hll.Sketch)
			if err := copied.UnmarshalBinary(must(part.MarshalBinary())); err != nil {
				t.Fatal(err)
			}
			parts = append(parts, part, copied, got)
		}
		for _, part := range rapid.Permutation(parts).Draw(t, "order") {
			if err := got.Merge(part); err != nil {
				t.Fatal(err)
			}
		}
		if !same(got, want) {
			t.Fatalf("merged estimate %v, added %v", got.Estimate(), want.Estimate())
		}
	})
}

func TestMergingACoarserSketch(t *testing.T) {
	s := sketchOf(12, 0, 10)
	for _, sparse := range []*hll.Sketch{sketchOf(4, 0, 0), sketchOf(9, 10, 20)} {
		if err := s.Merge(sparse); err != nil {
			t.Fatal(err)
		}
	}
	err := s.Merge(sketchOf(9, 0, 1000))
	if !errors.Is(err, hll.ErrPrecision) || !strings.Contains(err.Error(), "9") || !strings.Contains(err.Error(), "12") {
		t.Errorf("merging a dense coarser sketch: %v", err)
	}
	if !same(s, sketchOf(12, 0, 30)) {
		t.Errorf("estimate %v, want the 30 items", s.Estimate())
	}
}

func TestEquivalentItems(t *testing.T) {
	var s hll.Sketch
	s.AddString("")
	s.AddBytes(nil)
	s.AddString("a")
	s.AddBytes([]byte("a"))
	s.AddFloat64(0)
	s.AddFloat64(math.Copysign(0, -1))
	s.AddFloat64(math.NaN())
	s.AddFloat64(math.Float64frombits(0xfff8000000000123))
	if got := s.Estimate(); math.Abs(got-3) > 1e-6 || s.LgK() != hll.DefaultLgK {
		t.Errorf("estimate %v at lgK %d, want 3", got, s.LgK())
	}
}

func TestPrecisionOutOfRange(t *testing.T) {
	for _, lgK := range []int{hll.MinLgK - 1, hll.MaxLgK + 1} {
		if _, err := hll.New(lgK); !errors.Is(err, hll.ErrPrecision) {
			t.Errorf("New(%d): %v", lgK, err)
		}
	}
}
