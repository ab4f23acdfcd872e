// Command registers writes the amd64 kernels of internal/registers. Run it
// with go generate in that package.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// line is the number of bytes that each step of a kernel covers.
const line = 64

// held is the size of HyperANF's default counter, whose union is kept in
// vector registers from the first merge to the last.
const held = 256

// isa is what differs between the vector widths.
type isa struct {
	name   string
	width  int
	vector func() reg.VecVirtual
	move   func(...operand.Op)
	xor    func(x, y, out operand.Op)
	or     func(x, y, out operand.Op)
	// test clears the zero flag if any bit of v is set.
	test func(v operand.Op)
}

var avx2 = isa{
	name: "AVX2", width: 32, vector: build.YMM,
	move: func(ops ...operand.Op) { build.VMOVDQU(ops[0], ops[1]) },
	xor:  build.VPXOR,
	or:   build.VPOR,
	test: func(v operand.Op) { build.VPTEST(v, v) },
}

var avx512 = isa{
	name: "AVX512", width: 64, vector: build.ZMM,
	move: build.VMOVDQU64,
	xor:  func(x, y, out operand.Op) { build.VPXORQ(x, y, out) },
	or:   func(x, y, out operand.Op) { build.VPORQ(x, y, out) },
	test: func(v operand.Op) {
		set := build.K()
		build.VPTESTMB(v, v, set)
		build.KORTESTQ(set, set)
	},
}

func main() {
	build.ConstraintExpr("!purego")
	for _, set := range []isa{avx2, avx512} {
		merge(set)
		mergeMany(set)
	}
	count()
	weigh()
	prefetch()
	build.Generate()
}

func base(param string) reg.Register { return build.Load(build.Param(param).Base(), build.GP64()) }

func length(param string) reg.Register { return build.Load(build.Param(param).Len(), build.GP64()) }

func zero() reg.GPVirtual {
	r := build.GP64()
	build.XORQ(r, r)
	return r
}

// eachLine emits a loop over size bytes. The body gets a function that
// addresses the current line of a buffer.
func eachLine(label string, size reg.Register, body func(at func(reg.Register) operand.Mem)) {
	offset := zero()
	build.Label(label)
	body(func(b reg.Register) operand.Mem { return operand.Mem{Base: b, Index: offset, Scale: 1} })
	build.ADDQ(operand.U8(line), offset)
	build.CMPQ(offset, size)
	build.JB(operand.LabelRef(label))
}

func merge(set isa) {
	build.TEXT("merge"+set.name, build.NOSPLIT, "func(dst, src []byte) bool")
	dst, src, size := base("dst"), base("src"), length("dst")
	changed := set.vector()
	set.xor(changed, changed, changed)
	eachLine("line", size, func(at func(reg.Register) operand.Mem) {
		for i := 0; i < line; i += set.width {
			old, merged := set.vector(), set.vector()
			set.move(at(dst).Offset(i), old)
			build.VPMAXUB(at(src).Offset(i), old, merged)
			set.move(merged, at(dst).Offset(i))
			set.xor(merged, old, old)
			set.or(old, changed, changed)
		}
	})
	grew := build.GP8()
	set.test(changed)
	build.SETNE(grew)
	build.Store(grew, build.ReturnIndex(0))
	build.VZEROUPPER()
	build.RET()
}

func mergeMany(set isa) {
	build.TEXT("mergeMany"+set.name, build.NOSPLIT, "func(dst, counters []byte, which []uint32, n, ahead int)")
	dst, size := base("dst"), length("dst")
	counters, which, last := base("counters"), base("which"), length("which")
	n := build.Load(build.Param("n"), build.GP64())
	ahead := build.Load(build.Param("ahead"), build.GP64())
	build.DECQ(last)
	counter := func(entry reg.Register) reg.Register {
		p := build.GP64()
		build.MOVL(operand.Mem{Base: which, Index: entry, Scale: 4}, p.As32())
		build.IMULQ(size, p)
		build.ADDQ(counters, p)
		return p
	}

	// eachCounter emits the loop over which[:n]. The body gets the counter to
	// merge and the one to prefetch.
	eachCounter := func(label string, body func(src, next reg.Register)) {
		i, later := zero(), build.GP64()
		build.Label(label)
		build.LEAQ(operand.Mem{Base: i, Index: ahead, Scale: 1}, later)
		build.CMPQ(later, last)
		build.CMOVQGT(last, later)
		body(counter(i), counter(later))
		build.INCQ(i)
		build.CMPQ(i, n)
		build.JB(operand.LabelRef(label))
	}

	build.CMPQ(size, operand.U32(held))
	build.JEQ(operand.LabelRef("hold"))
	eachCounter("counter", func(src, next reg.Register) {
		eachLine("line", size, func(at func(reg.Register) operand.Mem) {
			build.PREFETCHT0(at(next))
			for i := 0; i < line; i += set.width {
				v := set.vector()
				set.move(at(dst).Offset(i), v)
				build.VPMAXUB(at(src).Offset(i), v, v)
				set.move(v, at(dst).Offset(i))
			}
		})
	})
	build.VZEROUPPER()
	build.RET()

	build.Label("hold")
	union := make([]reg.VecVirtual, held/set.width)
	for i := range union {
		union[i] = set.vector()
		set.move(operand.Mem{Base: dst, Disp: i * set.width}, union[i])
	}
	eachCounter("held", func(src, next reg.Register) {
		for i := 0; i < held; i += line {
			build.PREFETCHT0(operand.Mem{Base: next, Disp: i})
		}
		for i, v := range union {
			build.VPMAXUB(operand.Mem{Base: src, Disp: i * set.width}, v, v)
		}
	})
	for i, v := range union {
		set.move(v, operand.Mem{Base: dst, Disp: i * set.width})
	}
	build.VZEROUPPER()
	build.RET()
}

func prefetch() {
	build.TEXT("prefetch", build.NOSPLIT, "func(regs []byte)")
	regs := base("regs")
	eachLine("line", length("regs"), func(at func(reg.Register) operand.Mem) { build.PREFETCHT0(at(regs)) })
	build.RET()
}
