package tables

import (
	"context"
	"maps"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

const (
	// findParts bounds the parts of one task, and so the size of its request.
	findParts = 1024
	findTasks = 8
	// hitsAtOnce bounds a batch of results.
	hitsAtOnce = 1 << 14
)

// absent is the row of a key that no row has.
const absent = -1

// finder looks for the same keys in one version of a table, or in several. It
// searches a part only once.
type finder struct {
	engine *Engine
	column int
	keys   *table.Keys
	known  map[store.File]*partHits
}

type partHits struct {
	part store.Part
	keys []int64
	rows []int64 // from the part's first
}

// rows returns the row that has each key, or absent.
func (f *finder) rows(ctx context.Context, snap *store.Snapshot) ([]int64, error) {
	var all []*partHits
	var firsts []int64
	bySlot := map[uint16][]*partHits{}
	for p := range snap.Parts() {
		h := f.known[p.File]
		if h == nil || !table.SameRows(h.part, p) {
			h = &partHits{part: p}
			bySlot[p.File.Slot] = append(bySlot[p.File.Slot], h)
		}
		all, firsts = append(all, h), append(firsts, p.Key)
	}
	var groups [][]*partHits
	for parts := range maps.Values(bySlot) {
		groups = slices.AppendSeq(groups, slices.Chunk(parts, findParts))
	}
	if err := work.Parallel(ctx, len(groups), findTasks, func(ctx context.Context, i int) error { return f.search(ctx, groups[i]) }); err != nil {
		return nil, err
	}
	f.known = make(map[store.File]*partHits, len(all))
	rows := slices.Repeat([]int64{absent}, f.keys.Len())
	for n, h := range all {
		f.known[h.part.File] = h
		for i, key := range h.keys {
			row := firsts[n] + h.rows[i]
			if rows[key] != absent {
				return nil, fault.Invalid.Errorf("rows %d and %d both have the key %s", rows[key], row, f.keys.Name(int(key)))
			}
			rows[key] = row
		}
	}
	return rows, nil
}

func (f *finder) missing(key int) error {
	return fault.NotFound.Errorf("no row has the key %s", f.keys.Name(key))
}

// search fills in the hits of some parts of one slot.
func (f *finder) search(ctx context.Context, group []*partHits) error {
	a := findArgs{Column: f.column, keys: f.keys}
	for _, h := range group {
		a.Parts = append(a.Parts, h.part)
	}
	_, err := f.engine.find.Read(ctx, int(a.Parts[0].File.Slot), a, func(b *arrowipc.Batch) error {
		keys, rows := arrowipc.Values[int64](b.Columns[1]), arrowipc.Values[int64](b.Columns[2])
		for i, part := range arrowipc.Values[int32](b.Columns[0]) {
			h := group[part]
			h.keys, h.rows = append(h.keys, keys[i]), append(h.rows, rows[i])
		}
		return nil
	})
	return err
}

type findArgs struct {
	Parts  []store.Part
	Column int

	keys *table.Keys
}

func (a *findArgs) Pack() *arrowipc.Batch    { return a.keys.Pack() }
func (a *findArgs) Unpack(b *arrowipc.Batch) { a.keys = table.UnpackKeys(b) }

var hitSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int32]("part"), arrowipc.NumberField[int64]("key"), arrowipc.NumberField[int64]("row"))

func (e *Engine) findKeys(ctx context.Context, a findArgs, emit task.Emit) (none task.None, _ error) {
	var parts []int32
	var keys, rows []int64
	for n, p := range a.Parts {
		hits, err := table.Find(ctx, e.Store, p, a.Column, a.keys)
		if err != nil {
			return none, err
		}
		for _, hit := range hits {
			parts, keys, rows = append(parts, int32(n)), append(keys, hit.Key), append(rows, hit.Row)
		}
	}
	hits := arrowipc.NewBatch(hitSchema, arrowipc.Numbers(parts), arrowipc.Numbers(keys), arrowipc.Numbers(rows))
	for start := 0; start < hits.Rows; start += hitsAtOnce {
		if err := emit(hits.Slice(start, min(start+hitsAtOnce, hits.Rows))); err != nil {
			return none, err
		}
	}
	return none, nil
}

// TakeByKey emits the rows whose keys the input lists, in that order.
func (t *Table) TakeByKey(ctx context.Context, name string, in engine.Input, emit task.Emit) error {
	schema := t.contract.Schema
	column, err := table.KeyColumn(schema, name)
	if err != nil {
		return t.failure(err)
	}
	// A crash may have come between a commit and the indexing of its parts.
	if indexes, _ := table.Indexes(t.Snapshot); slices.Contains(indexes, column) && table.LacksIndexes(t.Snapshot, []int{column}) {
		t.engine.requestUpkeep(t.Name)
	}
	return engine.EachBatch(in, func(b *arrowipc.Batch) error {
		f := finder{engine: t.engine, column: column, keys: table.NewKeys(schema.Fields[column])}
		given, err := b.Schema.Index(name)
		if err == nil {
			err = f.keys.Add(b.Columns[given])
		}
		if err != nil {
			return t.failure(err)
		}
		rows, err := f.rows(ctx, t.Snapshot)
		if key := slices.Index(rows, absent); key >= 0 {
			err = f.missing(key)
		}
		if err != nil {
			return t.failure(err)
		}
		return t.takeRows(ctx, rows, emit)
	})
}
