package kernel

import "math"

// Op is a function of two cells.
type Op int

// The functions. Divide, Hypot and Sqrt are for floats only, and the shifts for
// integers. And, Or and Xor take the bits of any type.
const (
	Add Op = iota
	Subtract
	Multiply
	Divide
	Minimum
	Maximum
	Hypot
	FloorDivide
	Remainder // has the sign of the divisor
	Fmod      // has the sign of the dividend
	Power
	Sqrt // of a alone
	ShiftLeft
	ShiftRight
	And
	Or
	Xor
	numOps
)

// vectorBytes is what one turn of an assembly loop takes from each input.
const vectorBytes = 64

// Binary returns the loop that sets dst[i] to op(a[i], b[i]) for cells of type
// T. dst may be a or b.
func Binary[T Number](op Op) func(dst, a, b []byte) {
	twin, vector := plainBinary[T](op), vectorBinary[T](op)
	return func(dst, a, b []byte) {
		n := 0
		if vector != nil && len(dst) >= vectorBytes {
			n = len(dst) &^ (vectorBytes - 1)
			vector(dst[:n], a[:n], b[:n])
		}
		if n < len(dst) {
			twin(Cast[T](dst[n:]), Cast[T](a[n:len(dst)]), Cast[T](b[n:len(dst)]))
		}
	}
}

func plainBinary[T Number](op Op) func(dst, a, b []T) {
	return [numOps]func(dst, a, b []T){
		add[T], subtract[T], multiply[T], divide[T], minimum[T], maximum[T], hypot[T],
		floorDivide[T], remainder[T], fmod[T], power[T], sqrt[T], shiftLeft[T], shiftRight[T], and[T], or[T], xor[T],
	}[op]
}

func add[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

func subtract[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

func multiply[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

func divide[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// minimum and maximum propagate NaN, and give b when the two are equal. For
// zeros of either sign that is what NumPy does on x86, and Go's min does not.
func minimum[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i, x := range a {
		y := b[i]
		if x < y || IsNaN(x) {
			y = x
		}
		dst[i] = y
	}
}

func maximum[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i, x := range a {
		y := b[i]
		if x > y || IsNaN(x) {
			y = x
		}
		dst[i] = y
	}
}

// hypot scales by a power of two, which is exact, where a square would
// overflow or vanish. The conversions keep the compiler from fusing.
func hypot[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		x, y := math.Abs(float64(a[i])), math.Abs(float64(b[i]))
		down, up := 1.0, 1.0
		switch {
		case x > math.MaxFloat64 || y > math.MaxFloat64:
			x, y = math.Inf(1), 0 // even beside a NaN
		case x > 0x1p500 || y > 0x1p500:
			down, up = 0x1p-600, 0x1p600
		case x < 0x1p-400 && y < 0x1p-400:
			down, up = 0x1p600, 0x1p-600
		}
		x, y = x*down, y*down
		dst[i] = T(math.Sqrt(float64(x*x)+float64(y*y)) * up)
	}
}

// IsNaN is math.IsNaN for any cell type.
func IsNaN[T Number](x T) bool { return IsFloat[T]() && math.IsNaN(float64(x)) }
