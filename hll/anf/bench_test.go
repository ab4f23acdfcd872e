package anf_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/pmem"
)

// BenchmarkRandomGraph runs 2^20 nodes and 2^24 arcs in file-backed mappings.
func BenchmarkRandomGraph(b *testing.B) {
	const nodes, arcs = 1 << 20, 1 << 24
	g := randomGraph(rand.New(rand.NewPCG(1, 1)), nodes, arcs)
	dir, err := pmem.Open(b.TempDir(), pmem.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = dir.Close() })
	for b.Loop() {
		began := time.Now()
		run(b, g, anf.Options{Allocate: scratchOf(dir), Progress: func(r anf.Round) error {
			b.Logf("round %d changed %d nodes in %v", r.Number, r.Changed, time.Since(began))
			began = time.Now()
			return nil
		}}).Close()
	}
}
