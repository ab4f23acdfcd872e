package pmem

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/flightd/flightd/internal/fault"
)

// Options configure Open.
type Options struct {
	// RequireDAX refuses a directory whose filesystem does not grant MAP_SYNC.
	RequireDAX bool
	// ReadOnly changes nothing, and shares the lock with other readers.
	ReadOnly bool
	// NoLock, with ReadOnly, opens the directory whoever else has it open.
	NoLock bool
	// LockDirectory locks the directory itself in place of a lock file, as the format of
	// varlen arrays requires.
	LockDirectory bool
	// Group, a name or number, may read the files. By default only their owner may.
	Group string
}

// ErrLocked is why Open refuses a directory that is open already.
var ErrLocked = errors.New("locked: it is in use by another process")

// scratchName is the name that a scratch file has for an instant.
const scratchName = ".scratch"

// lockName is the empty file that holds the lock.
const lockName = ".lock"

// disk is a directory of a filesystem.
type disk struct {
	dir       *os.File
	lockFile  *os.File // nil if no file is locked
	dax       bool
	gid       int // -1 if files are private
	scratchMu sync.Mutex
}

// Open opens a directory, creating it if need be, and locks it until Close. A
// directory that is in use is fault.Unavailable.
func Open(path string, o Options) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, readOnly: o.ReadOnly, unlocked: o.ReadOnly && o.NoLock}
	if !o.ReadOnly {
		if err := MakeDir(path); err != nil {
			return nil, err
		}
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, d.explain("open", "", err)
	}
	dev := &disk{dir: dir, gid: -1}
	if err := dev.prepare(o); err != nil {
		return nil, errors.Join(err, dev.Close())
	}
	d.dev = dev
	if dev.dax {
		d.kind = DAX
	}
	return d, nil
}

// MakeDir creates a missing directory as Open does.
func MakeDir(path string) error {
	d := &Dir{path: filepath.Clean(path)}
	return d.explain("create", "", makeDir(d.path, 0o700))
}

// makeDir is os.MkdirAll, but durable.
func makeDir(path string, mode fs.FileMode) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Others may pass through the parents, which a group will need.
	if err := makeDir(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// acquireLock takes the lock that o asks for. It is on a file, because on NFS the lock of
// a directory holds only on its own host.
func (d *disk) acquireLock(o Options) (err error) {
	how, flags := unix.LOCK_EX, os.O_RDWR|os.O_CREATE
	if o.ReadOnly {
		how, flags = unix.LOCK_SH, os.O_RDONLY
	}
	if o.LockDirectory {
		return d.lock(d.dir, how)
	}
	d.lockFile, err = d.openFile(lockName, flags)
	if o.ReadOnly && errors.Is(err, fs.ErrNotExist) { // no writer has the directory open
		return nil
	} else if err != nil {
		return err
	}
	return d.lock(d.lockFile, how)
}

func (d *disk) lock(f *os.File, how int) error {
	switch err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return fault.Unavailable.Errorf("%s is %w", d.dir.Name(), ErrLocked)
	case err != nil:
		return fmt.Errorf("cannot lock %s: %w", d.dir.Name(), err)
	}
	return nil
}

func (d *disk) prepare(o Options) error {
	if o.ReadOnly && o.NoLock {
		return nil
	}
	if err := d.acquireLock(o); err != nil || o.ReadOnly {
		return err
	}
	err := probeDAX(d.dir.Name())
	if d.dax = err == nil; !d.dax && o.RequireDAX {
		return fault.Invalid.Errorf("%s is not on a DAX filesystem (%w); mount persistent memory with -o dax", d.dir.Name(), err)
	}
	if o.Group == "" {
		return nil
	}
	if d.gid, err = groupID(o.Group); err != nil {
		return err
	}
	return d.shareAll()
}

func groupID(group string) (int, error) {
	if gid, err := strconv.ParseUint(group, 10, 31); err == nil {
		return int(gid), nil
	}
	g, err := user.LookupGroup(group)
	if err != nil {
		return 0, fault.Invalid.Errorf("%w; give a name from /etc/group or a number", err)
	}
	return strconv.Atoi(g.Gid)
}

