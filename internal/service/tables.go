package service

import (
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/tables"
	"github.com/flightd/flightd/internal/protocol"
)

func (s *Service) routeTables(e *tables.Engine) {
	s.onPut("table.put", func(c *Call, r protocol.TablePut) (protocol.PutResult, error) {
		if err := c.upload(r.Write, r.Mode == protocol.ModeOverwrite); err != nil {
			return protocol.PutResult{}, err
		}
		c.inline.convertedByEngine = true
		return e.Put(c.ctx, r, c)
	})
	s.OnAction("table.commit", Writes, "Commit staged rows at once: {name, mode, stages, token?, if_version?}",
		func(c *Call, r protocol.TableCommit) (protocol.PutResult, error) { return e.Commit(c.ctx, r) })
	s.OnAction("table.map", Reads, "Verify rows, and name their files for a client on this host: {name, version?, id?, start?, stop?, layers?}",
		func(c *Call, r protocol.TableMap) (protocol.TableMapping, error) { return e.Map(c.ctx, r) })
	s.OnAction("table.watch", Reads, "Name a file lock that is held until the next commit, for a client on this host: {name, version?, id?}",
		func(c *Call, r protocol.Dataset) (protocol.TableWatch, error) { return e.Watch(c.ctx, r) })
	s.onInfo("table.scan", func(c *Call, r protocol.TableScan) (*readPlan, error) { return c.planScan(e, r) })
	s.onGet("table.scan", func(c *Call, r protocol.TableScan) error {
		scan, err := e.OpenScan(c.ctx, r)
		if err != nil {
			return err
		}
		defer scan.Release()
		if err := c.Start(scan.Schema); err != nil {
			return err
		}
		if c.compression == arrowipc.Uncompressed {
			scan.SendVerbatim(maxReply)
		}
		return scan.Run(c.ctx, c.Send)
	})
	s.OnAction("table.count", Reads, "Count the rows that match: {name, where?, params?, version?, id?}",
		func(c *Call, r protocol.TableCount) (protocol.Counted, error) { return e.Count(c.ctx, r) })
	s.OnExchange("table.take", Reads, func(c *Call, r protocol.TableLookup) error {
		return c.readTable(e, r.TableTake, func(t *tables.Table) error {
			if r.Key != "" {
				return t.TakeByKey(c.ctx, r.Key, c, c.Send)
			}
			return engine.EachBatch(c, func(rows *arrowipc.Batch) error { return t.Take(c.ctx, rows, c.Send) })
		})
	})
}

// readTable pins a table and sends its schema, then has read send the rows.
func (c *Call) readTable(e *tables.Engine, r protocol.TableTake, read func(*tables.Table) error) error {
	t, err := e.OpenTable(c.ctx, r)
	if err != nil {
		return err
	}
	defer t.Release()
	if err := c.Start(t.Schema); err != nil {
		return err
	}
	return read(t)
}

func (c *Call) planScan(e *tables.Engine, r protocol.TableScan) (*readPlan, error) {
	t, err := e.OpenScan(c.ctx, r)
	if err != nil {
		return nil, err
	}
	defer t.Release()
	splits, r, err := t.Splits(c.ctx)
	if err != nil {
		return nil, err
	}
	plan := c.newPlan("table.scan", t.Schema, t.Snapshot)
	r.Dataset = engine.Pinned(t.Snapshot)
	var bytes int64
	for _, split := range splits {
		r.RowRange = protocol.RowRange{Start: split.Start, Stop: &split.Stop}
		plan.Endpoints = append(plan.Endpoints, endpoint{Request: r, Slot: split.Slot, Metadata: r.RowRange})
		bytes += split.Bytes
	}
	if r.Where != "" {
		return plan, nil
	}
	if plan.Rows = splits[len(splits)-1].Stop - splits[0].Start; r.Columns == nil && !r.Lengths && r.RowColumn == "" {
		plan.Bytes = bytes
	}
	return plan, nil
}
