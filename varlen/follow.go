package varlen

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wal"
)

// ElementType returns the type of the values of the array in the directory path,
// for a program that must choose T for Open. It takes no lock.
func ElementType(path string) (arrow.DataType, error) {
	dir, err := pmem.Open(path, pmem.Options{ReadOnly: true, NoLock: true})
	if err != nil {
		return nil, public(err)
	}
	log := wal.Follow(dir, logName)
	defer log.Close()
	var head recordHead
	err = log.Read(func() {}, func(record []byte) (err error) {
		head, _, err = readHead(dir.Path(logName), record)
		return err
	})
	if err := errors.Join(err, dir.Close()); err != nil {
		return nil, public(err)
	}
	name := string(bytes.TrimRight(head.Element[:], "\x00"))
	i := slices.IndexFunc(elementTypes, func(t arrow.DataType) bool { return t.Name() == name })
	if i < 0 {
		return nil, unborn(dir)
	}
	return elementTypes[i], nil
}

var elementTypes = []arrow.DataType{
	elementType[int8](), elementType[int16](), elementType[int32](), elementType[int64](),
	elementType[uint8](), elementType[uint16](), elementType[uint32](), elementType[uint64](),
	elementType[float32](), elementType[float64](),
}

// unborn is the error for a directory whose writer has not finished creating it.
func unborn(dir *pmem.Dir) error {
	return fault.NotFound.Errorf("%s holds no array yet: %w", dir.Path(""), fs.ErrNotExist)
}

// follow is load for an array that another process may be writing.
func (a *Array[T]) follow() (err error) {
	a.follower = wal.Follow(a.dir, logName)
	for _, c := range a.columns() {
		if c.followed, err = a.dir.Stat(c.name); err != nil {
			return err
		}
	}
	a.publish()
	return a.catchUp()
}

// newest returns the last commit, which for a follower means looking for it.
// The view is not nil unless the array is closed, even with an error.
func (a *Array[T]) newest() (v *View[T], err error) {
	if a.follower != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.visible.Load() != nil {
			err = public(a.catchUp())
		}
	}
	if v = a.visible.Load(); v == nil {
		err = ErrClosed
	}
	return v, err
}

// catchUp publishes the commits that are new in the log.
func (a *Array[T]) catchUp() error {
	var restarted, replayed bool
	err := a.follower.Read(func() {
		restarted, a.offsets.committed, a.values.committed = true, extent{}, extent{}
	}, func(record []byte) error {
		replayed = true
		return a.replay(record)
	})
	if err == nil && !restarted && !replayed {
		return nil
	}
	// Looking at the files after the log proves that the log was theirs.
	err = cmp.Or(a.offsets.keepUp(), a.values.keepUp(), err)
	switch old := a.visible.Load(); {
	case err != nil:
	case !replayed:
		err = unborn(a.dir)
	case restarted && (!a.offsets.extends(old.offsets) || !a.values.extends(old.values)):
		err = fmt.Errorf("%w: the commits of %s are not those that it had", ErrReplaced, a.dir.Path(""))
	default:
		a.publish()
		return nil
	}
	a.follower.Rewind()
	return err
}

// keepUp maps all that is committed of a followed file.
func (c *column) keepUp() error {
	replaced := func() error {
		return fmt.Errorf("%w: %s is not the file that was opened", ErrReplaced, c.dir.Path(c.name))
	}
	switch now, err := c.dir.Stat(c.name); {
	case err != nil && !errors.Is(err, fault.NotFound):
		return err
	case err != nil || now.FileID != c.followed.FileID || now.Born != c.followed.Born:
		return replaced()
	case now.Size < c.committed.length:
		return c.truncated(now.Size)
	case c.committed.length <= int64(len(c.mapped())):
		return nil
	}
	// Doubling keeps the number of mappings logarithmic.
	m, err := c.dir.MapAhead(c.name, 2*c.committed.length)
	if err != nil {
		return err
	}
	if m.FileID() != c.followed.FileID {
		m.Release()
		return replaced()
	}
	c.mappings = append(c.mappings, m)
	return nil
}

// extends reports whether the committed bytes begin with old's.
func (c *column) extends(old *blocks) bool {
	return c.committed.length >= old.length && slices.Equal(c.committed.sums[:len(old.sums)], old.sums) &&
		old.verify(int64(len(old.sums))) == nil
}
