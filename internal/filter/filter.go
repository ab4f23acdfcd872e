package filter

import (
	"bytes"
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/expr"
	"github.com/flightd/flightd/internal/protocol"
)

// Filter is a condition that is bound to a schema. It is safe for concurrent use.
type Filter struct {
	root    test
	schema  *arrowipc.Schema
	columns []int
}

// New parses and binds a condition. Its errors are fault.Invalid.
func New(c protocol.Condition, schema *arrowipc.Schema) (*Filter, error) {
	tree, err := expr.ParseCondition(c.Where, c.Params)
	if err != nil {
		return nil, err
	}
	b := binder{schema: schema, columns: []int{}, places: map[string]int{}}
	root, err := b.test(tree)
	if err != nil {
		return nil, err
	}
	return &Filter{root, schema, b.columns}, nil
}

// Columns returns the columns of the schema that f reads. It is never nil.
func (f *Filter) Columns() []int { return f.columns }

// ReadsLists reports whether any of the Columns is a list, of which f needs only
// the lengths.
func (f *Filter) ReadsLists() bool {
	return slices.ContainsFunc(f.columns, func(c int) bool { return f.schema.Fields[c].IsList() })
}

// Select returns the rows for which the condition is true, in order. The batch
// has just f's Columns, and may have lengths in place of lists. It fails only
// if ctx is cancelled.
func (f *Filter) Select(ctx context.Context, batch *arrowipc.Batch) (runs []arrowipc.Run, err error) {
	b := newBlock(ctx, batch.Columns)
	defer b.release()
	defer func() {
		if b.cancelled != nil {
			_ = recover() // the value is b.cancelled
			runs, err = nil, b.cancelled
		}
	}()
	result := b.push()
	for b.start = 0; b.start < batch.Rows; b.start += blockRows {
		b.rows = min(blockRows, batch.Rows-b.start)
		truths := result.room.truths[:b.rows]
		f.root.eval(b, truths)
		runs = appendRuns(runs, truths, b.start)
	}
	return runs, nil
}

func appendRuns(runs []arrowipc.Run, truths []truth, first int) []arrowipc.Run {
	for stop := 0; ; {
		gap := bytes.IndexByte(truths[stop:], yes)
		if gap < 0 {
			return runs
		}
		start := stop + gap
		for stop = start + 1; stop < len(truths) && truths[stop] == yes; {
			stop++
		}
		if last := len(runs) - 1; last >= 0 && runs[last].Start+runs[last].Len == first+start {
			runs[last].Len += stop - start
		} else {
			runs = append(runs, arrowipc.Run{Start: first + start, Len: stop - start})
		}
	}
}
