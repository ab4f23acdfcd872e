package arrays

import (
	"context"
	"encoding/json"
	"math"
	"sync"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// args returns the work of some slots. It fixes all that decides how the work is
// cut, because a task that moves to another owner must repeat its rows.
func (p *Plan) args(slots []int) computeArgs {
	grid := p.geometry.Grid()
	t := computeArgs{
		Job: p.job, Operands: p.operands, Shape: grid.Shape(), Chunks: grid.Chunks(), Start: p.geometry.Box().Start, Part: p.part,
		Workers: work.Cores(), Memory: p.engine.tileBytes(p.job), Cache: p.engine.cacheBytes(p.job, p.operands),
	}
	// A read has nothing to compute, and needs a buffer only to cut a chunk.
	if p.job.Read != nil && !p.operands[0].array.spec.Compressed() {
		t.Workers = 1
	}
	if p.job.Eval != nil { // the operands stand for the arrays that the request holds
		eval := *p.job.Eval
		eval.Inputs = map[string]*protocol.ArrayInput{}
		for name, in := range p.job.Eval.Inputs {
			eval.Inputs[name] = new(*in)
			eval.Inputs[name].Data, eval.Inputs[name].Eval = nil, nil
		}
		t.Job.Eval = &eval
	}
	if len(slots) < p.engine.Store.Slots() {
		t.Slots = slots
	}
	return t
}

// Tiles take up to half of the engine's memory.
func (e *Engine) tileBytes(j Job) int64 {
	if j.Read != nil {
		return min(readCacheBytes, e.Memory.Limit/64)
	}
	return min(int64(work.Cores())*workerBytes, e.Memory.Limit/2)
}

// cacheBytes is the heap for each input's decompressed chunks. Together they take up to
// a quarter of the engine's memory.
func (e *Engine) cacheBytes(j Job, operands []operand) int64 {
	return min(e.tileBytes(j), e.Memory.Limit/4/int64(max(len(operands), 2)))
}

// Run carries the job out. It calls emit from one goroutine at a time.
func (p *Plan) Run(ctx context.Context, emit task.Emit) error {
	switch {
	case p.job.result().Explain:
		return p.explain(ctx, emit)
	case p.out != nil:
		return p.store(ctx, emit)
	}
	tasks, err := p.runTasks(ctx, nil, func(_ int, batch *arrowipc.Batch) error { return emit(batch) })
	if err != nil || p.stats == nil {
		return err
	}
	totals := tasks[0].Totals
	for _, t := range tasks[1:] {
		for i, total := range t.Totals {
			totals[i] = totals[i].Merge(total)
		}
	}
	return emit(summaryBatch(p.Schema, totals))
}

// runTasks sends the result, or with tx writes it.
func (p *Plan) runTasks(ctx context.Context, tx *store.Tx, emit func(group int, batch *arrowipc.Batch) error) ([]computed, error) {
	for _, i := range p.job.order(p.geometry) {
		if err := p.compute(ctx, p.operands[i].Held); err != nil {
			return nil, err
		}
	}
	argsOf := func(slots []int) computeArgs {
		t := p.args(slots)
		if tx != nil {
			t.Tx, t.Out = tx.ID(), &p.out.spec
		}
		return t
	}
	groups, only := p.groups(), func(batch *arrowipc.Batch) error { return emit(0, batch) }
	switch {
	case groups[0] == nil || p.engine.Tasks.Alone():
		defer p.planned.close()
		r, err := p.engine.computeBound(ctx, argsOf(groups[0]), bound{p.geometry, p.planned.sources}, only)
		return []computed{r}, p.job.about(err)
	case len(groups) > 1 && p.geometry.Combines():
		r, err := p.combine(ctx, argsOf(nil), only)
		return []computed{r}, p.job.about(err)
	}
	results, err := p.onOwners(ctx, argsOf, emit)
	return results, p.job.about(err)
}

// onOwners runs a task for each group of slots.
func (p *Plan) onOwners(ctx context.Context, argsOf func(slots []int) computeArgs, emit func(group int, batch *arrowipc.Batch) error) ([]computed, error) {
	groups, run := p.groups(), p.engine.compute
	if p.job.Read != nil {
		run = p.engine.read
	}
	results := make([]computed, len(groups))
	var emitting sync.Mutex
	return results, work.Parallel(ctx, len(groups), len(groups), func(ctx context.Context, i int) (err error) {
		results[i], err = run.Read(ctx, groups[i][0], argsOf(groups[i]), func(batch *arrowipc.Batch) error {
			emitting.Lock()
			defer emitting.Unlock()
			return emit(i, batch)
		})
		return err
	})
}

// combine has each owner reduce its own chunks, and makes the result of theirs here.
func (p *Plan) combine(ctx context.Context, t computeArgs, emit task.Emit) (computed, error) {
	const resultBytes = 64 // at most, for each cell
	memory := min(p.engine.Memory.Limit/8, min(p.part.Cells(), math.MaxInt64/resultBytes)*resultBytes)
	if err := p.engine.combining.Acquire(ctx, memory); err != nil {
		return computed{}, err
	}
	defer p.engine.combining.Release(memory)
	var read protocol.ArrayProgress
	collect := func(part layout.Box, add func(transform.Partial) error) error {
		results, err := p.onOwners(ctx, func(slots []int) computeArgs {
			t := p.args(slots)
			t.Part, t.Partial = part, true
			return t
		}, func(_ int, batch *arrowipc.Batch) error { return add(partialOf(batch)) })
		for _, r := range results {
			read.LocalCells += r.Progress.LocalCells
			read.RemoteCells += r.Progress.RemoteCells
		}
		return err
	}
	return p.engine.deliver(ctx, t, p.geometry, func(sink transform.Sink) error {
		return p.geometry.Combine(ctx, collect, sink, transform.Options{Workers: work.Cores(), Memory: memory, Part: &p.part})
	}, func() protocol.ArrayProgress { return read }, emit)
}

// store computes the result into out, and reports progress. The last row follows
// the commit.
func (p *Plan) store(ctx context.Context, emit task.Emit) error {
	total := p.geometry.Grid().Count(p.part)
	if p.replay != nil {
		return emit(progressBatch(protocol.ArrayProgress{ChunksDone: total, ChunksTotal: total, Version: p.replay.Version}))
	}
	tx, err := p.engine.Store.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	reports := map[int]protocol.ArrayProgress{}
	sum := func() (all protocol.ArrayProgress) {
		for _, r := range reports {
			all.ChunksDone += r.ChunksDone
			all.LocalCells += r.LocalCells
			all.RemoteCells += r.RemoteCells
			all.WrittenCells += r.WrittenCells
		}
		all.ChunksTotal = total
		return all
	}
	if err := emit(progressBatch(sum())); err != nil {
		return err
	}
	tasks, err := p.runTasks(ctx, tx, func(group int, batch *arrowipc.Batch) error {
		reports[group] = progressOf(batch)
		// Only the last row says that all is done.
		all := sum()
		all.ChunksDone = min(all.ChunksDone, total-1)
		return emit(progressBatch(all))
	})
	if err != nil {
		return err
	}
	changes := make([]array.Change, len(tasks))
	for i, t := range tasks {
		changes[i], reports[i] = *t.Change, t.Progress
	}
	result, err := p.out.commit(ctx, p.engine, tx, changes...)
	if err != nil {
		return err
	}
	last := sum()
	last.ChunksDone, last.Version, last.Stage = total, result.Version, result.Stage
	return emit(progressBatch(last))
}

func (p *Plan) explain(ctx context.Context, emit task.Emit) error {
	t := p.args(nil)
	counts, err := p.geometry.Explain(ctx, transform.Options{Workers: t.Workers, Memory: t.Memory, Part: &p.part})
	if err != nil {
		return err
	}
	var layouts [][]int64
	for _, i := range p.job.order(p.geometry) {
		if o := p.operands[i]; o.Held != nil {
			layouts = append(layouts, nil)
		} else {
			layouts = append(layouts, o.array.layout(o.Layout).spec.Grid.Chunks())
		}
	}
	var inputs []string
	if p.job.Eval != nil {
		inputs = p.geometry.Inputs()
	}
	text, err := json.Marshal(struct {
		DType transform.Type `json:"dtype"`
		layout.Box
		Chunks []int64 `json:"chunks"`
		transform.Explanation
		Tasks   int       `json:"tasks"`
		Layouts [][]int64 `json:"layouts"`
		Inputs  []string  `json:"inputs,omitempty"`
		Dims    []string  `json:"dims,omitempty"`
	}{p.geometry.Type(), p.geometry.Box(), p.geometry.Grid().Chunks(), counts, len(p.groups()), layouts, inputs, p.geometry.Dims()})
	if err != nil {
		return err
	}
	return emit(arrowipc.NewBatch(p.Schema, arrowipc.Strings(string(text))))
}
