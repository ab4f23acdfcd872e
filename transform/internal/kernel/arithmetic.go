package kernel

import "math"

// divMod is Python's divmod, but that integers divided by zero give zeros and
// floats what IEEE 754 says.
func divMod[T Number](x, y T) (quotient, rest T) {
	switch {
	case IsFloat[T]():
		return floatDivMod(x, y)
	case y == 0:
		return 0, 0
	}
	quotient = x / y
	if rest = x - quotient*y; rest != 0 && (rest < 0) != (y < 0) {
		return quotient - 1, rest + y
	}
	return quotient, rest
}

func floatDivMod[T Number](x, y T) (quotient, rest T) {
	if rest = T(math.Mod(float64(x), float64(y))); y == 0 {
		return x / y, rest
	}
	quotient = (x - rest) / y
	if rest == 0 {
		rest = T(math.Copysign(0, float64(y)))
	} else if (rest < 0) != (y < 0) {
		quotient, rest = quotient-1, rest+y
	}
	if quotient == 0 {
		return T(math.Copysign(0, float64(x/y))), rest
	}
	// The quotient is a whole number but for rounding.
	whole := T(math.Floor(float64(quotient)))
	if 2*(quotient-whole) > 1 {
		whole++
	}
	return whole, rest
}

func floorDivide[T Number](dst, a, b []T) {
	for i := range dst {
		dst[i], _ = divMod(a[i], b[i])
	}
}

func remainder[T Number](dst, a, b []T) {
	for i := range dst {
		_, dst[i] = divMod(a[i], b[i])
	}
}

func fmod[T Number](dst, a, b []T) {
	for i := range dst {
		switch x, y := a[i], b[i]; {
		case IsFloat[T]():
			dst[i] = T(math.Mod(float64(x), float64(y)))
		case y == 0:
			dst[i] = 0
		default:
			dst[i] = x - x/y*y
		}
	}
}

// power takes an integer exponent as unsigned.
func power[T Number](dst, a, b []T) {
	for i := range dst {
		if IsFloat[T]() {
			dst[i] = T(pow(float64(a[i]), float64(b[i])))
			continue
		}
		product := T(1)
		for x, n := a[i], uint64(b[i]); n > 0; x, n = x*x, n/2 {
			if n%2 == 1 {
				product *= x
			}
		}
		dst[i] = product
	}
}

// pow avoids math.Pow where its repeated squaring would lose many digits.
func pow(x, y float64) float64 {
	if x > 0.5 && x < 2 && x != 1 && math.Abs(y) > 64 {
		return math.Exp(y * math.Log(x))
	}
	return math.Pow(x, y)
}

func sqrt[T Number](dst, a, _ []T) {
	for i := range dst {
		dst[i] = T(math.Sqrt(float64(a[i])))
	}
}

// A negative count shifts every bit out.
func shiftLeft[T Number](dst, a, b []T) {
	for i := range dst {
		dst[i] = T(uint64(a[i]) << uint64(b[i]))
	}
}

func shiftRight[T Number](dst, a, b []T) {
	for i := range dst {
		if isSigned[T]() {
			dst[i] = T(int64(a[i]) >> uint64(b[i]))
		} else {
			dst[i] = T(uint64(a[i]) >> uint64(b[i]))
		}
	}
}

func and[T Number](dst, a, b []T) {
	to, x, y := Bytes(dst), Bytes(a), Bytes(b)
	for i := range to {
		to[i] = x[i] & y[i]
	}
}

func or[T Number](dst, a, b []T) {
	to, x, y := Bytes(dst), Bytes(a), Bytes(b)
	for i := range to {
		to[i] = x[i] | y[i]
	}
}

func xor[T Number](dst, a, b []T) {
	to, x, y := Bytes(dst), Bytes(a), Bytes(b)
	for i := range to {
		to[i] = x[i] ^ y[i]
	}
}

// Map returns the loop that applies f to each pair of cells, as float64.
func Map[T Number](f func(x, y float64) float64) func(dst, a, b []byte) {
	return func(dst, a, b []byte) {
		to := Cast[T](dst)
		x, y := Cast[T](a)[:len(to)], Cast[T](b)[:len(to)]
		for i := range to {
			to[i] = T(f(float64(x[i]), float64(y[i])))
		}
	}
}
