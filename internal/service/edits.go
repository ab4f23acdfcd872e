package service

import (
	"github.com/flightd/flightd/internal/engine/tables"
	"github.com/flightd/flightd/internal/protocol"
)

func (s *Service) routeEdits(e *tables.Engine) {
	s.onPut("table.update", func(c *Call, r protocol.TableUpdate) (protocol.PutResult, error) {
		if err := c.upload(r.Write, true); err != nil {
			return protocol.PutResult{}, err
		}
		c.inline.convertedByEngine = true
		return e.Update(c.ctx, r, c)
	})
	s.onPut("table.add_columns", func(c *Call, r protocol.TableAddColumns) (protocol.PutResult, error) {
		if err := c.upload(r.Write, false); err != nil {
			return protocol.PutResult{}, err
		}
		c.inline.convertedByEngine = true
		return e.AddColumns(c.ctx, r, c)
	})
	s.OnAction("table.delete", Writes, "Delete the rows that match a condition: {name, where, params?, token?, if_version?, if_id?}",
		func(c *Call, r protocol.TableDelete) (protocol.PutResult, error) { return e.Delete(c.ctx, r) })
	s.OnAction("table.alter", Writes, "Drop and rename columns: {name, drop?, rename?, token?, if_version?, if_id?}",
		func(c *Call, r protocol.TableAlter) (protocol.PutResult, error) { return e.Alter(c.ctx, r) })
	s.OnAction("table.index", Writes, "Index a column of keys, or drop its index: {name, column, drop?, token?, if_version?, if_id?}",
		func(c *Call, r protocol.TableIndex) (protocol.PutResult, error) { return e.Index(c.ctx, r) })
	s.OnAction("table.compact", Writes, "Rewrite a table's edited rows as plain segments: {name}",
		func(c *Call, r protocol.TableCompact) (protocol.Description, error) { return e.Compact(c.ctx, r) })
}
