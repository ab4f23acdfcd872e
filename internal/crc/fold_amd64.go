//go:build !purego

package crc

import "golang.org/x/sys/cpu"

//go:generate go run -C ../../tools ./crc -pkg crc -out ../internal/crc/fold_amd64.s

const (
	stride = 256
	// The kernel takes whole strides, and at least two. It cannot be preempted.
	leastFolded, mostFolded = 4 * stride, 1 << 20
)

// fold takes as much of data as this processor can with vectors.
func fold(sum uint32, data []byte) (_ uint32, rest []byte) {
	for len(data) >= leastFolded && cpu.X86.HasAVX512VPCLMULQDQ {
		n := min(len(data)&^(stride-1), mostFolded)
		sum, data = ^foldAVX512(^sum, data[:n]), data[n:]
	}
	return sum, data
}

//go:noescape
func foldAVX512(sum uint32, data []byte) uint32
