package arrays

import (
	"errors"
	"testing"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// planned checks a job now, and returns the function that runs it.
func (r arrayRig) planned(job Job) func() error {
	plan, err := r.Plan(r.Context(), job)
	r.must(err)
	r.Cleanup(plan.Close)
	return func() error { return plan.Run(r.Context(), task.Discard) }
}

// double stores u + u into some rows of u.
func double(first, rows int64) Job {
	start := []int64{first, 0}
	job := joinJob("u", "u", "add", protocol.ArrayResult{Out: &protocol.ArrayOut{Name: "u", Start: start}})
	job.Join.Left.Start, job.Join.Right.Start, job.Join.Shape = start, start, []int64{rows, rigShape[1]}
	return job
}

func TestAResultStoredIntoItsInputLosesNoUpdate(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		r := newArrayRig(t, nodes)
		r.create("u", "", ramp(1), 128, 50)
		// These share every chunk, and the last shares cells.
		top, bottom, overlapping := r.planned(double(0, 60)), r.planned(double(60, 68)), r.planned(double(59, 1))
		named := double(0, 128)
		named.Join.Left.Version, named.Join.Right.Version = new(int64(2)), new(int64(2))
		fromVersion := r.planned(named)
		r.must(errors.Join(top(), bottom()))
		if err := overlapping(); !errors.Is(err, fault.Conflict) {
			t.Errorf("a join of cells that had changed gave %v", err)
		}
		r.expect(ramp(2), readJob("u"))
		r.must(r.write("u", transform.NewBlock(layout.Whole(rigShape), ramp(7))))
		r.must(fromVersion())
		r.expect(ramp(2), readJob("u"))
	}
}

func TestARechunkInPlaceSparesAnArrayThatTookItsName(t *testing.T) {
	r := newArrayRig(t, 1)
	r.create("a", "", ramp(1), 16, 32)
	r.create("b", "", ramp(2), 16, 32)
	rechunk := r.planned(Job{Rechunk: &protocol.ArrayRechunk{
		Name:   "a",
		Chunks: []int64{64, 64}, Out: &protocol.ArrayOut{Name: "a"}, Overwrite: true,
	}})
	r.must(r.Rename(t.Context(), protocol.Rename{Name: "b", To: "a", Overwrite: true}))
	if err := rechunk(); !errors.Is(err, fault.Conflict) {
		t.Errorf("the rechunk gave %v", err)
	}
	r.expect(ramp(2), readJob("a"))
}
