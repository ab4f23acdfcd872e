package daemon

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/flightd/flightd/internal/attach"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/version"
)

// bindLeaseSocket sets d.leases, before the data directory is opened. An embedded server
// fails with attach.ErrRunning if it is not needed.
func (d *Daemon) bindLeaseSocket() (err error) {
	c := &d.config
	if !c.Embedded {
		// Read-only clients start their own server, since any number can share a directory.
		if !c.Attachable || c.Dir.ReadOnly {
			return nil
		}
		if err := pmem.MakeDir(c.Data); err != nil {
			return err
		}
	}
	paths, err := attach.FindPaths(c.Data, c.Dir.ReadOnly)
	if err == nil {
		d.leases, err = attach.Listen(paths)
	}
	for !c.Embedded && errors.Is(err, attach.ErrRunning) {
		var running *attach.Status
		if running, err = attach.StopIdle(context.Background(), paths); running != nil {
			return fault.Unavailable.Errorf("%s is %w: %s", c.Data, pmem.ErrLocked, running)
		} else if err == nil {
			d.leases, err = attach.Listen(paths)
		}
	}
	switch {
	case err == nil:
		d.onClose(d.leases.Close)
	case !c.Embedded: // it serves its addresses all the same
		d.log.Info("attaching disabled", "error", err)
		return nil
	}
	return err
}

// serveLeases lets clients attach.
func (d *Daemon) serveLeases() error {
	// The runtime directory keeps other users out.
	listener, err := net.Listen("unix", d.leases.FlightSocket())
	if err != nil {
		return err
	}
	d.serve(listener, nil)
	if !d.config.Embedded {
		return d.leases.Serve(attach.Status{Version: version.Current, Address: d.address.String()}, nil)
	}
	// A writer must also notice that the directory was emptied. A reader's FormatFile can
	// be replaced by a writer.
	path := filepath.Join(d.config.Data, store.FormatFile)
	if d.config.Dir.ReadOnly {
		path = d.config.Data
	}
	file, err := os.Open(path) // which keeps its inode number from being used again
	if err != nil {
		return err
	}
	d.onClose(file.Close)
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	return d.leases.Serve(attach.Status{Version: version.Current}, func() error {
		if current, err := os.Stat(path); err != nil || !os.SameFile(current, opened) {
			return errors.New("data directory deleted or moved")
		}
		return nil
	})
}
