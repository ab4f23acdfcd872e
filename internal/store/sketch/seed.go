package sketch

import (
	"context"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/registers"
	"github.com/flightd/flightd/internal/store"
)

// A partition's keys are scattered, so the registers of seedGroup of them are fetched together.
const seedGroup = 16

type seedRow struct {
	key         Key
	regs        []byte
	distanceSum float64
}

// Seed writes the first contents of a new set, and returns the edit that
// creates it. keys ascend. node gives the registers of key i, not all zero, which must stay
// as they are, and what [Shard.DistanceSums] is to return for it.
//
// The runs are parts of the set's own dataset, so they commit atomically with
// anything else in tx. Later writes are layered on top and never rewrite them.
func Seed(ctx context.Context, tx *store.Tx, spec *Spec, keys *Keys, node func(i int) (regs []byte, distanceSum float64)) (store.Edit, error) {
	parts := make([][]store.Part, spec.Partitions)
	err := inParallel(ctx, spec.Partitions, func(w *worker, p int) error {
		out := w.newBuilder(spec, tx, spec.Slot(p))
		group := make([]seedRow, 0, seedGroup)
		for i := 0; i < keys.Len(); {
			if err := ctx.Err(); err != nil {
				return err
			}
			for group = group[:0]; i < keys.Len() && len(group) < seedGroup; i++ {
				if key := keys.At(i); spec.Partition(key) == p {
					regs, distanceSum := node(i)
					registers.Prefetch(regs)
					group = append(group, seedRow{key, regs, distanceSum})
				}
			}
			for _, row := range group {
				estimate := hllcore.Estimate(row.regs)
				out.Keys, out.Greatest = out.Keys+1, max(out.Greatest, estimate)
				out.rows.distanceSums = append(out.rows.distanceSums, row.distanceSum)
				w.state = hllcore.AppendStoredRegisters(append(w.state[:0], stateWhole), row.regs)
				if err := out.add(row.key, estimate, w.state); err != nil {
					return err
				}
			}
		}
		if out.Keys == 0 {
			return nil
		}
		part, err := out.finish(int64(p))
		parts[p] = []store.Part{part}
		return err
	})
	if err != nil {
		return store.Edit{}, err
	}
	edit, err := spec.Edit()
	edit.Put, edit.Written = slices.Concat(parts...), int64(keys.Len())
	return edit, err
}

// DistanceSums sets out[i] to the sum that Seed was given for key i, or to NaN.
func (s *Shard) DistanceSums(keys *Keys, out []float64) error {
	seeds := make([]*run, len(s.partitions))
	for i := range s.partitions {
		runs := s.partitions[i].retainRuns()
		if len(runs) > 0 && runs[0].seed {
			seeds[i] = runs[0] // mapped for as long as the shard is open
		}
		runs.release()
	}
	for i := range out {
		out[i] = math.NaN()
		seed := seeds[s.spec.Partition(keys.At(i))]
		if seed == nil {
			continue
		}
		found, err := seed.find(keys.At(i))
		if err != nil {
			return err
		}
		if found.at >= 0 {
			out[i] = found.block.distanceSums[found.at]
		}
	}
	return nil
}
