package sketch

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/work"
)

const (
	// RollupBytes is the memory that a roll-up takes for each core.
	RollupBytes = 16 << 20
	// groupOverhead is a group's place in a map, and its empty sketch.
	groupOverhead = 160
	// groupsBytes are emitted at a time.
	groupsBytes = 256 << 10
)

// everything is the one group of a roll-up by no column.
var everything = []byte{endOfString}

// Rollup asks for the union of each group of keys.
type Rollup struct {
	// By is the positions of the columns that a group has in common, ascending.
	By []int
	// Top, if not 0, allows leaving out groups that are not among so many greatest.
	Top int
	// Sketches asks for the unions as well as their estimates.
	Sketches bool
}

// Groups is rows of a roll-up. A row is a group's result, or a part of it that has
// to be joined with others: then its estimate is unknown, and it has a sketch.
type Groups struct {
	// Keys are the columns By, encoded.
	Keys      Keys
	Estimates []float64
	Stored    Blobs
}

func (g *Groups) add(key []byte, estimate float64, stored []byte) {
	g.Keys.Encoded.Append(key)
	g.Estimates = append(g.Estimates, estimate)
	g.Stored.Append(stored)
}

func (g *Groups) bytes() int {
	return len(g.Keys.Encoded.Values) + 16*len(g.Estimates) + len(g.Stored.Values)
}

// rolling is a roll-up of one view in progress.
type rolling struct {
	Rollup
	spec *Spec
	// adjacent is set if By is the first columns, so that a group's keys are consecutive.
	adjacent bool

	mu       sync.Mutex
	emit     func(*Groups) error
	greatest []float64     // of the results so far, at least Top of them
	least    atomic.Uint64 // the bits of an estimate that Top results have reached
}

// Rollup unions the selected sketches by group, on all cores. emit is called by one
// at a time, and may keep its argument.
func (v *View) Rollup(ctx context.Context, sel *Selection, request Rollup, emit func(*Groups) error) error {
	n, series, cores := len(request.By), v.spec.series, work.Cores()
	r := &rolling{Rollup: request, spec: v.spec, emit: emit, adjacent: n == 0 || request.By[n-1] == n-1}
	local := true // each group is in one partition
	for column := series.first; column < series.stop; column++ {
		local = local && slices.Contains(request.By, column)
	}
	partitions := slices.DeleteFunc(slices.Clone(v.partitions), func(runs stack) bool { return len(runs) == 0 })
	// Ranges of keys keep groups whole where partitions would not, and there can be
	// more of them. But they cost a merge of all partitions.
	wholeInSlot := r.adjacent && n > 0
	fewer := len(partitions) < cores && v.spec.Slots == 1
	if byRange := r.adjacent && fewer || wholeInSlot && !local && len(partitions) > 1; !byRange {
		return inParallel(ctx, len(partitions), func(w *worker, i int) error { return r.run(ctx, w, partitions[i], sel, local) })
	}
	ranges, err := v.split(sel, 4*cores, func(cut Key) Key {
		if cut.Encoded != nil && wholeInSlot {
			cut.Encoded = v.spec.Columns[:n].prefix(cut.Encoded)
		}
		return cut
	})
	if err != nil {
		return err
	}
	return inParallel(ctx, len(ranges), func(w *worker, i int) error {
		part := *sel
		part.Keys = ranges[i]
		return r.run(ctx, w, slices.Concat(partitions...), &part, wholeInSlot && v.spec.Slots == 1)
	})
}

// groupOf appends the columns By of a key to dst.
func (r *rolling) groupOf(dst []byte, key Key) []byte {
	switch {
	case len(r.By) == 0:
		return append(dst, everything...)
	case key.Encoded == nil:
		return appendNumber(dst, 8, key.Int)
	}
	start, by := 0, r.By
	for i := 0; len(by) > 0; i++ {
		stop := end(r.spec.Columns[i], key.Encoded, start)
		if i == by[0] {
			dst, by = append(dst, key.Encoded[start:stop]...), by[1:]
		}
		start = stop
	}
	return dst
}

