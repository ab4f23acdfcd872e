package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// A store whose directory is open without a lock follows the catalog of whichever process
// writes it. That writer knows nothing of this store's pins, so only a tag keeps files here.

// followCatalog opens the catalog of such a store.
func (s *Store) followCatalog(formatted bool) (err error) {
	if !formatted {
		return fault.NotFound.Errorf("%s is missing: this is not a data directory, or is a backup that did not finish", s.dir.Path(FormatFile))
	}
	s.follower, err = catalog.Follow(s.dir, catalog.FollowOptions{
		Hide: isVolatileRecord,
		OnChange: func(replaced bool) error {
			if replaced { // a backup that was copied in may reuse sequence numbers
				s.ForgetStates()
			}
			_, err := readFormat(s.dir) // the writer may be of a later release
			return err
		},
	})
	if err == nil {
		s.catalog = s.follower
	}
	return err
}

// isVolatileRecord reports whether a root or a past record is of a table in the writer's memory.
func isVolatileRecord(value []byte) bool {
	var record struct {
		Volatile bool `json:"volatile"`
		Root     struct {
			Volatile bool `json:"volatile"`
		} `json:"root"`
	}
	return json.Unmarshal(value, &record) == nil && (record.Volatile || record.Root.Volatile)
}

// preferTaggedRoot returns the root of a tag of the version in place of current, which
// also has that version, but whose files the writer may compact away during a read.
func (s *Store) preferTaggedRoot(ctx context.Context, current *root, version int64) (*root, error) {
	if s.follower == nil || version == 0 {
		return current, nil
	}
	tags, err := s.tags(ctx, current)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(tags, func(t entry[tag]) bool { return t.value.Tagged == version }); i >= 0 {
		return &tags[i].value.root, nil
	}
	return current, nil
}

// explainMissingFile returns the error for a file that a root references and that is absent.
func (s *Store) explainMissingFile(f File) error {
	if s.follower != nil && s.follower.HasChanged() {
		// A retry finds the version in its new files, or reports that it has expired.
		return fault.Unavailable.Errorf("file %s is missing: the directory's writer removes the files of a replaced version, "+
			"even during a read-only process's read; read again, or tag the version to keep it", f)
	}
	return fault.Corrupt.Errorf("file %s is missing", f)
}

// releaseRemovedFiles periodically unmaps the files that the writer has unlinked, so that
// their space returns. It stands in for the sweep.
func (s *Store) releaseRemovedFiles(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(maxIdle):
		}
		if !s.follower.HasChanged() {
			continue
		}
		// Reads report an error of either listing.
		if v, err := s.readCatalog(ctx); err == nil {
			s.forget(v)
		}
		if files, err := ListFiles(s.dir); err == nil {
			present := make(map[File]bool, len(files))
			for _, f := range files {
				present[f] = true
			}
			s.segments.evict(func(f File) bool { return !present[f] })
		}
	}
}
