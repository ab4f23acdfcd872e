package store

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/flightd/flightd/internal/catalog"
)

// entry is a catalog record with its value decoded. The value is shared, and must not
// be modified.
type entry[T any] struct {
	catalog.Record
	value *T
}

// view is all of the store's records at one instant.
type view struct {
	roots  []entry[root] // of datasets, and of tags
	tags   []entry[tag]
	past   []entry[past] // each dataset's together, oldest first
	leases []entry[lease]
}

// listRetainedRoots returns every root whose files must stay.
func (v view) listRetainedRoots() []*root {
	roots := make([]*root, 0, len(v.roots)+len(v.past))
	committed := v.indexCommittedSeqs()
	for _, r := range v.roots {
		// The tags of an import in progress are not yet part of their dataset's history.
		if r.value.Seq > committed[r.value.ID] {
			r.value = new(*r.value)
			r.value.ID = parseTagSet(r.Key)
		}
		roots = append(roots, r.value)
	}
	for _, p := range v.past {
		if !p.value.NameOnly {
			roots = append(roots, &p.value.Root)
		}
	}
	return roots
}

func (s *Store) readCatalog(ctx context.Context) (v view, err error) {
	records, err := s.catalog.List(ctx, "")
	if err != nil {
		return v, err
	}
	v.roots, v.tags = make([]entry[root], 0, len(records)), make([]entry[tag], 0, len(records))
	for _, record := range records {
		switch space, _, _ := strings.Cut(record.Key, "/"); space + "/" {
		case namePrefix, hiddenPrefix:
			err = appendEntry(&s.records, &v.roots, record)
		case tagPrefix:
			if err = appendEntry(&s.records, &v.tags, record); err == nil {
				v.roots = append(v.roots, entry[root]{record, &v.tags[len(v.tags)-1].value.root})
			}
		case pastPrefix:
			err = appendEntry(&s.records, &v.past, record)
		case txPrefix:
			err = appendEntry(&s.records, &v.leases, record)
		}
		if err != nil {
			return view{}, err
		}
	}
	s.records.evictAbsent(records)
	return v, nil
}

// listEntries returns the records under prefix in key order.
func (s *Store) listEntries[T any](ctx context.Context, prefix string) ([]entry[T], error) {
	records, err := s.catalog.List(ctx, prefix)
	entries := make([]entry[T], 0, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		err = appendEntry(&s.records, &entries, records[i])
	}
	return entries, err
}

// recordCache holds decoded catalog records, so that a listing parses only the records
// that changed since the last one.
type recordCache struct {
	mu    sync.Mutex
	byKey map[string]cachedRecord
}

type cachedRecord struct {
	encoded []byte
	value   any
}

func appendEntry[T any](c *recordCache, entries *[]entry[T], record catalog.Record) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.byKey[record.Key]
	value, found := cached.value.(*T)
	if !found || !bytes.Equal(cached.encoded, record.Value) {
		if value, err = decode[T](record); err != nil {
			return err
		}
		if c.byKey == nil {
			c.byKey = map[string]cachedRecord{}
		}
		c.byKey[record.Key] = cachedRecord{record.Value, value}
	}
	*entries = append(*entries, entry[T]{record, value})
	return nil
}

// evictAbsent keeps only the keys of records, once the cache has more keys than those.
func (c *recordCache) evictAbsent(records []catalog.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.byKey) <= len(records) {
		return
	}
	present := make(map[string]cachedRecord, len(records))
	for _, record := range records {
		if cached, found := c.byKey[record.Key]; found {
			present[record.Key] = cached
		}
	}
	c.byKey = present
}

// swapInOrder applies any number of changes, in atomic runs of an even length,
// and stops at the first run that fails.
func (s *Store) swapInOrder(ctx context.Context, changes []catalog.Change) error {
	for run := range slices.Chunk(changes, catalog.MaxChanges) {
		if err := s.catalog.Swap(ctx, run...); err != nil {
			return err
		}
	}
	return nil
}
