package arrays

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// target decides which array takes the result, and how.
func (p *Plan) target(ctx context.Context) (*arrayTarget, error) {
	j, plan, r := p.job, p.geometry, p.job.result()
	t := &arrayTarget{Update: engine.Guarded(r.Out.Name, store.Array, store.CreateMode(r.Overwrite), r.Guard), stage: r.Commit == protocol.CommitStage}
	if !r.Overwrite && j.Rechunk == nil {
		old, err := p.engine.openArray(ctx, protocol.Dataset{Name: t.Name})
		if err == nil {
			defer old.Release()
			t.Mode, t.id, t.spec = store.Modify, old.ID, old.spec
			return t, about(t.Name, fits(old.spec, plan.Type(), r))
		}
		if t.stage || !errors.Is(err, fault.NotFound) {
			return nil, err
		}
	}
	// A stage that gets here is for an array that its commit creates.
	facts := protocol.ArrayFacts{Dims: p.dims()}
	if j.Rechunk != nil {
		facts = p.operands[0].array.spec.Facts()
		facts.Compression = cmp.Or(j.Rechunk.Compression, facts.Compression)
	}
	if r.Out.Dims != nil {
		facts.Dims = r.Out.Dims
	}
	facts.DType, facts.Chunks = plan.Type().String(), plan.Grid().Chunks()
	facts.Compression = cmp.Or(r.Out.Compression, facts.Compression)
	var err error
	if facts.Shape, err = shapeAfter(r.Out.Start, plan.Box().Shape); err == nil {
		t.spec, err = array.NewSpec(facts)
	}
	return t, about(t.Name, err)
}

func fits(out array.Spec, result transform.Type, r protocol.ArrayResult) error {
	switch facts := out.Facts(); {
	case out.Type != result:
		return fault.Invalid.Errorf("it has dtype %v, and the result has %v; give a dtype, another out, or overwrite", out.Type, result)
	case r.Chunks != nil && !slices.Equal(r.Chunks, facts.Chunks):
		return fault.Invalid.Errorf("it has chunks %v, not %v; leave chunks out, or give overwrite", facts.Chunks, r.Chunks)
	case r.Out.Compression != "" && r.Out.Compression != cmp.Or(facts.Compression, "none"):
		return fault.Invalid.Errorf("its compression is not %.64q; leave that out, or give overwrite", r.Out.Compression)
	}
	return nil
}

// shapeAfter returns the least shape that holds a box.
func shapeAfter(start, shape []int64) ([]int64, error) {
	if start == nil {
		return shape, nil
	}
	if len(start) != len(shape) {
		return nil, fmt.Errorf("%w: start has rank %d, but the result has rank %d", layout.ErrGeometry, len(start), len(shape))
	}
	ends := make([]int64, len(shape))
	for d := range ends {
		if ends[d] = start[d] + shape[d]; start[d] < 0 || ends[d] < 0 {
			return nil, fmt.Errorf("%w: start %v is negative, or overflows with the result's shape %v", layout.ErrGeometry, start, shape)
		}
	}
	return ends, nil
}
