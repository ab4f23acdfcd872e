package transform

import (
	"math"
	"slices"

	"github.com/flightd/flightd/transform/internal/kernel"
)

// accumulator holds one running statistic, other than Median, for each cell of a
// tile. It takes batches of the statistic's working type.
type accumulator interface {
	// reset starts again with n results.
	reset(n int)
	// fold adds all cells to one result.
	fold(at int, cells []byte)
	// spread adds cell i to result at+i*step.
	spread(at, step int, cells []byte)
	// state returns what the results have come to so far.
	state() columns
	// merge adds to n results those of another accumulator's state.
	merge(at int, other columns, from, n int)
	// finish returns the results in the statistic's finished type, and spoils the state.
	finish() []byte
}

func (r *reducer) newAccumulator() accumulator {
	working := r.stat.working(r.from)
	switch spreads := r.stat == Var || r.stat == Std; {
	case working == Int64:
		return newCombining[int64](r, math.MinInt64, math.MaxInt64)
	case working == Uint64:
		return newCombining[uint64](r, 0, math.MaxUint64)
	case r.stat == Min || r.stat == Max:
		return newCombining(r, math.Inf(-1), math.Inf(1))
	case spreads && working == Float32:
		return &moments[float32]{reducer: r}
	case spreads:
		return &moments[float64]{reducer: r}
	case working == Float32:
		return &sums[float32]{reducer: r}
	}
	return &sums[float64]{reducer: r}
}

// columns is a few 64-bit words for each of n results. The first is its count of cells.
type columns struct {
	n     int
	words []uint64
}

func (c *columns) clear(n, width int) {
	c.n, c.words = n, slices.Grow(c.words[:0], n*width)[:n*width]
	clear(c.words)
}

func (c columns) state() columns         { return c }
func (c columns) bytes(k int) []byte     { return kernel.Bytes(c.words[k*c.n : (k+1)*c.n]) }
func (c columns) counts() []int64        { return kernel.Cast[int64](c.bytes(0)) }
func (c columns) floats(k int) []float64 { return kernel.Cast[float64](c.bytes(k)) }

func filled[T any](s []T, n int, x T) []T {
	s = slices.Grow(s[:0], n)[:n]
	for i := range s {
		s[i] = x
	}
	return s
}

// combining applies one function again and again: for extremes, truths and sums of integers.
type combining[T int64 | uint64 | float64] struct {
	*reducer
	columns
	op       kernel.Op
	identity T // the cell that changes no result
	combine  func(dst, a, b []byte)
	count    func(dst, a, b []byte)
	scratch  [2][batchCells]T
}

var ones = kernel.Bytes(filled(nil, batchCells, int64(1)))

func newCombining[T int64 | uint64 | float64](r *reducer, least, greatest T) *combining[T] {
	c := &combining[T]{reducer: r, op: kernel.Add, count: kernel.Binary[int64](kernel.Add)}
	switch r.stat {
	case Min, All:
		c.op, c.identity = kernel.Minimum, greatest
	case Max, Any:
		c.op, c.identity = kernel.Maximum, least
	}
	c.combine = kernel.Binary[T](c.op)
	return c
}

func (c *combining[T]) values() []T { return kernel.Cast[T](c.bytes(1)) }

func (c *combining[T]) reset(n int) {
	c.clear(n, 2)
	filled(c.values(), n, c.identity)
}

// admit puts the identity in the place of the cells to skip, and takes them off the counts.
func (c *combining[T]) admit(at, step int, cells []byte) []T {
	v := kernel.Cast[T](cells)
	if c.missing == nil && (!c.skipNaN || !kernel.IsFloat[T]()) {
		return v
	}
	clean, counts, missing := c.scratch[0][:len(v)], c.counts()[at:], kernel.Cast[T](c.missing)
	for i, x := range v {
		if kernel.IsNaN(x) || !kernel.IsFloat[T]() && x == missing[0] {
			x = c.identity
			counts[i*step]--
		}
		clean[i] = x
	}
	return clean
}

func (c *combining[T]) fold(at int, cells []byte) {
	v := c.admit(at, 0, cells)
	c.counts()[at] += int64(len(v))
	// Combining the two halves, again and again, keeps the vector units busy.
	for len(v) >= 32 {
		half := c.scratch[1][:len(v)/2]
		c.add(at, 0, v[2*len(half):])
		c.combine(kernel.Bytes(half), kernel.Bytes(v), kernel.Bytes(v[len(half):]))
		v = half
	}
	c.add(at, 0, v)
}

func (c *combining[T]) spread(at, step int, cells []byte) {
	v, counts := c.admit(at, step, cells), c.counts()[at:]
	c.add(at, step, v)
	if step == 1 {
		c.count(kernel.Bytes(counts[:len(v)]), kernel.Bytes(counts), ones)
		return
	}
	for i := range v {
		counts[i*step]++
	}
}

func (c *combining[T]) add(at, step int, v []T) {
	values := c.values()[at:]
	switch {
	case step == 1:
		results := kernel.Bytes(values[:len(v)])
		c.combine(results, results, kernel.Bytes(v))
	case c.op == kernel.Minimum:
		for i, x := range v {
			values[i*step] = min(values[i*step], x)
		}
	case c.op == kernel.Maximum:
		for i, x := range v {
			values[i*step] = max(values[i*step], x)
		}
	default:
		for i, x := range v {
			values[i*step] += x
		}
	}
}

func (c *combining[T]) merge(at int, other columns, from, n int) {
	counts := kernel.Bytes(c.counts()[at : at+n])
	c.count(counts, counts, kernel.Bytes(other.counts()[from:]))
	c.add(at, 1, kernel.Cast[T](other.bytes(1))[from:from+n])
}

func (c *combining[T]) finish() []byte {
	values := c.values()
	for i, n := range c.counts() {
		switch {
		case n > 0 || c.stat != Min && c.stat != Max:
		case kernel.IsFloat[T]():
			values[i] = T(nan)
		case c.missing != nil:
			values[i] = kernel.Cast[T](c.missing)[0]
		}
	}
	return c.bytes(1)
}
