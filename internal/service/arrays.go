package service

import (
	"github.com/flightd/flightd/internal/engine/arrays"
	"github.com/flightd/flightd/internal/protocol"
)

func (s *Service) routeArrays(e *arrays.Engine) {
	s.OnAction("array.create", Writes, "Create an array: {name, dtype, shape, chunks, fill?, dims?, attrs?, compression?, layouts?, overwrite?, token?}",
		func(c *Call, r protocol.ArrayCreate) (protocol.Description, error) { return e.Create(c.ctx, r) })
	s.OnAction("array.resize", Writes, "Grow or shrink an array: {name, shape, token?, if_version?}",
		func(c *Call, r protocol.ArrayResize) (protocol.Description, error) { return e.Resize(c.ctx, r) })
	s.OnAction("array.update", Writes, "Replace an array's dimension names or attributes: {name, dims?, attrs?, token?, if_version?}",
		func(c *Call, r protocol.ArrayUpdate) (protocol.Description, error) { return e.Update(c.ctx, r) })
	s.OnAction("array.layouts", Writes, "Keep further copies of an array in other chunks: {name, chunks, token?, if_version?}",
		func(c *Call, r protocol.ArrayLayouts) (protocol.Description, error) { return e.SetLayouts(c.ctx, r) })
	s.OnAction("array.commit", Writes, "Commit staged writes to an array, {name, stages, token?, if_version?}, or changes to several, {arrays, token?}",
		func(c *Call, r protocol.ArrayCommit) (protocol.ArrayCommitted, error) { return e.Commit(c.ctx, r) })
	s.onPut("array.write", func(c *Call, r protocol.ArrayWrite) (protocol.PutResult, error) {
		if err := c.upload(r.Write, false); err != nil {
			return protocol.PutResult{}, err
		}
		return e.Write(c.ctx, r, c)
	})

	s.onInfo("array.read", func(c *Call, r protocol.ArrayRead) (*readPlan, error) {
		return c.splitArrays(e, "array.read", arrays.Job{Read: &r}, func(split protocol.ArraySplit) any {
			ticket := r
			ticket.ArraySplit = split
			return ticket
		})
	})
	s.onInfo("array.join", func(c *Call, r protocol.ArrayJoin) (*readPlan, error) {
		return c.splitArrays(e, "array.join", arrays.Job{Join: &r}, func(split protocol.ArraySplit) any {
			ticket := r
			ticket.ArraySplit = split
			return ticket
		})
	})
	s.onInfo("array.eval", func(c *Call, r protocol.ArrayEval) (*readPlan, error) {
		return c.splitArrays(e, "array.eval", arrays.Job{Eval: &r}, func(split protocol.ArraySplit) any {
			ticket := r
			ticket.ArraySplit = split
			return ticket
		})
	})
	eval := func(c *Call, r protocol.ArrayEval) error { return c.runArrays(e, arrays.Job{Eval: &r}) }
	join := func(c *Call, r protocol.ArrayJoin) error { return c.runArrays(e, arrays.Job{Join: &r}) }
	s.onGet("array.read", func(c *Call, r protocol.ArrayRead) error { return c.runArrays(e, arrays.Job{Read: &r}) })
	s.onGet("array.join", join)
	s.onGet("array.eval", eval)
	s.OnExchange("array.eval", Reads, eval)
	s.OnExchange("array.join", Reads, join)
	s.OnExchange("array.reduce", Reads, func(c *Call, r protocol.ArrayReduce) error { return c.runArrays(e, arrays.Job{Reduce: &r}) })
	s.OnExchange("array.rechunk", Reads, func(c *Call, r protocol.ArrayRechunk) error { return c.runArrays(e, arrays.Job{Rechunk: &r}) })
}

func (c *Call) runArrays(e *arrays.Engine, job arrays.Job) error {
	if job.Writes() {
		if err := c.MayWrite(); err != nil {
			return err
		}
	}
	if job.Read == nil {
		c.HoldsMemory()
	}
	plan, err := e.Plan(c.ctx, job)
	if err != nil {
		return err
	}
	defer plan.Close()
	if err := c.Start(plan.Schema); err != nil {
		return err
	}
	return plan.Run(c.ctx, c.Send)
}

// splitArrays makes a ticket for each part of a job, once planning has pinned the
// versions in its request.
func (c *Call) splitArrays(e *arrays.Engine, op string, job arrays.Job, ticket func(protocol.ArraySplit) any) (*readPlan, error) {
	plan, err := e.Plan(c.ctx, job)
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	parts, err := plan.Parts()
	if err != nil {
		return nil, err
	}
	p := c.newPlan(op, plan.Schema, plan.Snapshots()...)
	for _, part := range parts {
		next := endpoint{Request: ticket(protocol.ArraySplit{Part: part})}
		if part != nil && len(part.Slots) > 0 {
			next.Slot = part.Slots[0]
		}
		p.Endpoints = append(p.Endpoints, next)
	}
	return p, nil
}
