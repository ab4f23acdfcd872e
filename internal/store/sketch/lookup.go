package sketch

import (
	"cmp"
	"context"
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
)

// Estimates sets out[i] to the estimate of key i, or to 0 if it is absent.
func (s *Shard) Estimates(ctx context.Context, keys *Keys, out []float64) error {
	s.chainAdds(ctx)
	clear(out)
	return byPartition(ctx, &s.spec, *keys, func(w *worker, i int32, keys *Keys, rows []int32) error {
		p := &s.partitions[i]
		if err := p.knownEstimates(w, keys, rows, out); err != nil {
			return err
		}
		for rows := range slices.Chunk(w.unknown, chainGroup) {
			if err := cmp.Or(s.workOut(w, p, keys, rows, out), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

// knownEstimates answers the given rows of keys, or lists them in w.unknown. Each
// layer passes on the rows that it lacks.
func (p *partition) knownEstimates(w *worker, keys *Keys, rows []int32, out []float64) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	w.unknown = w.unknown[:0]
	for _, o := range slices.Backward(p.overlays) {
		if o.used == 0 {
			continue
		}
		missing := rows[:0]
		for group := range slices.Chunk(rows, probeGroup) {
			for i, hash := range o.fetch(w, keys, group) {
				row := group[i]
				if e := o.find(keys.At(int(row)), hash); e.head == 0 {
					missing = append(missing, row)
				} else if out[row] = o.estimate(e); out[row] == unknown {
					w.unknown = append(w.unknown, row)
				}
			}
		}
		rows = missing
	}
	for _, r := range slices.Backward(p.runs) {
		missing := rows[:0]
		for group := range slices.Chunk(rows, probeGroup) {
			probes, err := r.probe(w, keys, group)
			if err != nil {
				return err
			}
			for i, row := range group {
				if probes[i].at < 0 {
					missing = append(missing, row)
				} else if out[row] = probes[i].estimate; out[row] == unknown {
					w.unknown = append(w.unknown, row)
				}
			}
		}
		rows = missing
	}
	return nil
}

// Unions calls each, from several goroutines, with the union of the sketches of
// keys offsets[i] up to offsets[i+1] for every i. The sketch is valid during the call.
func (s *Shard) Unions(ctx context.Context, keys *Keys, offsets []int32, each func(i int, union *hllcore.Sketch)) error {
	const rowsPerJob = 64
	s.chainAdds(ctx)
	rows := len(offsets) - 1
	return inParallel(ctx, (rows+rowsPerJob-1)/rowsPerJob, func(w *worker, job int) error {
		for i := job * rowsPerJob; i < min((job+1)*rowsPerJob, rows); i++ {
			w.total.Reset(s.spec.LgK)
			for at := int(offsets[i]); at < int(offsets[i+1]); at++ {
				if at%checkEveryKeys == 0 && ctx.Err() != nil {
					return ctx.Err()
				}
				if err := s.load(w, keys.At(at), &w.total); err != nil {
					return err
				}
			}
			each(i, &w.total)
		}
		return nil
	})
}

// load unions key's sketch into into.
func (s *Shard) load(w *worker, key Key, into *hllcore.Sketch) error {
	p := &s.partitions[s.spec.Partition(key)]
	if err := s.shorten(w, p, key); err != nil {
		return err
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, o := range slices.Backward(p.overlays) {
		if whole, err := o.load(w, o.head(key), into); err != nil || whole {
			return err
		}
	}
	rows := w.versions[0][:0]
	for _, r := range slices.Backward(p.runs) {
		if found, err := r.find(key); err != nil {
			return err
		} else if found.at >= 0 {
			rows = append(rows, found)
		}
	}
	w.versions[0] = rows
	return rows.load(into)
}
