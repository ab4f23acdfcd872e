package varlen

import (
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// Errors, to be tested with errors.Is. Those of the operating system, such as
// syscall.ENOSPC and fs.ErrNotExist, are passed on.
var (
	// ErrRange is returned for a row that has not been committed.
	ErrRange = errors.New("varlen: row out of range")
	// ErrInvalid is returned for lengths that do not match their values, a write
	// to a read-only array, and a directory that is not what Open was asked for:
	// another element type, a newer format, no DAX, or not an array at all.
	ErrInvalid = errors.New("varlen: invalid argument")
	// ErrCorrupt is returned when a file is missing, truncated or fails a checksum.
	ErrCorrupt = errors.New("varlen: data is damaged")
	// ErrLocked is returned by Open when the array is in use.
	ErrLocked = errors.New("varlen: array is locked")
	// ErrReplaced is returned to a follower whose directory has been removed, or
	// now holds another array. The rows that it had stay readable.
	ErrReplaced = errors.New("varlen: array was replaced")
	// ErrClosed is returned after Close.
	ErrClosed = errors.New("varlen: array is closed")
)

// public adds the sentinel that matches an error of the layers below.
func public(err error) error {
	switch {
	case errors.Is(err, fault.Corrupt):
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	case errors.Is(err, fault.Invalid):
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	case errors.Is(err, pmem.ErrLocked):
		return fmt.Errorf("%w: %w", ErrLocked, err)
	}
	return err
}
