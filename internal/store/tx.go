package store

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
)

// Tx writes segments and commits them, once. Create is safe for concurrent
// use; each Writer belongs to one goroutine.
type Tx struct {
	store  *Store
	id     ID
	joined bool
	pinned []*Snapshot // until Close
	// purging makes a commit merge all of a root's manifests, so that none holds a replaced
	// spec, and skip a Seq for each root that the purge may give a tag.
	purging bool

	mu       sync.Mutex
	writers  []*Writer
	unsynced bool // the directory has entries that a crash could lose
	// shared is set once something else may refer to the files. Close then
	// leaves them to the sweep.
	shared bool
}

// Writer is a segment being written.
type Writer struct {
	*segment.Writer
	file     File
	finished bool
}

// Begin starts a transaction, which the caller must close.
func (s *Store) Begin(ctx context.Context) (*Tx, error) {
	tx := &Tx{store: s, id: NewID()}
	if s.peers != nil {
		record := catalog.Record{Key: txPrefix + tx.id.String()}
		if err := s.catalog.Swap(ctx, record.Put(encode(lease{tx.id, time.Now().Add(s.grace)}))); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[tx.id] = true
	return tx, nil
}

// Join lets a task write segments for a transaction that is open on this node
// or another. The task publishes them, closes the Tx, and hands their parts to
// whoever commits.
func (s *Store) Join(id ID) *Tx { return &Tx{store: s, id: id, joined: true} }

// ID identifies the transaction to Join.
func (tx *Tx) ID() ID { return tx.id }

// Create starts a segment.
func (tx *Tx) Create(slot int, volatile bool, schema *arrowipc.Schema) (*Writer, error) {
	if volatile && tx.store.peers != nil {
		return nil, fault.Invalid.Errorf("a cluster cannot hold volatile tables, since they would not survive a node's restart")
	}
	file := File{Tx: tx.id, Slot: uint16(slot), Volatile: volatile, Serial: rand.Uint64()}
	sw, err := segment.Create(tx.store.dirOf(file), file.String(), schema)
	if err != nil {
		return nil, err
	}
	w := &Writer{Writer: sw, file: file}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.writers = append(tx.writers, w)
	tx.unsynced = tx.unsynced || !volatile
	return w, nil
}

// File names the segment.
func (w *Writer) File() File { return w.file }

// Finish completes the segment, so that it can be read, and returns a part
// with key 0 that covers all of it. Commit finishes any that are left.
func (w *Writer) Finish() (Part, error) {
	if !w.finished {
		if err := w.Writer.Finish(); err != nil {
			return Part{}, err
		}
		w.finished = true
	}
	return Part{File: w.file, FileSize: w.Size(), Rows: w.Rows(), Bytes: w.Size()}, nil
}

// sync makes every segment so far durable here, and returns their sizes.
func (tx *Tx) sync() (map[File]int64, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	sizes := make(map[File]int64, len(tx.writers))
	for _, w := range tx.writers {
		part, err := w.Finish()
		if err != nil {
			return nil, err
		}
		sizes[w.file] = part.FileSize
	}
	if tx.unsynced {
		if err := tx.store.dir.Sync(); err != nil {
			return nil, err
		}
		tx.unsynced = false
	}
	return sizes, nil
}

// Publish makes a joined transaction's segments durable on their owners.
func (tx *Tx) Publish(ctx context.Context) error {
	sizes, err := tx.sync()
	if err != nil {
		return err
	}
	tx.shared = true
	if tx.store.peers != nil {
		_, err = tx.store.peers.Replicate(ctx, slices.Collect(maps.Keys(sizes)))
	}
	return err
}

// Close ends the transaction. Segments that were not committed disappear.
func (tx *Tx) Close() {
	s := tx.store
	for _, w := range tx.writers {
		if !w.finished {
			w.Abort()
		} else if !tx.shared {
			_ = s.dirOf(w.file).Remove(w.file.String()) // or else the sweep will
		}
	}
	for _, snap := range tx.pinned {
		snap.Release()
	}
	tx.writers, tx.pinned = nil, nil
	if tx.joined {
		return
	}
	// In a cluster, a lease that no commit removed is left to expire.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, tx.id)
	s.wake()
}

// endLease is the change that makes a commit fail if other nodes have given
// the transaction up, and may have swept its files.
func (tx *Tx) endLease(ctx context.Context) (catalog.Change, error) {
	record, err := tx.store.catalog.Get(ctx, txPrefix+tx.id.String())
	if err == nil && record.Revision == 0 {
		err = errLeaseLost
	}
	return record.Delete(), err
}

var errLeaseLost = fault.Unavailable.Errorf("this node lost touch with the cluster during the write, and nothing was committed; try again")
