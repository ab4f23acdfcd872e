package transform

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/layout"
)

// scheduleReduction completes a schedule of the result's tiles.
func (p *Plan) scheduleReduction(s schedule, o Options) schedule {
	r, keep := p.reducer, o.Keep
	if keep != nil {
		s.keep = func(tile layout.Box) bool {
			if in := r.hull(tile); in.Cells() > 0 {
				return keep(p.sides[0].chunkAt(in.Start))
			}
			return keep(0)
		}
	}
	o.Keep = nil
	if r.stat == Median {
		p.scheduleMedian(&s, o)
	} else {
		p.scheduleFold(&s, o)
	}
	return s
}

// scheduleFold shares the memory between running results and gathered inputs.
func (p *Plan) scheduleFold(s *schedule, o Options) {
	half := o
	half.Memory = max(o.Memory/2, 1)
	s.scan, s.cellBytes = p.scheduleScan(layout.Whole(p.reducer.shape), half), 8*int64(p.reducer.stat.columns()+1)
	o.Workers, o.Memory = s.scan.workers, o.Memory-s.scan.memory()
	s.fit(o, false)
}

// reduceTiles calls start once for each goroutine that takes tiles. If whole tiles would
// leave workers idle there is one, and all the workers help with each.
func (p *Plan) reduceTiles(ctx context.Context, s *schedule, ordered bool, start func(context.Context, *folding) func(unit) error) error {
	outer, inner, tiles := s.workers, 1, int64(1)
	for d, n := range s.tile {
		tiles *= (s.part.Shape[d]-1)/n + 1
	}
	even := tiles > 0 && tiles%int64(s.workers) == 0 && s.part.Cells()/tiles >= s.clipped(s.tile)*7/8
	if tiles < 4*int64(s.workers) && !even && p.reducer.stat != Median {
		outer, inner = 1, s.workers
	}
	return parallel(ctx, outer, ordered, s.tiles(s.part), func(ctx context.Context) func(unit) error {
		return start(ctx, &folding{plan: p, program: p.program, reducers: []*reducer{p.reducer}, scan: s.scan, folders: make([]*folder, inner)})
	})
}

func (p *Plan) runReduction(ctx context.Context, s *schedule, ordered bool, sink Sink) error {
	return p.reduceTiles(ctx, s, ordered, func(ctx context.Context, f *folding) func(unit) error {
		compute := f.finish
		if p.reducer.stat == Median {
			compute = newMedian(p, s).tile
		}
		var result buffer
		return func(tile unit) error {
			cells, err := compute(ctx, tile.Box)
			if err == nil {
				err = tile.wait(ctx)
			}
			if err != nil {
				return err
			}
			piece := p.converted(cells, p.placed(tile.Box), &result)
			return sink(p.grid.Locate(piece.Box.Start), piece)
		}
	})
}

// converted returns finished results, which it may change, as a piece of the plan's type.
func (p *Plan) converted(results []byte, box layout.Box, b *buffer) Block {
	from := p.reducer.stat.Type(p.reducer.from)
	piece := Block{p.reducer.stat.finished(p.reducer.from), box, results}
	if from == Bool { // whose identity has every bit set
		piece = piece.as(Bool)
	}
	if piece.Type == p.typ {
		return piece
	}
	to := b.block(p.typ, box)
	caster(p.typ, piece.Type)(to.Data, piece.Data)
	return to
}

// folding computes tiles of any statistic but the median. Each batch of the formula is
// added to running results as soon as it is computed.
type folding struct {
	plan     *Plan
	program  *program
	reducers []*reducer // one for each of the program's outputs, with the same windows
	scan     *schedule
	folders  []*folder
}

func (f *folding) finish(ctx context.Context, tile layout.Box) ([]byte, error) {
	results, _, err := f.tile(ctx, tile, f.reducers[0].inputs(tile)...)
	if err != nil {
		return nil, err
	}
	return results[0].finish(), nil
}

// tile folds some boxes of the formula into the results of a tile. It reports whether
// the schedule kept any of their cells.
func (f *folding) tile(ctx context.Context, tile layout.Box, inputs ...layout.Box) (results []accumulator, kept bool, err error) {
	var (
		mu      sync.Mutex
		started int
		loaded  atomic.Bool
	)
	err = parallel(ctx, len(f.folders), false, f.scan.tiles(inputs...), func(ctx context.Context) func(unit) error {
		mu.Lock()
		slot := &f.folders[started]
		started++
		mu.Unlock()
		if *slot == nil {
			*slot = newFolder(f)
		}
		w := *slot
		w.reset(tile)
		return func(u unit) error {
			loaded.Store(true)
			return w.load(ctx, u.Box, w.add)
		}
	})
	if err != nil {
		return nil, false, err
	}
	results = f.folders[0].results
	for _, other := range f.folders[1:] {
		for i, r := range results {
			r.merge(0, other.results[i].state(), 0, int(tile.Cells()))
		}
	}
	return results, loaded.Load(), nil
}
