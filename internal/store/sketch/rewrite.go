package sketch

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
)

// rewriter makes a run of changes, which it takes in key order. To settle the run,
// it works out every estimate and the summary, from the runs below.
type rewriter struct {
	w        *worker
	out      *builder
	lgK      int
	settling bool
	// looseBytes bounds the coupons that a row may hold unsorted. Past it, their
	// repeats or registers could save much.
	looseBytes int

	below    []cursor // newest first
	older    versions
	before   summary
	greatest float64
	lost     bool // a key no longer has the greatest estimate that it had
}

// newRewriter writes on top of below, which must be settled if the run is to be.
func newRewriter(w *worker, out *builder, below stack, settling bool) *rewriter {
	lgK := out.spec.LgK
	r := &rewriter{w: w, out: out, lgK: lgK, settling: settling, looseBytes: min(4*chainDepth, 1<<lgK/2), before: below.summary()}
	if out.Keys, out.Greatest = unknown, unknown; settling {
		out.Keys = r.before.Keys
		for _, b := range slices.Backward(below) {
			r.below = append(r.below, cursor{run: b})
		}
	}
	return r
}

// finish completes the summary.
func (r *rewriter) finish() {
	if r.settling && r.before.Greatest != unknown && (!r.lost || r.greatest >= r.before.Greatest) {
		r.out.Greatest = max(r.greatest, r.before.Greatest)
	}
}

// overlay writes the changes of an overlay.
func (r *rewriter) overlay(o *overlay) error {
	defer r.finish()
	return o.write(r.w, r)
}

// runs writes one row for each key of some runs.
func (r *rewriter) runs(ctx context.Context, runs stack) error {
	defer r.finish()
	return merge(ctx, runs, &Selection{Keys: AllKeys}, func(key Key, rows versions) error {
		rows, whole, _, err := rows.current()
		if err != nil {
			return err
		}
		if len(rows) == 1 {
			return r.putState(key, rows.estimate(), rows[0].state)
		}
		if !r.settling && r.join(rows, whole) {
			return r.putState(key, rows.estimate(), r.w.joined)
		}
		r.w.change.Reset(r.lgK)
		if err := rows.union(&r.w.change); err != nil {
			return err
		}
		return r.putChange(key, rows.estimate(), whole)
	})
}

// join makes one loose state of rows, if copying can.
func (r *rewriter) join(rows versions, whole bool) (ok bool) {
	joined := hllcore.AppendLoose(append(r.w.joined[:0], stateOf(whole)), nil)
	for i := range rows {
		if len(joined)+len(rows[i].state) > r.looseBytes {
			return false
		}
		if joined, ok = hllcore.ExtendLoose(joined, rows[i].state[1:]); !ok {
			return false
		}
	}
	r.w.joined = joined
	return true
}

// putCoupons takes a change as coupons in any order.
func (r *rewriter) putCoupons(key Key, estimate float64, coupons []hllcore.Coupon, whole bool) error {
	if !r.settling && 4*len(coupons) <= r.looseBytes {
		r.w.joined = hllcore.AppendLoose(append(r.w.joined[:0], stateOf(whole)), coupons)
		return r.out.add(key, estimate, r.w.joined)
	}
	r.w.change.Reset(r.lgK)
	r.w.change.Add(coupons...)
	return r.putChange(key, estimate, whole)
}

// putState takes a change as a row's state. The estimate may be unknown.
func (r *rewriter) putState(key Key, estimate float64, state []byte) error {
	if !r.settling {
		return r.out.add(key, estimate, state)
	}
	if estimate == unknown || hllcore.IsLoose(state[1:]) {
		r.w.change.Reset(r.lgK)
		if err := mergeStored(&r.w.change, state[1:]); err != nil {
			return err
		}
		return r.putChange(key, estimate, state[0] == stateWhole)
	}
	oldBytes, err := r.findOlder(key)
	if err != nil {
		return err
	}
	return r.settle(key, estimate, state, oldBytes)
}

// putChange takes the change that the worker holds.
func (r *rewriter) putChange(key Key, estimate float64, whole bool) error {
	w := r.w
	total, change := &w.total, &w.change
	if !r.settling {
		return r.out.add(key, estimate, w.stateOf(change, whole))
	}
	oldBytes, err := r.findOlder(key)
	if err != nil {
		return err
	}
	if whole || r.older.estimate() == absent {
		state := w.stateOf(change, true)
		return r.settle(key, change.Estimate(), state, oldBytes)
	}
	if estimate != unknown {
		return r.settle(key, estimate, w.stateOf(change, false), oldBytes)
	}

	total.Reset(r.lgK)
	if err := r.older.union(total); err != nil {
		return err
	}
	if coupons, registers := change.Contents(); registers != nil {
		total.Merge(change)
	} else {
		w.coupons = append(w.coupons[:0], coupons...)
		change.Reset(r.lgK)
		if change.Add(total.AddNew(w.coupons)...); change.Empty() {
			return nil
		}
	}
	// Rewriting a sketch is worth it only if the change is much of it.
	state := w.stateOf(change, false)
	if rowOverhead+len(state) >= oldBytes/2 {
		state = w.stateOf(total, true)
	}
	return r.settle(key, total.Estimate(), state, oldBytes)
}

// findOlder sets r.older to the rows below that count for key, and returns their size.
func (r *rewriter) findOlder(key Key) (bytes int, err error) {
	r.older = r.older[:0]
	for i := range r.below {
		c := &r.below[i]
		if ok, err := c.seek(key); err != nil {
			return 0, err
		} else if ok && c.key.equal(key) {
			r.older = append(r.older, row{block: c.block, at: c.at})
		}
	}
	r.older, _, bytes, err = r.older.current()
	return bytes + len(r.older)*len(key.Encoded), err
}

// settle writes a row over r.older, and keeps the summary up to date.
func (r *rewriter) settle(key Key, is float64, state []byte, oldBytes int) error {
	was := r.older.estimate()
	switch {
	case was == absent && is == absent:
		return nil
	case was == absent:
		r.out.Keys++
	case is == absent:
		r.out.Keys--
	}
	if state[0] == stateWhole {
		r.out.Hidden += int64(oldBytes)
	}
	r.greatest, r.lost = max(r.greatest, is), r.lost || was == r.before.Greatest && is < was
	return r.out.add(key, is, state)
}

func (w *worker) stateOf(s *hllcore.Sketch, whole bool) []byte {
	if w.state = append(w.state[:0], stateOf(whole)); !s.Empty() {
		w.state = s.AppendStored(w.state)
	}
	return w.state
}
