package store

import (
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// Watch returns a lock that is held until the catalog next changes: see catalog.Local.Watch.
// It is on the format file, which every directory has and which is not replaced while the
// store is open.
func (s *Store) Watch() (*pmem.ByteLock, error) {
	if s.local == nil {
		return nil, fault.Invalid.Errorf("this server does not own the catalog, so it does not see every commit")
	}
	return s.local.Watch(s.dir, FormatFile)
}
