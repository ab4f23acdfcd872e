// Command coupons writes the amd64 kernel of internal/hllcore. Run it with go
// generate in that package.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// lanes is the number of items that each step hashes.
const lanes = 8

func constant(value uint64) reg.VecVirtual {
	scalar, vector := build.GP64(), build.ZMM()
	build.MOVQ(operand.U64(value), scalar)
	build.VPBROADCASTQ(scalar, vector)
	return vector
}

func fold(h reg.VecVirtual) {
	high := build.ZMM()
	build.VPSRLQ(operand.U8(33), h, high)
	build.VPXORQ(high, h, h)
}

// main emits hllcore.HashInt64 with DataSketches' seed, step for step.
func main() {
	build.ConstraintExpr("!purego")
	build.TEXT("hashAVX512", build.NOSPLIT, "func(coupons []uint32, items []int64)")
	out := build.Load(build.Param("coupons").Base(), build.GP64())
	in := build.Load(build.Param("items").Base(), build.GP64())
	left := build.Load(build.Param("items").Len(), build.GP64())
	scramble := [2]reg.VecVirtual{constant(0x87c37b91114253d5), constant(0x4cf5ad432745937f)}
	avalanche := [2]reg.VecVirtual{constant(0xff51afd7ed558ccd), constant(0xc4ceb9fe1a85ec53)}
	seed, addressMask, one, two := constant(9001^8), constant(1<<26-1), constant(1), constant(2)

	build.Label("step")
	h1, h2 := build.ZMM(), build.ZMM()
	build.VPMULLQ(operand.Mem{Base: in}, scramble[0], h1)
	build.VPROLQ(operand.U8(31), h1, h1)
	build.VPMULLQ(scramble[1], h1, h1)
	build.VPXORQ(seed, h1, h1)
	build.VPADDQ(seed, h1, h1)
	build.VPADDQ(seed, h1, h2)
	for _, h := range []reg.VecVirtual{h1, h2} {
		for _, factor := range avalanche {
			fold(h)
			build.VPMULLQ(factor, h, h)
		}
		fold(h)
	}
	build.VPADDQ(h2, h1, h1)
	build.VPADDQ(h1, h2, h2)

	build.VPORQ(two, h2, h2)
	build.VPLZCNTQ(h2, h2)
	build.VPADDQ(one, h2, h2)
	build.VPSLLQ(operand.U8(26), h2, h2)
	build.VPANDQ(addressMask, h1, h1)
	build.VPORQ(h2, h1, h1)
	build.VPMOVQD(h1, operand.Mem{Base: out})

	build.ADDQ(operand.U8(8*lanes), in)
	build.ADDQ(operand.U8(4*lanes), out)
	build.SUBQ(operand.U8(lanes), left)
	build.JA(operand.LabelRef("step"))
	build.VZEROUPPER()
	build.RET()
	build.Generate()
}
