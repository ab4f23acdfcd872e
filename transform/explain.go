package transform

import (
	"context"

	"github.com/flightd/flightd/layout"
)

// Explanation is what a plan would do.
type Explanation struct {
	// Tile is the shape of the unit of work.
	Tile []int64 `json:"tile"`
	// Chunks is how many chunks of the result get cells. Direct of them are
	// computed from one chunk of each input as it lies. The others are Gathered.
	Chunks   int64 `json:"chunks_total"`
	Direct   int64 `json:"direct_chunks"`
	Gathered int64 `json:"gathered_chunks"`
	// Inputs is how many chunks of each input are read.
	Inputs []int64 `json:"input_chunks"`
	// Workers and Memory are the goroutines and bytes that Run uses at most.
	Workers int   `json:"workers"`
	Memory  int64 `json:"memory"`
}

// Explain counts the paths of a plan without reading a cell or visiting each
// chunk. It ignores o.Keep. A reduction has neither path.
func (p *Plan) Explain(ctx context.Context, o Options) (Explanation, error) {
	o.Keep = nil
	s := p.schedule(o)
	e := Explanation{Tile: s.tile, Chunks: p.grid.Count(p.placed(s.part)), Workers: s.workers, Memory: p.Memory(o)}
	e.Inputs = make([]int64, len(p.sides))
	if e.Chunks == 0 {
		return e, nil
	}
	in, direct := s.part, true
	if p.reducer != nil {
		in = p.reducer.hull(s.part)
	}
	for i := range p.sides {
		e.Inputs[i] = p.sides[i].count(in)
		direct = direct && p.sides[i].dense
	}
	if p.reducer != nil {
		return e, nil
	}
	// A tile lies in one chunk if it does on every axis, so the counts multiply.
	if direct {
		e.Direct = 1
		for d := range s.tile {
			e.Direct *= p.directAlong(ctx, &s, d)
		}
	}
	e.Gathered = e.Chunks - e.Direct
	return e, ctx.Err()
}

// count returns the number of chunks that hold the input of a box.
func (s *side) count(box layout.Box) int64 {
	chunks := min(box.Cells(), 1)
	for d := 0; d < box.Rank() && chunks > 0; d++ {
		switch in := (span{box.Start[d], box.End(d)}); {
		case s.picked(d):
			chunks *= int64(len(s.byChunk(d, in)))
		default: // a step either skips no chunk, or is in another each time
			chunks *= min(abs(s.chunkKey(d, in.end-1)-s.chunkKey(d, in.start))+1, box.Shape[d])
		}
	}
	return chunks
}

// directAlong counts the result's chunks, along one axis, in those tiles that no
// input's chunk boundary crosses.
func (p *Plan) directAlong(ctx context.Context, s *schedule, d int) int64 {
	step, chunk, shift := s.tile[d], p.grid.Chunks()[d], p.box.Start[d]
	count := func(from, to int64) (direct int64) {
		for at := from; at < to && ctx.Err() == nil; {
			end := to // or the next boundary of any input
			for i := range p.sides {
				end = shift + p.sides[i].chunkEnd(d, span{at - shift, end - shift})
			}
			if end < to {
				end -= end % step
			}
			if end > at {
				direct += (end-1)/chunk - at/chunk + 1
				at = end
			} else {
				at += min(step-at%step, to-at)
			}
		}
		return direct
	}
	// The pattern repeats, so one period stands for all the whole ones.
	from, to := shift+s.part.Start[d], shift+s.part.End(d)
	period := step
	for _, side := range p.sides {
		if n := side.chunkLength(d); n > 0 {
			factor := n / gcd(n, period)
			if period > (to-from)/2/factor {
				return count(from, to)
			}
			period *= factor
		}
	}
	if period > (to-from)/2 {
		return count(from, to)
	}
	first := from - from%step + step
	periods := (to - first) / period
	return count(from, first) + periods*count(first, first+period) + count(first+periods*period, to)
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
