package transform

import (
	"context"
	"runtime"
	"slices"

	"github.com/flightd/flightd/layout"
)

// Plan is a checked computation that has not read any cell yet.
type Plan struct {
	typ  Type
	grid layout.Grid
	box  layout.Box // the result's place in grid
	dims []string

	sides   []side
	chunks  []int64 // that suit the formula, before any reduction
	value   *term   // of the formula
	program *program
	reducer *reducer // or nil
}

// newPlan returns the plan that gives a value of the sides, in a grid of its own.
func newPlan(sides []side, value *term, shape, chunks []int64) (*Plan, error) {
	grid, err := layout.NewGrid(shape, chunks)
	if err != nil {
		return nil, err
	}
	return &Plan{
		typ: value.typ, grid: grid, box: layout.Whole(grid.Shape()),
		sides: sides, chunks: grid.Chunks(), value: value, program: compile(len(sides), value),
	}, nil
}

// Copy plans to give the cells of a box unchanged, in the source's coordinates
// and chunks; nil arguments are as for [layout.Grid.Window]. With [Plan.Into] it
// rechunks. A piece that is one run of a source's block is a view of that block.
func Copy(source Source, start, shape []int64) (*Plan, error) {
	p, err := Select(source, Selection{Start: start, Shape: shape})
	if err != nil {
		return nil, err
	}
	return p.Into(source.Grid(), start)
}

// Select plans to give the cells of a selection, as an array that starts at the origin.
func Select(source Source, s Selection) (*Plan, error) {
	from, err := s.of(source)
	if err != nil {
		return nil, err
	}
	return newPlan([]side{from.side(nil)}, inputTerm(0, source.Type()), from.shape, from.chunks)
}

// Dims returns the names of the result's axes, if it is that of a [Formula] that
// goes by name.
func (p *Plan) Dims() []string { return p.dims }

// Inputs returns the names of the inputs that a [Formula] reads, in the order of
// [Explanation.Inputs]. The first is the largest.
func (p *Plan) Inputs() []string {
	names := make([]string, len(p.sides))
	for i := range names {
		names[i] = p.sides[i].name
	}
	return names
}

// Window returns the least box of an input that holds all the cells that are read of it.
// Inputs count as in [Explanation.Inputs].
func (p *Plan) Window(input int) layout.Box {
	shape := p.box.Shape
	if p.reducer != nil {
		shape = p.reducer.shape
	}
	s := &p.sides[input]
	if layout.Whole(shape).Cells() == 0 {
		return layout.Whole(make([]int64, len(s.axes)))
	}
	window := s.hull(layout.Whole(shape))
	for a, x := range s.axes {
		switch {
		case x.picks != nil:
			window.Start[a] = slices.Min(x.picks)
			window.Shape[a] = slices.Max(x.picks) - window.Start[a] + 1
		case x.along != fixed:
			window.Shape[a] = (window.Shape[a]-1)*abs(x.step) + 1
		}
	}
	return window
}

// Type returns the type of the result's cells.
func (p *Plan) Type() Type { return p.typ }

// Grid returns the grid that the result is cut along.
func (p *Plan) Grid() layout.Grid { return p.grid }

// Box returns the cells of [Plan.Grid] that the result fills.
func (p *Plan) Box() layout.Box { return p.box }

// Into returns a plan whose result lies at start in another grid. Nil is the origin.
func (p *Plan) Into(grid layout.Grid, start []int64) (*Plan, error) {
	box, err := grid.Window(start, p.box.Shape)
	if err != nil {
		return nil, err
	}
	moved := *p
	moved.grid, moved.box = grid, box
	return &moved, nil
}

// Options says how to run a plan, and how much of it. The zero value runs it all.
type Options struct {
	// Workers is the most goroutines to use. The default is GOMAXPROCS.
	Workers int
	// Memory is the most bytes of cells to hold at once. The default is 32 MiB a worker.
	Memory int64
	// Part, if not nil, limits the result to a box of the plan's grid.
	Part *layout.Box
	// Keep, if not nil, limits the result to the cells that come from those chunks
	// of the first input for which it returns true, so that work can run where its
	// input lies. Pieces are then also cut along that input's chunks. A reduction
	// instead gives each chunk of its result to the chunk where its input begins.
	Keep func(chunk int64) bool
	// Ordered has the sink called by one goroutine at a time, in an order that
	// depends only on the plan and these options.
	Ordered bool
}

func (o Options) withDefaults() Options {
	if o.Workers <= 0 {
		o.Workers = runtime.GOMAXPROCS(0)
	}
	if o.Memory <= 0 {
		o.Memory = int64(o.Workers) * 32 << 20
	}
	return o
}

// Run gives each cell of the result to sink once. It stops at the first error.
func (p *Plan) Run(ctx context.Context, sink Sink, o Options) error {
	s := p.schedule(o)
	if p.reducer != nil {
		return p.runReduction(ctx, &s, o.Ordered, sink)
	}
	chunks := p.resultTiles(o)
	return parallel(ctx, s.workers, o.Ordered, s.tiles(s.part), func(ctx context.Context) func(unit) error {
		w := newWorker(p.sides, p.program, &s)
		return func(tile unit) error {
			return w.load(ctx, tile.Box, func(layout.Box) error {
				for box := range tile.Tiles(chunks.origin, chunks.tile) {
					piece := Block{p.typ, p.placed(box), w.piece(box)}
					if w.err != nil {
						return w.err
					}
					if err := tile.wait(ctx); err != nil {
						return err
					}
					if err := sink(p.grid.Locate(piece.Box.Start), piece); err != nil {
						return err
					}
				}
				return nil
			})
		}
	})
}

// Memory returns the most bytes of cells that Run holds at once. It is often far
// less than o allows.
func (p *Plan) Memory(o Options) int64 {
	s := p.schedule(o)
	return s.memory()
}
