//go:build !purego

#include "textflag.h"

// Every function here is func(dst, a, b []byte), for AVX2. The length of dst is
// a positive multiple of 64.

#define ENTER \
	MOVQ dst_base+0(FP), DI \
	MOVQ dst_len+8(FP), CX  \
	MOVQ a_base+24(FP), SI  \
	MOVQ b_base+48(FP), DX  \
	XORQ AX, AX

// Inputs are mapped files, and the processor's own prefetcher stops at the end
// of each 4 KiB page.
#define LOAD \
	PREFETCHT0 512(SI)(AX*1)    \
	PREFETCHT0 512(DX)(AX*1)    \
	VMOVDQU    (SI)(AX*1), Y0   \
	VMOVDQU    32(SI)(AX*1), Y1

#define STORE_AND_REPEAT(label) \
	VMOVDQU Y0, (DI)(AX*1)   \
	VMOVDQU Y1, 32(DI)(AX*1) \
	ADDQ    $64, AX          \
	CMPQ    AX, CX           \
	JB      label            \
	VZEROUPPER               \
	RET

#define BINARY(OP) \
	ENTER                   \
loop:                       \
	LOAD                    \
	OP (DX)(AX*1), Y0, Y0   \
	OP 32(DX)(AX*1), Y1, Y1 \
	STORE_AND_REPEAT(loop)

// The instruction gives b if either is NaN, so a is put back where it is NaN.
#define EXTREME(OP, CMP, BLEND) \
	ENTER                      \
loop:                          \
	LOAD                       \
	OP    (DX)(AX*1), Y0, Y2   \
	OP    32(DX)(AX*1), Y1, Y3 \
	CMP   $3, Y0, Y0, Y4       \
	CMP   $3, Y1, Y1, Y5       \
	BLEND Y4, Y0, Y2, Y0       \
	BLEND Y5, Y1, Y3, Y1       \
	STORE_AND_REPEAT(loop)

TEXT ·add8(SB), NOSPLIT, $0-72
	BINARY(VPADDB)

TEXT ·sub8(SB), NOSPLIT, $0-72
	BINARY(VPSUBB)

TEXT ·minI8(SB), NOSPLIT, $0-72
	BINARY(VPMINSB)

TEXT ·maxI8(SB), NOSPLIT, $0-72
	BINARY(VPMAXSB)

TEXT ·minU8(SB), NOSPLIT, $0-72
	BINARY(VPMINUB)

TEXT ·maxU8(SB), NOSPLIT, $0-72
	BINARY(VPMAXUB)

TEXT ·add16(SB), NOSPLIT, $0-72
	BINARY(VPADDW)

TEXT ·sub16(SB), NOSPLIT, $0-72
	BINARY(VPSUBW)

TEXT ·mul16(SB), NOSPLIT, $0-72
	BINARY(VPMULLW)

TEXT ·minI16(SB), NOSPLIT, $0-72
	BINARY(VPMINSW)

TEXT ·maxI16(SB), NOSPLIT, $0-72
	BINARY(VPMAXSW)

TEXT ·minU16(SB), NOSPLIT, $0-72
	BINARY(VPMINUW)

TEXT ·maxU16(SB), NOSPLIT, $0-72
	BINARY(VPMAXUW)

TEXT ·add32(SB), NOSPLIT, $0-72
	BINARY(VPADDD)

TEXT ·sub32(SB), NOSPLIT, $0-72
	BINARY(VPSUBD)

TEXT ·mul32(SB), NOSPLIT, $0-72
	BINARY(VPMULLD)

TEXT ·minI32(SB), NOSPLIT, $0-72
	BINARY(VPMINSD)

TEXT ·maxI32(SB), NOSPLIT, $0-72
	BINARY(VPMAXSD)

TEXT ·minU32(SB), NOSPLIT, $0-72
	BINARY(VPMINUD)

TEXT ·maxU32(SB), NOSPLIT, $0-72
	BINARY(VPMAXUD)

TEXT ·add64(SB), NOSPLIT, $0-72
	BINARY(VPADDQ)

TEXT ·sub64(SB), NOSPLIT, $0-72
	BINARY(VPSUBQ)

TEXT ·addF32(SB), NOSPLIT, $0-72
	BINARY(VADDPS)

