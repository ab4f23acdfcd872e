package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// perPass is how many values one pass over the registers counts.
const perPass = 4

// count emits the histogram. Registers crowd into a dozen or so values, so a
// few passes of comparisons, from the least value until every register has
// been counted, beat one increment for each register.
func count() {
	build.TEXT("countAVX2", build.NOSPLIT, "func(regs []byte) (counts [64]uint32)")
	regs, size := base("regs"), length("regs")
	counts := build.GP64()
	build.LEAQ(operand.NewParamAddr("counts", 24), counts)
	zeros, ones := build.YMM(), build.YMM()
	build.VPXOR(zeros, zeros, zeros)
	build.VPCMPEQB(ones, ones, ones)
	for i := 0; i < 64*4; i += 32 {
		build.VMOVDQU(zeros, operand.Mem{Base: counts, Disp: i})
	}

	value, left := least(regs, size), build.GP64()
	build.ANDQ(operand.I8(-perPass), value)
	build.MOVQ(size, left)

	build.Label("pass")
	build.CMPQ(value, operand.U8(64))
	build.JAE(operand.LabelRef("done"))
	var wanted, tally [perPass]reg.VecVirtual
	for i := range perPass {
		wanted[i], tally[i] = build.YMM(), build.YMM()
		build.VPXOR(tally[i], tally[i], tally[i])
		if i == 0 {
			build.VMOVQ(value, wanted[0].AsX())
			build.VPBROADCASTB(wanted[0].AsX(), wanted[0])
		} else {
			build.VPSUBB(ones, wanted[i-1], wanted[i])
		}
	}
	eachLine("line", size, func(at func(reg.Register) operand.Mem) {
		for offset := 0; offset < line; offset += 32 {
			v, equal := build.YMM(), build.YMM()
			build.VMOVDQU(at(regs).Offset(offset), v)
			for i := range perPass {
				build.VPCMPEQB(v, wanted[i], equal)
				build.VPSUBB(equal, tally[i], tally[i])
			}
		}
	})

	sums := sumLanes(tally, zeros)
	wide := build.XMM()
	build.VPMOVZXWD(sums, wide)
	build.VMOVDQU(wide, operand.Mem{Base: counts, Index: value, Scale: 4})

	build.Comment("Multiplying adds the four sums up in the top word.")
	total, spread := build.GP64(), build.GP64()
	build.VMOVQ(sums, total)
	build.MOVQ(operand.U64(0x0001000100010001), spread)
	build.IMULQ(spread, total)
	build.SHRQ(operand.U8(48), total)
	build.ADDQ(operand.U8(perPass), value)
	build.SUBQ(total, left)
	build.JNZ(operand.LabelRef("pass"))

	build.Label("done")
	build.VZEROUPPER()
	build.RET()
}

// least emits a pass that finds the smallest register.
func least(regs, size reg.Register) reg.GPVirtual {
	low := build.YMM()
	build.VMOVDQU(operand.Mem{Base: regs}, low)
	eachLine("least", size, func(at func(reg.Register) operand.Mem) {
		v := build.YMM()
		build.VMOVDQU(at(regs), v)
		build.VPMINUB(at(regs).Offset(32), v, v)
		build.VPMINUB(v, low, low)
	})
	x, other := low.AsX(), build.XMM()
	build.VEXTRACTI128(operand.U8(1), low, other)
	build.VPMINUB(other, x, x)
	build.VPSRLW(operand.U8(8), x, other)
	build.VPMINUB(other, x, x)
	build.VPHMINPOSUW(x, x)
	value := build.GP64()
	build.VPEXTRB(operand.U8(0), x, value.As32())
	return value
}

// sumLanes adds up the bytes of each tally, into the low four words of the
// result. A block is short enough for a word to hold its count.
func sumLanes(tally [perPass]reg.VecVirtual, zeros reg.Register) reg.Register {
	for i, t := range tally {
		build.VPSADBW(zeros, t, t)
		if i > 0 {
			build.VPSLLQ(operand.U8(16*i), t, t)
			build.VPOR(t, tally[0], tally[0])
		}
	}
	sums, other := tally[0].AsX(), build.XMM()
	build.VEXTRACTI128(operand.U8(1), tally[0], other)
	build.VPADDW(other, sums, sums)
	build.VPSRLDQ(operand.U8(8), sums, other)
	build.VPADDW(other, sums, sums)
	return sums
}
