package service

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

// An exchange reads and hashes batches while earlier ones wait for the disk, so that
// several share a sync. It holds bytesInFlight, but at least two batches and at most 16.
const bytesInFlight = 16 << 20

var rowsSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("rows"))

func (s *Service) routeSketches(e *sketches.Engine) {
	s.OnAction("hll.create", Writes, "Create a sketch set: {name, lg_k?, item_type?, key_columns?, bounds?, overwrite?, token?}",
		func(c *Call, r protocol.CreateSketches) (protocol.Description, error) {
			return e.Create(c.ctx, r)
		})
	s.OnAction("hll.prune", Writes, "Delete the matching keys of a sketch set: {name, where, params?}",
		func(c *Call, r protocol.PruneSketches) (protocol.Pruned, error) { return e.Prune(c.ctx, r) })
	s.OnExchange("hll.add", Writes, writeSketches(e, e.PrepareAdd))
	s.OnExchange("hll.merge", Writes, func(c *Call, r protocol.MergeSketches) error {
		prepare := func(ctx context.Context, _ string, batch *arrowipc.Batch) (*sketches.Write, error) {
			return e.PrepareMerge(ctx, r, batch)
		}
		return writeSketches(e, prepare)(c, protocol.WriteSketches{Name: r.Name})
	})
	s.OnExchange("hll.delete", Writes, writeSketches(e, e.PrepareDelete))
	s.OnExchange("hll.get", Reads, lookUpSketches(e.Get))
	s.OnExchange("hll.union", Reads, lookUpSketches(e.Union))
	s.onInfo("hll.scan", func(c *Call, r protocol.ScanSketches) (*readPlan, error) { return c.planSketchScan(e, r) })
	s.onGet("hll.scan", func(c *Call, r protocol.ScanSketches) error { return e.Scan(c.ctx, r, c.Start, c.Send) })
	s.onInfo("hll.rollup", func(c *Call, r protocol.RollupSketches) (*readPlan, error) { return c.planRollup(e, r) })
	s.onGet("hll.rollup", func(c *Call, r protocol.RollupSketches) error { return c.rollUp(e, r) })
}

// writeSketches acknowledges each batch, in order, once it is durable.
func writeSketches(e *sketches.Engine, prepare func(context.Context, string, *arrowipc.Batch) (*sketches.Write, error)) func(*Call, protocol.WriteSketches) error {
	return func(c *Call, r protocol.WriteSketches) error {
		if err := e.Check(c.ctx, r.Name); err != nil {
			return err
		}
		if err := c.Start(rowsSchema); err != nil {
			return err
		}
		inFlight, last := semaphore.NewWeighted(bytesInFlight), make(chan struct{})
		close(last)
		// The batches before a bad one are acknowledged before its error.
		defer func() { <-last }()
		err := engine.EachBatch(c, func(batch *arrowipc.Batch) error {
			write, err := prepare(c.ctx, r.Name, batch)
			if err != nil {
				return err
			}
			reply := arrowipc.NewBatch(rowsSchema, arrowipc.Numbers([]int64{int64(batch.Rows)}))
			c.Recycle()
			weight := min(max(write.Bytes(), bytesInFlight/16), bytesInFlight/2)
			if err := inFlight.Acquire(c.ctx, weight); err != nil {
				return err
			}
			previous, done := last, make(chan struct{})
			last = done
			go func() {
				defer close(done)
				err := work.Protect(func() error { return write.Run(c.ctx) })
				if <-previous; err == nil {
					err = c.Send(reply)
				}
				if err != nil {
					c.cancel(err) // the handler may be waiting for input that waits for this reply
				}
				inFlight.Release(weight)
			}()
			return nil
		})
		if <-last; c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		return err
	}
}

func lookUpSketches[R any](open func(context.Context, R) (sketches.Lookup, error)) func(*Call, R) error {
	return func(c *Call, r R) error {
		lookup, err := open(c.ctx, r)
		if err != nil {
			return err
		}
		if err := c.Start(lookup.Schema); err != nil {
			return err
		}
		return engine.EachBatch(c, func(batch *arrowipc.Batch) error {
			return lookup.Answer(c.ctx, batch, func(reply *arrowipc.Batch) error {
				if reply.Rows == batch.Rows { // the only reply, which may view the keys
					_, reply.Recycle = c.Detach()
				}
				return c.Send(reply)
			})
		})
	}
}

func (c *Call) planSketchScan(e *sketches.Engine, r protocol.ScanSketches) (*readPlan, error) {
	snap, err := e.Open(c.ctx, r.Dataset, store.Sketches)
	if err != nil {
		return nil, err
	}
	defer snap.Release()
	schema, err := sketches.ScanSchema(snap, r)
	if err != nil {
		return nil, err
	}
	plan := c.newPlan("hll.scan", schema, snap)
	if c.listing {
		plan.Endpoints = []endpoint{{Request: protocol.ScanSketches{Dataset: plan.first}}}
		return plan, nil
	}
	parts, err := e.PlanScan(c.ctx, snap, r, plan.expires)
	for _, part := range parts {
		now := map[string]any{"slots": []int{part.Slot}, "start": part.Start, "stop": part.Stop, "from": part.From, "to": part.To}
		plan.Endpoints = append(plan.Endpoints, endpoint{Request: part, Slot: part.Slot, Metadata: protocol.SketchPart{Now: now}})
	}
	return plan, err
}

// planRollup serves the clients that reach a ticket only through GetFlightInfo.
func (c *Call) planRollup(e *sketches.Engine, r protocol.RollupSketches) (*readPlan, error) {
	snap, err := e.Open(c.ctx, r.Dataset, store.Sketches)
	if err != nil {
		return nil, err
	}
	defer snap.Release()
	rollup, err := e.NewRollup(snap, r)
	if err != nil {
		return nil, err
	}
	plan := c.newPlan("hll.rollup", rollup.Schema, snap)
	r.Dataset = plan.first
	plan.Endpoints = []endpoint{{Request: r}}
	return plan, nil
}

func (c *Call) rollUp(e *sketches.Engine, r protocol.RollupSketches) error {
	snap, err := e.Open(c.ctx, r.Dataset, store.Sketches)
	if err != nil {
		return err
	}
	rollup, err := e.NewRollup(snap, r)
	snap.Release()
	if err != nil {
		return err
	}
	if err := c.Start(rollup.Schema); err != nil {
		return err
	}
	c.HoldsMemory()
	return rollup.Run(c.ctx, c.Send)
}
