package transform

import (
	"context"
	"math"

	"github.com/flightd/flightd/layout"
)

// buffer is memory that is made on first use and then reused.
type buffer []byte

func (b *buffer) block(t Type, box layout.Box) Block {
	n := int(box.Cells()) * t.Size()
	if n > len(*b) {
		*b = make([]byte, n)
	}
	return Block{t, box, (*b)[:n]}
}

// fetch calls use with one block that holds box: the source's own if it has one,
// which is the direct path, or else one gathered in b.
func (b *buffer) fetch(ctx context.Context, source Source, box layout.Box, use func(Block) error) error {
	var gathered Block
	missing := box.Cells()
	err := source.Read(ctx, box, func(block Block) error {
		if block.Box.Contains(box) {
			missing -= box.Cells()
			return use(block)
		}
		if gathered.Data == nil {
			gathered = b.block(block.Type, padded(box, block))
		}
		missing -= gathered.copyFrom(block, box)
		return nil
	})
	switch {
	case err != nil:
		return err
	case missing != 0:
		return errCoverage(box, missing)
	case gathered.Data != nil:
		return use(gathered)
	}
	return nil
}

// padded returns a box to gather box in from blocks like sample. Narrow blocks are
// copied column by column, and rows that are a multiple of a page apart would all
// compete for one set of the cache, so those are made a cache line longer.
func padded(box layout.Box, sample Block) layout.Box {
	const line, page = 64, 4096
	last, size := box.Rank()-1, int64(sample.Type.Size())
	if last == 0 || sample.Box.Shape[last]*size >= line || box.Shape[last]*size%page != 0 {
		return box
	}
	box = box.Clone()
	box.Shape[last] += line / size
	return box
}

// chunkKey is equal for the cells along axis d whose inputs share a chunk.
func (s *side) chunkKey(d int, i int64) (key int64) {
	for a := range s.axes {
		if x := &s.axes[a]; x.along == d {
			key = key*s.grid.Shape()[a] + x.at(i)/s.grid.Chunks()[a]
		}
	}
	return key
}

// picked reports whether the side lists its indices along axis d.
func (s *side) picked(d int) bool {
	for a := range s.axes {
		if s.axes[a].along == d {
			return s.axes[a].picks != nil
		}
	}
	return false
}

// chunkEnd returns where the input of a span along axis d first leaves its chunk.
func (s *side) chunkEnd(d int, in span) int64 {
	if s.picked(d) {
		key, end := s.chunkKey(d, in.start), in.start+1
		for end < in.end && s.chunkKey(d, end) == key {
			end++
		}
		return end
	}
	for a := range s.axes {
		if x, n := &s.axes[a], s.grid.Chunks()[a]; x.along == d {
			left := x.at(in.start) % n
			if x.step > 0 {
				left = n - 1 - left
			}
			return in.start + min(left/abs(x.step)+1, in.end-in.start)
		}
	}
	return in.end
}

// follows reports whether the picks of cell i are next to those of the cell before.
func (s *side) follows(d int, i int64) bool {
	for a := range s.axes {
		if x := &s.axes[a]; x.along == d && x.picks[i] != x.picks[i-1]+1 {
			return false
		}
	}
	return true
}

