package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
)

// unlinkUnused removes those of files that v does not reference, except for the files of
// open transactions.
func (s *Store) unlinkUnused(ctx context.Context, v view, files []File, open map[ID]bool) error {
	for _, l := range v.leases {
		open[l.value.Tx] = true
	}
	used, err := s.markUsedFiles(ctx, v)
	if err != nil {
		return err
	}
	s.forget(v)

	var unused, spare []File
	for _, f := range files {
		switch {
		case open[f.Tx]:
		case !used[f]:
			unused = append(unused, f)
		case s.peers != nil && !s.peers.Keeps(f):
			spare = append(spare, f)
		}
	}
	if s.peers != nil {
		unused = s.peers.Release(ctx, unused, spare)
	}
	if len(unused) > 0 {
		if err := s.SaveCatalog(ctx); err != nil {
			return err
		}
	}
	unlinked := map[File]bool{}
	for _, f := range unused {
		if failure := s.dirOf(f).Remove(f.String()); failure != nil && !errors.Is(failure, fault.NotFound) {
			err = failure
		}
		unlinked[f] = true
	}
	s.segments.evict(func(f File) bool { return unlinked[f] || !used[f] && !open[f.Tx] })
	return err
}

// forget drops what is held in memory about datasets that are gone.
func (s *Store) forget(v view) {
	known := map[ID]bool{}
	for _, r := range v.roots {
		known[r.value.ID] = true
	}
	for _, p := range v.past {
		known[p.value.Root.ID] = true
	}
	s.states.keep(known)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A dataset created since v was read is not in it, so promises that are
	// recent stay.
	stale := time.Now().Add(-maxIdle)
	maps.DeleteFunc(s.promised, func(id ID, until time.Time) bool { return !known[id] && until.Before(stale) })
}

// ListFiles returns the segments in some directories.
func ListFiles(dirs ...*pmem.Dir) (files []File, err error) {
	for _, dir := range dirs {
		names, err := dir.List()
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if f, ok := ParseFile(name); ok {
				files = append(files, f)
			}
		}
	}
	return files, nil
}
