//go:build !purego

#include "textflag.h"

// Every function here is func(dst, src []byte), for AVX2, and converts a positive
// multiple of 8 cells.

#define ENTER \
	MOVQ dst_base+0(FP), DI  \
	MOVQ dst_len+8(FP), CX   \
	MOVQ src_base+24(FP), SI \
loop:                        \
	PREFETCHT0 512(SI)

#define REPEAT(read, written) \
	ADDQ $(read), SI    \
	ADDQ $(written), DI \
	SUBQ $(written), CX \
	JNZ  loop           \
	VZEROUPPER          \
	RET

// WIDEN converts to float64. LOAD puts four cells, of the given bytes in all, in
// 32-bit lanes.
#define WIDEN(LOAD, CONVERT, bytes) \
	ENTER                 \
	LOAD    (SI), X0      \
	LOAD    bytes(SI), X1 \
	CONVERT X0, Y0        \
	CONVERT X1, Y1        \
	VMOVUPD Y0, (DI)      \
	VMOVUPD Y1, 32(DI)    \
	REPEAT(2*bytes, 64)

// SINGLE converts small integers to float32.
#define SINGLE(LOAD, bytes) \
	ENTER              \
	LOAD      (SI), Y0 \
	VCVTDQ2PS Y0, Y0   \
	VMOVUPS   Y0, (DI) \
	REPEAT(bytes, 32)

TEXT ·widenI8(SB), NOSPLIT, $0-48
	WIDEN(VPMOVSXBD, VCVTDQ2PD, 4)

TEXT ·widenU8(SB), NOSPLIT, $0-48
	WIDEN(VPMOVZXBD, VCVTDQ2PD, 4)

TEXT ·widenI16(SB), NOSPLIT, $0-48
	WIDEN(VPMOVSXWD, VCVTDQ2PD, 8)

TEXT ·widenU16(SB), NOSPLIT, $0-48
	WIDEN(VPMOVZXWD, VCVTDQ2PD, 8)

TEXT ·widenI32(SB), NOSPLIT, $0-48
	WIDEN(VMOVDQU, VCVTDQ2PD, 16)

TEXT ·widenF32(SB), NOSPLIT, $0-48
	WIDEN(VMOVDQU, VCVTPS2PD, 16)

TEXT ·singleU8(SB), NOSPLIT, $0-48
	SINGLE(VPMOVZXBD, 8)

TEXT ·singleI16(SB), NOSPLIT, $0-48
	SINGLE(VPMOVSXWD, 16)

TEXT ·singleU16(SB), NOSPLIT, $0-48
	SINGLE(VPMOVZXWD, 16)

TEXT ·singleF64(SB), NOSPLIT, $0-48
	ENTER
	VCVTPD2PSY (SI), X0
	VCVTPD2PSY 32(SI), X1
	VMOVUPS    X0, (DI)
	VMOVUPS    X1, 16(DI)
	REPEAT(64, 32)

TEXT ·extendU8(SB), NOSPLIT, $0-48
	ENTER
	VPMOVZXBQ (SI), Y0
	VPMOVZXBQ 4(SI), Y1
	VMOVDQU   Y0, (DI)
	VMOVDQU   Y1, 32(DI)
	REPEAT(8, 64)
