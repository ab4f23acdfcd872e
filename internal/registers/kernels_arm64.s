//go:build !purego

#include "textflag.h"

// RAISE_LINE sets V4..V7 to the greater of themselves and V0..V3.
#define RAISE_LINE \
	VUMAX V0.B16, V4.B16, V4.B16 \
	VUMAX V1.B16, V5.B16, V5.B16 \
	VUMAX V2.B16, V6.B16, V6.B16 \
	VUMAX V3.B16, V7.B16, V7.B16

// func mergeNEON(dst, src []byte) bool
TEXT ·mergeNEON(SB), NOSPLIT, $0-49
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD src_base+24(FP), R2
	VEOR V16.B16, V16.B16, V16.B16 // the bits that changed

line:
	VLD1   (R0), [V0.B16, V1.B16, V2.B16, V3.B16]
	VLD1.P 64(R2), [V4.B16, V5.B16, V6.B16, V7.B16]
	RAISE_LINE
	VST1.P [V4.B16, V5.B16, V6.B16, V7.B16], 64(R0)
	VEOR   V4.B16, V0.B16, V0.B16
	VEOR   V5.B16, V1.B16, V1.B16
	VEOR   V6.B16, V2.B16, V2.B16
	VEOR   V7.B16, V3.B16, V3.B16
	VORR   V1.B16, V0.B16, V0.B16
	VORR   V3.B16, V2.B16, V2.B16
	VORR   V2.B16, V0.B16, V0.B16
	VORR   V0.B16, V16.B16, V16.B16
	SUBS   $64, R1
	BNE    line

	VMOV V16.D[0], R0
	VMOV V16.D[1], R1
	ORR  R1, R0
	CMP  $0, R0
	CSET NE, R0
	MOVB R0, ret+48(FP)
	RET

// func mergeManyNEON(dst, counters []byte, which []uint32, n, ahead int)
TEXT ·mergeManyNEON(SB), NOSPLIT, $0-88
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD counters_base+24(FP), R2
	MOVD which_base+48(FP), R3
	MOVD which_len+56(FP), R4
	MOVD n+72(FP), R5
	MOVD ahead+80(FP), R6
	SUB  $1, R4 // the last entry that may be read
	MOVD ZR, R7

counter:
	MOVWU (R3)(R7<<2), R8
	MADD  R1, R2, R8, R8 // the counter to merge
	ADD   R6, R7, R9
	CMP   R4, R9
	CSEL  GT, R4, R9, R9
	MOVWU (R3)(R9<<2), R9
	MADD  R1, R2, R9, R9 // the counter to prefetch
	MOVD  R0, R10
	MOVD  R1, R11

line:
	PRFM   (R9), PLDL1KEEP
	ADD    $64, R9
	VLD1   (R10), [V0.B16, V1.B16, V2.B16, V3.B16]
	VLD1.P 64(R8), [V4.B16, V5.B16, V6.B16, V7.B16]
	RAISE_LINE
	VST1.P [V4.B16, V5.B16, V6.B16, V7.B16], 64(R10)
	SUBS   $64, R11
	BNE    line

	ADD $1, R7
	CMP R5, R7
	BLT counter
	RET

// TALLY adds one to each lane of sum where regs holds the value in V16.
#define TALLY(regs, sum) \
	VCMEQ V16.B16, regs.B16, regs.B16 \
	VSUB  regs.B16, sum.B16, sum.B16

// Registers crowd into a dozen or so values, so this makes one pass for each
// value from the least, until every register has been counted.
//
// func countNEON(regs []byte) (counts [64]uint32)
TEXT ·countNEON(SB), NOSPLIT, $0-280
	MOVD regs_base+0(FP), R0
	MOVD regs_len+8(FP), R1
	MOVD $counts+24(FP), R2
	MOVD R2, R3
	MOVD $16, R4

clear:
	STP.P (ZR, ZR), 16(R3)
	SUBS  $1, R4
	BNE   clear

	VMOVI $255, V16.B16
	MOVD  R0, R3
	MOVD  R1, R4

least:
	VLD1.P 64(R3), [V0.B16, V1.B16, V2.B16, V3.B16]
	VUMIN  V1.B16, V0.B16, V0.B16
	VUMIN  V3.B16, V2.B16, V2.B16
	VUMIN  V2.B16, V0.B16, V0.B16
	VUMIN  V0.B16, V16.B16, V16.B16
	SUBS   $64, R4
	BNE    least

	VEXT  $8, V16.B16, V16.B16, V0.B16
	VUMIN V0.B16, V16.B16, V16.B16
	VEXT  $4, V16.B16, V16.B16, V0.B16
	VUMIN V0.B16, V16.B16, V16.B16
	VEXT  $2, V16.B16, V16.B16, V0.B16
	VUMIN V0.B16, V16.B16, V16.B16
	VEXT  $1, V16.B16, V16.B16, V0.B16
	VUMIN V0.B16, V16.B16, V16.B16
	VMOV  V16.B[0], R5 // the value being counted
	MOVD  R1, R6       // registers not yet counted

value:
	CMP  $64, R5
	BGE  done
	VDUP R5, V16.B16
	VEOR V4.B16, V4.B16, V4.B16
	VEOR V5.B16, V5.B16, V5.B16
	MOVD R0, R3
	MOVD R1, R4

line:
	VLD1.P 64(R3), [V0.B16, V1.B16, V2.B16, V3.B16]
	TALLY(V0, V4)
	TALLY(V1, V5)
	TALLY(V2, V4)
	TALLY(V3, V5)
	SUBS   $64, R4
	BNE    line

	VUADDLV V4.B16, V4
	VUADDLV V5.B16, V5
	VMOV    V4.H[0], R7
	VMOV    V5.H[0], R8
	ADD     R8, R7
	MOVW    R7, (R2)(R5<<2)
	ADD     $1, R5
	SUBS    R7, R6
	BNE     value

done:
	RET

// func prefetch(regs []byte)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVD regs_base+0(FP), R0
	MOVD regs_len+8(FP), R1

line:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	RET
