package sketch

import (
	"fmt"
	"slices"
	"testing"

	"github.com/flightd/flightd/internal/store"
)

func TestAllSetsShareOneLimitAlsoInReplay(t *testing.T) {
	const limit, batch = 1 << 20, 256 << 10 // a batch of 2,000 new keys takes less than that
	n := newNode(must(NewSpec(12, nil, []int64{0, 1 << 20}, 1)), Options{Inline: true, TotalBytes: 1 << 30}, nil)
	defer n.close()
	var refs []Ref
	for i := range 20 {
		spec := must(NewSpec(12, nil, []int64{0, 1 << 20}, 1))
		name := fmt.Sprint("set", i)
		result := must(n.store.Apply(ctx, store.Update{Name: name, Kind: store.Sketches, Edit: func(*store.Snapshot) (store.Edit, error) { return spec.Edit() }}))
		refs = append(refs, Ref{Name: name, Set: result.ID, Contents: spec.Contents})
	}
	keys := upTo(2000)
	// The first set alone has several times the limit in its log.
	batches := func(set int) int64 { return map[bool]int64{true: 200, false: 2}[set == 0] }
	each := func(limit int64, do func(set int, n *node)) {
		for i, ref := range refs {
			other := &node{Shard: must(n.shards.Get(ctx, ref))}
			do(i, other)
			other.Release()
			if held := n.shards.heapBytes.Load(); held > limit+batch {
				t.Fatalf("after set %d, overlays take %d bytes", i, held)
			}
		}
	}
	each(1<<30, func(set int, n *node) {
		for item := range batches(set) {
			n.addRange(keys, item, 1)
		}
	})
	if held := n.shards.heapBytes.Load(); held < 4*limit {
		t.Fatalf("the logs hold only %d bytes of overlays", held)
	}
	for added := range int64(2) {
		n.stop()
		n.opts.TotalBytes = limit
		check(n.start())
		each(limit, func(int, *node) {})
		each(limit, func(set int, n *node) {
			want := sketchOf(12, 0, batches(set)+added).Estimate()
			if got := slices.Compact(n.estimates(keys...)); len(got) != 1 || got[0] != want {
				t.Fatalf("set %d has the estimates %v, want %v", set, got, want)
			}
			n.addRange(keys, batches(set)+added, 1)
		})
	}
}
