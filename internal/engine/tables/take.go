package tables

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

// takeRound bounds the rows that are held while their order is restored, and
// the segments that are mapped at once.
const takeRound = 4096

var takeSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int32]("file"), arrowipc.NumberField[int64]("row"))

// takeArgs lists rows in the segments of one slot.
type takeArgs struct {
	Files []store.File
	// Layers has those of the files that have some, by their places.
	Layers    map[int32][]store.Layer `json:",omitempty"`
	Selection table.Selection

	slot  int
	which []int32 // the place of each row's file in Files
	rows  []int64
}

func (a *takeArgs) Pack() *arrowipc.Batch {
	return arrowipc.NewBatch(takeSchema, arrowipc.Numbers(a.which), arrowipc.Numbers(a.rows))
}

func (a *takeArgs) Unpack(b *arrowipc.Batch) {
	a.which, a.rows = arrowipc.Values[int32](b.Columns[0]), arrowipc.Values[int64](b.Columns[1])
}

func (e *Engine) takeRows(ctx context.Context, a takeArgs, emit task.Emit) (task.None, error) {
	parts := make([]store.Part, len(a.Files))
	for i, f := range a.Files {
		parts[i] = store.Part{File: f, Layers: a.Layers[int32(i)]}
	}
	return task.None{}, table.Take(ctx, e.Store, parts, a.which, a.rows, a.Selection, emit)
}

// Take emits the rows that a batch's column "row" lists, in that order.
func (t *Table) Take(ctx context.Context, in *arrowipc.Batch, emit task.Emit) error {
	rows, err := in.Keys("row")
	if err == nil {
		err = checkRows(rows, 0, t.Rows())
	}
	if err != nil {
		return t.failure(err)
	}
	return t.takeRows(ctx, rows, emit)
}

// checkRows checks the row numbers of the input's rows from first on.
func checkRows(rows []int64, first int, count int64) error {
	if i := slices.IndexFunc(rows, func(row int64) bool { return row < 0 || row >= count }); i >= 0 {
		return fault.Invalid.Errorf("input row %d asks for row %d, and the table has rows [0, %d)", first+i, rows[i], count)
	}
	return nil
}

func (t *Table) takeRows(ctx context.Context, rows []int64, emit task.Emit) (err error) {
	emit = t.withCategories(emit)
	for round := range slices.Chunk(rows, takeRound) {
		tasks, owners := t.splitTake(round)
		if len(tasks) == 1 {
			_, err = t.engine.take.Read(ctx, tasks[0].slot, *tasks[0], emit)
		} else {
			err = t.takeAndMerge(ctx, tasks, owners, emit)
		}
		if err != nil {
			return t.failure(err)
		}
	}
	return nil
}

// splitTake makes a task for each slot, and says which has each row.
func (t *Table) splitTake(rows []int64) (tasks []*takeArgs, owners []int32) {
	var part store.Part
	var at int
	var which int32
	places := map[int64]int32{} // of each part's file in its task
	owners = make([]int32, len(rows))
	for i, row := range rows {
		if row < part.Key || row >= part.Key+part.Rows {
			part, _ = t.Floor(row)
			at = slices.IndexFunc(tasks, func(a *takeArgs) bool { return a.slot == int(part.File.Slot) })
			if at < 0 {
				at, tasks = len(tasks), append(tasks, &takeArgs{Layers: map[int32][]store.Layer{}, Selection: t.selection, slot: int(part.File.Slot)})
				tasks[at].which, tasks[at].rows = make([]int32, 0, len(rows)), make([]int64, 0, len(rows))
			}
			var known bool
			a := tasks[at]
			if which, known = places[part.Key]; !known {
				which, a.Files = int32(len(a.Files)), append(a.Files, part.File)
				if places[part.Key] = which; part.Layers != nil {
					a.Layers[which] = part.Layers
				}
			}
		}
		a := tasks[at]
		a.which, a.rows, owners[i] = append(a.which, which), append(a.rows, part.Row+row-part.Key), int32(at)
	}
	return tasks, owners
}

// answers is the reply of one slot to a take.
type answers struct {
	batches chan *arrowipc.Batch
	// done lets the task go on after a view, which is valid only until then.
	done    chan struct{}
	current *arrowipc.Batch
	next    int // its first row that is not picked yet
}

// takeAndMerge restores the order of rows as the slots send them, so it holds about a
// batch from each.
func (t *Table) takeAndMerge(ctx context.Context, tasks []*takeArgs, owners []int32, emit task.Emit) error {
	slots := make([]answers, len(tasks))
	for i := range slots {
		slots[i] = answers{batches: make(chan *arrowipc.Batch, 1), done: make(chan struct{})}
	}
	stopped := make(chan struct{})
	return work.Parallel(ctx, len(tasks)+1, len(tasks)+1, func(ctx context.Context, i int) error {
		if i == len(tasks) {
			defer close(stopped)
			return mergeAnswers(ctx, slots, owners, emit)
		}
		_, err := t.engine.take.Read(ctx, tasks[i].slot, *tasks[i], func(b *arrowipc.Batch) error {
			if err := b.OwnDictionaries(); err != nil {
				return err
			}
			select {
			case slots[i].batches <- b:
			case <-ctx.Done():
				return ctx.Err()
			}
			if table.IsLargeRow(b) {
				select {
				case <-slots[i].done:
				case <-stopped:
				}
			}
			return nil
		})
		return err
	})
}

func mergeAnswers(ctx context.Context, slots []answers, owners []int32, emit task.Emit) error {
	const maxPicked = 8 << 20
	picker, picked := table.NewPicker(emit), int64(0) // the bytes of the batches that only it holds
	for _, owner := range owners {
		from := &slots[owner]
		if from.current == nil {
			select {
			case from.current = <-from.batches:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		b := from.current
		picker.Pick(b, from.next)
		if from.next++; from.next < b.Rows {
			continue
		}
		from.current, from.next, picked = nil, 0, picked+b.Size()
		if picked < maxPicked && !table.IsLargeRow(b) {
			continue
		}
		if err := picker.Finish(); err != nil {
			return err
		}
		if picker, picked = table.NewPicker(emit), 0; table.IsLargeRow(b) {
			from.done <- struct{}{}
		}
	}
	return picker.Finish()
}
