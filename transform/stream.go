package transform

import (
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

const (
	// batchCells is how many cells go through a whole formula together: few enough
	// that its intermediate values stay in the first-level cache.
	batchCells = 1024
	// shortRun is the length below which packing runs together costs less than
	// calling the kernels on each.
	shortRun = 48
)

// axis is one digit of an odometer that moves two byte offsets.
type axis struct{ n, at, from, to int }

// addAxis puts an axis outside those so far. It lengthens the last one instead
// where the two are contiguous, so that runs are as long as they can be.
func addAxis(axes []axis, a axis) []axis {
	if a.n == 1 {
		return axes
	}
	if len(axes) > 0 {
		if last := &axes[len(axes)-1]; a.from == last.from*last.n && a.to == last.to*last.n {
			last.n *= a.n
			return axes
		}
	}
	return append(axes, a)
}

// advance turns the odometer once. more is false when it is back at its start.
func advance(axes []axis, from, to int) (_, _ int, more bool) {
	for i := range axes {
		a := &axes[i]
		if a.at++; a.at < a.n {
			return from + a.from, to + a.to, true
		}
		a.at = 0
		from -= a.from * (a.n - 1)
		to -= a.to * (a.n - 1)
	}
	return from, to, false
}

// copyRun copies n cells of size bytes, the first of which is at src[from]. Strides
// are in bytes.
func copyRun(dst []byte, dstStride int, src []byte, from, srcStride, n, size int) {
	switch {
	case dstStride == size && srcStride == size:
		copy(dst[:n*size], src[from:from+n*size])
	case dstStride == size && srcStride == 0 && n > 16:
		repeat(dst[:n*size], src[from:from+size])
	case size == 8:
		copyStrided[uint64](dst, dstStride/8, src, from/8, srcStride/8, n)
	case size == 4:
		copyStrided[uint32](dst, dstStride/4, src, from/4, srcStride/4, n)
	case size == 2:
		copyStrided[uint16](dst, dstStride/2, src, from/2, srcStride/2, n)
	default:
		copyStrided[uint8](dst, dstStride, src, from, srcStride, n)
	}
}

func copyStrided[T Number](dst []byte, dstStep int, src []byte, first, srcStep, n int) {
	to, from := kernel.Cast[T](dst), kernel.Cast[T](src)
	for i := range n {
		to[i*dstStep] = from[first+i*srcStep]
	}
}

func repeat(dst, cell []byte) {
	for done := copy(dst, cell); done < len(dst); {
		done += copy(dst[done:], dst[:done])
	}
}

// batchBuffer has room for a batch of any type.
type batchBuffer [batchCells]uint64

func (b *batchBuffer) bytes() []byte { return kernel.Bytes(b[:]) }

// stream gives the input of the cells of a box in C order, in batches.
type stream struct {
	buffer buffer
	data   []byte
	size   int
	offset int    // of the current run
	axes   []axis // innermost first
}

// open starts on a box that lies inside a view.
func (s *stream) open(v *view, box layout.Box) {
	s.data, s.size, s.offset, s.axes = v.data, v.size, v.offset, s.axes[:0]
	for d := box.Rank() - 1; d >= 0; d-- {
		s.axes = addAxis(s.axes, axis{n: int(box.Shape[d]), from: v.strides[d]})
		s.offset += int(box.Start[d]-v.start[d]) * v.strides[d]
	}
	if len(s.axes) == 0 {
		s.axes = append(s.axes, axis{n: 1, from: s.size})
	}
}

// fit shortens a batch of n cells so that it needs no copy, if that pays.
func (s *stream) fit(n int) int {
	if run := &s.axes[0]; run.from == s.size && run.n >= shortRun {
		return min(n, run.n-run.at)
	}
	return n
}

// next returns n cells where they lie, or else copied to spare. They last until the
// next call.
func (s *stream) next(n int, spare *buffer) []byte {
	run := &s.axes[0]
	if run.from == s.size && run.n-run.at >= n {
		from := s.take(n)
		return s.data[from : from+n*s.size]
	}
	if len(*spare) < n*s.size {
		*spare = make([]byte, max(n, batchCells)*s.size)
	}
	cells := (*spare)[:n*s.size]
	for done := 0; done < n; {
		k := min(n-done, run.n-run.at)
		copyRun(cells[done*s.size:], s.size, s.data, s.take(k), run.from, k, s.size)
		done += k
	}
	return cells
}

// ahead returns the cells that come next, up to n, if they lie side by side.
func (s *stream) ahead(n int) []byte {
	run := &s.axes[0]
	if run.from != s.size {
		return nil
	}
	from := s.offset + run.at*s.size
	return s.data[from : from+min(n, run.n-run.at)*s.size]
}

// take returns the offset of the current cell, and moves n cells along the run.
func (s *stream) take(n int) int {
	run := &s.axes[0]
	from := s.offset + run.at*run.from
	if run.at += n; run.at == run.n {
		run.at = 0
		s.offset, _, _ = advance(s.axes[1:], s.offset, 0)
	}
	return from
}
