//go:build !purego

package registers

// vectorKernels needs no detection: every arm64 processor has NEON.
func vectorKernels() []kernels {
	return []kernels{{"neon", mergeNEON, mergeManyNEON, countNEON, nil}}
}

func mergeNEON(dst, src []byte) bool
func mergeManyNEON(dst, counters []byte, which []uint32, n, ahead int)
func countNEON(regs []byte) (counts [64]uint32)

//go:noescape
func prefetch(regs []byte)
