package service

import (
	"github.com/flightd/flightd/internal/engine/graphs"
	"github.com/flightd/flightd/internal/protocol"
)

func (s *Service) routeGraphs(e *graphs.Engine) {
	s.OnExchange("hll.anf", Writes, func(c *Call, r protocol.ANF) error {
		c.RequireCommitMark() // or a client that fails would get the measures of some of its edges
		if err := c.Start(graphs.GetReplySchema(r)); err != nil {
			return err
		}
		return e.ANF(c.ctx, r, c, c.Send)
	})
}
