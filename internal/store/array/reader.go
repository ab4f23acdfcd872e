package array

import (
	"context"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// maxKnown bounds the chunks whose place a Reader remembers.
const maxKnown = 1 << 16

// Reader gives the chunks of one version of an array, as views of their segments.
// It is safe for concurrent use.
type Reader struct {
	spec     Spec
	parts    Lookup
	rows     rowReader
	inflated inflated

	mu    sync.RWMutex
	known map[int64]*row
}

// NewReader returns a reader that holds at most cache bytes of decompressed chunks
// on the heap. It must be closed before the parts' version is released.
func NewReader(st *store.Store, parts Lookup, spec Spec, cache int64) *Reader {
	return &Reader{
		spec: spec, parts: parts, rows: rowReader{store: st, spec: spec}, known: map[int64]*row{},
		inflated: inflated{limit: cache, spilled: scratch{dir: st.Dir()}, chunks: map[int64]*inflatedChunk{}},
	}
}

// Close lets the segments go.
func (r *Reader) Close() {
	r.rows.close()
	r.inflated.close()
}

// Chunk calls visit with the blocks that make up a chunk, or at least with those
// that have cells of want.
func (r *Reader) Chunk(ctx context.Context, chunk int64, want layout.Box, visit func(transform.Block) error) error {
	r.mu.RLock()
	stored := r.known[chunk]
	r.mu.RUnlock()
	if stored == nil {
		part, ok := r.parts(chunk)
		if !ok {
			return visit(r.spec.filled(r.spec.Grid.Box(chunk)))
		}
		var err error
		if stored, err = r.find(ctx, chunk, part); err != nil {
			return err
		}
	}
	offer := func(cells []byte) error {
		return visit(transform.Block{Type: r.spec.Type, Box: stored.box, Data: cells})
	}
	var err error
	if len(stored.frames) > 0 {
		err = r.inflated.with(chunk, stored.frames, r.spec.bytesOf(stored.box), offer)
	} else {
		err = offer(stored.cells)
	}
	if err != nil || !stored.short {
		return err
	}
	for _, added := range r.spec.Grid.Box(chunk).Intersect(want).Without(stored.box) {
		if err := visit(r.spec.filled(added)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) find(ctx context.Context, chunk int64, part store.Part) (*row, error) {
	stored, err := r.rows.read(ctx, part.File, part.Row)
	if err != nil {
		return nil, err
	}
	box := r.spec.Grid.Box(chunk)
	if !box.Contains(stored.box) {
		return nil, fault.Corrupt.Errorf("row %d of file %s holds box %v, which is not in chunk %d", part.Row, part.File, stored.box, chunk)
	}
	stored.short = !box.Equal(stored.box)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.known) == maxKnown {
		clear(r.known)
	}
	r.known[chunk] = &stored
	return &stored, nil
}
