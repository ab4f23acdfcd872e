package array

import (
	"bytes"
	"context"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// Merge lays the patches of a combined change over the chunks of base, and gives
// w the results. A nil base is an array of fill.
func Merge(ctx context.Context, c Change, base transform.Source, w *Writer) error {
	m := merger{spec: c.Spec, files: c.Files, rows: rowReader{store: w.store, spec: c.Spec}, scratch: &w.scratch}
	defer m.rows.close()
	for patches := c.Patches; len(patches) > 0; {
		chunk := patches[0].Chunk
		cells, err := m.block(0, c.Spec.Grid.Box(chunk))
		if err == nil {
			err = m.load(ctx, cells, base)
		}
		for ; err == nil && len(patches) > 0 && patches[0].Chunk == chunk; patches = patches[1:] {
			err = m.apply(ctx, cells, patches[0])
		}
		if err == nil {
			err = w.put(chunk, cells)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type merger struct {
	spec    Spec
	files   []file
	rows    rowReader
	scratch *scratch
	buffers [2][]byte // for the chunk, and for a patch
}

func (m *merger) block(i int, box layout.Box) (b transform.Block, err error) {
	n := m.spec.bytesOf(box)
	if n > len(m.buffers[i]) {
		if m.buffers[i], err = m.scratch.take(max(n, int(m.spec.ChunkCells())*m.spec.Type.Size())); err != nil {
			return b, err
		}
	}
	return transform.Block{Type: m.spec.Type, Box: box, Data: m.buffers[i][:n]}, nil
}

func (m *merger) load(ctx context.Context, cells transform.Block, base transform.Source) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var old layout.Box
	if base != nil {
		old = cells.Box.Intersect(layout.Whole(base.Grid().Shape()))
	}
	if !old.Equal(cells.Box) {
		cells.CopyFrom(m.spec.filled(cells.Box))
	}
	if base == nil {
		return nil
	}
	return base.Read(ctx, old, func(b transform.Block) error { cells.CopyFrom(b); return nil })
}

func (m *merger) apply(ctx context.Context, cells transform.Block, e entry) error {
	patch := e.held
	switch e.File {
	case unchanged:
		return nil
	case allFill:
		cells.CopyFrom(m.spec.filled(cells.Box))
		return nil
	case inMemory:
	default:
		stored, err := m.rows.read(ctx, m.files[e.File].File, e.Row)
		if err != nil {
			return err
		}
		patch = &stored
	}
	if len(patch.mask) > 0 && patch.box.Equal(cells.Box) {
		copyMasked(cells, patch)
		return nil
	}
	over := transform.Block{Type: cells.Type, Box: patch.box, Data: patch.cells}
	if len(patch.mask)+len(patch.frames) > 0 {
		var err error
		if over, err = m.block(1, patch.box); err != nil {
			return err
		}
		if len(patch.mask) > 0 { // of a chunk that has been resized
			over.CopyFrom(cells)
			copyMasked(over, patch)
		} else if err := decompress(over.Data, patch.frames); err != nil {
			return err
		}
	}
	cells.CopyFrom(over)
	return nil
}

// copyMasked copies the written cells of a patch to a block with the same box.
func copyMasked(dst transform.Block, patch *row) {
	size := dst.Type.Size()
	for end := 0; end < len(patch.mask); {
		start := indexFrom(patch.mask, end, 1)
		end = indexFrom(patch.mask, start, 0)
		copy(dst.Data[start*size:], patch.cells[start*size:end*size])
	}
}

// indexFrom returns the first place from start on that holds x, or the length.
func indexFrom(mask []byte, start int, x byte) int {
	if i := bytes.IndexByte(mask[start:], x); i >= 0 {
		return start + i
	}
	return len(mask)
}
