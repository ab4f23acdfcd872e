package kernel

// Convert returns the loop that converts cells as Go and C do: integers wrap,
// and floats round to the nearest. dst and src must not overlap.
func Convert[To, From Number]() func(dst, src []byte) {
	vector := vectorConvert[To, From]()
	return func(dst, src []byte) {
		from := Cast[From](src)
		to := Cast[To](dst)[:len(from)]
		n := 0
		if vector != nil && len(from) >= 8 {
			n = len(from) &^ 7
			vector(Bytes(to[:n]), src)
		}
		convert(to[n:], from[n:])
	}
}

func convert[To, From Number](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = To(x)
	}
}

// ConvertExact converts cells until one would change its value, and returns how
// many it converted.
func ConvertExact[To, From Number](dst []To, src []From) int {
	dst = dst[:len(src)]
	for i, x := range src {
		y := To(x)
		same := inRange[To](x) && inRange[From](y) && From(y) == x && (x < 0) == (y < 0)
		if !same && (!IsNaN(x) || !IsNaN(y)) {
			return i
		}
		dst[i] = y
	}
	return len(src)
}

// inRange reports whether Go defines To(x): for a float that an integer type
// cannot hold, processors differ.
func inRange[To, From Number](x From) bool {
	if IsFloat[To]() || !IsFloat[From]() {
		return true
	}
	half := float64(uint64(1) << (8*Size[To]() - 1))
	if isSigned[To]() {
		return float64(x) >= -half && float64(x) < half
	}
	return x >= 0 && float64(x) < 2*half
}
