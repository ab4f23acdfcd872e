package service

import "github.com/flightd/flightd/internal/protocol"

// A backup shows nothing that a reader of every dataset could not scan.
func (s *Service) routeBackup() {
	s.routeTransfers()
	s.onGet(protocol.BackupOp, func(c *Call, r protocol.Backup) error {
		if err := c.Start(s.engine.BackupHeader()); err != nil {
			return err
		}
		return s.engine.Backup(c.ctx, r, c.Send)
	})
}
