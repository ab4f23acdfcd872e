package sketch

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
	"github.com/flightd/flightd/layout"
)

// maxTopBytes bounds the rows of a roll-up's top, which are held until its end.
const maxTopBytes = 64 << 20

// Totals turns the rows that shards emit for a roll-up into its results. Parts of
// groups are merged into a set of sketches that has no log, and whose runs, if it
// outgrows its memory, are never committed. It is safe for concurrent use.
type Totals struct {
	request Rollup
	emit    func(*Groups) error
	local   *store.Store
	limit   int64

	mu         sync.Mutex
	spec       Spec
	partitions []partition
	bytes      int64
	tx         *store.Tx
	top        []*Groups
	topRows    int
	topBytes   int
	results    int
}

// NewTotals starts a roll-up of a set, in about so much memory. emit gets only
// results: with Top, the greatest first. The caller closes the Totals.
func (all *Shards) NewTotals(set *Spec, request Rollup, memory int64, emit func(*Groups) error) *Totals {
	t := &Totals{request: request, emit: emit, local: all.local, limit: memory / 2} // a view copies the overlays
	t.spec = Spec{LgK: set.LgK, Partitions: min(work.Cores(), MaxPartitions), Slots: 1, Columns: set.Columns.Pick(request.By)}
	if len(request.By) == 0 {
		t.spec.Columns = Columns{binaryField("everything")}
	}
	t.spec.series = series{stop: len(t.spec.Columns)}
	t.spec.Layout, _ = layout.HashPartitions(t.spec.Partitions)
	t.partitions = newPartitions(t.spec.Partitions)
	return t
}

// Take takes rows from a shard, and may keep them.
func (t *Totals) Take(ctx context.Context, g *Groups) error {
	var parts, results []int32
	for i, estimate := range g.Estimates {
		if estimate == unknown {
			parts = append(parts, int32(i))
		} else {
			results = append(results, int32(i))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(parts) == 0 {
		return t.takeResults(ctx, g)
	}
	if len(results) > 0 {
		if err := t.takeResults(ctx, g.pick(results)); err != nil {
			return err
		}
		g = g.pick(parts)
	}
	grown, err := apply(&t.spec, t.partitions, &record{kind: recordMerge, keys: g.Keys, sketches: g.Stored})
	if t.bytes += grown; err != nil || t.bytes < t.limit {
		return err
	}
	return t.spill(ctx)
}

func (g *Groups) pick(rows []int32) *Groups {
	picked := &Groups{Keys: g.Keys.Pick(rows), Stored: g.Stored.Pick(rows)}
	for _, row := range rows {
		picked.Estimates = append(picked.Estimates, g.Estimates[row])
	}
	return picked
}

// spill moves the overlays to runs.
func (t *Totals) spill(ctx context.Context) (err error) {
	if t.tx == nil {
		if t.tx, err = t.local.Begin(ctx); err != nil {
			return err
		}
	}
	t.bytes = 0
	return inParallel(ctx, len(t.partitions), func(w *worker, i int) error {
		p, out := &t.partitions[i], w.newBuilder(&t.spec, t.tx, 0)
		if err := newRewriter(w, out, nil, false).overlay(p.current()); err != nil {
			return err
		}
		runs, err := out.open(ctx, t.local, 0)
		p.overlays[0], p.runs = newOverlay(), append(p.runs, runs...)
		return err
	})
}

func (t *Totals) takeResults(ctx context.Context, g *Groups) error {
	if t.results += len(g.Estimates); t.request.Top == 0 {
		return t.emit(g)
	}
	t.top, t.topRows, t.topBytes = append(t.top, g), t.topRows+len(g.Estimates), t.topBytes+g.bytes()
	if t.topRows/2 < t.request.Top && t.topBytes < 2*maxTopBytes {
		return nil
	}
	return t.cutTop(ctx)
}

// cutTop sorts the results so far, and keeps the greatest. Ties go by their keys.
func (t *Totals) cutTop(ctx context.Context) error {
	type place struct {
		*Groups
		row int
	}
	places := make([]place, 0, t.topRows)
	for _, g := range t.top {
		for row := range g.Estimates {
			places = append(places, place{g, row})
		}
	}
	err := work.SortFunc(ctx, places, func(a, b place) int {
		if order := cmp.Compare(b.Estimates[b.row], a.Estimates[a.row]); order != 0 {
			return order
		}
		return bytes.Compare(a.Keys.Encoded.At(a.row), b.Keys.Encoded.At(b.row))
	})
	if err != nil {
		return err
	}
	top := new(Groups)
	for _, p := range places[:min(len(places), t.request.Top)] {
		if top.add(p.Keys.Encoded.At(p.row), p.Estimates[p.row], p.Stored.At(p.row)); top.bytes() > maxTopBytes {
			return fault.Invalid.Errorf("the top %d rows take more than %d MiB, which is the limit; ask for fewer, or for all", t.request.Top, maxTopBytes>>20)
		}
	}
	t.top, t.topRows, t.topBytes = []*Groups{top}, len(top.Estimates), top.bytes()
	return nil
}

// Finish emits the results that had to wait for every shard.
func (t *Totals) Finish(ctx context.Context) error {
	v, err := viewOf(ctx, &t.spec, t.partitions, func() func() { return func() {} })
	if err != nil {
		return err
	}
	defer v.Release()
	for i := range t.partitions {
		t.partitions[i].overlays = nil
	}
	each := Rollup{Top: t.request.Top, Sketches: t.request.Sketches}
	for i := range t.spec.Columns {
		each.By = append(each.By, i)
	}
	if err := v.Rollup(ctx, &Selection{Keys: AllKeys}, each, func(g *Groups) error { return t.takeResults(ctx, g) }); err != nil {
		return err
	}
	if len(t.request.By) == 0 && t.results == 0 {
		none := new(Groups)
		none.add(everything, absent, nil)
		return t.emit(none)
	}
	if t.topRows == 0 {
		return nil
	}
	if err := t.cutTop(ctx); err != nil {
		return err
	}
	return t.emit(t.top[0])
}

// Close removes what was spilled.
func (t *Totals) Close() {
	for i := range t.partitions {
		t.partitions[i].runs.release()
	}
	if t.tx != nil {
		t.tx.Close()
	}
}
