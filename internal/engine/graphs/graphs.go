// Package graphs runs HyperANF, which reads a table and writes a sketch set and a table.
package graphs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/tables"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

var directions = map[string]anf.Direction{"in": anf.In, "out": anf.Out, "both": anf.Both}

// Engine runs HyperANF.
type Engine struct {
	*engine.Engine
	tables *tables.Engine
}

// New returns an engine that reads its edges from t.
func New(t *tables.Engine) *Engine { return &Engine{t.Engine, t} }

// graphRun is a valid hll.anf request, with its defaults filled in.
type graphRun struct {
	protocol.ANF
	engine  *Engine
	options anf.Options
	names   *names // nil if ids are integers
	// The commit's updates, whose edits come last.
	sketches, measures store.Update
}

// ANF runs HyperANF on this node, and emits a row for each round. It commits
// both results before the last row. It reads in only if the request names no table of edges.
func (e *Engine) ANF(ctx context.Context, r protocol.ANF, in engine.Input, emit task.Emit) error {
	run, err := e.newGraphRun(ctx, r)
	if err != nil {
		return fmt.Errorf("hll.anf of %s: %w", describeEdges(r), err)
	}
	var last anf.Round
	run.options.Progress = func(round anf.Round) error {
		if last = round; round.Last {
			return nil
		}
		return emit(run.encodeRound(round, ""))
	}
	edges, err := run.openEdges(ctx, in)
	if err != nil {
		return err
	}
	// The table is pinned only while it is read, not through the rounds.
	release := sync.OnceFunc(edges.release)
	defer release()
	result, err := anf.Run(ctx, func(add func(source, target []int64) error) error {
		defer release()
		return run.readEdges(edges, add)
	}, run.options)
	if errors.Is(err, anf.ErrInvalid) {
		return fault.Invalid.Errorf("%s: %w", describeEdges(r), err)
	} else if err != nil {
		return err
	}
	defer result.Close()
	o, err := run.outcomeOf(ctx, result, last)
	var report string
	if err == nil && r.Top != nil {
		report, err = run.encodeReport(o)
	}
	if err == nil && r.Out != "" {
		err = run.commit(ctx, o)
	}
	if err != nil {
		return err
	}
	return emit(run.encodeRound(last, report))
}

func describeEdges(r protocol.ANF) string {
	if r.Edges == "" {
		return "the input"
	}
	return fmt.Sprintf("table %.300q", r.Edges)
}

// newGraphRun refuses now what would otherwise fail after the last round.
func (e *Engine) newGraphRun(ctx context.Context, r protocol.ANF) (*graphRun, error) {
	r.Source, r.Target, r.Direction = cmp.Or(r.Source, "src"), cmp.Or(r.Target, "dst"), cmp.Or(r.Direction, "in")
	r.LgK = cmp.Or(r.LgK, new(anf.DefaultLgK))
	direction, known := directions[r.Direction]
	switch {
	case (r.Name == "") != (r.Out == "") || r.Out == "" && r.Top == nil:
		return nil, fault.Invalid.Errorf("give both name (for the sketches) and out (for the measures), or neither and top")
	case r.Top != nil && (*r.Top < 0 || *r.Top > maxTop):
		return nil, fault.Invalid.Errorf("top is %d, and must be 0 to %d", *r.Top, maxTop)
	case r.Out != "" && (r.Name == r.Out || r.Name == r.Edges || r.Out == r.Edges):
		return nil, fault.Invalid.Errorf("edges, name (%.300q) and out (%.300q) must all differ", r.Name, r.Out)
	case !known:
		return nil, fault.Invalid.Errorf(`direction is %.64q, and must be "in", "out" or "both"`, r.Direction)
	case r.MaxRounds != nil && *r.MaxRounds < 1:
		return nil, fault.Invalid.Errorf("max_rounds is %d, and must be at least 1", *r.MaxRounds)
	}
	if _, err := sketch.NewSpec(*r.LgK, nil, nil, e.Store.Slots()); err != nil {
		return nil, err
	}
	mode := store.CreateMode(r.Overwrite)
	run := &graphRun{
		ANF: r, engine: e,
		options:  anf.Options{Workers: work.Cores(), LgK: *r.LgK, Direction: direction, Seed: r.Seed, MaxRounds: *cmp.Or(r.MaxRounds, new(0)), Allocate: e.scratch},
		sketches: store.Update{Name: r.Name, Kind: store.Sketches, Mode: mode, Token: r.Token},
		measures: store.Update{Name: r.Out, Kind: store.Table, Mode: mode, Token: r.Token},
	}
	if r.Out == "" {
		return run, nil
	}
	for _, u := range []store.Update{run.sketches, run.measures} {
		if _, err := e.Store.Check(ctx, u); err != nil {
			return nil, err
		}
	}
	return run, nil
}

