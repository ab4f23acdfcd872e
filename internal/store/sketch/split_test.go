package sketch

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASplitAgreesWithEachKeysPartition(t *testing.T) {
	r, keys := rand.New(rand.NewPCG(1, 1)), Keys{}
	for range 5000 {
		keys.Append(Key{Int: int64(r.Uint64()) >> r.IntN(64)})
	}
	for _, slots := range []int{1, 37, 1024} {
		spec, split := must(NewSpec(12, nil, nil, slots)), Split{}
		split.Sort(&spec, &keys, 0, keys.Len())
		for i, stretch := range split.Stretches {
			if slices.ContainsFunc(split.RowsOf(i), func(row int32) bool { return spec.Partition(keys.At(int(row))) != int(stretch.Partition) }) {
				t.Fatalf("partition %d of %d has another's key", stretch.Partition, spec.Partitions)
			}
		}
		if got := len(slices.Compact(slices.Sorted(slices.Values(split.Rows)))); got != keys.Len() {
			t.Errorf("the split has %d distinct rows", got)
		}
	}
}