// byChunk sorts the cells of a span along axis d by the chunks of their inputs.
// Within each span that it returns, the input advances by its steps.
func (s *side) byChunk(d int, in span) (groups [][]span) {
	if !s.picked(d) {
		for in.start < in.end {
			end := s.chunkEnd(d, in)
			groups, in.start = append(groups, []span{{in.start, end}}), end
		}
		return groups
	}
	places := map[int64]int{}
	for i := in.start; i < in.end; i++ {
		key := s.chunkKey(d, i)
		place, seen := places[key]
		if !seen {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		if spans := groups[place]; seen && spans[len(spans)-1].end == i && s.follows(d, i) {
			spans[len(spans)-1].end++
		} else {
			groups[place] = append(spans, span{i, i + 1})
		}
	}
	return groups
}

// picker gathers the input of a box for a side that is not dense. It reads each
// chunk that has some of it once, and no other.
type picker struct {
	side    *side
	to      *view
	groups  [][][]span // for each axis
	chosen  [][]span   // the group of each axis that is being read
	hull    layout.Box // of the chosen
	runs    [][]run
	missing int64
}

// run is some cells along one axis, and its share of their offsets.
type run struct{ n, from, to, fromStride, toStride int }

// pick gathers the input of box in b, and points v at it.
func (b *buffer) pick(ctx context.Context, s *side, box layout.Box, v *view) error {
	rank, held := box.Rank(), box.Clone()
	p := picker{
		side: s, to: v, groups: make([][][]span, rank), chosen: make([][]span, rank), runs: make([][]run, rank),
		hull: layout.Box{Start: make([]int64, len(s.axes)), Shape: filled(nil, len(s.axes), int64(1))},
	}
	for a, x := range s.axes {
		p.hull.Start[a] = x.start
	}
	v.size, v.offset, v.start = s.source.Type().Size(), 0, box.Start
	for d, stride := rank-1, v.size; d >= 0; d-- {
		if v.strides[d] = stride; s.chunkLength(d) == 0 {
			held.Shape[d], v.strides[d] = 1, 0
		}
		p.groups[d] = s.byChunk(d, span{held.Start[d], held.End(d)})
		stride *= int(held.Shape[d])
	}
	v.data, p.missing = b.block(s.source.Type(), held).Data, held.Cells()
	err := p.read(ctx, 0)
	if err == nil && p.missing != 0 {
		return errCoverage(held, p.missing)
	}
	return err
}

// read reads the chunks of every choice of groups for the axes from d on.
func (p *picker) read(ctx context.Context, d int) error {
	if d == len(p.groups) {
		if err := ctx.Err(); err != nil {
			return err
		}
		return p.side.source.Read(ctx, p.hull, p.take)
	}
	for _, p.chosen[d] = range p.groups[d] {
		for a := range p.side.axes {
			if x := &p.side.axes[a]; x.along == d {
				low, high := int64(math.MaxInt64), int64(0)
				for _, s := range p.chosen[d] {
					low, high = min(low, x.at(s.start), x.at(s.end-1)), max(high, x.at(s.start), x.at(s.end-1))
				}
				p.hull.Start[a], p.hull.Shape[a] = low, high-low+1
			}
		}
		if err := p.read(ctx, d+1); err != nil {
			return err
		}
	}
	return nil
}

// take copies the chosen cells that a block holds.
func (p *picker) take(b Block) error {
	if !p.side.holdsFixed(b.Box) {
		return nil
	}
	var strides [layout.MaxRank]int
	from, inner, cells := 0, 0, int64(1)
	for a, stride := b.Box.Rank()-1, p.to.size; a >= 0 && !b.uniform(); a-- {
		if strides[a] = stride; p.side.axes[a].along == fixed {
			from += int(p.side.axes[a].start-b.Box.Start[a]) * stride
		}
		stride *= int(b.Box.Shape[a])
	}
	for d, spans := range p.chosen {
		p.runs[d] = p.runs[d][:0]
		var along int64
		for _, s := range spans {
			if s = p.side.clip(d, s, b.Box); s.end == s.start {
				continue
			}
			r := run{n: int(s.end - s.start), to: int(s.start-p.to.start[d]) * p.to.strides[d], toStride: p.to.strides[d]}
			for a := range p.side.axes {
				if x := &p.side.axes[a]; x.along == d {
					r.from += int(x.at(s.start)-b.Box.Start[a]) * strides[a]
					r.fromStride += int(x.step) * strides[a]
				}
			}
			p.runs[d], along = append(p.runs[d], r), along+s.end-s.start
		}
		if cells *= along; along > 1 {
			inner = d
		}
	}
	if p.missing -= cells; cells > 0 {
		to := 0
		for _, single := range p.runs[inner+1:] {
			from, to = from+single[0].from, to+single[0].to
		}
		p.copy(p.runs[:inner+1], b.Data, from, to)
	}
	return nil
}

func (p *picker) copy(axes [][]run, data []byte, from, to int) {
	for _, r := range axes[0] {
		if len(axes) == 1 {
			copyRun(p.to.data[to+r.to:], r.toStride, data, from+r.from, r.fromStride, r.n, p.to.size)
			continue
		}
		for i := range r.n {
			p.copy(axes[1:], data, from+r.from+i*r.fromStride, to+r.to+i*r.toStride)
		}
	}
}
