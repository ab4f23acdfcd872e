package kernel

import "math"

// Half returns the bits of the float16 nearest to x. It rounds once, to even.
func Half(x float64) uint16 {
	bits := math.Float64bits(x)
	sign := uint16(bits>>48) & 0x8000
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		return sign | 0x7e00
	case x >= 65520: // halfway from the greatest float16 to the next power of two
		return sign | 0x7c00
	case x < 0x1p-14:
		return sign | uint16(math.RoundToEven(x*0x1p24))
	}
	const dropped, rebias = 52 - 10, (1023 - 15) << 10
	bits = math.Float64bits(x)
	bits += 1<<(dropped-1) - 1 + bits>>dropped&1
	return sign | uint16(bits>>dropped-rebias)
}

func unhalf(half uint16) float32 {
	sign, rest := uint32(half&0x8000)<<16, uint32(half&0x7fff)
	switch {
	case rest >= 0x7c00:
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	case rest < 0x400:
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	}
	return math.Float32frombits(sign | (rest<<13 + (127-15)<<23))
}

// ToHalf converts cells to float16.
func ToHalf[From Number](dst, src []byte) {
	to := Cast[uint16](dst)
	for i, x := range Cast[From](src) {
		to[i] = Half(float64(x))
	}
}

// FromHalf converts float16 cells.
func FromHalf[To Number](dst, src []byte) {
	to := Cast[To](dst)
	for i, half := range Cast[uint16](src) {
		to[i] = To(unhalf(half))
	}
}

// HalfToBool is ToBool for float16 cells.
func HalfToBool(dst, src []byte) {
	for i, half := range Cast[uint16](src) {
		dst[i] = bit(half<<1 != 0)
	}
}

// ToBool sets dst[i] to 1 where cell i is not zero, and else to 0.
func ToBool[From Number](dst, src []byte) {
	for i, x := range Cast[From](src) {
		dst[i] = bit(x != 0)
	}
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}
