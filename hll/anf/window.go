package anf

const windowArcs = 4096

// window picks the changed neighbours out of a stretch of the adjacency array.
// It spans nodes, so that merging can prefetch past the end of a short list.
type window struct {
	start, end int
	picked     [windowArcs]uint32
	// before[i] is the number picked among the first i arcs.
	before [windowArcs + 1]uint16
	all    []uint32 // the adjacency array, if every neighbour is picked
}

// fill moves the window to start at neighbours[start]. A nil changed picks them all.
func (w *window) fill(neighbours []uint32, start int, changed nodeSet) {
	w.start, w.end = start, min(start+windowArcs, len(neighbours))
	if changed == nil {
		w.all = neighbours
		return
	}
	w.all = nil
	var n uint64
	for i, u := range neighbours[w.start:w.end] {
		w.picked[n%windowArcs] = u
		n += changed.bit(u)
		w.before[i+1] = uint16(n)
	}
}

// from returns the picked neighbours from arc start on, of which the first n
// come before arc end.
func (w *window) from(start, end int) (which []uint32, n int) {
	if w.all != nil {
		return w.all[start:], min(end, w.end) - start
	}
	first := w.before[start-w.start]
	return w.picked[first:w.before[w.end-w.start]], int(w.before[min(end, w.end)-w.start] - first)
}
