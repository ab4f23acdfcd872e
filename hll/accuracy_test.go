package hll_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/flightd/flightd/hll"
)

var sweepFile = flag.String("sweep", "", "write the accuracy sweep to this CSV file")

// sweepCounts rises by a tenth at a time, and stops on both sides of the turn
// from sparse to dense.
func sweepCounts(lgK, last int) (counts []int) {
	turn := max(7, 3<<lgK/32)
	for n := 1; n < last; {
		counts = append(counts, n)
		if next := n + max(1, n/10); n < turn {
			n = min(next, turn)
		} else if n == turn {
			n++
		} else {
			n = next
		}
	}
	return append(counts, last)
}

func TestAccuracyAcrossTheRange(t *testing.T) {
	const trials = 1000
	csv := []byte("lg_k,count,bias,rms\n")
	for _, sweep := range []struct{ lgK, fill int }{{4, 1000}, {6, 200}, {8, 100}, {12, 20}} {
		m := 1 << sweep.lgK
		counts := sweepCounts(sweep.lgK, sweep.fill*m)
		sums, squares := make([]float64, len(counts)), make([]float64, len(counts))
		for trial := range int64(trials) {
			s, added := must(hll.New(sweep.lgK)), 0
			for i, count := range counts {
				for ; added < count; added++ {
					s.AddInt64(trial<<32 + int64(added))
				}
				relative := s.Estimate()/float64(count) - 1
				sums[i] += relative
				squares[i] += relative * relative
			}
		}
		standard := 1.04 / math.Sqrt(float64(m))
		for i, count := range counts {
			bias, rms := sums[i]/trials, math.Sqrt(squares[i]/trials)
			csv = fmt.Appendf(csv, "%d,%d,%g,%g\n", sweep.lgK, count, bias, rms)
			limit := 1.2 * standard
			if count <= 3*m/32 {
				limit = 2e-4 // still coupons
			}
			// The mean of 1,000 trials has a standard error of 0.03 of one trial's.
			if rms > limit || math.Abs(bias) > 0.15*standard {
				t.Errorf("lgK %d, %d items: RMS error %.4f (limit %.4f), bias %.4f", sweep.lgK, count, rms, limit, bias)
			}
		}
	}
	if *sweepFile != "" {
		if err := os.WriteFile(*sweepFile, csv, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
