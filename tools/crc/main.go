// Command crc writes the amd64 kernel of internal/crc. Run it with go generate in
// that package.
package main

import (
	"hash/crc32"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A step reads stride bytes, into four vectors.
const stride, vector = 256, 64

// power returns x to the n, modulo the polynomial, with its bits reversed.
func power(n int) uint32 {
	p := uint32(1) << 31
	for range n {
		p = p>>1 ^ crc32.Castagnoli&-(p&1)
	}
	return p
}

// main emits the folding of Gopal and others, "Fast CRC Computation for Generic Polynomials
// Using PCLMULQDQ Instruction". The vectors always hold stride bytes that have the same
// checksum as all that has been read. sum is passed and returned with its bits inverted.
func main() {
	build.ConstraintExpr("!purego")
	build.TEXT("foldAVX512", build.NOSPLIT, "func(sum uint32, data []byte) uint32")
	sum := build.GP64()
	build.Load(build.Param("sum"), sum.As32())
	in := operand.Mem{Base: build.Load(build.Param("data").Base(), build.GP64())}
	left := build.Load(build.Param("data").Len(), build.GP64())

	kept, factors := build.AllocLocal(stride), build.ZMM()
	for i, n := range []int{8*stride + 31, 8*stride - 33} {
		factor := build.GP64()
		build.MOVL(operand.U32(power(n)), factor.As32())
		build.MOVQ(factor, kept.Offset(8*i))
	}
	build.VBROADCASTI32X4(kept, factors)

	var folded [stride / vector]reg.VecVirtual
	for i := range folded {
		folded[i] = build.ZMM()
		build.VMOVDQU64(in.Offset(i*vector), folded[i])
	}
	start := build.ZMM()
	build.VMOVD(sum.As32(), start.AsX())
	build.VPXORQ(start, folded[0], folded[0])
	build.SUBQ(operand.U32(stride), left)

	build.Label("step")
	build.ADDQ(operand.U32(stride), in.Base)
	for i, v := range folded {
		low := build.ZMM()
		build.VPCLMULQDQ(operand.U8(0x00), factors, v, low)
		build.VPCLMULQDQ(operand.U8(0x11), factors, v, v)
		build.VPTERNLOGQ(operand.U8(0x96), in.Offset(i*vector), low, v) // the XOR of all three
	}
	build.SUBQ(operand.U32(stride), left)
	build.JNZ(operand.LabelRef("step"))

	for i, v := range folded {
		build.VMOVDQU64(v, kept.Offset(i*vector))
	}
	build.VZEROUPPER()
	build.XORQ(sum, sum)
	build.Label("finish")
	build.CRC32Q(kept.Idx(left, 1), sum)
	build.ADDQ(operand.U8(8), left)
	build.CMPQ(left, operand.U32(stride))
	build.JNE(operand.LabelRef("finish"))
	build.Store(sum.As32(), build.ReturnIndex(0))
	build.RET()
	build.Generate()
}
