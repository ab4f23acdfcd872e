package sketch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/flightd/flightd/internal/hllcore"
)

const benchBatch = 1 << 16

func randomKeys(below int64) []int64 {
	keys := make([]int64, benchBatch)
	for i := range keys {
		keys[i] = rand.Int64N(below)
	}
	return keys
}

// BenchmarkAdd includes checkpoints and compaction, in volatile memory.
func BenchmarkAdd(b *testing.B) {
	for _, below := range []int64{100_000, 1_000_000} {
		b.Run(fmt.Sprint(below), func(b *testing.B) {
			n := newNode(must(NewSpec(14, nil, nil, 1)), Options{Inline: true}, nil)
			defer n.close()
			keys, coupons, item := randomKeys(below), make([]hllcore.Coupon, benchBatch), int64(0)
			for b.Loop() {
				for i := range coupons {
					keys[i], coupons[i] = (keys[i]+7919)%below, hllcore.HashInt64(item, hllcore.Seed)
					item++
				}
				check(n.Add(ctx, Keys{Ints: keys}, coupons))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(item), "ns/item")
		})
	}
}

func BenchmarkEstimates(b *testing.B) {
	for _, keys := range []int64{100_000, 4_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			n := newNode(must(NewSpec(12, nil, nil, 1)), Options{Inline: true}, nil)
			defer n.close()
			n.addRange(upTo(keys), 0, 1)
			check(errors.Join(n.shards.Checkpoint(ctx), n.store.Sweep(ctx)))
			var batches [16][]int64
			for i := range batches {
				batches[i] = randomKeys(keys)
			}
			out := make([]float64, benchBatch)
			for i := 0; b.Loop(); i++ {
				check(n.Estimates(ctx, &Keys{Ints: batches[i%len(batches)]}, out))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*benchBatch), "ns/key")
		})
	}
}
