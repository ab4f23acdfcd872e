package work

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
)

// sortBlock is the number of elements that are sorted or scanned between two checks of the context.
const sortBlock = 1 << 16

// Sort is [slices.Sort] that stops early, with s in any order, once ctx is cancelled.
func Sort[T cmp.Ordered](ctx context.Context, s []T) error {
	return sortBlocks(ctx, s, cmp.Compare[T], slices.Sort[[]T])
}

// SortFunc is [slices.SortFunc] that stops early, with s in any order, once ctx is cancelled.
func SortFunc[T any](ctx context.Context, s []T, compare func(a, b T) int) error {
	return sortBlocks(ctx, s, compare, func(block []T) { slices.SortFunc(block, compare) })
}

// sortBlocks partitions s as quicksort does, until the parts are small enough for sort.
func sortBlocks[T any](ctx context.Context, s []T, compare func(a, b T) int, sort func([]T)) error {
	for len(s) > sortBlock {
		if sorted, err := isSorted(ctx, s, compare); sorted || err != nil {
			return err
		}
		split, err := partition(ctx, s, compare)
		if err == nil {
			err = sortBlocks(ctx, s[:split], compare, sort)
		}
		if err != nil {
			return err
		}
		s = s[split:]
	}
	sort(s)
	return ctx.Err()
}

func isSorted[T any](ctx context.Context, s []T, compare func(a, b T) int) (bool, error) {
	for start := 0; start < len(s); start += sortBlock {
		if err := ctx.Err(); err != nil || !slices.IsSortedFunc(s[start:min(start+sortBlock+1, len(s))], compare) {
			return false, err
		}
	}
	return true, nil
}

// partition is Hoare's: no element before split is greater than one from split on, and
// neither part is empty. The pivot is random, so that no input makes the sort quadratic.
func partition[T any](ctx context.Context, s []T, compare func(a, b T) int) (split int, err error) {
	samples := [5]int{}
	for i := range samples {
		samples[i] = rand.IntN(len(s))
	}
	slices.SortFunc(samples[:], func(a, b int) int { return compare(s[a], s[b]) })
	s[0], s[samples[2]] = s[samples[2]], s[0]
	pivot := s[0]
	for low, high := 0, len(s)-1; ; low, high = low+1, high-1 {
		for ; err == nil && compare(s[low], pivot) < 0; low++ {
			err = pollContext(ctx, low)
		}
		for ; err == nil && compare(s[high], pivot) > 0; high-- {
			err = pollContext(ctx, high)
		}
		if err == nil {
			err = pollContext(ctx, low)
		}
		if err != nil || low >= high {
			return high + 1, err
		}
		s[low], s[high] = s[high], s[low]
	}
}

func pollContext(ctx context.Context, index int) error {
	if index%sortBlock != 0 {
		return nil
	}
	return ctx.Err()
}
