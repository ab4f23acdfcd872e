package transform

import (
	"context"
	"fmt"
	"sync"

	"github.com/flightd/flightd/layout"
)

// partialCells is the most results in one Partial, which keeps it to a few MiB.
const partialCells = 1 << 16

// Partial is what a box of a reduction has come to over some of its input. It can be
// sent elsewhere, and combined with the rest.
type Partial struct {
	Box layout.Box
	// State means something only to the same release of this package.
	State []uint64
}

// Combines reports whether the plan is a reduction that can be made from partial
// results, which all but a Median can.
func (p *Plan) Combines() bool { return p.reducer != nil && p.reducer.stat != Median }

var errCannotCombine = fmt.Errorf("%w: only a reduction other than a median has partial results", ErrInvalid)

// RunPartial reduces only the cells that come from those chunks of the first input that
// o.Keep chooses. emit is called as a [Sink] is, and may keep what it is given.
func (p *Plan) RunPartial(ctx context.Context, emit func(Partial) error, o Options) error {
	if !p.Combines() {
		return errCannotCombine
	}
	// A tile is about what one chunk adds to, so that few of its results stay empty.
	s, r := p.resultTiles(o), p.reducer
	for d, n := range r.window {
		if s.origin[d], s.tile[d] = 0, (p.chunks[d]-1)/n+1; r.groups != nil && d == r.groups.axis {
			s.tile[d] = p.chunks[d]
		}
	}
	p.scheduleFold(&s, o.withDefaults())
	return p.reduceTiles(ctx, &s, o.Ordered, func(ctx context.Context, f *folding) func(unit) error {
		return func(tile unit) error {
			results, kept, err := f.tile(ctx, tile.Box, r.inputs(tile.Box)...)
			if err == nil {
				err = tile.wait(ctx)
			}
			if err != nil || !kept {
				return err
			}
			state, from := results[0].state(), 0
			for slab := range tile.Slabs(partialCells) {
				partial, n := Partial{Box: p.placed(slab)}, int(slab.Cells())
				for column := 0; column < len(state.words); column += state.n {
					partial.State = append(partial.State, state.words[column+from:][:n]...)
				}
				if err := emit(partial); err != nil {
					return err
				}
				from += n
			}
			return nil
		}
	})
}

// Combine is Run for a reduction whose input lies on several machines. For one part of
// the result after another, collect must call add with what [Plan.RunPartial] gives for
// that part on each of them. It may do so from many goroutines. o.Keep does not apply.
func (p *Plan) Combine(ctx context.Context, collect func(part layout.Box, add func(Partial) error) error, sink Sink, o Options) error {
	if !p.Combines() {
		return errCannotCombine
	}
	// Parts are as large as memory allows, since each costs a round of calls.
	o.Workers = 1
	o = o.withDefaults()
	chunks, s := p.resultTiles(o), p.resultTiles(o)
	s.cellBytes = 8 * int64(p.reducer.stat.columns()+2)
	for d := len(s.tile) - 1; d >= 0 && s.part.Cells() > 0; d-- {
		if times := o.Memory / s.cellBytes / s.clipped(s.tile); s.tile[d] < s.part.Shape[d] {
			s.tile[d] *= min(max(times, 1), (s.part.Shape[d]-1)/s.tile[d]+2)
		}
	}
	s.fit(o, false)
	results := p.reducer.newAccumulator()
	var whole, piece buffer
	for tile := range s.tiles(s.part) {
		part := p.placed(tile)
		results.reset(int(part.Cells()))
		var mu sync.Mutex
		err := collect(part, func(partial Partial) error {
			mu.Lock()
			defer mu.Unlock()
			return addPartial(results, part, partial)
		})
		if err != nil {
			return err
		}
		all := p.converted(results.finish(), part, &whole)
		for box := range tile.Tiles(chunks.origin, chunks.tile) {
			cells := piece.block(p.typ, p.placed(box))
			cells.CopyFrom(all)
			if err := sink(p.grid.Locate(cells.Box.Start), cells); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func addPartial(results accumulator, part layout.Box, partial Partial) error {
	box, state := partial.Box, results.state()
	if box.Rank() != part.Rank() || len(box.Start) != box.Rank() || !part.Contains(box) || box.Cells() <= 0 ||
		int64(len(partial.State)) != box.Cells()*int64(len(state.words)/state.n) {
		return fmt.Errorf("a partial result of %d words does not belong to box %v", len(partial.State), part)
	}
	var axes []axis
	at, fromStride, toStride := 0, 1, 1
	for d := part.Rank() - 1; d >= 0; d-- {
		axes = addAxis(axes, axis{n: int(box.Shape[d]), from: fromStride, to: toStride})
		at += int(box.Start[d]-part.Start[d]) * toStride
		fromStride, toStride = fromStride*int(box.Shape[d]), toStride*int(part.Shape[d])
	}
	n := 1
	if len(axes) > 0 && axes[0].to == 1 {
		n, axes = axes[0].n, axes[1:]
	}
	for from, more := 0, true; more; from, at, more = advance(axes, from, at) {
		results.merge(at, columns{fromStride, partial.State}, from, n)
	}
	return nil
}
