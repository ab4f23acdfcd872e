package kernel

// Float is the floating cell types. They are always summed as float64.
type Float interface{ float32 | float64 }

// Sums is the number of some cells, their sum, and the sum of their squares.
type Sums struct {
	Count        int64
	Sum, Squares float64
}

// Sum counts and adds v, in several interleaved lanes. That is accurate for the
// thousand or so terms that callers give at a time; they compensate across calls.
func Sum[T Float](v []T, skipNaN bool) Sums {
	m, n := vectorSum(v, skipNaN)
	return m.plus(squares(v[n:], 0, skipNaN))
}

// Squares is Sum of the cells less shift, and of the squares of those.
func Squares[T Float](v []T, shift float64, skipNaN bool) Sums {
	m, n := vectorSquares(v, shift, skipNaN)
	return m.plus(squares(v[n:], shift, skipNaN))
}

func (m Sums) plus(o Sums) Sums { return Sums{m.Count + o.Count, m.Sum + o.Sum, m.Squares + o.Squares} }

func squares[T Float](v []T, shift float64, skipNaN bool) (m Sums) {
	for _, x := range v {
		if d := float64(x) - shift; !skipNaN || !IsNaN(x) {
			m = Sums{m.Count + 1, m.Sum + d, m.Squares + float64(d*d)} // the conversion forbids fusing
		}
	}
	return m
}

// TwoSum adds x to a sum, and what the addition rounded away to its carry.
func TwoSum(sum, carry, x float64) (_, _ float64) {
	next := sum + x
	added := next - sum
	return next, carry + ((sum - (next - added)) + (x - added))
}

// SumEach counts v[i] in result i*step, and adds it there by TwoSum.
func SumEach[T Float](v []T, step int, skipNaN bool, counts []int64, sums, carries []float64) {
	n := 0
	if step == 1 {
		n = vectorSumEach(v, skipNaN, counts, sums, carries)
	}
	sumEach(v[n:], step, skipNaN, counts[n:], sums[n:], carries[n:])
}

func sumEach[T Float](v []T, step int, skipNaN bool, counts []int64, sums, carries []float64) {
	for i, x := range v {
		if at := i * step; !skipNaN || !IsNaN(x) {
			counts[at]++
			sums[at], carries[at] = TwoSum(sums[at], carries[at], float64(x))
		}
	}
}

// Rows is how many rows SumRows takes.
const Rows = 4

// SumRows is SumEach for the results of all the counts, from each of Rows rows that begin
// stride cells apart in v. It adds those up first, which as float64 loses next to nothing,
// and so touches each result once.
func SumRows(v []float32, stride int, skipNaN bool, counts []int64, sums, carries []float64) {
	n := vectorSumRows(v[:(Rows-1)*stride+len(counts)], stride, skipNaN, counts, sums, carries)
	sumRows(v[n:], stride, skipNaN, counts[n:], sums[n:], carries[n:])
}

func sumRows(v []float32, stride int, skipNaN bool, counts []int64, sums, carries []float64) {
	for i := range counts {
		var sum float64
		for row := range Rows {
			if x := v[row*stride+i]; !skipNaN || !IsNaN(x) {
				sum += float64(x)
				counts[i]++
			}
		}
		sums[i], carries[i] = TwoSum(sums[i], carries[i], sum)
	}
}

// SquaresEach counts v[i] in result i*step, and adds there its distance from that
// result's shift, and the square of that. A result's first cell becomes its shift.
func SquaresEach[T Float](v []T, step int, skipNaN bool, counts []int64, sums, squares, shifts []float64) {
	n := 0
	if step == 1 {
		n = vectorSquaresEach(v, skipNaN, counts, sums, squares, shifts)
	}
	squaresEach(v[n:], step, skipNaN, counts[n:], sums[n:], squares[n:], shifts[n:])
}

func squaresEach[T Float](v []T, step int, skipNaN bool, counts []int64, sums, squares, shifts []float64) {
	for i, x := range v {
		at := i * step
		if counts[at] == 0 {
			shifts[at] = float64(x)
		}
		if d := float64(x) - shifts[at]; !skipNaN || !IsNaN(x) {
			counts[at]++
			sums[at] += d
			squares[at] += float64(d * d)
		}
	}
}
