package arrays

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// maxArraySplits bounds the endpoints of one plan, so that it fits in a message.
const maxArraySplits = 4096

// Plan is a job that has been checked against pinned versions of its arrays.
type Plan struct {
	// Schema is that of the batches that Run emits.
	Schema *arrowipc.Schema

	*request
	job      Job
	operands []operand
	// planned is run by the job's only task, if that is on this node. Other tasks plan again.
	planned  bound
	geometry *transform.Plan // planned, with the result in its place
	part     layout.Box
	stats    []transform.Stat
	out      *arrayTarget
	replay   *store.Result
}

// Plan checks a job, and pins its request to the versions it will read. The
// caller closes the plan.
func (e *Engine) Plan(ctx context.Context, job Job) (*Plan, error) {
	r := &request{engine: e, opened: map[string]*pinnedArray{}, pins: map[*protocol.Dataset]*pinnedArray{}, inner: map[string]*held{}}
	p, err := r.plan(ctx, job, 0)
	if err != nil {
		r.close()
		return nil, err
	}
	for d, a := range r.pins {
		*d = engine.Pinned(a.Snapshot)
	}
	return p, nil
}

func (r *request) plan(ctx context.Context, job Job, depth int) (p *Plan, err error) {
	p = &Plan{request: r, job: job}
	if p.operands, err = r.operands(ctx, job, depth); err != nil {
		return nil, err
	}
	return p, p.check(ctx)
}

// Close releases the versions.
func (p *Plan) Close() { p.close() }

// dims returns the names of the result's axes, or nil.
func (p *Plan) dims() []string {
	if p.job.Eval != nil {
		return p.geometry.Dims()
	}
	return p.operands[0].array.spec.Dims()
}

func (p *Plan) check(ctx context.Context) (err error) {
	r := p.job.result()
	if err := p.checkResult(r); err != nil {
		return p.job.about(err)
	}
	if r.Out != nil {
		if p.out, err = p.target(ctx); err != nil {
			return err
		}
		if p.geometry, err = p.geometry.Into(p.out.spec.Grid, r.Out.Start); err != nil {
			return about(r.Out.Name, err)
		}
		p.out.Reads = p.reads(ctx)
		if p.replay, err = p.out.check(ctx, p.engine); err != nil {
			return err
		}
	}
	if err := p.useLayouts(ctx, r.Out != nil || r.Chunks != nil); err != nil {
		return p.job.about(err)
	}
	if err := p.checkSplit(p.job.split()); err != nil {
		return p.job.about(err)
	}
	switch {
	case r.Explain:
		p.Schema = explainSchema
	case p.stats != nil:
		p.Schema = summarySchema(p.stats, p.geometry.Type())
	case p.out != nil:
		p.Schema = progressSchema
	default:
		p.Schema = array.PieceSchema(p.geometry.Type(), p.geometry.Grid(), p.geometry.Box())
	}
	return nil
}

func (p *Plan) checkResult(r protocol.ArrayResult) (err error) {
	switch {
	case p.job.Rechunk != nil && (r.Out == nil || r.Chunks == nil):
		return fault.Invalid.Errorf("array.rechunk needs chunks and out")
	case r.Commit != "" && r.Commit != protocol.CommitStage:
		return fault.Invalid.Errorf("commit is %.64q, and can only be %q", r.Commit, protocol.CommitStage)
	case r.Out == nil && (r.Commit != "" || r.Guard != protocol.Guard{}):
		return fault.Invalid.Errorf("commit, token, if_version and if_id apply to out, and there is none")
	}
	if p.stats, err = p.job.stats(); err != nil {
		return err
	}
	if p.planned, err = p.engine.bind(p.job, p.operands, p.engine.cacheBytes(p.job, p.operands)); err != nil {
		return err
	}
	if p.geometry = p.planned.Plan; r.Chunks == nil {
		return nil
	}
	grid, err := layout.NewGrid(p.geometry.Box().Shape, r.Chunks)
	if err == nil {
		p.geometry, err = p.geometry.Into(grid, nil)
	}
	return err
}

// useLayouts plans again if other layouts are cheaper. Unless the result has been placed,
// its chunks follow them.
func (p *Plan) useLayouts(ctx context.Context, placed bool) error {
	var chunks []int64
	if placed {
		chunks = p.geometry.Grid().Chunks()
	}
	changed, err := p.chooseLayouts(ctx, chunks)
	if err != nil || !changed {
		return err
	}
	if p.planned, err = p.engine.bind(p.job, p.operands, p.engine.cacheBytes(p.job, p.operands)); err != nil {
		return err
	}
	if !placed {
		p.geometry = p.planned.Plan
		return nil
	}
	p.geometry, err = p.planned.Into(p.geometry.Grid(), p.geometry.Box().Start)
	return err
}

func (p *Plan) checkSplit(s protocol.ArraySplit) error {
	if s.Splits < 0 {
		return fault.Invalid.Errorf("splits is %d, and must be at least 1", s.Splits)
	}
	if p.part = p.geometry.Box(); s.Part == nil {
		return nil
	}
	for _, slot := range s.Part.Slots {
		if slot < 0 || slot >= p.engine.Store.Slots() {
			return fault.Invalid.Errorf("the ticket names slot %d, and this server has %d", slot, p.engine.Store.Slots())
		}
	}
	part, err := p.geometry.Grid().Window(s.Part.Start, s.Part.Shape)
	if err == nil {
		p.part = p.part.Intersect(part)
	}
	return err
}

// Snapshots returns the versions that the plan reads.
func (p *Plan) Snapshots() (snaps []*store.Snapshot) {
	for _, a := range p.arrays {
		snaps = append(snaps, a.Snapshot)
	}
	return snaps
}

// Parts shares the result among endpoints: by node if there are enough, and then
// along chunk boundaries. A summary or an explanation has one, which is nil.
func (p *Plan) Parts() ([]*protocol.ArrayPart, error) {
	switch {
	case len(p.arrays) == 0:
		return nil, p.job.about(fault.Invalid.Errorf("it reads no stored array, so there is nothing to share among endpoints; use DoExchange"))
	case p.stats != nil || p.job.result().Explain:
		return []*protocol.ArrayPart{nil}, nil
	case p.out != nil && !p.out.stage:
		return nil, p.job.about(fault.Invalid.Errorf(`endpoints can only stage their parts of out; add "commit": "stage", or use DoExchange`))
	}
	groups := p.groups()
	splits := min(p.job.split().Splits, maxArraySplits)
	if splits == 0 {
		splits = len(groups)
	}
	if len(groups) == 1 || p.geometry.Combines() || splits < len(groups) {
		groups = [][]int{nil}
	}
	boxes := p.geometry.Grid().Split(p.part, splits/len(groups))
	if len(boxes) == 0 {
		boxes = []layout.Box{p.part}
	}
	var parts []*protocol.ArrayPart
	for _, box := range boxes {
		for _, slots := range groups {
			parts = append(parts, &protocol.ArrayPart{Start: box.Start, Shape: box.Shape, Slots: slots})
		}
	}
	return parts, nil
}

// groups returns the slots of each task.
func (p *Plan) groups() [][]int {
	if part := p.job.split().Part; part != nil && len(part.Slots) > 0 {
		return [][]int{part.Slots}
	}
	if p.operands[p.job.order(p.geometry)[0]].Held != nil { // which lies on no node rather than another
		return [][]int{nil}
	}
	return p.engine.Tasks.Groups()
}
