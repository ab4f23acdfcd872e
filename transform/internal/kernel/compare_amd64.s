//go:build !purego

#include "textflag.h"

// Packing works within each half of a register. This order undoes that.
DATA unpack<>+0(SB)/8, $0x0703060205010400
GLOBL unpack<>(SB), RODATA|NOPTR, $8

// MASKS32 and MASKS64 compare the eight cells from cell i on, and leave a 32-bit
// mask for each in Y.
#define MASKS32(relation, i, Y) \
	VMOVUPS (4*i)(SI), Y \
	VCMPPS  $relation, (4*i)(DX), Y, Y

#define MASKS64(relation, i, Y) \
	VMOVUPD (8*i)(SI), Y                    \
	VMOVUPD (8*i+32)(SI), Y4                \
	VCMPPD  $relation, (8*i)(DX), Y, Y      \
	VCMPPD  $relation, (8*i+32)(DX), Y4, Y4 \
	VSHUFPS $0x88, Y4, Y, Y                 \
	VPERMPD $0xd8, Y, Y

// COMPARE is the body of func(dst, a, b []byte). The length of dst is a positive
// multiple of 32.
#define COMPARE(MASKS, relation, size) \
	MOVQ       dst_base+0(FP), DI \
	MOVQ       dst_len+8(FP), CX  \
	MOVQ       a_base+24(FP), SI  \
	MOVQ       b_base+48(FP), DX  \
	VPMOVZXBD  unpack<>(SB), Y5   \
loop:                             \
	PREFETCHT0 512(SI)            \
	PREFETCHT0 576(SI)            \
	MASKS(relation, 0, Y0)        \
	MASKS(relation, 8, Y1)        \
	MASKS(relation, 16, Y2)       \
	MASKS(relation, 24, Y3)       \
	VPACKSSDW  Y1, Y0, Y0         \
	VPACKSSDW  Y3, Y2, Y2         \
	VPACKSSWB  Y2, Y0, Y0         \
	VPERMD     Y0, Y5, Y0         \
	VPABSB     Y0, Y0             \
	VMOVDQU    Y0, (DI)           \
	ADDQ       $(32*size), SI     \
	ADDQ       $(32*size), DX     \
	ADDQ       $32, DI            \
	SUBQ       $32, CX            \
	JNZ        loop               \
	VZEROUPPER                    \
	RET

// WHERE is the body of func(dst, choice, a, b []byte). The length of dst is a
// positive multiple of 32. Each choice is shifted into the sign of its lane.
#define WHERE(EXTEND, SHIFT, sign, BLEND, cells) \
	MOVQ    dst_base+0(FP), DI     \
	MOVQ    dst_len+8(FP), CX      \
	MOVQ    choice_base+24(FP), BX \
	MOVQ    a_base+48(FP), SI      \
	MOVQ    b_base+72(FP), DX      \
	XORQ    AX, AX                 \
loop:                              \
	EXTEND  (BX), Y0               \
	SHIFT   $sign, Y0, Y0          \
	VMOVDQU (DX)(AX*1), Y1         \
	BLEND   Y0, (SI)(AX*1), Y1, Y1 \
	VMOVDQU Y1, (DI)(AX*1)         \
	ADDQ    $cells, BX             \
	ADDQ    $32, AX                \
	CMPQ    AX, CX                 \
	JB      loop                   \
	VZEROUPPER                     \
	RET

TEXT ·equalF32(SB), NOSPLIT, $0-72
	COMPARE(MASKS32, 0, 4)

TEXT ·notEqualF32(SB), NOSPLIT, $0-72
	COMPARE(MASKS32, 4, 4)

TEXT ·lessF32(SB), NOSPLIT, $0-72
	COMPARE(MASKS32, 1, 4)

TEXT ·lessEqualF32(SB), NOSPLIT, $0-72
	COMPARE(MASKS32, 2, 4)

TEXT ·equalF64(SB), NOSPLIT, $0-72
	COMPARE(MASKS64, 0, 8)

TEXT ·notEqualF64(SB), NOSPLIT, $0-72
	COMPARE(MASKS64, 4, 8)

TEXT ·lessF64(SB), NOSPLIT, $0-72
	COMPARE(MASKS64, 1, 8)

TEXT ·lessEqualF64(SB), NOSPLIT, $0-72
	COMPARE(MASKS64, 2, 8)

TEXT ·where32(SB), NOSPLIT, $0-96
	WHERE(VPMOVZXBD, VPSLLD, 31, VBLENDVPS, 8)

TEXT ·where64(SB), NOSPLIT, $0-96
	WHERE(VPMOVZXBQ, VPSLLQ, 63, VBLENDVPD, 4)
