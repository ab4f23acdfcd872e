package transform

import (
	"iter"
	"slices"

	"github.com/flightd/flightd/layout"
)

const (
	// worthFetching is the number of cells that makes a visit to a chunk cheap
	// beside copying them.
	worthFetching = 1024
	// longRun is the number of adjacent cells that are read as fast where they lie
	// as they would be once gathered.
	longRun = 64
	// scanCells is the most that one worker reduces before it looks for other work.
	scanCells = 1 << 20
)

// schedule is how a result, or the input of a reduction, is cut into tiles. Either
// starts at the origin here, wherever the result is put.
type schedule struct {
	part         layout.Box
	origin, tile []int64 // the lattice of tiles
	limit        int64   // a tile of more cells is cut into slabs
	cellBytes    int64   // memory for each cell of a tile
	workers      int
	keep         func(tile layout.Box) bool
	uneven       *side // if not nil, tiles are cut again along its chunks

	// order is the sides as a tile loads them. The last of them, as many as cuts,
	// are not gathered: they cut the tile along their blocks.
	order []int
	cuts  int
	scan  *schedule // of a reduction's input
}

// relative returns the part of the result that o asks for, as if that lay at the origin.
func (p *Plan) relative(o Options) layout.Box {
	part := p.box.Clone()
	if o.Part != nil {
		part = p.box.Intersect(*o.Part)
	}
	for d, start := range p.box.Start {
		part.Start[d] -= start
	}
	return part
}

// placed returns where a box of the result lies in its grid.
func (p *Plan) placed(box layout.Box) layout.Box {
	box = box.Clone()
	for d, start := range p.box.Start {
		box.Start[d] += start
	}
	return box
}

// resultTiles lays tiles along the result's chunks.
func (p *Plan) resultTiles(o Options) schedule {
	s := schedule{part: p.relative(o), origin: make([]int64, p.grid.Rank()), tile: slices.Clone(p.grid.Chunks())}
	for d, start := range p.box.Start {
		s.origin[d] = -start
	}
	return s
}

func (p *Plan) schedule(o Options) schedule {
	o = o.withDefaults()
	s := p.resultTiles(o)
	if p.reducer != nil {
		return p.scheduleReduction(s, o)
	}
	s.order, s.cellBytes = p.everySide(), int64(p.typ.Size())+p.gatherBytes(p.everySide())
	if o.Keep != nil {
		p.followFirst(&s, o.Keep)
	} else {
		p.widen(&s, o.Memory/int64(o.Workers)/s.cellBytes)
	}
	s.fit(o, false)
	return s
}

// scheduleScan lays tiles over a part of a formula that is being reduced. They follow
// the first input's chunks, and since no piece is made, need not stay whole.
func (p *Plan) scheduleScan(part layout.Box, o Options) *schedule {
	s := &schedule{part: part, origin: make([]int64, part.Rank()), tile: slices.Clone(p.chunks)}
	p.followFirst(s, o.Keep)
	if o.Keep == nil {
		p.widen(s, o.Memory/int64(o.Workers)/p.gatherBytes(p.everySide()))
	}
	var cutting []int
	shape := slices.Clone(s.tile) // of what is left of a tile
	for i := range p.sides {
		if cut, ok := s.cutBy(&p.sides[i], shape); ok {
			cutting, shape = append(cutting, i), cut
		} else {
			s.order = append(s.order, i)
		}
	}
	s.cellBytes, s.workers, s.limit = p.gatherBytes(s.order), o.Workers, scanCells
	if s.order, s.cuts = append(s.order, cutting...), len(cutting); s.cellBytes > 0 {
		s.fit(o, true)
	}
	return s
}

// cutBy returns the shape that a side's chunks would cut boxes of a shape down to,
// and whether that is large enough to do without gathering.
func (s *schedule) cutBy(side *side, shape []int64) (cut []int64, worthIt bool) {
	cut, run, whole := slices.Clone(shape), int64(1), true
	for d := len(cut) - 1; d >= 0; d-- {
		if n := side.chunkLength(d); n > 0 {
			cut[d] = min(cut[d], n)
		}
		if whole {
			run *= min(cut[d], s.part.Shape[d])
		}
		whole = whole && cut[d] >= min(shape[d], s.part.Shape[d])
	}
	return cut, side.dense && (whole || run >= longRun && s.clipped(cut) >= 4*worthFetching)
}

func (p *Plan) everySide() []int {
	all := make([]int, len(p.sides))
	for i := range all {
		all[i] = i
	}
	return all
}

