// Package wal is a checksummed, numbered log of records.
//
// Records that arrive while a sync is under way are written as one frame and
// share the next sync, so a crash can tear only the last frame. Once a frame is
// durable, and before it is acknowledged, an 8-byte seal is written after it.
// Open drops a bad frame as a torn tail only if no seal follows; otherwise it
// was acknowledged, and the log is fault.Corrupt. The one case that cannot be
// told apart is damage to the very last frame when a power loss also took its
// seal.
//
// The file is allocated ahead of its records. That keeps metadata out of most
// syncs, and lets small records commit on a full disk, where dropping a dataset
// is the way to get space back. docs/formats.md has the layout.
package wal

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

const (
	// reserve is the space kept free for frames of at most smallFrame bytes.
	reserve    = 64 << 10
	smallFrame = 8 << 10
	// maxGrowth bounds the space taken ahead of large frames.
	maxGrowth = 32 << 20
)

// TempSuffix follows a log's name on the file that is about to replace it.
const TempSuffix = ".new"

// Log is an open log. It is safe for concurrent use.
type Log struct {
	dir  *pmem.Dir
	name string
	size atomic.Int64

	queueMu sync.Mutex
	queue   *group // the appends that wait for mu

	mu   sync.Mutex
	file *pmem.Writer // nil if closed or read-only
	end  position
}

type group struct {
	frame
	done chan struct{}
	err  error
}

