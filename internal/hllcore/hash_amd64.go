//go:build !purego

package hllcore

import (
	"github.com/apache/arrow/go/v15/arrow"
	"golang.org/x/sys/cpu"
)

//go:generate go run -C ../../tools ./coupons -pkg hllcore -out ../internal/hllcore/hash_amd64.s

// hashVectors hashes as many of the first items as this processor can with vectors,
// and returns how many that is.
func hashVectors(coupons []Coupon, items []int64) int {
	whole := len(items) &^ 7
	if whole == 0 || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512CD {
		return 0
	}
	hashAVX512(arrow.GetData[uint32](arrow.GetBytes(coupons[:whole])), items[:whole])
	return whole
}

//go:noescape
func hashAVX512(coupons []uint32, items []int64)
