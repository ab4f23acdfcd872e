package daemon

import (
	"context"
	"strings"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/mount"
)

// openMounts follows the directories of Config.Mounts, and returns them by name.
func (d *Daemon) openMounts() (map[string]*mount.Directory, error) {
	mounts := map[string]*mount.Directory{}
	for _, flag := range d.config.Mounts {
		name, path, _ := strings.Cut(flag, "=")
		switch {
		case len(d.config.Cluster.Etcd) > 0:
			return nil, fault.Invalid.Errorf("--mount cannot be used with --etcd, since a cluster's other nodes cannot read the directory")
		case name == "" || path == "":
			return nil, fault.Invalid.Errorf("--mount %q must be NAME=DIR", flag)
		case mounts[name] != nil:
			return nil, fault.Invalid.Errorf("--mount has the name %q twice", name)
		}
		directory, err := mount.Open(name, path)
		if err != nil {
			return nil, fault.Invalid.Errorf("--mount %q needs the directory of a varlen array: %w", flag, err)
		}
		mounts[name] = directory
		d.closers = append(d.closers, func() error {
			directory.Close()
			return nil
		})
	}
	return mounts, nil
}

func (d *Daemon) publish(mounts map[string]*mount.Directory) error {
	for name, directory := range mounts {
		if err := d.server.Engine.Store.Publish(context.Background(), name, directory); err != nil {
			return fault.Invalid.Errorf("--mount: %w", err)
		}
	}
	return nil
}
