package varlen

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wal"
)

const (
	logName    = "commits"
	offsetSize = 8
)

// Element is the type of an array's values. Use byte for text and blobs.
type Element interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Memory is the kind of memory that an array lies in.
type Memory string

// The kinds of memory.
const (
	MemoryDAX      Memory = "dax"
	MemoryFile     Memory = "file"
	MemoryVolatile Memory = "volatile"
)

// Options configure Open. The zero value opens for writing, on any filesystem.
type Options struct {
	// ReadOnly changes nothing and admits other read-only processes.
	ReadOnly bool
	// Follow reads beside a writer in any process. It takes no lock and changes
	// nothing. Rows and View look for new commits, as does a read past the known
	// rows, and they see only those that are durable.
	Follow bool
	// RequireDAX refuses to write to a directory that is not on a DAX filesystem.
	RequireDAX bool
}

// Array is an array of rows, each a list of T.
type Array[T Element] struct {
	dir     *pmem.Dir
	id      [16]byte
	width   int64 // of T
	visible atomic.Pointer[View[T]]
	closing sync.RWMutex // held by Close, and shared while a view is being made

	mu              sync.Mutex    // held to write, or to follow
	follower        *wal.Follower // in place of log
	log             *wal.Log
	logSlack        int64 // how far the log may outgrow its shortest form
	offsets, values column
}

// Open opens the array in the directory path. If that is missing or empty, and
// o is neither ReadOnly nor Follow, it creates an array of no rows.
func Open[T Element](path string, o Options) (*Array[T], error) {
	dir, err := pmem.Open(path, pmem.Options{ReadOnly: o.ReadOnly || o.Follow, NoLock: o.Follow, LockDirectory: true, RequireDAX: o.RequireDAX})
	if err != nil {
		return nil, public(err)
	}
	if o.Follow {
		return start(dir, (*Array[T]).follow)
	}
	return open[T](dir)
}

// Volatile returns an array of no rows, outside the Go heap, that is gone once
// it is closed.
func Volatile[T Element]() (*Array[T], error) { return open[T](pmem.Volatile()) }

func open[T Element](dir *pmem.Dir) (*Array[T], error) { return start(dir, (*Array[T]).load) }

func start[T Element](dir *pmem.Dir, load func(*Array[T]) error) (*Array[T], error) {
	a := &Array[T]{dir: dir, width: int64(elementType[T]().Bytes()), logSlack: 1 << 20}
	a.offsets.dir, a.offsets.name = dir, "offsets"
	a.values.dir, a.values.name = dir, "values"
	if err := load(a); err != nil {
		return nil, errors.Join(public(err), a.close(false))
	}
	a.identify()
	a.publish()
	return a, nil
}

func (a *Array[T]) load() error {
	names, err := a.dir.List()
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == logName+wal.TempSuffix })
	switch {
	case len(names) == 0 || slices.Contains(names, logName):
	case slices.Contains(names, a.offsets.name):
		return fault.Corrupt.Errorf("%s is missing", a.dir.Path(logName))
	default:
		return fault.Invalid.Errorf("%s holds %q but no array; give a new or empty directory", a.dir.Path(""), names[0])
	}
	fresh := true
	a.log, err = wal.Open(a.dir, logName, func(record []byte) error {
		fresh = false
		return a.replay(record)
	})
	if err != nil {
		return err
	}
	if err := errors.Join(a.offsets.open(), a.values.open()); err != nil || a.dir.ReadOnly() {
		return err
	}
	if err := a.dir.Sync(); err != nil || !fresh {
		return err
	}
	return a.log.Append(a.record(true)) // fixes the element type
}

func (a *Array[T]) columns() [2]*column { return [2]*column{&a.offsets, &a.values} }

// identify derives the id from the values file, since the format holds none.
func (a *Array[T]) identify() {
	file, err := a.values.followed, error(nil)
	if a.follower == nil {
		file, err = a.dir.Stat(a.values.name)
	}
	if err != nil {
		_, _ = rand.Read(a.id[:]) // never fails
		return
	}
	// The device's number is left out, because a reboot can change it.
	binary.LittleEndian.PutUint64(a.id[:], file.Inode)
	binary.LittleEndian.PutUint64(a.id[8:], uint64(file.Born))
}

// ID is the same for every opening of one directory, even after a rename. A copy
// has another, as has a new array at the same path.
func (a *Array[T]) ID() [16]byte { return a.id }

// Memory returns the kind of memory that a writes to. A read-only array does
// not probe for DAX, and says MemoryFile.
func (a *Array[T]) Memory() Memory { return Memory(a.dir.Kind().String()) }

func (a *Array[T]) writable() error {
	if a.visible.Load() == nil {
		return ErrClosed
	}
	return public(a.dir.Err())
}

// Append adds a copy of one row, to be seen after the next Commit.
func (a *Array[T]) Append(row []T) error {
	return a.AppendRows(row, []int64{int64(len(row))})
}

// AppendRows adds len(lengths) rows, whose values lie end to end in values. If
// it fails, it has added none.
func (a *Array[T]) AppendRows(values []T, lengths []int64) error {
	left := int64(len(values))
	for i, n := range lengths {
		if n < 0 || n > left {
			return fmt.Errorf("%w: row %d has length %d, with %d values left", ErrInvalid, i, n, left)
		}
		left -= n
	}
	if left != 0 {
		return fmt.Errorf("%w: the lengths leave %d of %d values over", ErrInvalid, left, len(values))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.writable(); err != nil || len(lengths) == 0 {
		return err
	}
	return public(a.append(values, lengths))
}

// append can fail halfway only if a write to reserved space does, and then the
// directory refuses the commit too.
func (a *Array[T]) append(values []T, lengths []int64) error {
	if err := a.offsets.reserve(int64(len(lengths)+1) * offsetSize); err != nil {
		return err
	}
	if err := a.values.reserve(int64(len(values)) * a.width); err != nil {
		return err
	}
	if a.offsets.size() == 0 {
		a.offsets.appendInt(0)
	}
	end := a.values.size() / a.width
	for _, n := range lengths {
		end += n
		a.offsets.appendInt(end)
		if len(a.offsets.buffer) >= bufferSize {
			if err := a.offsets.write(nil); err != nil {
				return err
			}
		}
	}
	return a.values.append(arrow.GetBytes(values))
}

// Close discards uncommitted rows and unlocks the directory. No other call but
// View may be under way, and no row may be used afterwards, except a view's.
func (a *Array[T]) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closing.Lock()
	defer a.closing.Unlock()
	if a.visible.Swap(nil) == nil {
		return nil
	}
	return public(a.close(a.dir.Err() == nil))
}

func (a *Array[T]) close(trim bool) error {
	err := errors.Join(a.offsets.close(trim), a.values.close(trim))
	if a.follower != nil {
		a.follower.Close()
	}
	if a.log != nil {
		err = errors.Join(err, a.log.Close())
	}
	return errors.Join(err, a.dir.Close())
}
