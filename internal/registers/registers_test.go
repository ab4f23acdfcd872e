package registers

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

var sizes = []int{0, 1, 7, 16, 32, 63, 64, 65, 128, 256, 1000, 4096, 4096 + 64, 1 << 16}

// eachKernel runs f with each implementation that this processor has.
func eachKernel[T interface{ Run(string, func(T)) bool }](t T, f func(T)) {
	defer func(k kernels) { active = k }(active)
	for _, active = range append(vectorKernels(), portable) {
		t.Run(active.name, f)
	}
}

// random returns registers as a sketch has them, at an odd address.
func random(r *rand.Rand, n, floor int) []byte {
	regs := make([]byte, n+1)[1:]
	for i := range regs {
		regs[i] = byte(floor + bits.TrailingZeros64(r.Uint64()))
	}
	return regs
}

func raised(dst, src []byte) []byte {
	out := slices.Clone(dst)
	for i := range out {
		out[i] = max(out[i], src[i])
	}
	return out
}

func TestMergeOfEveryPairOfBytes(t *testing.T) {
	eachKernel(t, func(t *testing.T) {
		dst, src := make([]byte, 1<<16), make([]byte, 1<<16)
		for i := range dst {
			dst[i], src[i] = byte(i), byte(i>>8)
		}
		want := raised(dst, src)
		if !Merge(dst, src) || !bytes.Equal(dst, want) {
			t.Fatal("the result is not the greater of each pair")
		}
	})
}

func TestMergeNoticesOneRegisterAnywhere(t *testing.T) {
	eachKernel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 1))
		for _, n := range sizes {
			dst := random(r, n, 1)
			if Merge(dst, make([]byte, n)) {
				t.Fatalf("%d registers grew from zeros", n)
			}
			for i := n - 1; i >= 0; i -= 1 + n/300 {
				src := slices.Clone(dst)
				src[i]++
				if !Merge(dst, src) || !bytes.Equal(dst, src) || Merge(dst, src) {
					t.Fatalf("register %d of %d must grow once", i, n)
				}
			}
		}
	})
}

func TestMergeMany(t *testing.T) {
	eachKernel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(2, 2))
		which := []uint32{9, 0, 3, 3, 7, 1, 1 << 31}
		for _, size := range sizes {
			counters := random(r, 10*size, 0)
			for n := range len(which) {
				padded := random(r, size+line, 0)
				want := slices.Clone(padded)
				for _, i := range which[:n] {
					copy(want, raised(want[:size], counters[int(i)*size:]))
				}
				MergeMany(padded[:size], counters, which, n)
				if !bytes.Equal(padded, want) {
					t.Fatalf("wrong union of %d counters of %d registers", n, size)
				}
			}
		}
	})
}

func TestBoundsAreCheckedBeforeAssembly(t *testing.T) {
	dst := make([]byte, line)
	for name, f := range map[string]func(){
		"short source":     func() { Merge(dst, dst[1:]) },
		"missing counter":  func() { MergeMany(dst, make([]byte, 2*line-1), []uint32{0, 1}, 2) },
		"too many entries": func() { MergeMany(dst, dst, make([]uint32, 1, 2), 2) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			f()
		})
	}
}

func TestHistogram(t *testing.T) {
	eachKernel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(3, 3))
		check := func(regs []byte) {
			t.Helper()
			var want [64]uint32
			for value := range want {
				want[value] = uint32(bytes.Count(regs, []byte{byte(value)}))
			}
			if got := Histogram(regs); got != want {
				t.Fatalf("%d registers: got %v, want %v", len(regs), got, want)
			}
		}
		for _, n := range sizes {
			for _, floor := range []int{0, 1, 3, 4, 17, 58, 63, 64, 200} {
				check(random(r, n, floor))
				check(bytes.Repeat([]byte{byte(floor)}, n))
			}
		}
		for i := range 2 * line {
			regs := random(r, 2*line, 20)
			regs[i] = 2
			check(regs)
		}
	})
}

func TestWeigh(t *testing.T) {
	eachKernel(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(5, 5))
		for _, n := range append(sizes, 1<<21) {
			for _, floor := range []int{0, 1, 9, 24, 31, 32} {
				for _, regs := range [][]byte{random(r, n, floor), bytes.Repeat([]byte{byte(floor)}, n)} {
					want := 0.0
					for _, value := range regs {
						if value > 0 {
							want += math.Ldexp(1, -int(value))
						}
					}
					if zeros, sum := Weigh(regs); zeros != bytes.Count(regs, []byte{0}) || sum != want {
						t.Fatalf("%d registers from %d: got %d zeros and %v, want %v", n, floor, zeros, sum, want)
					}
				}
			}
		}
	})
}

func benchmarkSizes(b *testing.B, f func(x, y []byte)) {
	eachKernel(b, func(b *testing.B) {
		for _, n := range []int{256, 4096} {
			b.Run(fmt.Sprint(n), func(b *testing.B) {
				r := rand.New(rand.NewPCG(4, 4))
				x, y := slices.Clone(random(r, n, 5)), slices.Clone(random(r, n, 5))
				b.SetBytes(int64(n))
				for b.Loop() {
					f(x, y)
				}
			})
		}
	})
}

func BenchmarkMerge(b *testing.B)     { benchmarkSizes(b, func(x, y []byte) { Merge(x, y) }) }
func BenchmarkHistogram(b *testing.B) { benchmarkSizes(b, func(x, _ []byte) { Histogram(x) }) }
func BenchmarkWeigh(b *testing.B)     { benchmarkSizes(b, func(x, _ []byte) { Weigh(x) }) }
