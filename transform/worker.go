package transform

import (
	"bytes"
	"context"
	"fmt"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// worker is one goroutine's state in evaluating a formula.
type worker struct {
	sides    []side
	program  *program
	schedule *schedule
	inputs   []input
	slots    [][]byte
	result   buffer
	// ctx is that of the loaded tile. err is its error, or that of the cells so far;
	// once it is set, results are arbitrary and loops end early.
	ctx context.Context
	err error
	// uncheckedCells have been computed since ctx was last checked.
	uncheckedCells int
}

// input is a side's part of the loaded tile.
type input struct {
	view
	gathered buffer
	stream   stream
	ahead    []byte // of the next batch, not yet prefetched
}

func newWorker(sides []side, p *program, s *schedule) *worker {
	return &worker{sides: sides, program: p, schedule: s, inputs: make([]input, len(sides)), slots: p.newSlots()}
}

// load calls use with boxes that make up a tile, each while the views hold it. If no
// side cuts, that is the tile itself.
func (w *worker) load(ctx context.Context, tile layout.Box, use func(layout.Box) error) error {
	w.ctx = ctx
	return w.loadSides(ctx, tile, w.schedule.order, use)
}

func (w *worker) loadSides(ctx context.Context, tile layout.Box, order []int, use func(layout.Box) error) error {
	if len(order) == 0 {
		return use(tile)
	}
	side, in := &w.sides[order[0]], &w.inputs[order[0]]
	found := func(b Block, part layout.Box) error {
		side.look(&in.view, b, part)
		return w.loadSides(ctx, part, order[1:], use)
	}
	switch {
	case len(order) <= w.schedule.cuts:
		return side.cut(ctx, tile, found)
	case side.dense:
		return in.gathered.fetch(ctx, side.source, side.hull(tile), func(b Block) error { return found(b, tile) })
	}
	if err := in.gathered.pick(ctx, side, tile, &in.view); err != nil {
		return err
	}
	return w.loadSides(ctx, tile, order[1:], use)
}

// open starts the streams on a box inside the loaded one.
func (w *worker) open(box layout.Box) {
	for i := range w.inputs {
		w.inputs[i].stream.open(&w.inputs[i].view, box)
	}
}

// piece computes a box inside the loaded one. It lasts until the next call.
func (w *worker) piece(box layout.Box) []byte {
	w.open(box)
	out := w.program.outputs[0]
	if out.slot < len(w.inputs) {
		return w.inputs[out.slot].stream.next(int(box.Cells()), &w.result)
	}
	size := int(box.Cells()) * out.size
	if len(w.result) < size {
		w.result = make([]byte, size)
	}
	if len(w.program.code) == 0 { // a constant
		repeat(w.result[:size], w.batch(out, 1))
		return w.result[:size]
	}
	for rest := w.result[:size]; len(rest) > 0 && w.err == nil; {
		w.slots[out.slot] = rest
		rest = rest[w.next(int64(len(rest)/out.size))*out.size:]
	}
	return w.result[:size]
}

const negativePower = "an integer cannot be raised to a negative power; cast it to a float first"

// next computes a batch of at most the given cells, and returns how many it has.
func (w *worker) next(most int64) int {
	n := int(min(most, batchCells))
	for i := range w.inputs {
		n = w.inputs[i].stream.fit(n)
	}
	for i := range w.inputs {
		s := &w.inputs[i].stream
		w.slots[i] = s.next(n, &s.buffer)
		w.inputs[i].ahead = s.ahead(batchCells)
	}
	for i := range w.program.code {
		if i%checkEveryInstructions == checkEveryInstructions-1 && w.checkCancelled() {
			break
		}
		in := &w.program.code[i]
		a, b, c := w.batch(in.args[0], n), w.batch(in.args[1], n), w.batch(in.args[2], n)
		if in.guarded && bytes.IndexByte(c, 1) >= 0 {
			w.err = fmt.Errorf("%w: %s", ErrInvalid, negativePower)
		}
		in.run(w.batch(in.dst, n), a, b, c)
		w.prefetch()
	}
	if w.uncheckedCells += n; w.uncheckedCells >= batchCells {
		w.checkCancelled()
	}
	return n
}

// checkEveryInstructions of a long formula run between two checks for cancellation.
const checkEveryInstructions = 64

// checkCancelled records the context's error, and reports whether the worker has failed.
func (w *worker) checkCancelled() bool {
	if w.uncheckedCells = 0; w.err == nil {
		w.err = w.ctx.Err()
	}
	return w.err != nil
}

// prefetch asks for a little more of each input's next batch. Between instructions that
// overlaps memory with arithmetic, and it starts the next run, which no processor foresees.
func (w *worker) prefetch() {
	for i := range w.inputs {
		if in := &w.inputs[i]; len(in.ahead) > 0 {
			n := min(len(in.ahead), 1024)
			kernel.Prefetch(in.ahead[:n])
			in.ahead = in.ahead[n:]
		}
	}
}

// batch returns a value of the newest batch, which has n cells.
func (w *worker) batch(o operand, n int) []byte { return w.slots[o.slot][:n*o.size] }
