package catalog

import "github.com/flightd/flightd/internal/pmem"

// Watch returns a lock on dir's file fileName that is held until the next change of any
// record, or Close. It is released before that change is visible. So while another process
// finds it held, whatever was read from the catalog after Watch is current. The caller must
// not release it.
func (c *Local) Watch(dir *pmem.Dir, fileName string) (_ *pmem.ByteLock, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watchLock == nil {
		if c.watchLock, err = dir.NewByteLock(fileName); err != nil {
			return nil, err
		}
	}
	return c.watchLock, c.watchLock.Acquire()
}

// releaseWatchLock requires c.mu.
func (c *Local) releaseWatchLock() {
	if c.watchLock != nil {
		c.watchLock.Release()
		c.watchLock = nil
	}
}
