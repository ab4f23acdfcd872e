//go:build !purego

#include "textflag.h"

// Every function here takes the bytes of a positive multiple of 16 cells, for AVX2.
// LOAD gives four of them as float64.

#define ENTER \
	MOVQ         v_base+0(FP), SI \
	MOVQ         v_len+8(FP), CX  \
	VPBROADCASTQ kept+24(FP), Y15 \
	XORQ         AX, AX

// CELLS puts four cells in Y0, and in Y1 all ones for those that count.
#define CELLS(LOAD, offset) \
	LOAD   (offset)(SI), Y0 \
	VCMPPD $7, Y0, Y0, Y1   \
	VORPD  Y15, Y1, Y1

#define REPEAT(bytes) \
	ADDQ $(bytes), SI \
	SUBQ $(bytes), CX \
	JNZ  loop

#define ZERO(A, B, C, D) \
	VPXOR A, A, A \
	VPXOR B, B, B \
	VPXOR C, C, C \
	VPXOR D, D, D

// ACROSS leaves in X0 the sum of all the lanes of four registers.
#define ACROSS(ADD, A, B, C, D) \
	ADD          A, B, B       \
	ADD          C, D, D       \
	ADD          B, D, Y0      \
	VEXTRACTF128 $1, Y0, X1    \
	ADD          X1, X0, X0    \
	VPSHUFD      $0x4e, X0, X1 \
	ADD          X1, X0, X0

#define TERM(LOAD, offset, COUNT, SUM) \
	CELLS(LOAD, offset)     \
	VANDPD Y1, Y0, Y0       \
	VPSUBQ Y1, COUNT, COUNT \
	VADDPD Y0, SUM, SUM

#define TOTAL(LOAD, size) \
	ENTER                          \
	ZERO(Y2, Y3, Y4, Y5)           \
	ZERO(Y6, Y7, Y8, Y9)           \
loop:                              \
	PREFETCHT0 1024(SI)            \
	PREFETCHT0 (1024+8*size)(SI)   \
	TERM(LOAD, 0, Y2, Y6)          \
	TERM(LOAD, 4*size, Y3, Y7)     \
	TERM(LOAD, 8*size, Y4, Y8)     \
	TERM(LOAD, 12*size, Y5, Y9)    \
	REPEAT(16*size)                \
	ACROSS(VPADDQ, Y2, Y3, Y4, Y5) \
	VMOVQ X0, AX                   \
	ACROSS(VADDPD, Y6, Y7, Y8, Y9) \
	VZEROUPPER

#define SQUARE(LOAD, offset, COUNT, SUM, SQUARES) \
	CELLS(LOAD, offset)     \
	VSUBPD Y14, Y0, Y0      \
	VANDPD Y1, Y0, Y0       \
	VPSUBQ Y1, COUNT, COUNT \
	VADDPD Y0, SUM, SUM     \
	VMULPD Y0, Y0, Y0       \
	VADDPD Y0, SQUARES, SQUARES

#define MOMENTS(LOAD, size) \
	ENTER                              \
	ZERO(Y2, Y3, Y4, Y5)               \
	ZERO(Y6, Y7, Y8, Y9)               \
	ZERO(Y10, Y11, Y12, Y13)           \
loop:                                  \
	PREFETCHT0 1024(SI)                \
	PREFETCHT0 (1024+8*size)(SI)       \
	SQUARE(LOAD, 0, Y2, Y6, Y10)       \
	SQUARE(LOAD, 4*size, Y3, Y7, Y11)  \
	SQUARE(LOAD, 8*size, Y4, Y8, Y12)  \
	SQUARE(LOAD, 12*size, Y5, Y9, Y13) \
	REPEAT(16*size)                    \
	ACROSS(VPADDQ, Y2, Y3, Y4, Y5)     \
	VMOVQ X0, AX                       \
	ACROSS(VADDPD, Y6, Y7, Y8, Y9)     \
	VMOVQ X0, BX                       \
	ACROSS(VADDPD, Y10, Y11, Y12, Y13) \
	VZEROUPPER

// EACH gives cells to four results at a time, whose columns are at R8 and on.
#define EACH(UPDATE, LOAD, size) \
	ENTER                     \
	VPXOR Y14, Y14, Y14       \
loop:                         \
	PREFETCHT0 1024(SI)       \
	CELLS(LOAD, 0)            \
	UPDATE(0)                 \
	CELLS(LOAD, 4*size)       \
	UPDATE(32)                \
	ADDQ $64, AX              \
	REPEAT(8*size)            \
	VZEROUPPER                \
	RET

// TWO_SUM adds Y0 to four sums, and what that rounds away to their carries.
#define TWO_SUM(at) \
	VMOVUPD at(R9)(AX*1), Y2      \
	VADDPD  Y0, Y2, Y3            \
	VMOVUPD Y3, at(R9)(AX*1)      \
	VSUBPD  Y2, Y3, Y4            \
	VSUBPD  Y4, Y3, Y3            \
	VSUBPD  Y3, Y2, Y2            \
	VSUBPD  Y4, Y0, Y0            \
	VADDPD  Y0, Y2, Y2            \
	VADDPD  at(R10)(AX*1), Y2, Y2 \
	VMOVUPD Y2, at(R10)(AX*1)

#define COMPENSATED(at) \
	VANDPD  Y1, Y0, Y0       \
	VMOVDQU at(R8)(AX*1), Y2 \
	VPSUBQ  Y1, Y2, Y2       \
	VMOVDQU Y2, at(R8)(AX*1) \
	TWO_SUM(at)

