package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wal"
)

// Instant is the newest and the tagged versions of durable datasets, and their logs, as
// all were at one moment. They stay until it is released.
type Instant struct {
	Logs []LogCopy

	store    *Store
	roots    []entry[root]
	releases []func()
}

// LogCopy is the file of a log, in pieces.
type LogCopy struct {
	Name   string
	Pieces [][]byte
}

// Fix returns an instant of the chosen logs and, if hidden is set, of only the hidden
// datasets that it chooses. Writes pause meanwhile if there are logs; nothing is written.
func (s *Store) Fix(ctx context.Context, hidden, isLog func(name string) bool) (*Instant, error) {
	at := &Instant{store: s}
	defer s.finders.enter()()
	// A commit that is logged but not yet in the catalog is missed. It has not
	// been acknowledged, so nothing in the other logs can depend on it.
	fix := func() error {
		v, err := s.readCatalog(ctx)
		tagSets := v.indexTagSets()
		at.roots = slices.DeleteFunc(v.roots, func(r entry[root]) bool {
			if strings.HasPrefix(r.Key, tagPrefix) && tagSets[parseTagSet(r.Key)] == "" {
				return true
			}
			name, isHidden := strings.CutPrefix(r.Key, hiddenPrefix)
			return err != nil || r.value.Volatile || !r.value.Expires.IsZero() || hidden != nil && (!isHidden || !hidden(name))
		})
		if err != nil || isLog == nil {
			return err
		}
		names, err := s.dir.List()
		for i := 0; i < len(names) && err == nil; i++ {
			if isLog(names[i]) {
				err = at.addLog(names[i])
			}
		}
		return err
	}
	var err error
	if isLog == nil {
		err = fix()
	} else {
		err = s.dir.Freeze(fix)
	}
	if err != nil {
		at.Release()
		return nil, err
	}
	for _, r := range at.roots {
		at.releases = append(at.releases, s.hold(r.value))
	}
	return at, nil
}

func (at *Instant) addLog(name string) error {
	m, err := at.store.dir.Map(name)
	if err != nil {
		return err
	}
	at.releases = append(at.releases, m.Release)
	return pmem.Guard(func() error {
		at.Logs = append(at.Logs, LogCopy{name, wal.Snapshot(m.Bytes())})
		return nil
	})
}

// Records returns the instant's part of the catalog.
func (at *Instant) Records() (records []catalog.Record) {
	for _, r := range at.roots {
		records = append(records, r.Record)
	}
	return records
}

// Each visits the users' datasets of a kind.
func (at *Instant) Each(ctx context.Context, kind Kind, visit func(*Snapshot) error) error {
	return at.store.eachOf(ctx, at.Records(), kind, visit)
}

// Files returns the segments that the instant needs. Of a dataset whose manifests are
// damaged it returns only those, so that it cannot keep others out of a backup.
func (at *Instant) Files(ctx context.Context) ([]File, error) {
	used := map[File]bool{}
	for _, roots := range groupRoots(view{roots: at.roots}.listRetainedRoots()) {
		if err := newFileTracker(at.store).markFiles(ctx, roots, used); err != nil && !errors.Is(err, fault.Corrupt) {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(used)), nil
}

// Format returns the FormatFile of a single node that holds the instant.
func (at *Instant) Format() []byte {
	return format{Version: LatestFormat}.encode()
}

// Release lets the instant's files go.
func (at *Instant) Release() {
	for _, release := range at.releases {
		release()
	}
}
