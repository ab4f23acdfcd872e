package sketch

import (
	"context"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
)

// viewBytes is the most that a view copies of a shard's overlays, if it can help it.
const viewBytes = 8 << 20

// View is a shard as it was between two batches. It outlives the shard and its
// files, and is safe for concurrent use.
type View struct {
	spec       *Spec
	partitions []stack
	heapBytes  int64
	holders    atomic.Int32
}

// View returns the shard as it is now. Overlays become runs in memory, or on disk
// if they are large. The caller releases the view.
func (s *Shard) View(ctx context.Context) (*View, error) {
	if s.follower != nil {
		return s.getSharedView(ctx)
	}
	if s.bytes() > viewBytes {
		s.spare(s.checkpoint(ctx, false))
	}
	return s.copyView(ctx)
}

func (s *Shard) copyView(ctx context.Context) (*View, error) {
	s.viewing.RLock()
	defer s.viewing.RUnlock()
	return viewOf(ctx, &s.spec, s.partitions, func() (unlock func()) {
		s.gate.Lock()
		return s.gate.Unlock
	})
}

// viewOf copies partitions while it holds a lock that keeps writes out.
func viewOf(ctx context.Context, spec *Spec, partitions []partition, lock func() (unlock func())) (*View, error) {
	v := &View{spec: spec, partitions: make([]stack, len(partitions))}
	v.holders.Store(1)
	overlays := make([][]*overlay, len(partitions))
	unlock := lock()
	for i := range partitions {
		v.partitions[i], overlays[i] = partitions[i].copy()
	}
	unlock()

	var heapBytes atomic.Int64
	err := inParallel(ctx, len(overlays), func(w *worker, i int) error {
		for _, o := range overlays[i] {
			out := newMemoryBuilder(spec)
			if err := newRewriter(w, out, nil, false).overlay(o); err != nil {
				return err
			}
			v.partitions[i] = append(v.partitions[i], out.inMemory()...)
			heapBytes.Add(out.bytes)
		}
		return nil
	})
	if err != nil {
		v.Release()
		return nil, err
	}
	v.heapBytes = heapBytes.Load()
	return v, nil
}

func (p *partition) copy() (runs stack, overlays []*overlay) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	overlays = slices.Clone(p.overlays)
	overlays[len(overlays)-1] = p.current().clone() // a frozen one never changes
	return p.runs.retain(), slices.DeleteFunc(overlays, func(o *overlay) bool { return o.used+o.waiting.adds == 0 })
}

// KeyColumns returns the set's, as it was created.
func (v *View) KeyColumns() []protocol.KeyColumn { return v.spec.KeyColumns }

// Columns returns those of the set's keys.
func (v *View) Columns() Columns { return v.spec.Columns }

// Release ends one use of the view.
func (v *View) Release() {
	if v.holders.Add(-1) == 0 {
		for _, runs := range v.partitions {
			runs.release()
		}
	}
}

// Size describes a partition.
type Size struct {
	Keys, Bytes int64
	Greatest    float64 // estimate
}

// Sizes describes every partition, as it will be once it is settled. Those of
// other slots are empty.
func (v *View) Sizes(ctx context.Context) ([]Size, error) {
	sizes := make([]Size, len(v.partitions))
	return sizes, inParallel(ctx, len(sizes), func(w *worker, i int) error {
		runs, size := v.partitions[i], &sizes[i]
		settled, out := runs[:runs.settled()], newMemoryBuilder(v.spec)
		out.measuring = true
		if err := newRewriter(w, out, settled, true).runs(ctx, runs[len(settled):]); err != nil {
			return err
		}
		if *size = (Size{out.Keys, settled.bytes() + out.bytes, out.Greatest}); size.Greatest != unknown {
			return nil
		}
		size.Greatest = 0
		return v.scan(ctx, runs, &Selection{Keys: AllKeys}, false, func(_ Key, estimate float64, _ *hllcore.Sketch) error {
			size.Greatest = max(size.Greatest, estimate)
			return nil
		})
	})
}

// Scan calls each with the selected keys, in order. The sketch is nil unless
// sketches is set. It and the key are valid during the call.
func (v *View) Scan(ctx context.Context, sel *Selection, sketches bool, each func(key Key, estimate float64, s *hllcore.Sketch) error) error {
	return v.scan(ctx, slices.Concat(v.partitions...), sel, sketches, each)
}

func (v *View) scan(ctx context.Context, runs stack, sel *Selection, sketches bool, each func(Key, float64, *hllcore.Sketch) error) error {
	var sketch hllcore.Sketch
	return sel.each(ctx, runs, func(key Key, rows versions) error {
		estimate := rows.estimate()
		if sketches || estimate == unknown {
			sketch.Reset(v.spec.LgK)
			if err := rows.load(&sketch); err != nil {
				return err
			}
		}
		if estimate == unknown {
			estimate = sketch.Estimate()
		}
		if sketches {
			return each(key, estimate, &sketch)
		}
		return each(key, estimate, nil)
	})
}

// Split cuts the range of a selection into at most n with similar numbers of rows.
func (v *View) Split(sel *Selection, n int) ([]Range, error) {
	return v.split(sel, n, func(cut Key) Key { return cut })
}

// split is Split, but moves each cut down to where round puts it.
func (v *View) split(sel *Selection, n int, round func(Key) Key) (splits []Range, err error) {
	keys := sel.Keys
	if n == 1 {
		return []Range{keys}, nil
	}
	samples, err := v.sample(sel.hull(), 256*n)
	if err != nil || len(samples) == 0 {
		return []Range{keys}, err
	}
	last := samples[0]
	for i := 1; i < n; i++ {
		if cut := round(samples[i*len(samples)/n]); cut.compare(last) > 0 {
			before, after := keys.cut(cut)
			splits, keys, last = append(splits, before), after, cut
		}
	}
	return append(splits, keys), nil
}

// sample returns about n of the keys in a range, evenly spaced and in order.
func (v *View) sample(keys Range, n int) (samples []Key, err error) {
	var stretches []Keys
	rows := 0
	for _, r := range slices.Concat(v.partitions...) {
		first := keys.first(&r.starts)
		for i := r.starts.floor(first); i < len(r.blocks) && !keys.endsBefore(r.starts.At(i)); i++ {
			b, err := r.block(i)
			if err != nil {
				return nil, err
			}
			start := b.keys.search(0, first)
			stop := sort.Search(b.keys.Len(), func(row int) bool { return keys.endsBefore(b.keys.At(row)) })
			if start < stop {
				stretches, rows = append(stretches, b.keys.Slice(start, stop)), rows+stop-start
			}
		}
	}
	at, step := 0, max(1, rows/n)
	for _, stretch := range stretches {
		for ; at < stretch.Len(); at += step {
			samples = append(samples, stretch.At(at))
		}
		at -= stretch.Len()
	}
	slices.SortFunc(samples, Key.compare)
	return samples, nil
}