func (e *Engine) scratch(size int64) ([]byte, func(), error) {
	m, err := e.Store.Dir().Scratch(size)
	if err != nil {
		return nil, nil, err
	}
	return m.Bytes(), m.Release, nil
}

// edgeSource is a table of edges, or the input of the call.
type edgeSource struct {
	schema  *arrowipc.Schema
	scan    func(visit func(*arrowipc.Batch) error) error
	release func()
}

// openEdges opens the edges, and prepares the run for their type of ids.
func (run *graphRun) openEdges(ctx context.Context, in engine.Input) (edges edgeSource, err error) {
	if run.Edges == "" {
		edges, err = openInput(in)
	} else {
		edges, err = run.openTable(ctx)
	}
	if err != nil {
		return edges, err
	}
	if err := run.checkColumns(edges.schema); err != nil {
		edges.release()
		return edges, fmt.Errorf("%s: %w", describeEdges(run.ANF), err)
	}
	return edges, nil
}

func openInput(in engine.Input) (edgeSource, error) {
	schema, err := in.InputSchema()
	if err != nil {
		return edgeSource{}, fmt.Errorf("without edges (a table), the input must have the edges: %w", err)
	}
	return edgeSource{schema, func(visit func(*arrowipc.Batch) error) error {
		return engine.EachBatch(in, func(b *arrowipc.Batch) error {
			defer in.Recycle()
			return visit(b)
		})
	}, func() {}}, nil
}

func (run *graphRun) openTable(ctx context.Context) (edgeSource, error) {
	columns := slices.Compact([]string{run.Source, run.Target})
	t, err := run.engine.tables.OpenTable(ctx, protocol.TableTake{Name: run.Edges, Columns: columns})
	if err != nil {
		return edgeSource{}, err
	}
	return edgeSource{t.Schema, func(visit func(*arrowipc.Batch) error) error { return t.Scan(ctx, 0, t.Rows(), visit) }, t.Release}, nil
}

func (run *graphRun) checkColumns(schema *arrowipc.Schema) error {
	var fields []*arrowipc.Field
	for _, name := range []string{run.Source, run.Target} {
		i := slices.IndexFunc(schema.Fields, func(f *arrowipc.Field) bool { return f.Name == name })
		if i < 0 {
			return fault.Invalid.Errorf("there is no column %.64q; name the columns with source and target", name)
		}
		fields = append(fields, schema.Fields[i])
	}
	source, target := fields[0], fields[1]
	ids := idType(source)
	if ids == "" || ids != idType(target) {
		return fault.Invalid.Errorf(
			"column %.64q has the type %.200s and %.64q %.200s, and node ids need to be all integers, all strings or all binaries",
			source.Name, source, target.Name, target)
	}
	if ids != "int64" {
		run.names = newNames(ids)
		run.options.Item = func(number int64) []byte { return run.names.item(number, run.Seed) }
	}
	return nil
}

func (run *graphRun) readEdges(edges edgeSource, add func(source, target []int64) error) error {
	if run.names != nil {
		defer func() { run.names.numbers = nil }() // the rounds need the memory
	}
	first := 0
	return edges.scan(func(b *arrowipc.Batch) error {
		source, err := run.nodeIDs(b, run.Source, first)
		if err != nil {
			return err
		}
		target, err := run.nodeIDs(b, run.Target, first)
		if err != nil {
			return err
		}
		first += b.Rows
		return add(source, target)
	})
}

// nodeIDs reads a column of the batch that starts at a table's row first.
func (run *graphRun) nodeIDs(b *arrowipc.Batch, name string, first int) ([]int64, error) {
	column, err := b.Column(name)
	if err != nil {
		return nil, err
	}
	if row := column.FirstNull(); row >= 0 {
		return nil, fault.Invalid.Errorf("column %.64q, row %d is null, and needs a node id", name, first+row)
	}
	if run.names != nil {
		return run.names.number(name, column, first)
	}
	ids, err := column.Int64s()
	if err != nil {
		return nil, fmt.Errorf("counting from row %d: %w", first, err)
	}
	return ids, nil
}
