//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

func vectorBinary[T Number](op Op) func(dst, a, b []byte) {
	if !cpu.X86.HasAVX2 {
		return nil
	}
	type table [numOps]func(dst, a, b []byte)
	var loops table
	switch any(T(0)).(type) {
	case int8:
		loops = table{Add: add8, Subtract: sub8, Minimum: minI8, Maximum: maxI8}
	case uint8:
		loops = table{Add: add8, Subtract: sub8, Minimum: minU8, Maximum: maxU8}
	case int16:
		loops = table{Add: add16, Subtract: sub16, Multiply: mul16, Minimum: minI16, Maximum: maxI16}
	case uint16:
		loops = table{Add: add16, Subtract: sub16, Multiply: mul16, Minimum: minU16, Maximum: maxU16}
	case int32:
		loops = table{Add: add32, Subtract: sub32, Multiply: mul32, Minimum: minI32, Maximum: maxI32}
	case uint32:
		loops = table{Add: add32, Subtract: sub32, Multiply: mul32, Minimum: minU32, Maximum: maxU32}
	case int64:
		loops = table{Add: add64, Subtract: sub64}
	case uint64:
		loops = table{Add: add64, Subtract: sub64}
	case float32:
		loops = table{Add: addF32, Subtract: subF32, Multiply: mulF32, Divide: divF32, Minimum: minF32, Maximum: maxF32, Sqrt: sqrtF32}
	case float64:
		loops = table{Add: addF64, Subtract: subF64, Multiply: mulF64, Divide: divF64, Minimum: minF64, Maximum: maxF64, Sqrt: sqrtF64, Hypot: hypotF64}
	}
	loops[And], loops[Or], loops[Xor] = andBits, orBits, xorBits
	return loops[op]
}

func vectorConvert[To, From Number]() func(dst, src []byte) {
	if !cpu.X86.HasAVX2 {
		return nil
	}
	var double, single, long func(dst, src []byte)
	switch any(From(0)).(type) {
	case int8:
		double = widenI8
	case uint8:
		double, single, long = widenU8, singleU8, extendU8
	case int16:
		double, single = widenI16, singleI16
	case uint16:
		double, single = widenU16, singleU16
	case int32:
		double = widenI32
	case float32:
		double = widenF32
	case float64:
		single = singleF64
	}
	switch any(To(0)).(type) {
	case float64:
		return double
	case float32:
		return single
	case int64, uint64:
		return long
	}
	return nil
}

func vectorCompare[T Number](r Relation) func(dst, a, b []byte) {
	switch {
	case !cpu.X86.HasAVX2 || !IsFloat[T]():
		return nil
	case Size[T]() == 4:
		return [...]func(dst, a, b []byte){equalF32, notEqualF32, lessF32, lessEqualF32}[r]
	}
	return [...]func(dst, a, b []byte){equalF64, notEqualF64, lessF64, lessEqualF64}[r]
}

func vectorWhere(size int) func(dst, choice, a, b []byte) {
	if !cpu.X86.HasAVX2 {
		return nil
	}
	return map[int]func(dst, choice, a, b []byte){4: where32, 8: where64}[size]
}

// kept is the mask that the loops of reductions let NaN through with.
func kept(skipNaN bool) int64 {
	if skipNaN {
		return 0
	}
	return -1
}

// vectors returns how many of n cells the loops of reductions take.
func vectors(n int) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	return n &^ 15
}

func vectorSum[T Float](v []T, skipNaN bool) (m Sums, done int) {
	switch done = vectors(len(v)); {
	case done == 0:
	case Size[T]() == 4:
		m.Count, m.Sum = sumF32(Bytes(v[:done]), kept(skipNaN))
	default:
		m.Count, m.Sum = sumF64(Bytes(v[:done]), kept(skipNaN))
	}
	return m, done
}

func vectorSquares[T Float](v []T, shift float64, skipNaN bool) (m Sums, done int) {
	switch done = vectors(len(v)); {
	case done == 0:
	case Size[T]() == 4:
		m.Count, m.Sum, m.Squares = squaresF32(Bytes(v[:done]), kept(skipNaN), shift)
	default:
		m.Count, m.Sum, m.Squares = squaresF64(Bytes(v[:done]), kept(skipNaN), shift)
	}
	return m, done
}

func vectorSumEach[T Float](v []T, skipNaN bool, counts []int64, sums, carries []float64) (done int) {
	switch done = vectors(len(v)); {
	case done == 0:
	case Size[T]() == 4:
		sumEachF32(Bytes(v[:done]), kept(skipNaN), &counts[:done][0], &sums[:done][0], &carries[:done][0])
	default:
		sumEachF64(Bytes(v[:done]), kept(skipNaN), &counts[:done][0], &sums[:done][0], &carries[:done][0])
	}
	return done
}