TEXT ·subF32(SB), NOSPLIT, $0-72
	BINARY(VSUBPS)

TEXT ·mulF32(SB), NOSPLIT, $0-72
	BINARY(VMULPS)

TEXT ·divF32(SB), NOSPLIT, $0-72
	BINARY(VDIVPS)

TEXT ·minF32(SB), NOSPLIT, $0-72
	EXTREME(VMINPS, VCMPPS, VBLENDVPS)

TEXT ·maxF32(SB), NOSPLIT, $0-72
	EXTREME(VMAXPS, VCMPPS, VBLENDVPS)

TEXT ·addF64(SB), NOSPLIT, $0-72
	BINARY(VADDPD)

TEXT ·subF64(SB), NOSPLIT, $0-72
	BINARY(VSUBPD)

TEXT ·mulF64(SB), NOSPLIT, $0-72
	BINARY(VMULPD)

TEXT ·divF64(SB), NOSPLIT, $0-72
	BINARY(VDIVPD)

TEXT ·minF64(SB), NOSPLIT, $0-72
	EXTREME(VMINPD, VCMPPD, VBLENDVPD)

TEXT ·maxF64(SB), NOSPLIT, $0-72
	EXTREME(VMAXPD, VCMPPD, VBLENDVPD)

TEXT ·andBits(SB), NOSPLIT, $0-72
	BINARY(VPAND)

TEXT ·orBits(SB), NOSPLIT, $0-72
	BINARY(VPOR)

TEXT ·xorBits(SB), NOSPLIT, $0-72
	BINARY(VPXOR)

#define ROOT(OP) \
	ENTER     \
loop:         \
	LOAD      \
	OP Y0, Y0 \
	OP Y1, Y1 \
	STORE_AND_REPEAT(loop)

TEXT ·sqrtF32(SB), NOSPLIT, $0-72
	ROOT(VSQRTPS)

TEXT ·sqrtF64(SB), NOSPLIT, $0-72
	ROOT(VSQRTPD)

#define SPLAT(bits, X, Y) \
	MOVQ         $bits, BX \
	VMOVQ        BX, X     \
	VPBROADCASTQ X, Y

// HYPOT sets A to hypot(A, B) by the steps of its Go twin. Y4 is the larger
// magnitude, Y5 the factor down, Y6 the factor up, and Y7 marks infinities.
#define HYPOT(A, B) \
	VANDPD    Y15, A, A       \
	VANDPD    B, Y15, Y2      \
	VMAXPD    Y2, A, Y4       \
	VCMPPD    $0, Y14, A, Y7  \
	VCMPPD    $0, Y14, Y2, Y3 \
	VORPD     Y3, Y7, Y7      \
	VCMPPD    $1, Y4, Y13, Y3 \
	VBLENDVPD Y3, Y10, Y9, Y5 \
	VBLENDVPD Y3, Y11, Y9, Y6 \
	VCMPPD    $1, Y12, Y4, Y3 \
	VBLENDVPD Y3, Y11, Y5, Y5 \
	VBLENDVPD Y3, Y10, Y6, Y6 \
	VMULPD    Y5, A, A        \
	VMULPD    Y5, Y2, Y2      \
	VMULPD    A, A, A         \
	VMULPD    Y2, Y2, Y2      \
	VADDPD    Y2, A, A        \
	VSQRTPD   A, A            \
	VMULPD    Y6, A, A        \
	VBLENDVPD Y7, Y14, A, A

TEXT ·hypotF64(SB), NOSPLIT, $0-72
	ENTER
	SPLAT(0x7fffffffffffffff, X15, Y15) // all but the sign
	SPLAT(0x7ff0000000000000, X14, Y14) // infinity
	SPLAT(0x5f30000000000000, X13, Y13) // 2^500
	SPLAT(0x26f0000000000000, X12, Y12) // 2^-400
	SPLAT(0x6570000000000000, X11, Y11) // 2^600
	SPLAT(0x1a70000000000000, X10, Y10) // 2^-600
	SPLAT(0x3ff0000000000000, X9, Y9)   // 1

loop:
	LOAD
	HYPOT(Y0, (DX)(AX*1))
	HYPOT(Y1, 32(DX)(AX*1))
	STORE_AND_REPEAT(loop)
