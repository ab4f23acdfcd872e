package pmem

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

// Kind is the kind of memory under a Dir.
type Kind int

// The kinds of memory.
const (
	File Kind = iota
	DAX
	Memory
)

func (k Kind) String() string { return [...]string{"file", "dax", "volatile"}[k] }

// Device is a directory as one kind of memory provides it. Dir adds the rules
// that all kinds share.
type Device interface {
	Open(name string, create bool) (DeviceFile, error)
	Map(name string) (*Mapping, error)
	Scratch(size int64) (*Mapping, error)
	List() ([]string, error)
	Remove(name string) error
	Rename(from, to string) error
	Sync() error
	Close() error
}

// DeviceFile is a device's file, open for writing.
type DeviceFile interface {
	Size() int64
	WriteAt(bufs [][]byte, off int64) error
	// Resize allocates the space of any growth, which reads as zeros.
	Resize(size int64) error
	Sync() error
	Close() error
}

// Dir is a flat directory of files. It is safe for concurrent use.
type Dir struct {
	dev      Device
	kind     Kind
	path     string
	readOnly bool
	unlocked bool
	closed   atomic.Bool
	failure  atomic.Pointer[error]
	// changing is shared by every change, and held alone by Freeze.
	changing sync.RWMutex
}

// OnDevice returns a Dir over a device of the caller's own, such as a simulated disk.
func OnDevice(dev Device, kind Kind, readOnly bool) *Dir {
	return &Dir{dev: dev, kind: kind, readOnly: readOnly}
}

// Kind returns the kind of memory that d lies on.
func (d *Dir) Kind() Kind { return d.kind }

// ReadOnly reports whether d was opened with Options.ReadOnly.
func (d *Dir) ReadOnly() bool { return d.readOnly }

// Unlocked reports whether d was opened with Options.NoLock, so that another process may write it.
func (d *Dir) Unlocked() bool { return d.unlocked }

// Path returns the absolute path of a file, or only its name in memory.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Err returns the reason why d refuses changes, or nil if it accepts them.
func (d *Dir) Err() error {
	switch failure := d.failure.Load(); {
	case failure != nil:
		return *failure
	case d.closed.Load():
		return fault.Unavailable.Errorf("the data directory is closed")
	case d.readOnly:
		return fault.Invalid.Errorf("%s is open for reading only", d.path)
	}
	return nil
}

// Create makes a new, empty file. An existing name is fault.Exists.
func (d *Dir) Create(name string) (*Writer, error) { return d.open(name, true) }

// Edit opens an existing file for writing.
func (d *Dir) Edit(name string) (*Writer, error) { return d.open(name, false) }

func (d *Dir) open(name string, create bool) (*Writer, error) {
	if err := d.Err(); err != nil {
		return nil, err
	}
	d.changing.RLock()
	defer d.changing.RUnlock()
	f, err := d.dev.Open(name, create)
	if err != nil {
		return nil, d.explain("open", name, err)
	}
	return &Writer{dir: d, name: name, file: f}, nil
}

// Map maps a file for reading, at its present size. Later writes within that
// size show through, until the file grows. A missing file is fault.NotFound.
func (d *Dir) Map(name string) (*Mapping, error) {
	m, err := d.dev.Map(name)
	return m, d.explain("map", name, err)
}

// Scratch returns zeroed, writable memory that the kernel can page out to d.
// Its space is allocated, so that no store can fault, and returns with the
// last Release. A read-only Dir takes it from the temporary directory.
func (d *Dir) Scratch(size int64) (*Mapping, error) {
	if d.readOnly {
		return mapTemporaryScratch(size)
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	m, err := d.dev.Scratch(size)
	if err != nil {
		return nil, d.explain(fmt.Sprintf("reserve %d bytes of scratch space in", size), "", err)
	}
	preferHugePages(m.data) // scratch space is read at random
	return m, nil
}

// List returns the names of the files, sorted.
func (d *Dir) List() ([]string, error) {
	names, err := d.dev.List()
	return names, d.explain("list", "", err)
}

// Free returns the bytes that files may still take, or the greatest int64 if that is not known.
func (d *Dir) Free() int64 {
	var fs unix.Statfs_t
	if _, onDisk := d.dev.(*disk); !onDisk || unix.Statfs(d.path, &fs) != nil || fs.Blocks == 0 {
		return math.MaxInt64
	}
	if os.Geteuid() == 0 { // who may use the reserved blocks
		fs.Bavail = fs.Bfree
	}
	return int64(fs.Bavail) * int64(fs.Bsize) //nolint:unconvert // Bsize is a uint32 on darwin
}

// Remove unlinks a file. Its space returns when its last mapping is released.
func (d *Dir) Remove(name string) error {
	if err := d.Err(); err != nil {
		return err
	}
	d.changing.RLock()
	defer d.changing.RUnlock()
	return d.explain("remove", name, d.dev.Remove(name))
}

// Rename moves a file atomically, replacing any file named to.
func (d *Dir) Rename(from, to string) error {
	if err := d.Err(); err != nil {
		return err
	}
	d.changing.RLock()
	defer d.changing.RUnlock()
	return d.explain("rename", from, d.dev.Rename(from, to))
}

// Sync makes all creations, renames and removals so far durable.
func (d *Dir) Sync() error {
	if err := d.Err(); err != nil {
		return err
	}
	if err := d.dev.Sync(); err != nil {
		return d.fail("sync", "", err)
	}
	// A concurrent sync may have consumed the error that was meant for this one.
	return d.Err()
}

// Freeze runs look while no file is being created, written, renamed or removed.
// look may list and map, and must not wait for anything that writes.
func (d *Dir) Freeze(look func() error) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	return look()
}

// Close unlocks the directory. Mappings stay valid until they are released.
func (d *Dir) Close() error {
	if d.closed.Swap(true) {
		return nil
	}
	return d.dev.Close()
}

// fail records that what is on the disk is no longer known.
func (d *Dir) fail(verb, name string, err error) error {
	err = fault.Unavailable.Errorf("cannot %s %s: %w; writes are refused until a restart, reads go on",
		verb, d.Path(name), cause(err))
	d.failure.CompareAndSwap(nil, &err)
	return err
}

// explain turns a device's error into one with a class and a path.
func (d *Dir) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	class, note := fault.Unavailable, ""
	switch {
	case errors.Is(err, fs.ErrNotExist):
		class = fault.NotFound
	case errors.Is(err, fs.ErrExist):
		class = fault.Exists
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		note = "the disk is full: "
	}
	return class.Errorf("%scannot %s %s: %w", note, verb, d.Path(name), cause(err))
}

// cause strips the path that package os adds, since our messages have it.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