// ROW leaves eight cells of float32 in Y0 and Y1, and all ones in Y2 for those that count.
#define ROW(cells) \
	VMOVUPS      cells, Y0      \
	VCMPPS       $7, Y0, Y0, Y2 \
	VORPS        Y15, Y2, Y2    \
	VANDPS       Y2, Y0, Y0     \
	VEXTRACTF128 $1, Y0, X1     \
	VCVTPS2PD    X0, Y0         \
	VCVTPS2PD    X1, Y1

#define ADD_ROW(cells) \
	ROW(cells)        \
	VPADDD Y2, Y6, Y6 \
	VADDPD Y0, Y7, Y7 \
	VADDPD Y1, Y8, Y8

// ADD_FOUR gives four results their sums, and their counts, which are negated.
#define ADD_FOUR(at, SUMS, COUNTS) \
	VPMOVSXDQ COUNTS, Y1       \
	VMOVDQU   at(R8)(AX*1), Y2 \
	VPSUBQ    Y1, Y2, Y2       \
	VMOVDQU   Y2, at(R8)(AX*1) \
	VMOVAPD   SUMS, Y0         \
	TWO_SUM(at)

#define COLUMNS(from, low, high) \
	ROW(from(SI))           \
	VMOVDQA Y2, Y6          \
	VMOVAPD Y0, Y7          \
	VMOVAPD Y1, Y8          \
	ADD_ROW(from(SI)(BX*1)) \
	ADD_ROW(from(SI)(BX*2)) \
	ADD_ROW(from(SI)(DX*1)) \
	VEXTRACTI128 $1, Y6, X9 \
	ADD_FOUR(low, Y7, X6)   \
	ADD_FOUR(high, Y8, X9)

#define SUM_EACH(LOAD, size) \
	MOVQ counts+32(FP), R8   \
	MOVQ sums+40(FP), R9     \
	MOVQ carries+48(FP), R10 \
	EACH(COMPENSATED, LOAD, size)

#define SHIFTED(at) \
	VMOVDQU   at(R8)(AX*1), Y2      \
	VPCMPEQQ  Y14, Y2, Y3           \
	VPSUBQ    Y1, Y2, Y2            \
	VMOVDQU   Y2, at(R8)(AX*1)      \
	VMOVUPD   at(R11)(AX*1), Y2     \
	VBLENDVPD Y3, Y0, Y2, Y2        \
	VMOVUPD   Y2, at(R11)(AX*1)     \
	VSUBPD    Y2, Y0, Y0            \
	VANDPD    Y1, Y0, Y0            \
	VADDPD    at(R9)(AX*1), Y0, Y2  \
	VMOVUPD   Y2, at(R9)(AX*1)      \
	VMULPD    Y0, Y0, Y0            \
	VADDPD    at(R10)(AX*1), Y0, Y0 \
	VMOVUPD   Y0, at(R10)(AX*1)

#define SQUARES_EACH(LOAD, size) \
	MOVQ counts+32(FP), R8   \
	MOVQ sums+40(FP), R9     \
	MOVQ squares+48(FP), R10 \
	MOVQ shifts+56(FP), R11  \
	EACH(SHIFTED, LOAD, size)

TEXT ·sumF32(SB), NOSPLIT, $0-48
	TOTAL(VCVTPS2PD, 4)
	MOVQ  AX, count+32(FP)
	MOVSD X0, sum+40(FP)
	RET

TEXT ·sumF64(SB), NOSPLIT, $0-48
	TOTAL(VMOVUPD, 8)
	MOVQ  AX, count+32(FP)
	MOVSD X0, sum+40(FP)
	RET

TEXT ·squaresF32(SB), NOSPLIT, $0-64
	VBROADCASTSD shift+32(FP), Y14
	MOMENTS(VCVTPS2PD, 4)
	MOVQ         AX, count+40(FP)
	MOVQ         BX, sum+48(FP)
	MOVSD        X0, squares+56(FP)
	RET

TEXT ·squaresF64(SB), NOSPLIT, $0-64
	VBROADCASTSD shift+32(FP), Y14
	MOMENTS(VMOVUPD, 8)
	MOVQ         AX, count+40(FP)
	MOVQ         BX, sum+48(FP)
	MOVSD        X0, squares+56(FP)
	RET

TEXT ·sumEachF32(SB), NOSPLIT, $0-56
	SUM_EACH(VCVTPS2PD, 4)

TEXT ·sumEachF64(SB), NOSPLIT, $0-56
	SUM_EACH(VMOVUPD, 8)

TEXT ·squaresEachF32(SB), NOSPLIT, $0-64
	SQUARES_EACH(VCVTPS2PD, 4)

TEXT ·squaresEachF64(SB), NOSPLIT, $0-64
	SQUARES_EACH(VMOVUPD, 8)

TEXT ·sumRowsF32(SB), NOSPLIT, $0-64
	ENTER
	MOVQ counts+32(FP), R8
	MOVQ sums+40(FP), R9
	MOVQ carries+48(FP), R10
	MOVQ stride+56(FP), BX
	LEAQ (BX)(BX*2), DX

loop:
	PREFETCHT0 512(SI)
	PREFETCHT0 512(SI)(BX*1)
	PREFETCHT0 512(SI)(BX*2)
	PREFETCHT0 512(SI)(DX*1)
	COLUMNS(0, 0, 32)
	COLUMNS(32, 64, 96)
	ADDQ       $128, AX
	REPEAT(64)
	VZEROUPPER
	RET