// run rolls some keys up. whole says that no other key is in their groups.
func (r *rolling) run(ctx context.Context, w *worker, runs stack, sel *Selection, whole bool) (err error) {
	out := &groupWriter{rolling: r, w: w, whole: whole, groups: new(Groups)}
	if r.adjacent {
		err = out.stream(ctx, runs, sel)
	} else {
		err = out.gather(ctx, runs, sel)
	}
	if err != nil {
		return err
	}
	return out.flush()
}

// groupWriter is one worker's share of a roll-up.
type groupWriter struct {
	*rolling
	w      *worker
	whole  bool
	groups *Groups
}

// stream unions groups whose keys are consecutive, one at a time.
func (g *groupWriter) stream(ctx context.Context, runs stack, sel *Selection) error {
	union, single := &g.w.total, g.whole && !g.Sketches && len(g.By) == len(g.spec.Columns)
	union.Reset(g.spec.LgK)
	var group []byte
	err := sel.each(ctx, runs, func(key Key, rows versions) error {
		if group == nil || len(g.By) > 0 && !bytes.HasPrefix(key.Encoded, group) {
			if err := g.put(group, union); err != nil {
				return err
			}
			union.Reset(g.spec.LgK)
			group = g.groupOf(group[:0], key)
		}
		if estimate := rows.estimate(); single && estimate != unknown {
			return g.putRow(group, estimate, nil)
		}
		return rows.load(union)
	})
	if err != nil {
		return err
	}
	return g.put(group, union)
}

// gather unions groups in a table. When that is full, they go out as parts.
func (g *groupWriter) gather(ctx context.Context, runs stack, sel *Selection) error {
	unions, size := map[string]*hllcore.Sketch{}, 0
	empty := func() error {
		for group, union := range unions {
			if err := g.put([]byte(group), union); err != nil {
				return err
			}
		}
		clear(unions)
		size = 0
		return nil
	}
	var group []byte
	err := sel.each(ctx, runs, func(key Key, rows versions) error {
		group = g.groupOf(group[:0], key)
		union := unions[string(group)]
		if union == nil {
			union = new(hllcore.Sketch)
			union.Reset(g.spec.LgK)
			unions[string(group)], size = union, size+groupOverhead+len(group)
		}
		before := union.Bytes()
		err := rows.load(union)
		if size += union.Bytes() - before; err != nil || size < RollupBytes {
			return err
		}
		g.whole = false
		return empty()
	})
	if err != nil {
		return err
	}
	return empty()
}

func (g *groupWriter) put(group []byte, union *hllcore.Sketch) error {
	switch {
	case union.Empty():
		return nil
	case g.whole:
		return g.putRow(group, union.Estimate(), union)
	}
	return g.putRow(group, unknown, union)
}

func (g *groupWriter) putRow(group []byte, estimate float64, union *hllcore.Sketch) error {
	if estimate != unknown && estimate < math.Float64frombits(g.least.Load()) {
		return nil
	}
	if g.w.state = g.w.state[:0]; estimate == unknown || g.Sketches {
		g.w.state = union.AppendStored(g.w.state)
	}
	if g.groups.add(group, estimate, g.w.state); g.groups.bytes() < groupsBytes {
		return nil
	}
	return g.flush()
}

func (g *groupWriter) flush() error {
	groups := g.groups
	if g.groups = new(Groups); len(groups.Estimates) == 0 {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Top > 0 {
		// Parts are below every result, so they do no harm here.
		if g.greatest = append(g.greatest, groups.Estimates...); len(g.greatest)/2 >= g.Top {
			slices.Sort(g.greatest)
			g.greatest = slices.Delete(g.greatest, 0, len(g.greatest)-g.Top)
			g.least.Store(math.Float64bits(g.greatest[0]))
		}
	}
	return g.emit(groups)
}
