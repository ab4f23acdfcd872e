package pmem

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const mapSync = unix.MAP_SHARED_VALIDATE | unix.MAP_SYNC

// probeDAX returns nil if the files of dir can be mapped with MAP_SYNC.
func probeDAX(dir string) error {
	f, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return fmt.Errorf("O_TMPFILE: %w", cause(err))
	}
	b, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, mapSync)
	if err != nil {
		return errors.Join(fmt.Errorf("MAP_SYNC: %w", err), f.Close())
	}
	return errors.Join(unix.Munmap(b), f.Close())
}

func allocate(f *os.File, off, n int64) error {
	return uninterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, off, n) })
}

// startWriteback is only a hint. Since it does not wait, it consumes no error:
// a failed write is still reported by the next sync.
func startWriteback(f *os.File, off, n int64) {
	_ = unix.SyncFileRange(int(f.Fd()), off, n, unix.SYNC_FILE_RANGE_WRITE)
}

// uncache is a hint too, and passes over pages that are dirty or mapped.
func uncache(f *os.File, off, n int64) { _ = unix.Fadvise(int(f.Fd()), off, n, unix.FADV_DONTNEED) }

func syncData(f *os.File) error {
	return uninterrupted(func() error { return unix.Fdatasync(int(f.Fd())) })
}

func preferHugePages(b []byte) { _ = unix.Madvise(b, unix.MADV_HUGEPAGE) }

func stat(path string) (Info, error) {
	var s unix.Statx_t
	err := uninterrupted(func() error {
		return unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE|unix.STATX_BTIME, &s)
	})
	info := Info{FileID: FileID{unix.Mkdev(s.Dev_major, s.Dev_minor), s.Ino}, Size: int64(s.Size)}
	if s.Mask&unix.STATX_BTIME != 0 {
		info.Born = s.Btime.Sec*1e9 + int64(s.Btime.Nsec)
	}
	return info, err
}
