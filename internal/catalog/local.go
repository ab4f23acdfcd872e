package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wal"
)

// FileName is the log that holds a Local catalog.
const FileName = "catalog.log"

// rewriteSlack is how far the log may outgrow twice the live records.
const rewriteSlack = 1 << 20

// Local is the catalog of one node: a map in memory, and a log with one
// record for each Swap. Its values must be JSON.
type Local struct {
	log *wal.Log
	// appending is shared by swaps and held alone while the log is rewritten.
	appending sync.RWMutex

	mu       sync.Mutex
	records  *btree.BTreeG[Record]
	revision int64
	size     int64
	// busy holds the keys of swaps that wait for the log. Swaps on other keys
	// go ahead and share the sync.
	busy    map[string]bool
	settled sync.Cond

	watchLock *pmem.ByteLock // nil unless Watch was called since the last change
}

// entry is a change as logged. A missing value deletes.
type entry struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

func newLocal() *Local {
	c := &Local{records: btree.NewG(16, func(a, b Record) bool { return a.Key < b.Key }), busy: map[string]bool{}}
	c.settled.L = &c.mu
	return c
}

func decodeEntries(record []byte) (entries []entry, err error) {
	if err := json.Unmarshal(record, &entries); err != nil {
		return nil, fault.Corrupt.Errorf("%s: %w", FileName, err)
	}
	return entries, nil
}

// OpenLocal replays the catalog in dir, or creates an empty one.
func OpenLocal(dir *pmem.Dir) (*Local, error) {
	c := newLocal()
	var err error
	c.log, err = wal.Open(dir, FileName, func(record []byte) error {
		entries, err := decodeEntries(record)
		if err == nil {
			c.apply(entries)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close releases the lock of Watch, and closes the log.
func (c *Local) Close() error {
	c.mu.Lock()
	c.releaseWatchLock()
	c.mu.Unlock()
	return c.log.Close()
}

// Get implements Catalog.
func (c *Local) Get(_ context.Context, key string) (Record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	record, _ := c.records.Get(Record{Key: key})
	record.Key = key
	return record, nil
}

// List implements Catalog.
func (c *Local) List(_ context.Context, prefix string) ([]Record, error) {
	return c.list(prefix), nil
}

func (c *Local) list(prefix string) (records []Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.AscendGreaterOrEqual(Record{Key: prefix}, func(r Record) bool {
		if !strings.HasPrefix(r.Key, prefix) {
			return false
		}
		records = append(records, r)
		return true
	})
	return records
}

// Swap implements Catalog.
func (c *Local) Swap(_ context.Context, changes ...Change) error {
	var entries []entry
	for _, change := range changes {
		switch change.Op {
		case OpPut:
			entries = append(entries, entry{change.Key, change.Value})
		case OpDelete:
			entries = append(entries, entry{Key: change.Key})
		}
	}
	record, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	if err := c.commit(changes, entries, record); err != nil {
		return err
	}
	c.shrink()
	return nil
}

func (c *Local) commit(changes []Change, entries []entry, record []byte) error {
	c.appending.RLock()
	defer c.appending.RUnlock()
	if !c.claim(changes) {
		return ErrConflict
	}
	err := c.log.Append(record)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.apply(entries)
	}
	for _, change := range changes {
		delete(c.busy, change.Key)
	}
	c.settled.Broadcast()
	return err
}

// claim marks the keys busy if all of them are at the expected revisions.
func (c *Local) claim(changes []Change) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for slices.ContainsFunc(changes, func(change Change) bool { return c.busy[change.Key] }) {
		c.settled.Wait()
	}
	for _, change := range changes {
		if current, _ := c.records.Get(change.Record); current.Revision != change.Revision {
			return false
		}
	}
	for _, change := range changes {
		c.busy[change.Key] = true
	}
	return true
}

func (c *Local) apply(entries []entry) {
	c.releaseWatchLock()
	c.revision++
	for _, e := range entries {
		if old, ok := c.records.Delete(Record{Key: e.Key}); ok {
			c.size -= int64(len(old.Key) + len(old.Value))
		}
		if e.Value != nil {
			c.records.ReplaceOrInsert(Record{e.Key, e.Value, c.revision})
			c.size += int64(len(e.Key) + len(e.Value))
		}
	}
}

// shrink rewrites the log once most of it is dead, which bounds replay.
func (c *Local) shrink() {
	if !c.bloated() {
		return
	}
	c.appending.Lock()
	defer c.appending.Unlock()
	if !c.bloated() {
		return
	}
	// The swap that led here is durable either way, and the next one tries
	// again, so a failure (a full disk, usually) is not the caller's.
	if records, err := logRecords(c.list("")); err == nil {
		_ = c.log.Rewrite(records)
	}
}

func (c *Local) bloated() bool {
	logged := c.log.Size()
	c.mu.Lock()
	defer c.mu.Unlock()
	const framing = 64
	return logged > 2*(c.size+framing*int64(c.records.Len()))+rewriteSlack
}

// Encode returns, in pieces, the file of a Local catalog that holds records.
func Encode(records []Record) ([][]byte, error) {
	logged, err := logRecords(records)
	return wal.Encode(logged), err
}

func logRecords(records []Record) ([][]byte, error) {
	encoded := make([][]byte, len(records))
	for i, r := range records {
		var err error
		if encoded[i], err = json.Marshal([]entry{{r.Key, r.Value}}); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// Mend rewrites the log from memory if it has been damaged, and reports whether it had.
func (c *Local) Mend() (damaged bool, err error) {
	if err := c.log.Verify(); !errors.Is(err, fault.Corrupt) {
		return false, err
	}
	return true, c.Compact()
}

// Compact rewrites the log with only the current records.
func (c *Local) Compact() error {
	c.appending.Lock()
	defer c.appending.Unlock()
	records, err := logRecords(c.list(""))
	if err != nil {
		return err
	}
	return c.log.Rewrite(records)
}
