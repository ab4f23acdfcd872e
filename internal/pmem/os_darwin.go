package pmem

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// mapSync is never used, since probeDAX always fails.
const mapSync = unix.MAP_SHARED

func probeDAX(string) error { return errors.New("macOS has no MAP_SYNC") }

func allocate(f *os.File, off, n int64) error {
	store := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: n}
	if err := unix.FcntlFstore(f.Fd(), unix.F_PREALLOCATE, &store); err != nil {
		return err
	}
	return f.Truncate(off + n)
}

func startWriteback(*os.File, int64, int64) {}

func uncache(*os.File, int64, int64) {}

// syncData relies on os.File.Sync using F_FULLFSYNC. A plain fsync would leave
// the data in the drive's cache.
func syncData(f *os.File) error { return f.Sync() }

func preferHugePages([]byte) {}

func stat(path string) (Info, error) {
	var s unix.Stat_t
	err := uninterrupted(func() error { return unix.Stat(path, &s) })
	return Info{FileID{uint64(s.Dev), s.Ino}, s.Size, s.Btim.Nano()}, err
}
