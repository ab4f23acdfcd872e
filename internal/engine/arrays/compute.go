package arrays

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	// workerBytes is the most that one core uses for tiles. More gains nothing.
	workerBytes   = 32 << 20
	progressEvery = 200 * time.Millisecond
)

// computed is the result of a task: the totals of a summary, or what it wrote to Out.
type computed struct {
	Totals   []transform.Total
	Change   *array.Change
	Progress protocol.ArrayProgress
}

// computeArgs is the part of a job whose first input lies in some slots.
type computeArgs struct {
	Job      Job
	Operands []operand
	// The result lies at Start in a grid of Shape and Chunks.
	Shape, Chunks, Start []int64
	Part                 layout.Box
	Slots                []int // nil for all
	Workers              int
	Memory, Cache        int64 // for tiles, and for each input's decompressed chunks
	Partial              bool  // reduce only the chunks in Slots
	Tx                   store.ID
	Out                  *array.Spec
}

// Pack implements task.Bulk, with a column for the cells of each operand that is held.
func (t *computeArgs) Pack() *arrowipc.Batch {
	var fields []*arrowipc.Field
	var columns []*arrowipc.Array
	for i, o := range t.Operands {
		if o.Held != nil {
			columns = append(columns, arrowipc.Binaries([]int64{0, int64(len(o.Held.cells))}, o.Held.cells))
			fields = append(fields, arrowipc.NewField(strconv.Itoa(i), arrowipc.Type{ID: arrowipc.TypeLargeBinary}))
		}
	}
	if columns == nil {
		return nil
	}
	return arrowipc.NewBatch(arrowipc.SchemaOf(nil, fields...), columns...)
}

// Unpack implements task.Bulk.
func (t *computeArgs) Unpack(batch *arrowipc.Batch) {
	columns := batch.Columns
	for _, o := range t.Operands {
		if o.Held != nil {
			o.Held.cells, columns = columns[0].Bytes(0), columns[1:]
		}
	}
}

// computePart is the task that plans a job again, on an owner of its slots.
func (e *Engine) computePart(ctx context.Context, t computeArgs, emit task.Emit) (r computed, err error) {
	t.Operands = slices.Clone(t.Operands)
	for i := range t.Operands {
		if o := &t.Operands[i]; o.Held == nil && o.array == nil {
			if o.array, err = e.openArray(ctx, o.Array); err != nil {
				return r, err
			}
			defer o.array.Release()
		}
	}
	b, err := e.bind(t.Job, t.Operands, t.Cache)
	if err != nil {
		return r, err
	}
	defer b.close()
	grid, err := layout.NewGrid(t.Shape, t.Chunks)
	if err == nil {
		b.Plan, err = b.Into(grid, t.Start)
	}
	if err != nil {
		return r, classified(err)
	}
	r, err = e.computeBound(ctx, t, b, emit)
	return r, classified(err)
}

// computeBound emits pieces or partial results; or, with Out, writes the pieces and emits
// its progress; or sums a join up.
func (e *Engine) computeBound(ctx context.Context, t computeArgs, b bound, emit task.Emit) (r computed, err error) {
	stats, err := t.Job.stats()
	if err != nil {
		return r, err
	}
	first := b.sources[t.Job.order(b.Plan)[0]]
	options := transform.Options{Workers: t.Workers, Memory: t.Memory, Part: &t.Part, Ordered: t.Out == nil}
	if t.Slots != nil && first != nil {
		mine := map[int]bool{}
		for _, slot := range t.Slots {
			mine[slot] = true
		}
		options.Keep = func(chunk int64) bool { return mine[first.Grid().Place(chunk, e.Store.Slots())] }
	}
	var need int64
	for _, s := range b.sources {
		if s != nil {
			need += s.prepare(first, t.Cache)
		}
	}
	if t.Job.Read == nil { // reads do not queue behind joins
		switch {
		case stats != nil || t.Partial:
			need += t.Memory
		case t.Out != nil:
			need += b.Memory(options) + e.draftBytes(t)
		default:
			need += b.Memory(options)
		}
		release, err := e.Memory.Reserve(ctx, need)
		if err != nil {
			return r, err
		}
		defer release()
	}
	run := func(sink transform.Sink) error { return b.Run(ctx, sink, options) }
	switch {
	case stats != nil:
		r.Totals, err = b.Summarize(ctx, stats, options)
		return r, err
	case t.Partial:
		err = b.RunPartial(ctx, func(p transform.Partial) error { return emit(partialBatch(p)) }, options)
		return computed{Progress: b.read()}, err
	case t.skipsUnwritten():
		run = func(sink transform.Sink) error { return first.eachWritten(ctx, t.Part, options.Keep, sink) }
	}
	return e.deliver(ctx, t, b.Plan, run, b.read, emit)
}

func (e *Engine) draftBytes(t computeArgs) int64 { return min(t.Memory, e.Memory.Limit/8, draftBytes) }

// read counts the input cells so far.
func (b bound) read() (p protocol.ArrayProgress) {
	for _, s := range b.sources {
		if s != nil {
			p.LocalCells += s.localCells.Load()
			p.RemoteCells += s.remoteCells.Load()
		}
	}
	return p
}

// skipsUnwritten reports whether to copy just the stored chunks. A rechunk may, since
// its copy has the same fill, and for a sparse array that is far less work.
func (t *computeArgs) skipsUnwritten() bool {
	if r := t.Job.Rechunk; r != nil {
		a := t.Operands[0].array
		return r.Out.Start == nil && isSparse(a.Rows(), a.spec)
	}
	return t.Job.Read != nil && t.Job.Read.Written
}

// deliver emits the pieces that run gives or, with Out, writes them and emits its progress.
func (e *Engine) deliver(ctx context.Context, t computeArgs, plan *transform.Plan, run func(transform.Sink) error, read func() protocol.ArrayProgress, emit task.Emit) (r computed, err error) {
	if t.Out == nil {
		pieces := array.NewSender(plan.Type(), plan.Grid(), t.Part, emit)
		if err := run(pieces.Send); err != nil {
			return r, err
		}
		return r, pieces.Flush()
	}
	var (
		mu            sync.Mutex
		cells, chunks int64
		reported      = time.Now()
	)
	progress := func() protocol.ArrayProgress {
		p := read()
		p.WrittenCells, p.ChunksDone = cells, chunks
		return p
	}
	r.Change, err = e.writeChunks(ctx, t.Tx, *t.Out, e.draftBytes(t), func(w *array.Writer) error {
		return run(func(_ int64, piece transform.Block) error {
			if err := w.Write(piece); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			cells += piece.Box.Cells()
			chunks += chunksEnded(piece.Box, t.Part, plan.Grid().Chunks())
			if time.Since(reported) < progressEvery {
				return nil
			}
			reported = time.Now()
			return emit(progressBatch(progress()))
		})
	})
	r.Progress = progress()
	return r, err
}

// chunksEnded counts the chunks whose last cell within part is in a piece. Among all
// the pieces, on all nodes, each chunk is counted once.
func chunksEnded(piece, part layout.Box, chunks []int64) int64 {
	ended := int64(1)
	for d, n := range chunks {
		along := piece.End(d)/n - piece.Start[d]/n
		if piece.End(d) == part.End(d) && piece.End(d)%n != 0 {
			along++
		}
		ended *= along
	}
	return ended
}
