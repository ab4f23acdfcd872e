package work

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortOrdersAnyInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, generate := range map[string]func(i int) int{
		"random":     func(int) int { return rng.Int() },
		"two values": func(int) int { return rng.IntN(2) },
		"ascending":  func(i int) int { return i },
		"descending": func(i int) int { return -i },
		"sawtooth":   func(i int) int { return i % sortBlock },
	} {
		values := make([]int, 3*sortBlock+5)
		for i := range values {
			values[i] = generate(i)
		}
		expected := slices.Sorted(slices.Values(values))
		if err := Sort(t.Context(), values); err != nil || !slices.Equal(values, expected) {
			t.Errorf("%s input: not sorted, error %v", name, err)
		}
	}
}

func TestSortStopsAfterCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	comparisons := 0
	err := SortFunc(ctx, rand.New(rand.NewPCG(1, 2)).Perm(16*sortBlock), func(a, b int) int {
		if comparisons++; comparisons == 1000 {
			cancel()
		}
		return cmp.Compare(a, b)
	})
	if !errors.Is(err, context.Canceled) || comparisons > 4*sortBlock {
		t.Errorf("error %v after %d comparisons", err, comparisons)
	}
}
