//go:build !purego

#include "textflag.h"

// The fence is in the same routine as the flushes, because it orders only those
// of its own core, and a goroutine may move between calls.
#define FLUSH_LINES(FLUSH) \
	ADDQ AX, CX  \
loop:            \
	FLUSH (AX)   \
	ADDQ $64, AX \
	CMPQ AX, CX  \
	JB   loop    \
	SFENCE

// func clwb(p *byte, n int)
TEXT ·clwb(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX
	FLUSH_LINES(CLWB)
	RET

// func clflushopt(p *byte, n int)
TEXT ·clflushopt(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX
	FLUSH_LINES(CLFLUSHOPT)
	RET

// func clflush(p *byte, n int)
TEXT ·clflush(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ n+8(FP), CX
	FLUSH_LINES(CLFLUSH)
	RET

// func extendedFeatures() uint32
TEXT ·extendedFeatures(SB), NOSPLIT, $0-4
	MOVL $0, ret+0(FP)
	XORL AX, AX
	CPUID
	CMPL AX, $7
	JB   done
	MOVL $7, AX
	XORL CX, CX
	CPUID
	MOVL BX, ret+0(FP)

done:
	RET
