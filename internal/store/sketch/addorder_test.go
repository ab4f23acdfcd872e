package sketch

import (
	"math"
	"testing"
)

func TestABulkLoadKeepsKeysApartHoweverTheyAreSpread(t *testing.T) {
	for name, keys := range map[string][]int64{
		"around zero":  {3, -2, 0, -1, 40},
		"the greatest": {math.MaxInt64, math.MaxInt64 - 9},
		"the least":    {math.MinInt64 + 1, math.MinInt64},
		"both ends":    {math.MaxInt64, 0, math.MinInt64},
		"far apart":    {1 << 40, 1, -1 << 32},
	} {
		spec := must(NewSpec(12, nil, nil, 1))
		spec.Partitions = 1
		n := newNode(spec, Options{Inline: true}, nil)
		defer n.close()
		for i := range keys {
			n.addRange(keys[i:], int64(100*i), 100)
		}
		check(n.shards.Checkpoint(ctx))
		for i, got := range n.estimates(keys...) {
			if want := sketchOf(12, 0, int64(100*(i+1))).Estimate(); got != want {
				t.Errorf("%s: key %d has the estimate %v, want %v", name, keys[i], got, want)
			}
		}
		if got := n.sizes().Keys; got != int64(len(keys)) {
			t.Errorf("%s: there are %d keys", name, got)
		}
	}
}
