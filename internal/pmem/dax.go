package pmem

import (
	"errors"

	"golang.org/x/sys/unix"
)

// daxWindow is how much of a file is mapped for writing at once, and how far an
// appended file is allocated ahead. It is a multiple of the 2 MiB huge page.
const daxWindow = 32 << 20

// daxFile writes through a MAP_SYNC mapping. The kernel makes a block's
// metadata durable before it lets a store through, so a write is durable once
// its cache lines are flushed, and only a change of size needs a system call.
type daxFile struct {
	disk      diskFile // its length is what is allocated, which may run ahead
	length    int64
	resized   bool
	window    []byte
	windowOff int64
}

func (f *daxFile) Size() int64 { return f.length }

func (f *daxFile) WriteAt(bufs [][]byte, off int64) error {
	end := off + total(bufs)
	if end > f.disk.length {
		f.resized = true
		if f.disk.Resize(end+min(end, daxWindow)) != nil {
			if err := f.disk.Resize(end); err != nil {
				return err
			}
		}
	}
	// A media error in persistent memory arrives as SIGBUS.
	err := Guard(func() error { return f.store(bufs, off) })
	if err == nil {
		f.length = max(f.length, end)
	}
	return err
}

func (f *daxFile) store(bufs [][]byte, off int64) error {
	// Flush in steps that are still in the cache, and short enough not to delay
	// the scheduler, which cannot preempt assembly.
	const step = 256 << 10
	for _, b := range bufs {
		for len(b) > 0 {
			if err := f.slide(off); err != nil {
				return err
			}
			to := f.window[off-f.windowOff:]
			n := copy(to, b[:min(len(b), step)])
			if err := persist(f.window, int(off-f.windowOff), n); err != nil {
				return err
			}
			b, off = b[n:], off+int64(n)
		}
	}
	return nil
}

// slide moves the window over off. It may reach past the end of the file.
func (f *daxFile) slide(off int64) (err error) {
	off -= off % daxWindow
	if f.window != nil && f.windowOff == off {
		return nil
	}
	if err := f.unmap(); err != nil {
		return err
	}
	f.windowOff = off
	f.window, err = unix.Mmap(int(f.disk.f.Fd()), off, daxWindow, unix.PROT_READ|unix.PROT_WRITE, mapSync)
	return err
}

func (f *daxFile) unmap() error {
	window := f.window
	if f.window = nil; window == nil {
		return nil
	}
	return unix.Munmap(window)
}

func (f *daxFile) Resize(size int64) error {
	f.resized = true
	err := f.disk.Resize(size)
	if err == nil {
		f.length = size
	}
	return err
}

func (f *daxFile) Sync() error {
	if !f.resized {
		return nil
	}
	if err := f.disk.Resize(f.length); err != nil {
		return err
	}
	f.resized = false
	return f.disk.Sync()
}

func (f *daxFile) Close() error {
	return errors.Join(f.unmap(), f.disk.Resize(f.length), f.disk.Close())
}
