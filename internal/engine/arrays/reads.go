package arrays

import (
	"bytes"
	"context"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// compareBytes is the heap for each of the two versions that are compared.
const compareBytes = 1 << 20

// reads returns what a stored result depends on. An input with a named version is left
// out: the caller has said which cells it wants.
func (p *Plan) reads(ctx context.Context) (reads []store.Read) {
	for place, i := range p.job.order(p.geometry) {
		switch o := p.operands[i]; {
		case o.Held != nil && o.Held.from != nil:
			reads = append(reads, o.Held.from.reads(ctx)...)
		case o.Held != nil || o.named:
		case p.job.Rechunk != nil: // which copies the shape and the attributes too
			reads = append(reads, store.Read{Snapshot: o.array.Snapshot})
		default:
			window := p.geometry.Window(place)
			reads = append(reads, store.Read{Snapshot: o.array.Snapshot, Holds: func(later *store.Snapshot) (bool, error) {
				return p.engine.sameCells(ctx, o.array, later, window)
			}})
		}
	}
	return reads
}

// sameCells reports whether a later version has the same bytes in a box. Chunks that
// were written since are compared, since other cells may be all that has changed.
func (e *Engine) sameCells(ctx context.Context, was *pinnedArray, later *store.Snapshot, box layout.Box) (bool, error) {
	now, err := asArray(was.Name, later)
	if err != nil || now.spec.Type != was.spec.Type || now.spec.Grid.Rank() != box.Rank() || !layout.Whole(now.spec.Grid.Shape()).Contains(box) {
		return false, err
	}
	sources := []*arraySource{e.newArraySource(was, readCacheBytes), e.newArraySource(now, readCacheBytes)}
	defer sources[0].close()
	defer sources[1].close()
	sameSpec, size := bytes.Equal(was.Spec, now.Spec), was.spec.Type.Size()
	buffers := [][]byte{make([]byte, compareBytes), make([]byte, compareBytes)}
	for chunk := range was.spec.Grid.Overlapping(box) {
		before, _ := was.Part(chunk)
		if after, _ := now.Part(chunk); sameSpec && before.Equal(after) {
			continue
		}
		for slab := range was.spec.Grid.Box(chunk).Intersect(box).Slabs(int64(compareBytes / size)) {
			length := int(slab.Cells()) * size
			for i, source := range sources {
				cells := transform.Block{Type: was.spec.Type, Box: slab, Data: buffers[i][:length]}
				if err := source.Read(ctx, slab, func(b transform.Block) error { cells.CopyFrom(b); return nil }); err != nil {
					return false, err
				}
			}
			if !bytes.Equal(buffers[0][:length], buffers[1][:length]) {
				return false, nil
			}
		}
	}
	return true, nil
}
