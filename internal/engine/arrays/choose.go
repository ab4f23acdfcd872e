package arrays

import (
	"context"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	// visitBytes is what finding a chunk costs, in bytes read.
	visitBytes = 4096
	// An input whose chunks differ from the others' costs this many times more: on one
	// node it is gathered, and in a cluster it is fetched, which is the last resort.
	gatherFactor, fetchFactor = 2, 1e6
	// otherFactor keeps a job on the arrays' own chunks unless another layout is clearly better.
	otherFactor = 1.1
)

// chooseLayouts gives each operand the layout that makes the job cheapest, and reports
// whether any changed. It depends on nothing but the versions and the request, so every
// endpoint of a job chooses alike. result is the chunks that the result will be cut along,
// or nil if those follow the choice.
func (p *Plan) chooseLayouts(ctx context.Context, result []int64) (changed bool, err error) {
	costs, err := p.layoutCosts(ctx)
	if costs == nil {
		return false, err
	}
	unlike := float64(gatherFactor)
	if len(p.engine.Tasks.Groups()) > 1 {
		unlike = fetchFactor
	}
	// Try each layout as the one that the others should match.
	least := math.Inf(1)
	for _, shared := range slices.Concat(costs...) {
		total, choice := 0.0, make([]int, len(costs))
		for i, options := range costs {
			best := math.Inf(1)
			for k, option := range options {
				if !slices.Equal(option.chunks, shared.chunks) {
					option.bytes *= unlike
				}
				if option.bytes < best {
					best, choice[i] = option.bytes, k
				}
			}
			if options != nil {
				total += best
			}
		}
		if result != nil && !slices.Equal(result, shared.chunks) {
			total *= otherFactor * otherFactor
		}
		if total < least {
			least, changed = total, slices.Max(choice) > 0
			for i, k := range choice {
				p.operands[i].Layout = k
			}
		}
	}
	return changed, nil
}

// layoutCost is about what a job reads of an input in one of its layouts. Whole chunks
// count, since a chunk is decompressed and checked as a whole.
type layoutCost struct {
	chunks []int64
	bytes  float64
}

// layoutCosts returns the costs of each stored operand that the job reads, or nil if
// there is nothing to choose.
func (p *Plan) layoutCosts(ctx context.Context) ([][]layoutCost, error) {
	most, layouts := 0, make([][]array.Spec, len(p.operands))
	for i, o := range p.operands {
		if o.array != nil {
			layouts[i] = o.array.spec.Layouts()
			most = max(most, len(layouts[i]))
		}
	}
	if most < 2 || p.job.Read != nil && p.job.Read.Written {
		return nil, nil
	}
	costs, trial := make([][]layoutCost, len(p.operands)), slices.Clone(p.operands)
	for k := range most {
		for i := range trial {
			trial[i].Layout = min(k, len(layouts[i])-1)
		}
		b, err := p.engine.bind(p.job, trial, 0) // which reads nothing, and so needs no closing
		if err != nil {
			return nil, err
		}
		counts, err := b.Explain(ctx, transform.Options{})
		if err != nil {
			return nil, err
		}
		for place, i := range p.job.order(b.Plan) {
			if k >= len(layouts[i]) {
				continue
			}
			spec, chunks := layouts[i][k], float64(counts.Inputs[place])
			cells := min(chunks*float64(spec.ChunkCells()), float64(layout.Whole(spec.Grid.Shape()).Cells()))
			cost := layoutCost{spec.Grid.Chunks(), cells*float64(spec.Type.Size()) + chunks*visitBytes}
			if k > 0 {
				cost.bytes *= otherFactor
			}
			costs[i] = append(costs[i], cost)
		}
	}
	return costs, nil
}
