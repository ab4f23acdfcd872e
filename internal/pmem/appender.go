package pmem

import (
	"slices"
	"sync"
	"sync/atomic"
)

const (
	hugePage = 2 << 20
	// maxHeld bounds the blocks of all appenders. Those that get none write at once.
	maxHeld = 16
	// Shorter pieces are copied even if they are lent.
	leastBorrowed = 16 << 10
)

var (
	blocks = sync.Pool{New: func() any { return new([hugePage]byte) }}
	held   atomic.Int32
)

// Appender writes a new file that nobody reads before it is synced.
//
// Linux caches a file in pages no larger than the writes that made it. So past its
// first huge page, a file is written in whole ones, which spares each mapping of it
// 511 of every 512 page-table entries. What waits for its page to fill is copied,
// unless it has been lent.
type Appender struct {
	file  *Writer
	block *[hugePage]byte
	used  int

	lent     []byte
	borrowed []borrowed
	pieces   [][]byte
}

// borrowed is bytes that belong at a place in the block, and have not been copied there.
type borrowed struct {
	at    int
	bytes []byte
}

// CreateAppender is Create for a file that is written from start to end.
func (d *Dir) CreateAppender(name string) (*Appender, error) {
	file, err := d.Create(name)
	if err != nil {
		return nil, err
	}
	return &Appender{file: file}, nil
}

// Size returns the bytes appended so far.
func (a *Appender) Size() int64 { return a.file.Size() + int64(a.used) }

// Append adds bufs. After an error, the file is only good for closing.
func (a *Appender) Append(bufs [][]byte) error {
	if a.block == nil && !a.takeBlock() {
		return a.file.WriteBuffers(bufs)
	}
	for _, b := range bufs {
		for len(b) > 0 {
			room := int(hugePage - a.Size()%hugePage)
			n := min(room, len(b))
			if n < room {
				a.hold(b)
			} else if err := a.flush(b[:n]); err != nil {
				return err
			}
			b = b[n:]
		}
	}
	return nil
}

// Lend lets later calls of Append keep the pieces that lie in memory, which may be nil.
// It must not change for as long as Holds reports it.
func (a *Appender) Lend(memory []byte) { a.lent = memory }

// Holds reports whether some of the lent memory is still to be written.
func (a *Appender) Holds(memory []byte) bool {
	return slices.ContainsFunc(a.borrowed, func(b borrowed) bool { return contains(memory, b.bytes) })
}

// GiveBack copies what has been borrowed, so that no lent memory is held.
func (a *Appender) GiveBack() {
	for _, b := range a.borrowed {
		copy(a.block[b.at:], b.bytes)
	}
	a.borrowed = slices.Delete(a.borrowed, 0, len(a.borrowed))
}

func (a *Appender) hold(b []byte) {
	if len(b) >= leastBorrowed && contains(a.lent, b) {
		a.borrowed = append(a.borrowed, borrowed{a.used, b})
	} else {
		copy(a.block[a.used:], b)
	}
	a.used += len(b)
}

func contains(whole, part []byte) bool {
	return address(part) >= address(whole) && address(part)+uintptr(len(part)) <= address(whole)+uintptr(len(whole))
}

func (a *Appender) takeBlock() bool {
	if a.file.dir.kind != File || a.Size() < hugePage {
		return false
	}
	if held.Add(1) > maxHeld {
		held.Add(-1)
		return false
	}
	a.block = blocks.Get().(*[hugePage]byte)
	return true
}

// flush writes what is held back, and then more.
func (a *Appender) flush(more []byte) error {
	at := 0
	for _, b := range a.borrowed {
		a.pieces, at = append(a.pieces, a.block[at:b.at], b.bytes), b.at+len(b.bytes)
	}
	a.pieces = append(a.pieces, a.block[at:a.used], more)
	err := a.file.WriteAt(a.file.Size(), a.pieces...)
	a.used, a.borrowed, a.pieces = 0, slices.Delete(a.borrowed, 0, len(a.borrowed)), slices.Delete(a.pieces, 0, len(a.pieces))
	return err
}

// Sync makes the file's contents and size durable, but not its name.
func (a *Appender) Sync() error {
	if a.used > 0 {
		if err := a.flush(nil); err != nil {
			return err
		}
	}
	return a.file.Sync()
}

// Close closes the file, and may lose what was not synced. It must be called once.
func (a *Appender) Close() error {
	if a.block != nil {
		blocks.Put(a.block)
		held.Add(-1)
		a.block = nil
	}
	return a.file.Close()
}
