package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// weigh emits the sum of 2^31 >> value over the registers, in one pass.
func weigh() {
	build.TEXT("weighAVX2", build.NOSPLIT, "func(regs []byte) (zeros int, sum uint64, exact bool)")
	regs, size, zeros, scalar := base("regs"), length("regs"), zero(), build.GP64()
	none, seen, whole := build.YMM(), build.YMM(), build.YMM()
	sums := [2]reg.VecVirtual{build.YMM(), build.YMM()}
	for _, v := range []reg.VecVirtual{none, seen, sums[0], sums[1]} {
		build.VPXOR(v, v, v)
	}
	build.MOVL(operand.U32(1<<31), scalar.As32())
	build.VMOVQ(scalar, whole.AsX())
	build.VPBROADCASTQ(whole.AsX(), whole)

	eachLine("line", size, func(at func(reg.Register) operand.Mem) {
		for i := 0; i < line; i += avx2.width {
			empty := build.YMM()
			build.VPOR(at(regs).Offset(i), seen, seen)
			build.VPCMPEQB(at(regs).Offset(i), none, empty)
			build.VPMOVMSKB(empty, scalar.As32())
			build.POPCNTQ(scalar, scalar)
			build.ADDQ(scalar, zeros)
		}
		for i := 0; i < line; i += 4 {
			terms, sum := build.YMM(), sums[i/4%2]
			build.VPMOVZXBQ(at(regs).Offset(i), terms)
			build.VPSRLVQ(terms, whole, terms)
			build.VPADDQ(terms, sum, sum)
		}
	})
	build.Store(zeros, build.Return("zeros"))

	sum, other := sums[0].AsX(), sums[1].AsX()
	build.VPADDQ(sums[1], sums[0], sums[0])
	build.VEXTRACTI128(operand.U8(1), sums[0], other)
	build.VPADDQ(other, sum, sum)
	build.VPSRLDQ(operand.U8(8), sum, other)
	build.VPADDQ(other, sum, sum)
	build.VMOVQ(sum, scalar)
	build.Store(scalar, build.Return("sum"))

	// A register above 31 has one of its top three bits set.
	build.MOVL(operand.U32(0xe0), scalar.As32())
	build.VMOVQ(scalar, whole.AsX())
	build.VPBROADCASTB(whole.AsX(), whole)
	build.VPTEST(whole, seen)
	build.SETEQ(scalar.As8())
	build.Store(scalar.As8(), build.Return("exact"))
	build.VZEROUPPER()
	build.RET()
}
