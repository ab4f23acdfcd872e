package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

var edges = []float64{0, math.Copysign(0, -1), 1, -1, math.Inf(1), math.Inf(-1), math.NaN(),
	math.MaxFloat64, 5e-324, 0x1p500, 0x1p501, 0x1p-400, 0x1p-401, 1e-160, 1e160}

// sample gives random bits and, for floats, every pair of edges between its two results.
func sample[T Number](n int) (a, b []T) {
	a, b = make([]T, n), make([]T, n)
	random := rand.NewChaCha8([32]byte{})
	_, _ = random.Read(Bytes(a))
	_, _ = random.Read(Bytes(b))
	for i := 0; IsFloat[T]() && i < min(n, len(edges)*len(edges)); i++ {
		a[i], b[i] = T(edges[i%len(edges)]), T(edges[i/len(edges)])
	}
	return a, b
}

func mustEqual[T Number](t *testing.T, what any, got, want []T) {
	t.Helper()
	for i := range want {
		if string(Bytes(got[i:i+1])) != string(Bytes(want[i:i+1])) && (!IsNaN(got[i]) || !IsNaN(want[i])) {
			t.Fatalf("%v of %d %T: cell %d is %v, want %v", what, len(want), want[i], i, got[i], want[i])
		}
	}
}

func checkTwins[T Number](t *testing.T) {
	for _, n := range []int{0, 1, 7, 8, 63, 64, 65, 1001} {
		a, b := sample[T](n)
		got, want := make([]T, n), make([]T, n)
		for op := range numOps {
			if IsFloat[T]() || op != Divide && op != Hypot && op != Sqrt {
				Binary[T](op)(Bytes(got), Bytes(a), Bytes(b))
				plainBinary[T](op)(want, a, b)
				mustEqual(t, op, got, want)
			}
		}
		checkConvert[float64](t, a)
		checkConvert[float32](t, a)
		checkConvert[int64](t, a)
		chosen, plain := make([]byte, n), make([]byte, n)
		for r := range LessEqual + 1 {
			Compare[T](r)(chosen, Bytes(a), Bytes(b))
			compare(r, plain, a, b)
			mustEqual(t, r, chosen, plain)
		}
		Where(Size[T]())(Bytes(got), chosen, Bytes(a), Bytes(b))
		plainWhere(Size[T]())(Bytes(want), chosen, Bytes(a), Bytes(b))
		mustEqual(t, "where", got, want)
	}
}

func checkConvert[To, From Number](t *testing.T, a []From) {
	got, want := make([]To, len(a)), make([]To, len(a))
	Convert[To, From]()(Bytes(got), Bytes(a))
	convert(want, a)
	mustEqual(t, "convert", got, want)
}

func TestVectorsEqualTheirTwins(t *testing.T) {
	for _, check := range []func(*testing.T){
		checkTwins[int8], checkTwins[int16], checkTwins[int32], checkTwins[int64], checkTwins[uint8],
		checkTwins[uint16], checkTwins[uint32], checkTwins[uint64], checkTwins[float32], checkTwins[float64],
	} {
		check(t)
	}
}

func checkSums[T Float](t *testing.T, skipNaN bool) {
	var v []T // whole numbers, which any order sums alike
	for n := range 100 {
		flat := func(m Sums) []float64 { return []float64{float64(m.Count), m.Sum, m.Squares} }
		mustEqual(t, "sum", flat(Sum(v, skipNaN))[:2], flat(squares(v, 0, skipNaN))[:2])
		mustEqual(t, "squares", flat(Squares(v, 7, skipNaN)), flat(squares(v, 7, skipNaN)))
		if v = append(v, T(n)); n%9 == 0 && n > 40 {
			v[n] = T(math.NaN())
		}
	}
	const n = 301
	var counts [2][n]int64
	var columns [2][5][n]float64
	a, b := sample[T](n)
	for _, v := range [][]T{a, b, a} {
		got, want := &columns[0], &columns[1]
		SquaresEach(v, 1, skipNaN, counts[0][:], got[2][:], got[3][:], got[4][:])
		squaresEach(v, 1, skipNaN, counts[1][:], want[2][:], want[3][:], want[4][:])
		SumEach(v, 1, skipNaN, counts[0][:], got[0][:], got[1][:])
		sumEach(v, 1, skipNaN, counts[1][:], want[0][:], want[1][:])
		mustEqual(t, "counts", counts[0][:], counts[1][:])
		for column := range want {
			mustEqual(t, column, got[column][:], want[column][:])
		}
	}
}

func TestSumsEqualTheirTwins(t *testing.T) {
	for _, skipNaN := range []bool{false, true} {
		checkSums[float32](t, skipNaN)
		checkSums[float64](t, skipNaN)
		const n = 70
		var counts [2][n]int64
		var sums, carries [2][n]float64
		a, b := sample[float32](Rows * 100)
		for _, v := range [][]float32{b[5:], a} {
			SumRows(v, 100, skipNaN, counts[0][:], sums[0][:], carries[0][:])
			sumRows(v, 100, skipNaN, counts[1][:], sums[1][:], carries[1][:])
			mustEqual(t, "counts of rows", counts[0][:], counts[1][:])
			mustEqual(t, "sums of rows", sums[0][:], sums[1][:])
			mustEqual(t, "carries of rows", carries[0][:], carries[1][:])
		}
	}
}

func TestHypotIsCloseAtEveryMagnitude(t *testing.T) {
	a, b := sample[float64](4000)
	for i := 2000; i < len(a); i++ {
		b[i] = a[i] * 0.7
	}
	got := make([]float64, len(a))
	Binary[float64](Hypot)(Bytes(got), Bytes(a), Bytes(b))
	for i, x := range got {
		want := math.Hypot(a[i], b[i])
		if ulps := int64(math.Float64bits(x) - math.Float64bits(want)); max(ulps, -ulps) > 2 && (!IsNaN(x) || !IsNaN(want)) {
			t.Errorf("hypot(%v, %v) = %v, want %v", a[i], b[i], x, want)
		}
	}
}

func exact[To, From Number](x From) bool { return ConvertExact(make([]To, 1), []From{x}) == 1 }

func TestConvertExact(t *testing.T) {
	for i, ok := range []bool{
		exact[int8](int64(-128)), !exact[int8](int64(128)), !exact[uint64](int8(-1)), !exact[int64](uint64(1 << 63)),
		exact[float32](0.5), !exact[float32](0.1), exact[float32](math.NaN()), exact[float32](math.Inf(-1)), !exact[float32](1e300),
		exact[int64](-0x1p63), !exact[int64](0x1p63), exact[uint64](0x1p63), !exact[uint64](0x1p64), !exact[int32](math.NaN()),
		!exact[uint8](1.5), !exact[float64](int64(math.MaxInt64)), !exact[float64](uint64(math.MaxUint64)), exact[float64](int64(1 << 53)),
	} {
		if !ok {
			t.Errorf("case %d is wrong", i)
		}
	}
}