// shareAll opens the directory, and files from before there was a group, to the group.
func (d *disk) shareAll() error {
	names, err := d.List()
	if err != nil {
		return err
	}
	if d.lockFile != nil {
		names = append(names, lockName)
	}
	for _, name := range names {
		if err := d.share(name, 0o640); err != nil {
			return err
		}
	}
	return d.share("", 0o750)
}

func (d *disk) share(name string, mode fs.FileMode) error {
	if err := os.Chown(d.path(name), -1, d.gid); err != nil {
		return err
	}
	return os.Chmod(d.path(name), mode)
}

func (d *disk) path(name string) string { return filepath.Join(d.dir.Name(), name) }

// atDirectory runs a system call relative to the open directory. Every change goes through
// it: by now the path may lead to a new directory, which another server owns.
func (d *disk) atDirectory(op, name string, call func(directory int) error) error {
	raw, err := d.dir.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = uninterrupted(func() error { return call(int(fd)) }) }); closed != nil {
		err = closed
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: d.path(name), Err: err}
	}
	return nil
}

func (d *disk) openFile(name string, flags int) (f *os.File, _ error) {
	err := d.atDirectory("open", name, func(directory int) error {
		fd, err := unix.Openat(directory, name, flags|unix.O_CLOEXEC, 0o600)
		if err == nil {
			f = os.NewFile(uintptr(fd), d.path(name))
		}
		return err
	})
	return f, err
}

func (d *disk) Open(name string, create bool) (DeviceFile, error) {
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE | os.O_EXCL
	}
	f, err := d.openFile(name, flags)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && create && d.gid >= 0 {
		err = d.share(name, 0o640)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	plain := diskFile{f: f, length: info.Size()}
	if d.dax {
		// An earlier process may have left the file's size unsynced.
		return &daxFile{disk: plain, length: plain.length, resized: true}, nil
	}
	return &plain, nil
}

func (d *disk) Map(name string) (*Mapping, error) { return mapPath(d.path(name), 0) }

// mapPath maps a whole file, and at least size bytes.
func mapPath(path string, size int64) (*Mapping, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	m, err := newMapping(int(f.Fd()), max(info.Size(), size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	s := info.Sys().(*syscall.Stat_t)
	m.id = FileID{Device: uint64(s.Dev), Inode: s.Ino} //nolint:unconvert // Dev is an int32 on darwin
	return m, nil
}

func (d *disk) Scratch(size int64) (*Mapping, error) {
	d.scratchMu.Lock()
	f, err := d.openFile(scratchName, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err == nil {
		defer func() { _ = f.Close() }()
		err = d.Remove(scratchName)
	}
	d.scratchMu.Unlock()
	if err != nil {
		return nil, err
	}
	return mapScratch(f, size)
}

func mapTemporaryScratch(size int64) (m *Mapping, err error) {
	f, err := os.CreateTemp("", "flightd-scratch-")
	if err == nil {
		defer func() { _ = f.Close() }()
		err = os.Remove(f.Name())
	}
	if err == nil {
		m, err = mapScratch(f, size)
	}
	return m, (&Dir{path: os.TempDir()}).explain(fmt.Sprintf("reserve %d bytes of scratch space in", size), "", err)
}

func mapScratch(f *os.File, size int64) (*Mapping, error) {
	if err := (&diskFile{f: f}).Resize(size); err != nil {
		return nil, err
	}
	return newMapping(int(f.Fd()), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func (d *disk) List() ([]string, error) {
	entries, err := os.ReadDir(d.dir.Name())
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || e.Name() == scratchName || e.Name() == lockName })
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (d *disk) Remove(name string) error {
	return d.atDirectory("remove", name, func(directory int) error { return unix.Unlinkat(directory, name, 0) })
}

func (d *disk) Rename(from, to string) error {
	return d.atDirectory("rename", from, func(directory int) error { return unix.Renameat(directory, from, directory, to) })
}

func (d *disk) Sync() error { return d.dir.Sync() }

func (d *disk) Close() (err error) {
	if d.lockFile != nil {
		err = d.lockFile.Close()
	}
	return errors.Join(err, d.dir.Close())
}
