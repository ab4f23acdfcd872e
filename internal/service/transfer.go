package service

import (
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/protocol"
)

func (s *Service) routeTransfers() {
	s.onGet(protocol.ExportOp, func(c *Call, r protocol.Export) error {
		// Files hold deleted values until a purge. So an export needs what a backup needs,
		// or else write access to its datasets.
		for _, name := range r.Names {
			if c.MayUseAll(Reads) == nil {
				break
			} else if err := c.rights.Allow(name, true); err != nil {
				return err
			}
		}
		if err := c.Start(engine.TransferSchema); err != nil {
			return err
		}
		return s.engine.Export(c.ctx, r, c.Send)
	})
	s.OnExchange(protocol.ImportOp, Writes, func(c *Call, r protocol.Import) error {
		reply, err := s.engine.Import(c.ctx, r, c.Start, c)
		if err != nil {
			return err
		}
		return c.Send(reply)
	})
}