// Open calls replay with each record in order, and returns the log ready for
// more. A record is 8-byte aligned and valid only during its call. A missing
// log is created durably, unless d is read-only: then it is fault.NotFound.
func Open(d *pmem.Dir, name string, replay func(record []byte) error) (*Log, error) {
	l := &Log{dir: d, name: name}
	m, err := d.Map(name)
	if errors.Is(err, fault.NotFound) && !d.ReadOnly() {
		if err := l.replace(nil); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		return l, nil
	} else if err != nil {
		return nil, err
	}
	defer m.Release()
	var last position
	err = pmem.Guard(func() (err error) {
		last, l.end, err = scan(d.Path(name), m.Bytes(), replay)
		return err
	})
	if err == nil && !d.ReadOnly() {
		err = l.resume(m.Bytes()[last.offset:l.end.offset])
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.size.Store(l.end.offset)
	return l, nil
}

// resume makes what was replayed durable. A process that was killed may have
// left the last frame, or the file's name, in a cache only.
func (l *Log) resume(last []byte) (err error) {
	if err := l.removeTemp(); err != nil {
		return err
	}
	if l.file, err = l.dir.Edit(l.name); err != nil {
		return err
	}
	unsealed := len(last) > 0 && !bytes.HasSuffix(last, l.end.seal())
	if unsealed {
		// If its sync failed, the kernel takes its pages for clean. Dirty them.
		frame := bytes.Clone(last[:len(last)-sealSize])
		if err := l.file.WriteAt(l.end.offset-int64(len(last)), frame); err != nil {
			return err
		}
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	if unsealed {
		if err := l.file.WriteAt(l.end.offset-sealSize, l.end.seal()); err != nil {
			return err
		}
	}
	return l.dir.Sync()
}

// Append adds one record, the concatenation of parts, which is durable on
// return. After an error the record is not in the log, unless the Dir now
// refuses writes: then the next Open may find it.
func (l *Log) Append(parts ...[]byte) error {
	l.queueMu.Lock()
	g, leader := l.queue, l.queue == nil
	if leader {
		g = &group{done: make(chan struct{})}
		l.queue = g
	}
	g.add(parts...)
	l.queueMu.Unlock()
	if !leader {
		<-g.done
		return g.err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.queueMu.Lock()
	l.queue = nil
	l.queueMu.Unlock()
	g.err = l.write(&g.frame)
	close(g.done)
	return g.err
}

func (l *Log) writable() error {
	if err := l.dir.Err(); err != nil || l.file != nil {
		return err
	}
	return fault.Unavailable.Errorf("log %s is closed", l.dir.Path(l.name))
}

func (l *Log) write(f *frame) error {
	if err := l.writable(); err != nil {
		return err
	}
	end := l.end.next(f.size)
	if err := l.makeRoom(end.offset, f.size); err != nil {
		return err
	}
	if err := l.file.WriteAt(l.end.offset, f.encode(l.end.number)...); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.end = end
	l.size.Store(end.offset)
	l.file.Uncache(end.offset - sealSize)
	// The frame is durable with or without its seal. A failure here stops the
	// Dir, so the next write reports it.
	_ = l.file.WriteAt(end.offset-sealSize, end.seal())
	return nil
}

// makeRoom makes the file durably long enough for a frame that ends at end.
func (l *Log) makeRoom(end, frameSize int64) error {
	old := l.file.Size()
	if end+reserve <= old {
		return nil
	}
	ahead := min(max(4*reserve, 8*frameSize), maxGrowth)
	if l.file.Resize(end+reserve+ahead) != nil {
		if err := l.file.Resize(end + reserve); err != nil {
			if frameSize <= smallFrame && end+frameHeaderSize <= old {
				return nil
			}
			return err
		}
	}
	// The first write to an allocated block still changes metadata. For small
	// frames that is most of the cost of a sync, so pay it once, here.
	if frameSize <= smallFrame {
		if err := fill(l.file, old); err != nil {
			return err
		}
	}
	return l.file.Sync()
}

// fill writes zeros from off to the end of the file.
func fill(w *pmem.Writer, off int64) error {
	for ; off < w.Size(); off += int64(len(zeros)) {
		if err := w.WriteAt(off, zeros[:min(int64(len(zeros)), w.Size()-off)]); err != nil {
			return err
		}
	}
	return nil
}

// Rewrite atomically replaces the log's contents. The caller must hold back
// appends that records does not account for. On a full disk it fails and leaves
// the log as it was.
func (l *Log) Rewrite(records [][]byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	return l.replace(records)
}

func (l *Log) replace(records [][]byte) error {
	if err := l.removeTemp(); err != nil {
		return err
	}
	file, err := l.dir.Create(l.name + TempSuffix)
	if err != nil {
		return err
	}
	parts, end := encode(records)
	if err = file.WriteBuffers(parts); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = l.dir.Rename(l.name+TempSuffix, l.name)
	}
	if err != nil {
		_, _ = file.Close(), l.removeTemp() // else the next Open removes it
		return err
	}
	if l.file != nil {
		_ = l.file.Close() // nothing in it matters any more
	}
	l.file, l.end = file, end
	l.size.Store(end.offset)
	return l.dir.Sync()
}

func (l *Log) removeTemp() error {
	if err := l.dir.Remove(l.name + TempSuffix); !errors.Is(err, fault.NotFound) {
		return err
	}
	return nil
}

// Size returns the bytes in use, without the space allocated ahead.
func (l *Log) Size() int64 { return l.size.Load() }

// Close makes the last seal durable and closes the log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	if l.dir.Err() != nil {
		return file.Close()
	}
	return errors.Join(file.Sync(), file.Close())
}

// Verify reads the file anew, and fails unless it has every record that was appended.
func (l *Log) Verify() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, err := l.dir.Map(l.name)
	if errors.Is(err, fault.NotFound) {
		return fault.Corrupt.Errorf("log %s is missing", l.dir.Path(l.name))
	} else if err != nil {
		return err
	}
	defer m.Release()
	return pmem.Guard(func() error {
		_, end, err := scan(l.dir.Path(l.name), m.Bytes(), func([]byte) error { return nil })
		if err == nil && end != l.end {
			return fault.Corrupt.Errorf("log %s lacks records that were written to it", l.dir.Path(l.name))
		}
		return err
	})
}
