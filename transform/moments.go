package transform

import (
	"math"
	"slices"

	"github.com/flightd/flightd/transform/internal/kernel"
)

// sums keeps a count, a sum, and what the sum has rounded away.
type sums[T kernel.Float] struct {
	*reducer
	columns
}

func (s *sums[T]) reset(n int) { s.clear(n, 3) }

func (s *sums[T]) fold(at int, cells []byte) {
	m := kernel.Sum(kernel.Cast[T](cells), s.skipNaN)
	sum, carry := &s.floats(1)[at], &s.floats(2)[at]
	s.counts()[at] += m.Count
	*sum, *carry = kernel.TwoSum(*sum, *carry, m.Sum)
}

func (s *sums[T]) spread(at, step int, cells []byte) {
	kernel.SumEach(kernel.Cast[T](cells), step, s.skipNaN, s.counts()[at:], s.floats(1)[at:], s.floats(2)[at:])
}

// spreadRows spreads kernel.Rows rows of n cells of float32, which begin stride bytes apart.
func (s *sums[T]) spreadRows(at int, data []byte, stride, n int) {
	kernel.SumRows(kernel.Cast[float32](data), stride/4, s.skipNaN, s.counts()[at:at+n], s.floats(1)[at:], s.floats(2)[at:])
}

func (s *sums[T]) merge(at int, other columns, from, n int) {
	counts, sums, carries := s.counts()[at:], s.floats(1)[at:], s.floats(2)[at:]
	theirSums, theirCarries := other.floats(1)[from:], other.floats(2)[from:]
	for i, count := range other.counts()[from : from+n] {
		counts[i] += count
		sums[i], carries[i] = kernel.TwoSum(sums[i], carries[i]+theirCarries[i], theirSums[i])
	}
}

func (s *sums[T]) finish() []byte {
	if s.stat == Count {
		return s.bytes(0)
	}
	sums, carries := s.floats(1), s.floats(2)
	for i, n := range s.counts() {
		if !math.IsNaN(carries[i]) { // which it is past an infinity
			sums[i] += carries[i]
		}
		if s.stat == Mean {
			sums[i] /= float64(n)
		}
	}
	return s.bytes(1)
}

// moments keeps a count, a shift that is near the cells, and the sums of their
// distances from it and of the squares of those. Unlike sums of the cells' own squares,
// these do not cancel when the mean is large.
type moments[T kernel.Float] struct {
	*reducer
	columns
}

const sumsColumn, squaresColumn, shiftsColumn = 1, 2, 3

type moment struct {
	kernel.Sums
	shift float64
}

func (c columns) moment(i int) moment {
	word := func(k int) float64 { return math.Float64frombits(c.words[k*c.n+i]) }
	return moment{kernel.Sums{Count: int64(c.words[i]), Sum: word(sumsColumn), Squares: word(squaresColumn)}, word(shiftsColumn)}
}

func (c columns) setMoment(i int, m moment) {
	c.words[i], c.words[sumsColumn*c.n+i] = uint64(m.Count), math.Float64bits(m.Sum)
	c.words[squaresColumn*c.n+i], c.words[shiftsColumn*c.n+i] = math.Float64bits(m.Squares), math.Float64bits(m.shift)
}

// about returns the same cells' moment about another shift.
func (m moment) about(shift float64) moment {
	by, n := m.shift-shift, float64(m.Count)
	return moment{kernel.Sums{Count: m.Count, Sum: m.Sum + n*by, Squares: m.Squares + by*(2*m.Sum+n*by)}, shift}
}

// plus returns the moment of the cells of both, about their mean.
func (m moment) plus(o moment) moment {
	switch {
	case o.Count == 0:
		return m
	case m.Count == 0:
		m = moment{shift: o.shift}
	}
	n := m.Count + o.Count
	shift := m.shift + (m.Sum+o.Sum+float64(o.Count)*(o.shift-m.shift))/float64(n)
	if math.IsInf(m.Squares+o.Squares, 1) { // which must not become NaN
		shift = m.shift
	}
	m, o = m.about(shift), o.about(shift)
	return moment{kernel.Sums{Count: n, Sum: m.Sum + o.Sum, Squares: m.Squares + o.Squares}, shift}
}

func (s *moments[T]) reset(n int) { s.clear(n, 4) }

func (s *moments[T]) fold(at int, cells []byte) {
	v, m := kernel.Cast[T](cells), s.moment(at)
	shift := m.shift
	if m.Count == 0 {
		shift = float64(v[max(slices.IndexFunc(v, func(x T) bool { return !kernel.IsNaN(x) }), 0)])
	}
	s.setMoment(at, m.plus(moment{kernel.Squares(v, shift, s.skipNaN), shift}))
}

func (s *moments[T]) spread(at, step int, cells []byte) {
	kernel.SquaresEach(kernel.Cast[T](cells), step, s.skipNaN,
		s.counts()[at:], s.floats(sumsColumn)[at:], s.floats(squaresColumn)[at:], s.floats(shiftsColumn)[at:])
}

func (s *moments[T]) merge(at int, other columns, from, n int) {
	for i := range n {
		s.setMoment(at+i, s.moment(at+i).plus(other.moment(from+i)))
	}
}

func (s *moments[T]) finish() []byte {
	sums, results := s.floats(sumsColumn), s.floats(squaresColumn)
	for i, count := range s.counts() {
		n, squares := float64(count), results[i]
		if !math.IsInf(squares, 1) || math.IsInf(sums[i], 0) || math.IsNaN(sums[i]) {
			squares = max(squares-sums[i]*(sums[i]/n), 0)
		}
		if results[i] = squares / (n - s.ddof); n <= s.ddof {
			results[i] = nan
		}
		if s.stat == Std {
			results[i] = math.Sqrt(results[i])
		}
	}
	return s.bytes(squaresColumn)
}
