//go:build !amd64 || purego

package kernel

func vectorBinary[T Number](Op) func(dst, a, b []byte)        { return nil }
func vectorConvert[To, From Number]() func(dst, src []byte)   { return nil }
func vectorCompare[T Number](Relation) func(dst, a, b []byte) { return nil }
func vectorWhere(int) func(dst, choice, a, b []byte)          { return nil }

func vectorSum[T Float]([]T, bool) (m Sums, done int)              { return m, 0 }
func vectorSquares[T Float]([]T, float64, bool) (m Sums, done int) { return m, 0 }

func vectorSumEach[T Float](_ []T, _ bool, _ []int64, _, _ []float64) (done int)        { return 0 }
func vectorSumRows(_ []float32, _ int, _ bool, _ []int64, _, _ []float64) (done int)    { return 0 }
func vectorSquaresEach[T Float](_ []T, _ bool, _ []int64, _, _, _ []float64) (done int) { return 0 }

// Prefetch starts to bring data into the cache, where there is a way to.
func Prefetch([]byte) {}
