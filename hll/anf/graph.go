package anf

import (
	"fmt"
	"math/bits"
)

// graph is an adjacency array over nodes numbered in order of id.
type graph struct {
	ids []int64
	// Node v takes in the counters of neighbours[offsets[v]:offsets[v+1]].
	offsets    []int
	neighbours []uint32
}

// arc says that node takes in the counter of neighbour.
type arc struct{ node, neighbour uint32 }

const (
	// runArcs is the length of a run, which a worker sorts within its cache.
	runArcs = 1 << 18
	// A bucket is a range of nodes. Sorting each run by bucket, and then each
	// bucket by node, keeps random writes within small parts of memory.
	bucketBits = 9
	buckets    = 1 << bucketBits
	// addEdges is the number of edges whose ids are looked up at once.
	addEdges = 1 << 16
)

// loader collects arcs between provisional node numbers.
type loader struct {
	workers   pool
	mem       *arena
	direction Direction
	ids       numbering
	runs      [][]arc // each of capacity runArcs, and full but for the last
	spare     []arc   // allocated for later runs
	numbers   [2][addEdges]uint32
}

func load(workers pool, mem *arena, edges Edges, direction Direction) (*graph, error) {
	table, err := newIDTable(mem)
	if err != nil {
		return nil, err
	}
	l := &loader{workers: workers, mem: mem, direction: direction, ids: numbering{other: table}}
	// The loader cannot go on after a failure, even if edges ignores it.
	var failed error
	err = edges(func(source, target []int64) error {
		if failed == nil {
			failed = l.add(source, target)
		}
		return failed
	})
	if err != nil {
		return nil, err
	}
	if failed != nil {
		return nil, failed
	}
	return l.finish()
}

func (l *loader) add(source, target []int64) error {
	if len(source) != len(target) {
		return fmt.Errorf("%w: a batch of edges has %d sources but %d targets", ErrInvalid, len(source), len(target))
	}
	for len(source) > 0 {
		n := min(len(source), addEdges)
		from, to := l.numbers[0][:n], l.numbers[1][:n]
		if err := l.ids.assign(l.workers, source[:n], from); err != nil {
			return err
		}
		if err := l.ids.assign(l.workers, target[:n], to); err != nil {
			return err
		}
		if l.direction != Out {
			l.append(to, from)
		}
		if l.direction != In {
			l.append(from, to)
		}
		if l.mem.err != nil {
			return l.mem.err
		}
		source, target = source[n:], target[n:]
	}
	return nil
}

func (l *loader) append(nodes, neighbours []uint32) {
	for len(nodes) > 0 {
		if len(l.runs) == 0 || len(l.runs[len(l.runs)-1]) == runArcs {
			if len(l.spare) == 0 {
				if l.grow(); l.spare == nil {
					return
				}
			}
			l.runs, l.spare = append(l.runs, l.spare[:0:runArcs]), l.spare[runArcs:]
		}
		run := &l.runs[len(l.runs)-1]
		n := min(len(nodes), runArcs-len(*run))
		added := (*run)[len(*run) : len(*run)+n]
		for i := range added {
			added[i] = arc{nodes[i], neighbours[i]}
		}
		*run, nodes, neighbours = (*run)[:len(*run)+n], nodes[n:], neighbours[n:]
	}
}

// grow allocates a quarter more runs, which needs few mappings and wastes little. All workers
// touch them, since fresh pages can cost more than the one goroutine's work of filling them.
// So a small graph doubles instead, until there is a run for each worker.
func (l *loader) grow() {
	const pageArcs = 4096 / 8
	l.spare = alloc[arc](l.mem, max(1+len(l.runs)/4, min(len(l.runs), l.workers.size))*runArcs)
	_ = l.workers.spans(len(l.spare), runArcs, func(lo, hi int) { // add notices a cancelled run
		for i := lo; i < hi; i += pageArcs {
			l.spare[i] = arc{}
		}
	})
}

// bounds says that a sorted run has the arcs of bucket b at [b, b+1).
type bounds [buckets + 1]int32

func (l *loader) finish() (*graph, error) {
	ids, err := l.ids.finish(l.workers, l.mem)
	if err != nil {
		return nil, err
	}
	arcs := 0
	for _, run := range l.runs {
		arcs += len(run)
	}
	g := &graph{ids, alloc[int](l.mem, len(ids)+1), alloc[uint32](l.mem, arcs)}
	index := alloc[bounds](l.mem, len(l.runs))
	if l.mem.err != nil {
		return nil, l.mem.err
	}
	shift := uint(max(0, bits.Len(uint(max(len(ids), 1)-1))-bucketBits))

	buffers := make([][]arc, l.workers.size)
	err = l.workers.each(len(l.runs), func(worker, i int) {
		if buffers[worker] == nil {
			buffers[worker] = make([]arc, min(arcs, runArcs))
		}
		index[i] = sortRun(l.runs[i], buffers[worker], &l.ids, shift)
	})
	if err != nil {
		return nil, err
	}
	err = l.workers.spans(len(ids), 1<<shift, func(lo, hi int) { g.fill(lo, hi, lo>>shift, l.runs, index) })
	g.offsets[len(ids)] = arcs

	for _, run := range l.runs {
		free(l.mem, run)
	}
	free(l.mem, index)
	free(l.mem, l.ids.otherPosition)
	return g, err
}

// sortRun gives a run's arcs their final node numbers, and groups them by bucket.
func sortRun(run, buffer []arc, ids *numbering, shift uint) bounds {
	buffer = buffer[:len(run)]
	for i, a := range run {
		buffer[i] = arc{ids.position(a.node), ids.position(a.neighbour)}
	}
	var starts bounds
	for _, a := range buffer {
		starts[a.node>>shift+1]++
	}
	for b := range buckets {
		starts[b+1] += starts[b]
	}
	next := starts
	for _, a := range buffer {
		b := a.node >> shift
		run[next[b]] = a
		next[b]++
	}
	return starts
}

// fill writes the neighbours of nodes [lo, hi), which make up one bucket.
func (g *graph) fill(lo, hi, bucket int, runs [][]arc, index []bounds) {
	offsets, neighbours := g.offsets, g.neighbours
	end := 0
	for i, run := range runs {
		end += int(index[i][bucket])
		for _, a := range run[index[i][bucket]:index[i][bucket+1]] {
			offsets[a.node]++
		}
	}
	for v := lo; v < hi; v++ {
		end += offsets[v]
		offsets[v] = end
	}
	// Filling each list from its end leaves the offset at its start.
	for i, run := range runs {
		for _, a := range run[index[i][bucket]:index[i][bucket+1]] {
			offsets[a.node]--
			neighbours[offsets[a.node]] = a.neighbour
		}
	}
}
