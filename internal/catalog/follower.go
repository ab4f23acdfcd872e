package catalog

import (
	"context"
	"sync"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wal"
)

// FollowOptions configure a Follower. Both functions are required.
type FollowOptions struct {
	// Hide selects the values to treat as absent.
	Hide func(value []byte) bool
	// OnChange is called before a read returns new records, and again after an error.
	// replaced is set if the log is another file than before.
	OnChange func(replaced bool) error
}

// Follower is a read-only Catalog over the log of a Local one, which another process may
// be writing. Each read first replays what has become durable since the last.
type Follower struct {
	options FollowOptions

	mu      sync.Mutex
	log     *wal.Follower
	replica *Local // which has no log of its own
	// initialRevision is that of the replica after the first replay.
	initialRevision int64
}

// Follow replays the catalog in dir.
func Follow(dir *pmem.Dir, options FollowOptions) (*Follower, error) {
	f := &Follower{options: options, log: wal.Follow(dir, FileName), replica: newLocal()}
	if err := f.replay(); err != nil {
		f.Close()
		return nil, err
	}
	f.initialRevision = f.replica.revision
	return f, nil
}

func (f *Follower) replay() error {
	revision, replaced := f.replica.revision, false
	err := f.log.Read(func() {
		replaced = true
		f.replica.records.Clear(false)
	}, func(record []byte) error {
		entries, err := decodeEntries(record)
		if err != nil {
			return err
		}
		for i := range entries {
			if entries[i].Value != nil && f.options.Hide(entries[i].Value) {
				entries[i].Value = nil
			}
		}
		f.replica.apply(entries)
		return nil
	})
	if err == nil && (replaced || f.replica.revision != revision) {
		if err = f.options.OnChange(replaced); err != nil {
			f.log.Rewind()
		}
	}
	return err
}

// Get implements Catalog.
func (f *Follower) Get(ctx context.Context, key string) (Record, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.replay(); err != nil {
		return Record{}, err
	}
	return f.replica.Get(ctx, key)
}

// List implements Catalog.
func (f *Follower) List(ctx context.Context, prefix string) ([]Record, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.replay(); err != nil {
		return nil, err
	}
	return f.replica.List(ctx, prefix)
}

// Swap implements Catalog, and always fails.
func (f *Follower) Swap(context.Context, ...Change) error {
	return fault.Denied.Errorf("the data directory is open read-only")
}

// HasChanged reports whether a writer has changed the log since Follow.
func (f *Follower) HasChanged() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replay() == nil && f.replica.revision != f.initialRevision
}

// Close unmaps the log.
func (f *Follower) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log.Close()
}
