//go:build !amd64 || purego

package pmem

import "golang.org/x/sys/unix"

// persist makes n bytes from off of a MAP_SYNC mapping durable. Go cannot flush
// a cache line, so the kernel flushes the pages around them.
func persist(mapped []byte, off, n int) error {
	return unix.Msync(mapped[off-off%unix.Getpagesize():off+n], unix.MS_SYNC)
}
