package pmem

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// RevokeGroupAccess makes the directory and its files private again if an earlier Open had
// Options.Group and this one has none. It recognises that by the directory's mode, 0750.
func (d *Dir) RevokeGroupAccess() error {
	dev, onDisk := d.dev.(*disk)
	if !onDisk || d.readOnly || dev.gid >= 0 {
		return nil
	}
	info, err := dev.dir.Stat()
	if err != nil || info.Mode().Perm() != 0o750 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return err
	}
	names, err := dev.List()
	if err != nil {
		return err
	}
	for _, name := range append(names, lockName) {
		// Garbage collection may already be removing files.
		if err := os.Chmod(dev.path(name), 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// The directory comes last, so that the next start finishes an interrupted run.
	return dev.dir.Chmod(0o700)
}
