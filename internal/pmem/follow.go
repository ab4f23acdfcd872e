package pmem

import (
	"errors"
	"os"
	"syscall"
)

// These calls are for a directory on disk that another process may be writing.

// Info is what a name leads to at one instant.
type Info struct {
	FileID
	Size int64
	// Born is when the file was created, in nanoseconds, or 0 if its filesystem
	// does not say. It tells a file from an earlier one with the same inode.
	Born int64
}

// Stat describes a file. A missing one is fault.NotFound.
func (d *Dir) Stat(name string) (Info, error) {
	if _, ok := d.dev.(*disk); !ok {
		return Info{}, errors.ErrUnsupported
	}
	info, err := stat(d.Path(name))
	return info, d.explain("find", name, err)
}

// MapAhead is Map with room for the file to grow to size, within which all later
// writes show through. Reading past the file's end faults.
func (d *Dir) MapAhead(name string, size int64) (*Mapping, error) {
	m, err := mapPath(d.Path(name), size)
	return m, d.explain("map", name, err)
}

// SyncOthers makes durable what other processes have written to a file.
func (d *Dir) SyncOthers(name string) error {
	f, err := os.Open(d.Path(name))
	if err == nil {
		err = errors.Join(syncData(f), f.Close())
	}
	if errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) { // a read-only filesystem has nothing to sync
		return nil
	}
	return d.explain("sync", name, err)
}
