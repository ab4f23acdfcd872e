package array

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// Writer turns pieces into a Change. Later pieces win. It is safe for concurrent
// use by callers whose pieces do not overlap.
type Writer struct {
	store   *store.Store
	files   *files
	spec    Spec
	scratch scratch

	drafting sync.Mutex
	drafts   map[int64]*draft
	reach    []int64
	chunks   []entry

	lending sync.Mutex
	spare   [][]byte
}

// draft is a chunk that pieces have not covered yet: one small piece as it came,
// or the whole chunk with a mask.
type draft struct {
	row
	memory  []byte // behind cells and mask
	covered int    // the mask is set up to here
}

// NewWriter returns a writer that holds at most heap bytes of drafts on the heap.
func NewWriter(st *store.Store, tx *store.Tx, spec Spec, heap int64) *Writer {
	return &Writer{
		store: st, files: newFiles(tx, spec, st.Slots()), spec: spec, scratch: scratch{dir: st.Dir(), heap: heap},
		drafts: map[int64]*draft{}, reach: make([]int64, spec.Grid.Rank()),
	}
}

// Close frees the drafts, also those in a Change that Finish left in memory.
func (w *Writer) Close() { w.scratch.close() }

// Write takes a piece of the array's type, which lies inside it. It keeps none of
// the piece's memory.
func (w *Writer) Write(piece transform.Block) error {
	for chunk := range w.spec.Grid.Overlapping(piece.Box) {
		cells, memory, err := w.complete(chunk, piece)
		if err == nil && cells.Data != nil {
			err = w.put(chunk, cells)
		}
		if err != nil {
			return err
		}
		if memory != nil {
			w.giveBack(memory)
		}
	}
	return nil
}

// complete adds a piece to a chunk. If that covers the chunk, it returns its
// cells, and any memory to reuse once they are written.
func (w *Writer) complete(chunk int64, piece transform.Block) (cells transform.Block, memory []byte, err error) {
	w.drafting.Lock()
	defer w.drafting.Unlock()
	for d := range w.reach {
		w.reach[d] = max(w.reach[d], piece.Box.End(d))
	}
	d := w.drafts[chunk]
	if d == nil || d.mask == nil {
		box := w.spec.Grid.Box(chunk)
		switch part := box.Intersect(piece.Box); {
		case part.Equal(box):
			delete(w.drafts, chunk)
			if view, ok := piece.View(box); ok {
				return view, nil, nil
			}
			if d, err = w.newDraft(box); err == nil {
				cells, memory = w.block(d), d.memory
				cells.CopyFrom(piece)
			}
			return cells, memory, err
		case d == nil && part.Cells() <= box.Cells()/8:
			d = &draft{box: part}
			if d.cells, err = w.scratch.take(w.spec.bytesOf(part)); err == nil {
				w.block(d).CopyFrom(piece)
				w.drafts[chunk] = d
			}
			return cells, nil, err
		}
		first := d
		if d, err = w.newDraft(box); err != nil {
			return cells, nil, err
		}
		clear(d.mask)
		if w.drafts[chunk] = d; first != nil {
			w.lay(d, w.block(first))
		}
	}
	w.lay(d, piece)
	if d.covered < len(d.mask) {
		return cells, nil, nil
	}
	delete(w.drafts, chunk)
	return w.block(d), d.memory, nil
}

func (w *Writer) newDraft(box layout.Box) (d *draft, err error) {
	d = &draft{box: box}
	if d.memory, err = w.borrow(); err != nil {
		return nil, err
	}
	n := w.spec.bytesOf(box)
	d.cells, d.mask = d.memory[:n], d.memory[n:][:box.Cells()]
	return d, nil
}

// borrow returns room for any chunk and its mask, with stale contents.
func (w *Writer) borrow() (memory []byte, err error) {
	w.lending.Lock()
	defer w.lending.Unlock()
	if last := len(w.spare) - 1; last >= 0 {
		memory, w.spare = w.spare[last], w.spare[:last]
		return memory, nil
	}
	return w.scratch.take(int(w.spec.ChunkCells()) * (w.spec.Type.Size() + 1))
}

func (w *Writer) giveBack(memory []byte) {
	w.lending.Lock()
	defer w.lending.Unlock()
	w.spare = append(w.spare, memory)
}

func (w *Writer) block(d *draft) transform.Block {
	return transform.Block{Type: w.spec.Type, Box: d.box, Data: d.cells}
}

var written = []byte{1}

func (w *Writer) lay(d *draft, piece transform.Block) {
	w.block(d).CopyFrom(piece)
	mask := transform.Block{Type: transform.Uint8, Box: d.box, Data: d.mask}
	mask.CopyFrom(transform.Block{Type: transform.Uint8, Box: piece.Box, Data: written})
	d.covered = indexFrom(d.mask, d.covered, 0)
}

// put writes a whole chunk.
func (w *Writer) put(chunk int64, cells transform.Block) (err error) {
	// A chunk of nothing but fill needs no row. One that an edge clips keeps its
	// row, which says how far the write reached if the array grows before the commit.
	size := len(w.spec.fill)
	blank := slices.Equal(cells.Box.Shape, w.spec.Grid.Chunks()) &&
		bytes.HasPrefix(cells.Data, w.spec.fill) && bytes.HasPrefix(cells.Data, cells.Data[size:])

	r := row{box: cells.Box, cells: cells.Data}
	if w.spec.zstd && !blank {
		memory, err := w.borrow()
		if err != nil {
			return err
		}
		defer w.giveBack(memory)
		if frames, smaller := compress(memory[:0], cells.Data); smaller {
			r.cells, r.frames = nil, frames
		}
	}
	e := entry{Chunk: chunk, File: allFill}
	if !blank {
		if e, err = w.files.append(chunk, r, false); err != nil {
			return err
		}
	}
	w.drafting.Lock()
	defer w.drafting.Unlock()
	w.chunks = append(w.chunks, e)
	return nil
}

// Finish completes the segments. If portable is false, the change's patches stay
// in the writer's memory, and it can only be merged in this process.
func (w *Writer) Finish(portable bool) (Change, error) {
	c := newChange(w.spec)
	c.Chunks, c.Reach = w.chunks, w.reach
	for _, chunk := range slices.Sorted(maps.Keys(w.drafts)) {
		patch := &w.drafts[chunk].row
		e := entry{Chunk: chunk, File: inMemory, held: patch}
		if portable {
			var err error
			if e, err = w.files.append(chunk, *patch, true); err != nil {
				return c, err
			}
		}
		c.Patches = append(c.Patches, e)
	}
	var err error
	c.Files, err = w.files.finish()
	return c, err
}
