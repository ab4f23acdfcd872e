package kernel

// Relation is a comparison of two cells. NaN satisfies only NotEqual.
type Relation int

// The relations. The greater ones are these with their sides swapped.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessEqual
)

// Compare returns the loop that sets the byte dst[i] to 1 where a[i] and b[i] are
// related, and else to 0.
func Compare[T Number](r Relation) func(dst, a, b []byte) {
	vector := vectorCompare[T](r)
	return func(dst, a, b []byte) {
		n := 0
		if vector != nil && len(dst) >= 32 {
			n = len(dst) &^ 31
			vector(dst[:n], a[:n*Size[T]()], b[:n*Size[T]()])
		}
		compare(r, dst[n:], Cast[T](a)[n:], Cast[T](b)[n:])
	}
}

func compare[T Number](r Relation, dst []byte, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	switch r {
	case Equal:
		for i := range dst {
			dst[i] = bit(a[i] == b[i])
		}
	case NotEqual:
		for i := range dst {
			dst[i] = bit(a[i] != b[i])
		}
	case Less:
		for i := range dst {
			dst[i] = bit(a[i] < b[i])
		}
	case LessEqual:
		for i := range dst {
			dst[i] = bit(a[i] <= b[i])
		}
	}
}

// Where returns the loop that sets dst[i] to a[i] where the byte choice[i] is 1,
// and to b[i] where it is 0, for cells of the given size.
func Where(size int) func(dst, choice, a, b []byte) {
	twin, vector := plainWhere(size), vectorWhere(size)
	return func(dst, choice, a, b []byte) {
		n := 0
		if vector != nil && len(choice) >= 8 {
			n = len(choice) &^ 7
			vector(dst[:n*size], choice, a[:n*size], b[:n*size])
		}
		twin(dst[n*size:], choice[n:], a[n*size:], b[n*size:])
	}
}

func plainWhere(size int) func(dst, choice, a, b []byte) {
	return map[int]func(dst, choice, a, b []byte){1: where[uint8], 2: where[uint16], 4: where[uint32], 8: where[uint64]}[size]
}

func where[T Integer](dst, choice, a, b []byte) {
	to, x, y := Cast[T](dst)[:len(choice)], Cast[T](a)[:len(choice)], Cast[T](b)[:len(choice)]
	for i, c := range choice {
		to[i] = x[i]&-T(c) | y[i]&^-T(c)
	}
}
