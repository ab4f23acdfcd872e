package transform

import (
	"context"
	"fmt"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// Total is a statistic of some cells, in a form that can be sent elsewhere and
// merged with that of other cells.
type Total struct {
	Stat  Stat  `json:"stat"`
	Type  Type  `json:"dtype"` // of the cells
	Cells int64 `json:"cells"`
	// State means something only to this package, and only if Cells is not 0.
	State uint64 `json:"state"`
}

func (t Total) state() Block {
	return Block{t.Stat.finished(t.Type), layout.Whole([]int64{1}), kernel.Bytes([]uint64{t.State})}
}

// Merge returns the total of the cells of both, which are of one Stat and Type.
func (t Total) Merge(o Total) Total {
	switch {
	case t.Cells == 0:
		return o
	case o.Cells == 0:
		return t
	}
	op, state := map[Stat]kernel.Op{Min: kernel.Minimum, Max: kernel.Maximum}[t.Stat], t.state() // or else Add
	loopsOf[state.Type].binary(op)(state.Data, state.Data, o.state().Data)
	t.Cells, t.State = t.Cells+o.Cells, Cells[uint64](state)[0]
	return t
}

// Value returns the statistic as a block of one cell. The Min and Max of no cells
// do not exist, and their Mean is NaN.
func (t Total) Value() (value Block, exists bool) {
	if t.Cells == 0 {
		t.State = 0
	}
	switch value = t.state(); t.Stat {
	case Count:
		Cells[int64](value)[0] = t.Cells
	case Mean:
		Cells[float64](value)[0] /= float64(t.Cells)
	}
	return value.as(t.Stat.Type(t.Type)), t.Cells > 0 || t.Stat != Min && t.Stat != Max
}

// Summarize returns the Sum, Min, Max, Mean or Count of a result that is not a
// reduction, without making the result. It needs no more memory than o allows.
func (p *Plan) Summarize(ctx context.Context, stats []Stat, o Options) ([]Total, error) {
	if p.reducer != nil {
		return nil, fmt.Errorf("%w: a reduction cannot be summarized", ErrInvalid)
	}
	totals := make([]Total, len(stats))
	if len(stats) == 0 {
		return totals, nil
	}
	window := p.box.Clone().Shape
	for d, n := range window {
		window[d] = max(n, 1)
	}
	f := &folding{plan: p, scan: p.scheduleScan(p.relative(o), o.withDefaults())}
	b, outputs := newBuilder(), make([]*term, len(stats))
	for i, stat := range stats {
		if stat > Count {
			return nil, fmt.Errorf("%w: a summary has sum, min, max, mean and count; reduce a formula for the others", ErrInvalid)
		}
		outputs[i] = b.cast(stat.working(p.typ), p.value)
		r := &reducer{stat: stat, from: p.typ, shape: p.box.Shape, window: window}
		if stat == Mean { // which is divided once all are merged
			r.stat, r.from = Sum, outputs[i].typ
		}
		f.reducers = append(f.reducers, r)
	}
	f.program, f.folders = compile(len(p.sides), outputs...), make([]*folder, f.scan.workers)
	results, _, err := f.tile(ctx, layout.Whole(filled(nil, len(window), int64(1))), f.scan.part)
	for i, r := range results {
		totals[i] = Total{Stat: stats[i], Type: p.typ, Cells: r.state().counts()[0]}
		totals[i].State = kernel.Cast[uint64](r.finish())[0]
	}
	return totals, err
}
