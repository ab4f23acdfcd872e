package array

import (
	"context"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
)

// Import stores the chunks that h references in tx, each once and in the slot that it
// has in this cluster, and points h's parts at them.
func Import(st *store.Store, tx *store.Tx, h *store.History, next store.SegmentStream) error {
	c, err := newChunkCopier(tx, st.Slots(), h)
	if err != nil {
		return fault.Invalid.Errorf("%s", err.Error())
	}
	for _, f := range h.ListFiles() {
		schema, batches, err := next()
		if err == nil {
			err = c.copyFile(f, schema, batches)
		}
		if err != nil {
			return err
		}
	}
	h.MapParts(c.replacePart)
	return nil
}

// EraseHidden is the [store.Eraser] of arrays. It copies each file of a tagged version
// that has a chunk which no version references, without those chunks.
func EraseHidden(ctx context.Context, st *store.Store, tx *store.Tx, h *store.History) error {
	c, err := newChunkCopier(tx, st.Slots(), h)
	if err != nil {
		return err
	}
	tagged := store.History{Versions: h.Versions[:len(h.Versions)-1]}
	for _, f := range tagged.ListFiles() {
		seg, err := st.Segment(ctx, f)
		if err != nil {
			return err
		}
		if int64(len(c.chunks[f])) < seg.Rows() {
			err = c.copyFile(f, seg.Schema(), store.ReadBatches(ctx, seg))
		}
		if seg.Release(); err != nil {
			return err
		}
	}
	h.MapParts(c.replacePart)
	return nil
}

// chunkCopier copies the referenced rows of a history's files.
type chunkCopier struct {
	tx    *store.Tx
	slots int
	// chunks has the referenced rows of each file.
	chunks map[store.File]map[int64]*storedChunk
}

// storedChunk is a row, as the last version that put it uses it.
type storedChunk struct {
	spec   *Spec
	number int64
	// These are set once the row has been copied.
	writer     *copyWriter
	row, bytes int64
}

type copyWriter struct {
	*rowWriter
	finished store.Part
}

func newChunkCopier(tx *store.Tx, slots int, h *store.History) (*chunkCopier, error) {
	c := &chunkCopier{tx, slots, map[store.File]map[int64]*storedChunk{}}
	var layouts []Spec
	for _, v := range h.Versions {
		if v.Spec != nil {
			spec, err := SpecOf(&store.Snapshot{Name: h.Name, Spec: v.Spec})
			if err != nil {
				return nil, err
			} else if spec.layout != 0 {
				return nil, fmt.Errorf("the spec of version %d is that of layout %d", v.Number, spec.layout)
			}
			layouts = spec.Layouts()
		}
		for _, p := range v.Put {
			k := slices.IndexFunc(layouts, func(s Spec) bool { return s.key(0) <= p.Key && p.Key < s.key(s.Grid.Len()) })
			if k < 0 || p.Rows != 1 || len(p.Layers) > 0 {
				return nil, fmt.Errorf("the part with key %d of version %d is not a chunk of the array", p.Key, v.Number)
			}
			if c.chunks[p.File] == nil {
				c.chunks[p.File] = map[int64]*storedChunk{}
			}
			c.chunks[p.File][p.Row] = &storedChunk{spec: &layouts[k], number: p.Key - layouts[k].key(0)}
		}
	}
	return c, nil
}

func (c *chunkCopier) copyFile(f store.File, schema *arrowipc.Schema, batches store.Batches) error {
	writers := map[int]*copyWriter{} // by slot
	var first, copied int64
	var checked *Spec
	for b, err := range batches {
		if err != nil {
			return err
		}
		for i := range b.Rows {
			chunk := c.chunks[f][first+int64(i)]
			if chunk == nil {
				continue
			}
			if checked == nil && segmentSchema(chunk.spec.Type).Accepts(schema) != nil || checked != nil && storedType(checked.Type) != storedType(chunk.spec.Type) {
				return fault.Invalid.Errorf("file %s does not hold chunks of %v", f, chunk.spec.Type)
			}
			if err := c.copyRow(writers, chunk, getRow(b, i)); err != nil {
				return fmt.Errorf("row %d of file %s: %w", first+int64(i), f, err)
			}
			checked, copied = chunk.spec, copied+1
		}
		first += int64(b.Rows)
	}
	if copied < int64(len(c.chunks[f])) {
		return fault.Invalid.Errorf("file %s has %d rows, and a chunk references a later one", f, first)
	}
	for _, w := range writers {
		var err error
		if w.finished, err = w.finish(); err != nil {
			return err
		}
	}
	return nil
}

func (c *chunkCopier) copyRow(writers map[int]*copyWriter, chunk *storedChunk, r row) error {
	spec := chunk.spec
	if len(r.box.Start) != spec.Grid.Rank() || len(r.box.Shape) != spec.Grid.Rank() || slices.ContainsFunc(r.box.Shape, func(n int64) bool { return n < 0 }) ||
		!spec.Grid.Box(chunk.number).Contains(r.box) || len(r.frames) == 0 && len(r.cells) != spec.bytesOf(r.box) {
		return fault.Invalid.Errorf("the row does not hold chunk %d", chunk.number)
	}
	slot := spec.Grid.Place(chunk.number, c.slots)
	if writers[slot] == nil {
		w, err := newRowWriter(c.tx, slot, spec.Type, 0)
		if err != nil {
			return err
		}
		writers[slot] = &copyWriter{rowWriter: w}
	}
	chunk.writer, chunk.row, chunk.bytes = writers[slot], writers[slot].rows, r.bytes()
	return chunk.writer.add(r)
}

// getRow views row i of a batch that has the columns of segmentSchema.
func getRow(b *arrowipc.Batch, i int) row {
	getList := func(column int) *arrowipc.Array {
		return b.Columns[column].Children[0].Slice(b.Columns[column].Range(i))
	}
	box := layout.Box{Start: arrowipc.Values[int64](getList(0)), Shape: arrowipc.Values[int64](getList(1))}
	return row{box: box, cells: getList(2).Raw(), frames: b.Columns[3].Bytes(i)}
}

func (c *chunkCopier) replacePart(p store.Part) []store.Part {
	if chunk := c.chunks[p.File][p.Row]; chunk.writer != nil {
		p.File, p.FileSize, p.Row, p.Bytes = chunk.writer.finished.File, chunk.writer.finished.FileSize, chunk.row, chunk.bytes
	}
	return []store.Part{p}
}
