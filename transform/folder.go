package transform

import (
	"slices"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// folder is one goroutine's running results for a tile.
type folder struct {
	*worker
	reducer *reducer
	results []accumulator
	tile    layout.Box
	strides []int64 // of the tile
	column  batchBuffer
}

func newFolder(f *folding) *folder {
	w := &folder{worker: newWorker(f.plan.sides, f.program, f.scan), reducer: f.reducers[0]}
	for _, r := range f.reducers {
		w.results = append(w.results, r.newAccumulator())
	}
	return w
}

func (w *folder) reset(tile layout.Box) {
	w.tile, w.strides = tile, filled(w.strides, tile.Rank(), 1)
	for d := tile.Rank() - 1; d > 0; d-- {
		w.strides[d-1] = w.strides[d] * tile.Shape[d]
	}
	for _, r := range w.results {
		r.reset(int(tile.Cells()))
	}
}

// add takes the cells of a loaded box.
func (w *folder) add(box layout.Box) error {
	g := w.reducer.groups
	if g == nil {
		w.addSlabs(box, 0)
		return w.err
	}
	for rest := (span{box.Start[g.axis], box.End(g.axis)}); rest.start < rest.end && w.err == nil; {
		label, end := g.labels[rest.start], rest.start+1
		for end < rest.end && g.labels[end] == label {
			end++
		}
		w.addSlabs(along(box, g.axis, span{rest.start, end}), (label-w.tile.Start[g.axis])*w.strides[g.axis])
		rest.start = end
	}
	return w.err
}

// slabResults is how many results stay in the cache while cells stream past them.
const slabResults = 4096

// addSlabs cuts a box that would otherwise sweep over many results again and again.
func (w *folder) addSlabs(box layout.Box, base int64) {
	slab, room, cut, repeats := slices.Clone(box.Shape), int64(slabResults), false, false
	for d, n := range slices.Backward(box.Shape) {
		if w.reducer.window[d] > 1 {
			repeats = repeats || cut && n > 1
			continue
		}
		slab[d], cut = (n-1)/((n-1)/room+1)+1, cut || n > room
		room = max(room/n, 1)
	}
	if !repeats {
		w.addRows(box, base)
		return
	}
	for part := range box.Tiles(box.Start, slab) {
		w.addRows(part, base)
	}
}

// addRows adds a box to its results, which lie base further on for its group.
func (w *folder) addRows(part layout.Box, base int64) {
	w.open(part)
	window, strides := w.reducer.window, w.strides
	var at [layout.MaxRank]int64
	for d, n := range window {
		if at[d] = part.Start[d]; w.reducer.groups == nil || d != w.reducer.groups.axis {
			at[d] -= w.tile.Start[d] * n
		}
	}
	first := at

	// A row is the trailing axes, as many as can be seen as groups of width cells
	// that go to results a fixed step apart. The first group lacks phase cells.
	row, width, phase, step := int64(1), int64(1), int64(0), int64(0)
	outer := part.Rank()
trailing:
	for ; outer > 0; outer-- {
		d := outer - 1
		n, length := part.Shape[d], window[d]
		switch {
		case step == 0 && first[d]%length+n <= length: // inside one window
			width *= n
		case step == 0:
			width, phase, step = width*length, width*(first[d]%length), strides[d]
		case n > 1 && (length > 1 || phase > 0 || row%width > 0 || strides[d] != step*(row/width)):
			break trailing
		}
		row *= n
	}
	for w.err == nil {
		result := base
		for d, length := range window {
			result += at[d] / length * strides[d]
		}
		if d := outer - 1; width == 1 && step == 1 && d >= 0 &&
			min(window[d]-at[d]%window[d], first[d]+part.Shape[d]-at[d]) >= kernel.Rows && w.addAlike(int(row), int(result), d) {
			at[d] += kernel.Rows - 1
			w.checkCancelled()
		} else {
			w.addRow(row, width, phase, int(result), int(step))
		}
		d := outer - 1
		for ; d >= 0 && at[d] == first[d]+part.Shape[d]-1; d-- {
			at[d] = first[d]
		}
		if d < 0 {
			return
		}
		at[d]++
	}
}

// addAlike takes the next few rows together, which follow each other along axis d and go to
// the same results, if it can. That is the mean of float32 maps over time.
func (w *folder) addAlike(n, result, d int) bool {
	sum, ok := w.results[0].(*sums[float32])
	in := &w.inputs[0]
	if !ok || len(w.results) > 1 || len(w.inputs) > 1 || w.program.outputs[0].slot != 0 || len(in.stream.ahead(n)) != 4*n || in.strides[d] < 0 {
		return false
	}
	sum.spreadRows(result, in.data[in.stream.take(n):], in.strides[d], n)
	for range kernel.Rows - 1 {
		in.stream.take(n)
	}
	return true
}

// narrow is the most cells in a group for which a call to fold each does not pay.
const narrow = 12

func (w *folder) addRow(row, width, phase int64, result, step int) {
	for row > 0 && w.err == nil {
		n := w.next(row)
		for i, out := range w.program.outputs {
			w.addBatch(w.results[i], w.batch(out, n), out.size, width, phase, result, step)
		}
		row, phase = row-int64(n), phase+int64(n)
		if phase >= width {
			result, phase = result+int(phase/width)*step, phase%width
		}
	}
}

func (w *folder) addBatch(results accumulator, cells []byte, size int, width, phase int64, result, step int) {
	if width == 1 {
		results.spread(result, step, cells)
		return
	}
	for len(cells) > 0 {
		// Narrow groups are taken together: the first cell of each, then the second.
		if width <= narrow && phase == 0 && len(cells) >= 2*size*int(width) {
			groups := len(cells) / size / int(width)
			column := w.column.bytes()[:size*groups]
			for i := range int(width) {
				copyRun(column, size, cells, size*i, size*int(width), groups, size)
				results.spread(result, step, column)
			}
			cells, result = cells[size*groups*int(width):], result+groups*step
			continue
		}
		k := len(cells)
		if width-phase < batchCells {
			k = min(k, int(width-phase)*size)
		}
		results.fold(result, cells[:k])
		cells, phase, result = cells[k:], 0, result+step
	}
}
