package arrays

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// readCacheBytes is the heap for decompressed chunks when each is wanted once.
const readCacheBytes = 16 << 20

// arraySource is a transform.Source over one version of an array. It offers this
// node's chunks where they lie, and asks other nodes for just the cells wanted.
type arraySource struct {
	engine *Engine
	array  *pinnedArray
	reader *array.Reader
	// elsewhere maps each slot that this node lacks to the first of its group.
	elsewhere map[int]int
	// kept, if not nil, has the other nodes' chunks that have been wanted, whole.
	kept    map[int64]transform.Block
	keeping sync.Mutex

	localCells, remoteCells atomic.Int64
}

func (e *Engine) newArraySource(a *pinnedArray, cache int64) *arraySource {
	s := &arraySource{engine: e, array: a, reader: array.NewReader(e.Store, a.spec.In(a.Snapshot), a.spec, cache)}
	if e.Tasks.Alone() {
		return s
	}
	s.elsewhere = map[int]int{}
	for _, group := range e.Tasks.Groups() {
		for _, slot := range group {
			if !e.Tasks.Local(slot) {
				s.elsewhere[slot] = group[0]
			}
		}
	}
	return s
}

// prepare readies s to be read beside a job's first input, and returns the heap that it
// may need. A small array such as a mask meets many tiles, so it is fetched only once.
func (s *arraySource) prepare(first *arraySource, cache int64) (bytes int64) {
	if s.array.spec.Compressed() {
		bytes = cache
	}
	cells := layout.Whole(s.Grid().Shape()).Cells()
	if len(s.elsewhere) > 0 && first != nil && cells <= cache/int64(s.Type().Size()) && cells <= layout.Whole(first.Grid().Shape()).Cells()/4 {
		s.kept = map[int64]transform.Block{}
		bytes += cells * int64(s.Type().Size())
	}
	return bytes
}

func (s *arraySource) close()               { s.reader.Close() }
func (s *arraySource) Type() transform.Type { return s.array.spec.Type }
func (s *arraySource) Grid() layout.Grid    { return s.array.spec.Grid }

// Read is guarded because transform's own goroutines touch mapped bytes only
// inside visit.
func (s *arraySource) Read(ctx context.Context, box layout.Box, visit func(transform.Block) error) error {
	return pmem.Guard(func() error {
		missing := map[int][]int64{}
		for chunk := range s.Grid().Overlapping(box) {
			if slot, remote := s.owner(chunk); remote {
				missing[slot] = append(missing[slot], chunk)
			} else if err := s.reader.Chunk(ctx, chunk, box, visit); err != nil {
				return err
			}
		}
		s.localCells.Add(box.Cells())
		for slot, chunks := range missing {
			read := s.fetch
			if s.kept != nil {
				read = s.readKept
			}
			err := read(ctx, slot, chunks, box, func(b transform.Block) error {
				s.localCells.Add(-b.Box.Intersect(box).Cells())
				return visit(b)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// fetch asks an owner of a slot for the cells of a box that are in some of its chunks.
func (s *arraySource) fetch(ctx context.Context, slot int, chunks []int64, box layout.Box, visit func(transform.Block) error) error {
	args := fetchArgs{Array: engine.Pinned(s.array.Snapshot), Layout: s.array.spec.Layout(), Box: box, Chunks: chunks}
	_, err := s.engine.fetch.Read(ctx, slot, args, func(batch *arrowipc.Batch) error {
		return array.EachPiece(batch, s.array.spec, func(piece transform.Block) error {
			s.remoteCells.Add(piece.Box.Cells())
			return visit(piece)
		})
	})
	return err
}

func (s *arraySource) readKept(ctx context.Context, slot int, chunks []int64, _ layout.Box, visit func(transform.Block) error) error {
	for _, chunk := range chunks {
		whole, err := s.keep(ctx, slot, chunk)
		if err == nil {
			err = visit(whole)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *arraySource) keep(ctx context.Context, slot int, chunk int64) (transform.Block, error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	whole, ok := s.kept[chunk]
	if ok {
		return whole, nil
	}
	whole = transform.Block{Type: s.Type(), Box: s.Grid().Box(chunk)}
	whole.Data = make([]byte, whole.Box.Cells()*int64(s.Type().Size()))
	err := s.fetch(ctx, slot, []int64{chunk}, whole.Box, func(piece transform.Block) error { whole.CopyFrom(piece); return nil })
	if err == nil {
		s.kept[chunk] = whole
	}
	return whole, err
}

// eachWritten gives sink the blocks of the stored chunks that have cells of box, in
// order. It costs nothing for the others. keep is as in transform.Options.
func (s *arraySource) eachWritten(ctx context.Context, box layout.Box, keep func(int64) bool, sink transform.Sink) error {
	for number := range s.array.spec.Stored(s.array.Snapshot, s.Grid().Locate(box.Start)) {
		chunk := s.Grid().Box(number)
		if chunk.Start[0] >= box.End(0) || ctx.Err() != nil {
			break
		}
		if wanted := chunk.Intersect(box); wanted.Cells() > 0 && (keep == nil || keep(number)) {
			if err := s.Read(ctx, wanted, func(b transform.Block) error { return sink(number, b) }); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// owner returns the slot to ask for a chunk, if this node lacks it. No node lacks
// a chunk that was never written.
func (s *arraySource) owner(chunk int64) (slot int, remote bool) {
	if len(s.elsewhere) == 0 {
		return 0, false
	}
	part, written := s.array.spec.In(s.array.Snapshot)(chunk)
	slot, remote = s.elsewhere[int(part.File.Slot)]
	return slot, remote && written
}

type fetchArgs struct {
	Array  protocol.Dataset
	Layout int `json:",omitzero"`
	Box    layout.Box
	Chunks []int64
}

// fetchCells emits the cells of a box that are in the given chunks, as pieces.
func (e *Engine) fetchCells(ctx context.Context, t fetchArgs, emit task.Emit) (none task.None, err error) {
	a, err := e.openArray(ctx, t.Array)
	if err != nil {
		return none, err
	}
	defer a.Release()
	a = a.layout(t.Layout)
	cache, release := e.buffer(readCacheBytes)
	defer release()
	reader := array.NewReader(e.Store, a.spec.In(a.Snapshot), a.spec, cache)
	defer reader.Close()
	pieces := array.NewSender(a.spec.Type, a.spec.Grid, t.Box, emit)
	for _, chunk := range t.Chunks {
		if err := reader.Chunk(ctx, chunk, t.Box, func(b transform.Block) error { return pieces.Send(chunk, b) }); err != nil {
			return none, err
		}
	}
	return none, pieces.Flush()
}
