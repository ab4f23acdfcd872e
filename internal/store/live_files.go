package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/fault"
)

// fileTracker finds the files that a dataset's retained roots reference. It records the
// range of Seq over which each file was referenced, so it loads each root only once,
// and loads nothing when a root expires.
type fileTracker struct {
	walker rootWalker
	// seqs are the retained roots that have been loaded, ascending.
	seqs []int64
	// current maps each file of the walker's root to the first Seq of its range.
	current map[File]int64
	ended   []fileRange
}

// fileRange says that the roots with a Seq in [first, last] reference a file.
type fileRange struct {
	file        File
	first, last int64
}

func newFileTracker(s *Store) *fileTracker {
	return &fileTracker{walker: rootWalker{store: s}, current: map[File]int64{}}
}

// markFiles adds the files of roots, which are in Seq order, to used. For a root that
// cannot be loaded, it adds only the manifests and returns an error.
func (t *fileTracker) markFiles(ctx context.Context, roots []*root, used map[File]bool) (err error) {
	isLoaded := func(r *root) bool { _, found := slices.BinarySearch(t.seqs, r.Seq); return found }
	// A purge gives tags new roots that precede the newest. The walk then starts again.
	if last := t.walker.current; last != nil && slices.ContainsFunc(roots, func(r *root) bool { return r.Seq <= last.Seq && !isLoaded(r) }) {
		*t = *newFileTracker(t.walker.store)
	}
	seqs := make([]int64, 0, len(roots))
	for _, r := range roots {
		if !isLoaded(r) {
			if loadErr := t.loadRoot(ctx, r); loadErr != nil {
				for _, m := range r.Manifests {
					used[m.File] = true
				}
				if err == nil || errors.Is(err, fault.Corrupt) { // any other error ends a backup
					err = fmt.Errorf("version %d of the dataset with id %s: %w", r.Version, r.ID, loadErr)
				}
				continue
			}
		}
		seqs = append(seqs, r.Seq)
	}
	t.seqs = seqs
	t.ended = slices.DeleteFunc(t.ended, func(r fileRange) bool {
		i, _ := slices.BinarySearch(seqs, r.first)
		return i == len(seqs) || seqs[i] > r.last
	})
	for _, r := range t.ended {
		used[r.file] = true
	}
	for f, first := range t.current {
		if len(seqs) > 0 && first <= seqs[len(seqs)-1] {
			used[f] = true
		}
	}
	return err
}

func (t *fileTracker) loadRoot(ctx context.Context, r *root) error {
	previous := t.walker.current
	diff, err := t.walker.advance(ctx, r)
	for _, f := range diff.removedFiles {
		t.ended = append(t.ended, fileRange{f, t.current[f], previous.Seq})
		delete(t.current, f)
	}
	for _, f := range diff.addedFiles {
		t.current[f] = r.Seq
	}
	return err
}

// UsedFiles returns every file that a readable version needs. If some dataset cannot be
// loaded, it returns the files that are known along with the error.
func (s *Store) UsedFiles(ctx context.Context) (map[File]bool, error) {
	v, err := s.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	return s.markUsedFiles(ctx, v)
}

// markUsedFiles fails if any root cannot be loaded, since it could reference any file.
func (s *Store) markUsedFiles(ctx context.Context, v view) (map[File]bool, error) {
	unlock, err := s.names.Lock(ctx, trackersLock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if s.trackersInvalid.Swap(false) {
		s.trackers = nil
	}
	used, trackers := map[File]bool{}, map[ID]*fileTracker{}
	for id, roots := range groupRoots(v.listRetainedRoots()) {
		t := s.trackers[id]
		if t == nil {
			t = newFileTracker(s)
		}
		if markErr := t.markFiles(ctx, roots, used); err == nil {
			err = markErr
		}
		if trackers[id] = t; t.walker.current != nil {
			t.walker.current = s.states.intern(t.walker.current)
		}
	}
	s.trackers = trackers
	return used, err
}

// trackersLock is the key in Store.names that guards Store.trackers. Loading a manifest
// can wait for another node, so callers must be able to cancel.
const trackersLock = "file trackers"
