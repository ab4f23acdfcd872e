package cluster

import (
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
)

const (
	savedFile    = "cluster.log"
	savedVersion = 1
)

// lasting reports whether a recovery brings a record back.
func lasting(key string) bool {
	return store.Lasting(key) && key != identityKey && !strings.HasPrefix(key, memberPrefix) && !strings.HasPrefix(key, repairLock+"/")
}

// listing is the lasting records of the catalog at one revision.
type listing struct {
	Base     int64            `json:"base"`
	Revision int64            `json:"revision"`
	Clocks   map[string]int64 `json:"clocks"`
	Records  []catalog.Record `json:"records"`
}

// edit is a change that a node made.
type edit struct {
	At      tick             `json:"at"`
	Changes []catalog.Change `json:"changes"`
}

// history is what one node knows of the catalog: a listing, and its own edits since.
// It is also the form of each record of savedFile.
type history struct {
	Version int     `json:"version"`
	Listing listing `json:"listing,omitzero"`
	Edits   []edit  `json:"edits,omitempty"`
}

// savedCatalog keeps this node's history on its disk. An edit is there before it is
// acknowledged, and a listing before the files that it no longer names are unlinked.
// A full disk fails neither: etcd has the edit, and unlinking is what frees space.
type savedCatalog struct {
	logger *slog.Logger
	// appending is shared by edits, and held alone while the log is rewritten.
	appending sync.RWMutex
	log       *wal.Log

	mu sync.Mutex
	history
	behind bool // the log lacks some of it
}

func openSaved(dir *pmem.Dir, logger *slog.Logger) (s *savedCatalog, err error) {
	s = &savedCatalog{logger: logger, Version: savedVersion}
	s.log, err = wal.Open(dir, savedFile, func(record []byte) error {
		var h history
		if json.Unmarshal(record, &h) != nil || h.Version != savedVersion {
			return fault.Invalid.Errorf("%s is not of format %d; use a newer flightd", dir.Path(savedFile), savedVersion)
		}
		if s.Edits = append(s.Edits, h.Edits...); h.Listing.Revision > 0 {
			s.Listing = h.Listing
			// Formats 1 and 2 also saved the keys of clusters with a longer prefix.
			s.Listing.Records = slices.DeleteFunc(s.Listing.Records, func(r catalog.Record) bool { return !ownsKey(r.Key) })
		}
		return nil
	})
	if errors.Is(err, fault.Corrupt) {
		logger.Error("this node's copy of the catalog is damaged, and will be made again", "error", err)
		if err = dir.Remove(savedFile); err == nil {
			s.log, err = wal.Open(dir, savedFile, nil)
			s.behind = true
		}
	}
	return s, err
}

func (s *savedCatalog) add(at tick, changes []catalog.Change) {
	if len(changes) == 0 {
		return
	}
	s.appending.RLock()
	defer s.appending.RUnlock()
	e := edit{at, changes}
	err := s.log.Append(mustJSON(history{Version: savedVersion, Edits: []edit{e}}))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Edits = append(s.Edits, e)
	s.note(err)
}

func (s *savedCatalog) note(err error) {
	if err != nil && !s.behind {
		s.behind = true
		s.logger.Error("this node cannot save its copy of the catalog", "error", err)
	}
}

func (s *savedCatalog) replace(l listing) {
	s.appending.Lock()
	defer s.appending.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	unchanged := l.Base == s.Listing.Base && maps.Equal(l.Clocks, s.Listing.Clocks) &&
		slices.EqualFunc(l.Records, s.Listing.Records, func(a, b catalog.Record) bool { return a.Key == b.Key && a.Revision == b.Revision })
	if l.Revision < s.Listing.Revision || unchanged && !s.behind && s.log.Verify() == nil {
		return
	}
	s.Listing = l
	s.Edits = slices.DeleteFunc(slices.Clone(s.Edits), func(e edit) bool { return e.At.Revision <= l.Revision })
	err := s.log.Rewrite([][]byte{mustJSON(s.history)})
	s.note(err)
	s.behind = err != nil
}

func (s *savedCatalog) snapshot() history {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history
}

// lastTick is that of the newest edit, which a power loss may have kept from the marks.
func (h history) lastTick() (last tick) {
	for _, e := range h.Edits {
		if e.At.Revision > last.Revision {
			last = e.At
		}
	}
	return last
}