func (p *Plan) gatherBytes(sides []int) (bytes int64) {
	for _, i := range sides {
		bytes += int64(p.sides[i].source.Type().Size())
	}
	return bytes
}

// followFirst lays tiles along the first input's chunks, and has keep choose among them.
func (p *Plan) followFirst(s *schedule, keep func(chunk int64) bool) {
	first := &p.sides[0]
	for a, x := range first.axes {
		switch n := first.grid.Chunks()[a]; {
		case x.along == fixed || x.picks != nil:
		case x.step == 1:
			s.origin[x.along], s.tile[x.along] = -x.start, n
		case x.step == -1:
			s.origin[x.along], s.tile[x.along] = x.start+1, n
		}
	}
	if keep == nil {
		return
	}
	if s.keep = func(tile layout.Box) bool { return keep(first.chunkAt(tile.Start)) }; !first.dense {
		s.uneven = first
	}
}

// fit sizes tiles and workers for the memory. Unless slabs are as good, whole tiles
// are worth more than more workers are.
func (s *schedule) fit(o Options, slabs bool) {
	room := max(o.Memory/s.cellBytes, 1)
	s.limit = max(s.clipped(s.tile), 1)
	if s.limit > room || slabs {
		s.limit = min(s.limit, max(room/int64(o.Workers), 1))
	}
	s.workers = int(min(int64(o.Workers), room/s.limit))
}

func (s *schedule) memory() int64 {
	bytes := s.limit * s.cellBytes
	if s.scan != nil {
		bytes += s.scan.limit * s.scan.cellBytes
	}
	return int64(s.workers) * bytes
}

// clipped returns the most cells of the part that a box of this shape can hold.
func (s *schedule) clipped(shape []int64) int64 {
	cells := int64(1)
	for d, n := range shape {
		cells *= min(n, s.part.Shape[d])
	}
	return cells
}

// widen joins neighbouring tiles while they take only slivers from an input's
// chunks. A row against columns would otherwise visit a chunk for every cell.
func (p *Plan) widen(s *schedule, room int64) {
	if s.part.Cells() == 0 {
		return
	}
	unit := slices.Clone(s.tile)
	for {
		d := p.sliverAxis(s)
		if d < 0 {
			return
		}
		// Only an axis shorter than the part is widened, so none of this overflows.
		across := s.clipped(s.tile) / s.tile[d]
		length := min(s.tile[d], room/across/2) * 2 / unit[d] * unit[d]
		if length <= s.tile[d] {
			return
		}
		s.tile[d] = length
	}
}

// sliverAxis returns the axis along which a longer tile would get most from the
// chunks it already visits, or -1 if tiles get enough.
func (p *Plan) sliverAxis(s *schedule) int {
	best, least := -1, int64(worthFetching)
	for _, side := range p.sides {
		axis, cells := -1, int64(1)
		for d, length := range s.part.Shape {
			n := min(side.chunkLength(d), length)
			if n == 0 {
				continue
			}
			cells *= min(n, s.tile[d])
			if s.tile[d] <= n/2 {
				axis = d
			}
		}
		if axis >= 0 && cells < least {
			best, least = axis, cells
		}
	}
	return best
}

// tiles gives the units of work within some boxes.
func (s *schedule) tiles(boxes ...layout.Box) iter.Seq[layout.Box] {
	return func(yield func(layout.Box) bool) {
		for _, box := range boxes {
			for tile := range box.Tiles(s.origin, s.tile) {
				if !s.give(tile, 0, yield) {
					return
				}
			}
		}
	}
}

// give yields the units of a tile, which needs no more cuts on the axes before d.
func (s *schedule) give(tile layout.Box, d int, yield func(layout.Box) bool) bool {
	if s.uneven != nil && d < tile.Rank() {
		for rest := (span{tile.Start[d], tile.End(d)}); rest.start < rest.end; {
			end := s.uneven.chunkEnd(d, rest)
			if !s.give(along(tile, d, span{rest.start, end}), d+1, yield) {
				return false
			}
			rest.start = end
		}
		return true
	}
	if s.keep == nil || s.keep(tile) {
		for slab := range tile.Slabs(s.limit) {
			if !yield(slab) {
				return false
			}
		}
	}
	return true
}

// along returns a box with another span on one axis.
func along(box layout.Box, d int, s span) layout.Box {
	box = box.Clone()
	box.Start[d], box.Shape[d] = s.start, s.end-s.start
	return box
}
