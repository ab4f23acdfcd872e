package wal

import (
	"errors"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// reopenInterval bounds how stale a log on NFS can be, where only opening a file is sure to
// show another host's writes.
const reopenInterval = time.Second

// Follower reads the durable records of a log that another process may be
// writing. It is not safe for concurrent use.
type Follower struct {
	dir     *pmem.Dir
	name    string
	mapping *pmem.Mapping
	// mappedAt is when the file was last opened.
	mappedAt time.Time
	// first, which is random, tells this file from a rewritten one.
	first, at position
}

// Follow returns a follower that has read nothing yet.
func Follow(d *pmem.Dir, name string) *Follower { return &Follower{dir: d, name: name} }

// Read calls replay with each record that has become durable since the last Read.
// If it has to begin again from the first record, as after a rewrite or an error,
// it calls restart first. A missing log is fault.NotFound.
func (f *Follower) Read(restart func(), replay func(record []byte) error) error {
	// A frame looks damaged if the file grows for it, or it is sealed, just while it
	// is being read. Each can happen only once to a frame.
	for failures := 0; ; {
		before := f.at
		err := f.remap()
		if err == nil {
			err = pmem.Guard(func() error { return f.read(restart, replay) })
		}
		if f.at != before {
			failures = 0
		}
		if failures++; errors.Is(err, errUnsettled) && failures < 3 {
			continue
		}
		if err != nil {
			f.Rewind()
		}
		return err
	}
}

// Rewind makes the next Read begin again.
func (f *Follower) Rewind() { f.first = position{} }

var errUnsettled = errors.New("is damaged")

func (f *Follower) remap() error {
	info, err := f.dir.Stat(f.name)
	if err != nil || f.mapping != nil && info.FileID == f.mapping.FileID() && info.Size == int64(len(f.mapping.Bytes())) &&
		time.Since(f.mappedAt) < reopenInterval {
		return err
	}
	f.Close()
	f.mappedAt = time.Now()
	f.mapping, err = f.dir.Map(f.name)
	return err
}

func (f *Follower) read(restart func(), replay func([]byte) error) error {
	path, data := f.dir.Path(f.name), f.mapping.Bytes()
	first, err := readFileHeader(path, data)
	if err != nil {
		return err
	}
	restarted := first != f.first
	if restarted {
		f.first, f.at = first, first
		restart()
	}
	for {
		rest := data[min(f.at.offset, int64(len(data))):]
		if !restarted && len(rest) >= frameHeaderSize && le.Uint64(rest) == 0 {
			return nil // without searching all the space ahead for a seal
		}
		payload, state := readFrame(rest, f.at.number, false)
		switch sealed := holdsSeal(rest[len(payload):], f.at.number); {
		case state == truncated || state == invalid && sealed:
			return fault.Corrupt.Errorf("log %s %w at byte %d", path, errUnsettled, f.at.offset)
		case state == invalid || !sealed && !restarted:
			return nil
		case !sealed:
			// A power loss may have taken the seal of an acknowledged frame. But the
			// frame's sync may also be under way.
			if err := f.dir.SyncOthers(f.name); err != nil {
				return err
			}
		}
		if err := replayFrame(path, f.at, payload, replay); err != nil {
			return err
		}
		f.at = f.at.next(int64(len(payload)))
	}
}

// Close unmaps the log.
func (f *Follower) Close() {
	if f.mapping != nil {
		f.mapping.Release()
		f.mapping = nil
	}
}
