package pmem

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxIovecs is IOV_MAX on every system that we build for.
	maxIovecs = 1024
	// maxWrite keeps one call under Darwin's limit of 2 GiB.
	maxWrite = 1 << 30
	// writebackStep is how much is written before the device is set to work on
	// it, so that the final sync of an upload waits only for the last step.
	writebackStep = 4 << 20
)

// diskFile is a file behind the page cache.
type diskFile struct {
	f      *os.File
	length int64
	// [dirtyFrom, dirtyTo) is the latest run of writes that is not yet on its way.
	dirtyFrom, dirtyTo int64
	iovecs             [][]byte
}

func (f *diskFile) Size() int64 { return f.length }

func (f *diskFile) WriteAt(bufs [][]byte, off int64) error {
	if off != f.dirtyTo {
		f.dirtyFrom = off
	}
	for skip := 0; ; {
		for len(bufs) > 0 && skip >= len(bufs[0]) {
			skip -= len(bufs[0])
			bufs = bufs[1:]
		}
		if len(bufs) == 0 {
			break
		}
		n, err := f.writeSome(bufs, skip, off)
		if err != nil {
			return err
		}
		skip += n
		off += int64(n)
		f.length = max(f.length, off)
	}
	f.dirtyTo = off
	// Whole steps only: a page under writeback may stall the next write to it.
	if to := off - off%writebackStep; to > f.dirtyFrom {
		startWriteback(f.f, f.dirtyFrom, to-f.dirtyFrom)
		f.dirtyFrom = to
	}
	return nil
}

// writeSome writes what one call can take of bufs, less the first skip bytes.
func (f *diskFile) writeSome(bufs [][]byte, skip int, off int64) (int, error) {
	f.iovecs = f.iovecs[:0]
	defer func() { clear(f.iovecs) }()
	for room := maxWrite; len(bufs) > 0 && room > 0 && len(f.iovecs) < maxIovecs; bufs, skip = bufs[1:], 0 {
		b := bufs[0][skip:]
		b = b[:min(len(b), room)]
		f.iovecs = append(f.iovecs, b)
		room -= len(b)
	}
	var n int
	err := uninterrupted(func() (err error) {
		n, err = unix.Pwritev(int(f.f.Fd()), f.iovecs, off)
		return err
	})
	if err == nil && n == 0 {
		err = io.ErrShortWrite
	}
	return n, err
}

func (f *diskFile) Resize(size int64) error {
	var err error
	if size < f.length {
		err = f.f.Truncate(size)
	} else if size > f.length {
		if err = f.grow(size); err != nil {
			// A failed allocation keeps what it got, which is all the free space.
			_ = f.f.Truncate(f.length)
		}
	}
	if err == nil {
		f.length = size
	}
	return err
}

func (f *diskFile) grow(size int64) error {
	// A hopeless attempt would fill the disk for an instant, and fail other writers.
	var fs unix.Statfs_t
	if unix.Fstatfs(int(f.f.Fd()), &fs) == nil && fs.Blocks > 0 && uint64(size-f.length)/uint64(max(fs.Bsize, 1)) > fs.Bfree {
		return unix.ENOSPC
	}
	err := allocate(f.f, f.length, size-f.length)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// NFS before 4.2 and most FUSE filesystems allocate only by writing.
	zeros := make([]byte, min(size-f.length, 1<<20))
	for off := f.length; off < size; off += int64(len(zeros)) {
		if _, err := f.f.WriteAt(zeros[:min(int64(len(zeros)), size-off)], off); err != nil {
			return err
		}
	}
	return nil
}

func (f *diskFile) Sync() error  { return syncData(f.f) }
func (f *diskFile) Close() error { return f.f.Close() }

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
