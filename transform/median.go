package transform

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// scheduleMedian sizes tiles so that their whole input can be gathered and sorted.
func (p *Plan) scheduleMedian(s *schedule, o Options) {
	perCell := p.gatherBytes(p.everySide()) + 8
	window := min(layout.Whole(p.reducer.window).Cells(), o.Memory/perCell)
	s.cellBytes = 16 + perCell*window
	s.fit(o, true)
	s.order = p.everySide()
	s.scan = &schedule{origin: make([]int64, len(p.chunks)), tile: slices.Clone(p.chunks), order: s.order, limit: max(s.limit*window, 1)}
	p.followFirst(s.scan, nil)
}

// median computes tiles of medians.
type median struct {
	*worker
	reducer *reducer
	values  []float64
	results []float64
}

func newMedian(p *Plan, s *schedule) *median {
	return &median{worker: newWorker(p.sides, p.program, s.scan), reducer: p.reducer}
}

func (m *median) tile(ctx context.Context, tile layout.Box) (_ []byte, err error) {
	r := m.reducer
	m.results = filled(m.results, int(tile.Cells()), nan)
	switch in := r.hull(tile); {
	case in.Cells() > m.schedule.limit: // then the tile is one cell
		m.results[0], err = m.byCounting(ctx, r.inputs(tile))
	case in.Cells() > 0:
		err = m.load(ctx, in, func(layout.Box) error {
			i := 0
			for cell := range tile.Slabs(1) {
				m.values = m.values[:0]
				for _, box := range r.inputs(cell) {
					m.values = slices.Grow(m.values, int(box.Cells()))
					m.each(box, func(v []float64) { m.values = append(m.values, v...) })
				}
				if m.err != nil {
					break
				}
				if kept := slices.DeleteFunc(m.values, math.IsNaN); len(kept) > 0 && (len(kept) == len(m.values) || r.skipNaN) {
					m.results[i] = middle(kept)
				}
				i++
			}
			return m.err
		})
	}
	return kernel.Bytes(m.results), err
}

// each gives the cells of a loaded box, in batches.
func (m *median) each(box layout.Box, use func([]float64)) {
	m.open(box)
	for rest := box.Cells(); rest > 0 && m.err == nil; {
		n := m.next(rest)
		use(kernel.Cast[float64](m.batch(m.program.outputs[0], n)))
		rest -= int64(n)
	}
}

// scan is each for boxes of any size, which it loads.
func (m *median) scan(ctx context.Context, boxes []layout.Box, use func([]float64)) error {
	for tile := range m.schedule.tiles(boxes...) {
		err := m.load(ctx, tile, func(layout.Box) error { m.each(tile, use); return m.err })
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// middle returns the median of v, which it reorders. Pivots are random, so that
// no input makes it quadratic.
func middle(v []float64) float64 {
	k := len(v) / 2
	lo, hi := 0, len(v)
	for hi-lo > 8 {
		pivot := v[lo+rand.IntN(hi-lo)]
		i, j := lo, hi-1
		for i <= j {
			for v[i] < pivot {
				i++
			}
			for v[j] > pivot {
				j--
			}
			if i <= j {
				v[i], v[j] = v[j], v[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case k <= j:
			hi = j + 1
		case k >= i:
			lo = i
		default:
			lo, hi = k, k
		}
	}
	slices.Sort(v[lo:hi])
	if len(v)%2 == 1 {
		return v[k]
	}
	return (slices.Max(v[:k]) + v[k]) / 2
}

// digitBits is how much of the answer one pass of byCounting finds.
const digitBits = 13

// byCounting finds the median of a window that does not fit in memory. It reads
// the window up to five times. Each pass counts the next digit of the values that
// begin as the two middle ones are known to, and so learns that digit of both.
func (m *median) byCounting(ctx context.Context, in []layout.Box) (float64, error) {
	var (
		prefixes [2]uint64
		ranks    [2]int64
		counts   [2][1 << digitBits]int64
	)
	for unknown := uint(64); unknown > 0; {
		shift := unknown - min(digitBits, unknown)
		digits := uint64(1)<<(unknown-shift) - 1
		var cells, nans int64
		clear(counts[:])
		err := m.scan(ctx, in, func(v []float64) {
			cells += int64(len(v))
			for _, x := range v {
				if math.IsNaN(x) {
					nans++
					continue
				}
				key := sortable(x)
				for i, prefix := range prefixes {
					if key>>unknown == prefix {
						counts[i][key>>shift&digits]++
					}
				}
			}
		})
		if err != nil {
			return 0, err
		}
		if n := cells - nans; n == 0 || nans > 0 && !m.reducer.skipNaN {
			return nan, nil
		} else if unknown == 64 {
			ranks = [2]int64{(n - 1) / 2, n / 2}
		}
		for i := range prefixes {
			digit := 0
			for ; ranks[i] >= counts[i][digit]; digit++ {
				ranks[i] -= counts[i][digit]
			}
			prefixes[i] = prefixes[i]<<(unknown-shift) | uint64(digit)
		}
		unknown = shift
	}
	low, high := fromSortable(prefixes[0]), fromSortable(prefixes[1])
	if low == high {
		return low, nil
	}
	return (low + high) / 2, nil
}

// sortable maps floats to integers in the same order.
func sortable(x float64) uint64 {
	bits := math.Float64bits(x)
	return bits ^ (uint64(int64(bits)>>63) | 1<<63)
}

func fromSortable(key uint64) float64 {
	return math.Float64frombits(key ^ (uint64(int64(^key)>>63) | 1<<63))
}
