//go:build !purego

package registers

import "golang.org/x/sys/cpu"

// vectorKernels lists what this processor can run, fastest first.
func vectorKernels() []kernels {
	var usable []kernels
	if cpu.X86.HasAVX2 && cpu.X86.HasAVX512BW {
		usable = append(usable, kernels{"avx512", mergeAVX512, mergeManyAVX512, countAVX2, weighAVX2})
	}
	if cpu.X86.HasAVX2 {
		usable = append(usable, kernels{"avx2", mergeAVX2, mergeManyAVX2, countAVX2, weighAVX2})
	}
	return usable
}

func mergeAVX2(dst, src []byte) bool
func mergeAVX512(dst, src []byte) bool
func mergeManyAVX2(dst, counters []byte, which []uint32, n, ahead int)
func mergeManyAVX512(dst, counters []byte, which []uint32, n, ahead int)
func countAVX2(regs []byte) (counts [64]uint32)
func weighAVX2(regs []byte) (zeros int, sum uint64, exact bool)

//go:noescape
func prefetch(regs []byte)
