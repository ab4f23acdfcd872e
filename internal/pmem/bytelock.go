package pmem

import (
	"errors"
	"math/rand/v2"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

// ByteLock is a POSIX write lock on one byte of a file, past its end. Any process that can
// read the file can test it, and the kernel releases it if this process dies. The offset
// is random, so a released lock is never mistaken for a later one.
type ByteLock struct {
	Path string
	FileID
	Offset int64

	file *os.File
}

// NewByteLock returns a lock on an existing file, which is not yet acquired. The file's
// contents do not change.
func (d *Dir) NewByteLock(name string) (*ByteLock, error) {
	if _, isDisk := d.dev.(*disk); !isDisk || d.readOnly {
		return nil, fault.Invalid.Errorf("cannot lock %s: the directory is read-only or not on a filesystem", d.Path(name))
	}
	file, err := os.OpenFile(d.Path(name), os.O_WRONLY, 0)
	if err != nil {
		return nil, d.explain("open", name, err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	stat := info.Sys().(*syscall.Stat_t)
	id := FileID{Device: uint64(stat.Dev), Inode: stat.Ino} //nolint:unconvert // Dev is an int32 on darwin
	// Offsets below 2^53 are exact in every JSON parser.
	return &ByteLock{Path: file.Name(), FileID: id, Offset: 1<<52 + rand.Int64N(1<<52), file: file}, nil
}

// Acquire takes the lock, or takes it again: POSIX releases it whenever this process
// closes any descriptor of the file.
func (l *ByteLock) Acquire() error {
	return unix.FcntlFlock(l.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: l.Offset, Len: 1})
}

// Release releases the lock permanently.
func (l *ByteLock) Release() {
	_ = l.file.Close() // nothing was written, and the descriptor is closed even after an error
}
