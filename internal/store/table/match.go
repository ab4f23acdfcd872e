package table

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

// Bounded is a Source that has statistics.
type Bounded interface {
	// Bounds describes a leaf in the first rows of [start, stop), and returns their
	// number. That is 0 if it knows nothing of them.
	Bounds(start, stop int64, l filter.Leaf) (b filter.Bounds, rows int64, err error)
}

func (g segmentSource) Bounds(start, stop int64, l filter.Leaf) (filter.Bounds, int64, error) {
	i, from, to := g.next(start, stop)
	bounds, err := g.Segment.Bounds(i, l)
	return bounds, int64(to - from), err
}

// Matches visits the rows in [start, stop) of a source that pass a filter, in
// order and about a batch at a time. The runs count from first, and there is at
// least one. A nil filter passes every row.
func Matches(ctx context.Context, src Source, start, stop int64, f *filter.Filter, visit func(first int64, runs []arrowipc.Run) error) error {
	m := &matcher{src: src, filter: f}
	m.statistics = m.bounds
	for ; start < stop; start = m.stop {
		if err := ctx.Err(); err != nil {
			return err
		}
		m.start, m.stop = start, stop
		runs, err := m.match(ctx)
		if err == nil && len(runs) > 0 {
			err = visit(start, runs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A matcher filters rows from start on. Each thing that it learns of them brings
// stop down to the row where that ends.
type matcher struct {
	src         Source
	filter      *filter.Filter
	statistics  filter.Statistics
	start, stop int64
	err         error // of bounds
}

func (m *matcher) bounds(l filter.Leaf) (b filter.Bounds, known bool) {
	bounded, ok := m.src.(Bounded)
	if !ok || m.err != nil {
		return b, false
	}
	var rows int64
	if b, rows, m.err = bounded.Bounds(m.start, m.stop, l); m.err != nil || rows == 0 {
		return b, false
	}
	m.stop = m.start + rows
	return b, true
}

func (m *matcher) match(ctx context.Context) ([]arrowipc.Run, error) {
	if n, ok := m.src.(narrowed); ok {
		if m.stop = n.next(m.start, m.stop); m.stop > m.start {
			return nil, nil
		}
		m.stop = m.start + 1
	}
	verdict := filter.All
	if m.filter != nil {
		verdict = m.filter.Decide(m.statistics)
	}
	switch {
	case m.err != nil || verdict == filter.None:
		return nil, m.err
	case verdict == filter.All:
		return []arrowipc.Run{{Len: int(m.stop - m.start)}}, nil
	}
	b, err := m.src.Read(m.start, m.stop, Selection{Columns: m.filter.Columns(), Lengths: m.filter.ReadsLists()})
	if err != nil {
		return nil, err
	}
	m.stop = m.start + int64(b.Rows)
	return m.filter.Select(ctx, b)
}

// stretchBytes is about how much of a part one goroutine filters at a time.
const stretchBytes = 8 << 20

// stretches cuts a part between batches. It returns the first row of each
// stretch, and then the end.
func stretches(src Source, p store.Part) ([]int64, error) {
	cuts, stop := []int64{p.Row}, p.Row+p.Rows
	if _, ok := src.(narrowed); ok {
		return append(cuts, stop), nil
	}
	step := max(1, p.Rows/max(1, p.Bytes/stretchBytes))
	for row := p.Row; row < stop; cuts = append(cuts, row) {
		row = min(row+step, stop) - 1
		rest, _, err := src.Measure(row, stop)
		if err != nil {
			return nil, err
		}
		row += rest
	}
	return cuts, nil
}

// inStretches runs produce on each stretch of a part, on all cores, and passes what it yields
// to consume in order.
func inStretches[T any](ctx context.Context, st *store.Store, p store.Part, f *filter.Filter,
	produce func(ctx context.Context, src Source, start, stop int64, yield func(T) error) error, consume func(T) error,
) error {
	src, err := openFor(ctx, st, p, f)
	if err != nil {
		return err
	}
	defer src.Release()
	cuts, err := stretches(src, p)
	if err != nil {
		return err
	}
	return work.Ordered(ctx, len(cuts)-1, work.Cores(), func(ctx context.Context, i int, yield func(T) error) error {
		return produce(ctx, src, cuts[i], cuts[i+1], yield)
	}, consume)
}

// Count returns how many rows of a part pass a filter.
func Count(ctx context.Context, st *store.Store, p store.Part, f *filter.Filter) (count int64, err error) {
	err = inStretches(ctx, st, p, f, func(ctx context.Context, src Source, start, stop int64, yield func(int) error) error {
		rows := 0
		if err := Matches(ctx, src, start, stop, f, func(_ int64, runs []arrowipc.Run) error { rows += rowsIn(runs); return nil }); err != nil {
			return err
		}
		return yield(rows)
	}, func(rows int) error { count += int64(rows); return nil })
	return count, err
}

// Runs visits the runs of a part's rows that pass a filter, in order and many at a time.
func Runs(ctx context.Context, st *store.Store, p store.Part, f *filter.Filter, visit func(starts, stops []int64) error) error {
	return inStretches(ctx, st, p, f, func(ctx context.Context, src Source, start, stop int64, yield func([2][]int64) error) error {
		return Matches(ctx, src, start, stop, f, func(first int64, runs []arrowipc.Run) error {
			starts, stops := make([]int64, len(runs)), make([]int64, len(runs))
			for i, run := range runs {
				starts[i], stops[i] = first+int64(run.Start), first+int64(run.Start+run.Len)
			}
			return yield([2][]int64{starts, stops})
		})
	}, func(runs [2][]int64) error { return visit(runs[0], runs[1]) })
}

func rowsIn(runs []arrowipc.Run) (rows int) {
	for _, r := range runs {
		rows += r.Len
	}
	return rows
}