func vectorSumRows(v []float32, stride int, skipNaN bool, counts []int64, sums, carries []float64) (done int) {
	if done = vectors(len(counts)); done > 0 {
		sumRowsF32(Bytes(v[:done]), kept(skipNaN), &counts[0], &sums[:done][0], &carries[:done][0], 4*stride)
	}
	return done
}

func vectorSquaresEach[T Float](v []T, skipNaN bool, counts []int64, sums, squares, shifts []float64) (done int) {
	switch done = vectors(len(v)); {
	case done == 0:
	case Size[T]() == 4:
		squaresEachF32(Bytes(v[:done]), kept(skipNaN), &counts[:done][0], &sums[:done][0], &squares[:done][0], &shifts[:done][0])
	default:
		squaresEachF64(Bytes(v[:done]), kept(skipNaN), &counts[:done][0], &sums[:done][0], &squares[:done][0], &shifts[:done][0])
	}
	return done
}

// Prefetch starts to bring data into the cache.
//
//go:noescape
func Prefetch(data []byte)

func add8(dst, a, b []byte)
func sub8(dst, a, b []byte)
func minI8(dst, a, b []byte)
func maxI8(dst, a, b []byte)
func minU8(dst, a, b []byte)
func maxU8(dst, a, b []byte)
func add16(dst, a, b []byte)
func sub16(dst, a, b []byte)
func mul16(dst, a, b []byte)
func minI16(dst, a, b []byte)
func maxI16(dst, a, b []byte)
func minU16(dst, a, b []byte)
func maxU16(dst, a, b []byte)
func add32(dst, a, b []byte)
func sub32(dst, a, b []byte)
func mul32(dst, a, b []byte)
func minI32(dst, a, b []byte)
func maxI32(dst, a, b []byte)
func minU32(dst, a, b []byte)
func maxU32(dst, a, b []byte)
func add64(dst, a, b []byte)
func sub64(dst, a, b []byte)
func addF32(dst, a, b []byte)
func subF32(dst, a, b []byte)
func mulF32(dst, a, b []byte)
func divF32(dst, a, b []byte)
func minF32(dst, a, b []byte)
func maxF32(dst, a, b []byte)
func addF64(dst, a, b []byte)
func subF64(dst, a, b []byte)
func mulF64(dst, a, b []byte)
func divF64(dst, a, b []byte)
func minF64(dst, a, b []byte)
func maxF64(dst, a, b []byte)
func hypotF64(dst, a, b []byte)
func sqrtF32(dst, a, b []byte)
func sqrtF64(dst, a, b []byte)
func andBits(dst, a, b []byte)
func orBits(dst, a, b []byte)
func xorBits(dst, a, b []byte)

func widenI8(dst, src []byte)
func widenU8(dst, src []byte)
func widenI16(dst, src []byte)
func widenU16(dst, src []byte)
func widenI32(dst, src []byte)
func widenF32(dst, src []byte)
func singleU8(dst, src []byte)
func singleI16(dst, src []byte)
func singleU16(dst, src []byte)
func singleF64(dst, src []byte)
func extendU8(dst, src []byte)

func equalF32(dst, a, b []byte)
func notEqualF32(dst, a, b []byte)
func lessF32(dst, a, b []byte)
func lessEqualF32(dst, a, b []byte)
func equalF64(dst, a, b []byte)
func notEqualF64(dst, a, b []byte)
func lessF64(dst, a, b []byte)
func lessEqualF64(dst, a, b []byte)
func where32(dst, choice, a, b []byte)
func where64(dst, choice, a, b []byte)

func sumF32(v []byte, kept int64) (count int64, sum float64)
func squaresF32(v []byte, kept int64, shift float64) (count int64, sum, squares float64)
func sumEachF32(v []byte, kept int64, counts *int64, sums, carries *float64)
func squaresEachF32(v []byte, kept int64, counts *int64, sums, squares, shifts *float64)
func sumF64(v []byte, kept int64) (count int64, sum float64)
func squaresF64(v []byte, kept int64, shift float64) (count int64, sum, squares float64)
func sumEachF64(v []byte, kept int64, counts *int64, sums, carries *float64)
func squaresEachF64(v []byte, kept int64, counts *int64, sums, squares, shifts *float64)
func sumRowsF32(v []byte, kept int64, counts *int64, sums, carries *float64, stride int)
