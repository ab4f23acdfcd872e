package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// Ref selects a version of a dataset.
type Ref struct {
	Name string `json:"name"`
	// Hidden names are the product's own, apart from users' names.
	Hidden bool `json:"hidden,omitempty"`
	// ID, if set, finds the dataset even after a rename or a drop.
	ID ID `json:"id,omitzero"`
	// Version 0 is the newest.
	Version int64 `json:"version,omitempty"`
	// Tag, if set, stands for Version.
	Tag string `json:"tag,omitempty"`
	// Kind, if set, is required.
	Kind Kind `json:"kind,omitempty"`
}

// pin is one root of one dataset.
type pin struct {
	id  ID
	seq int64
}

// Open pins a version of a dataset until the snapshot is released.
func (s *Store) Open(ctx context.Context, ref Ref) (*Snapshot, error) {
	if err := allow(ctx, ref.Name, false); err != nil && !ref.Hidden {
		return nil, err
	}
	if snap, err := s.openPublished(ref); snap != nil || err != nil {
		return snap, err
	}
	r, unpin, err := s.pinned(func() (*root, error) { return s.resolve(ctx, &ref) })
	if err != nil {
		return nil, err
	}
	if err := checkKind(ref.Name, r.Kind, ref.Kind); err != nil {
		unpin()
		return nil, err
	}
	st, err := s.load(ctx, r)
	if err != nil {
		unpin()
		return nil, fmt.Errorf("dataset %q: %w", ref.Name, err)
	}
	if ref.Version == 0 {
		ref.Version = r.Version
	} else {
		s.promise(r.ID)
	}
	snap := st.snapshot(ref.Name, ref.Version)
	snap.unpin = unpin
	return snap, nil
}

// Has reports whether a user's dataset has the name, and reads nothing of it.
func (s *Store) Has(ctx context.Context, name string) (bool, error) {
	_, r, err := s.get(ctx, name, false)
	if errors.Is(err, errPublished) {
		return true, nil
	}
	return r != nil, err
}

// Promise keeps snap's version readable until the time that it returns, even
// if the dataset is dropped. A ticket states that time.
func (s *Store) Promise(snap *Snapshot) time.Time { return s.promise(snap.ID) }

// Retention is how long a promise lasts.
func (s *Store) Retention() time.Duration { return s.opts.Retention }

func (s *Store) promise(id ID) time.Time {
	until := time.Now().Add(s.opts.Retention)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.promised[id] = until
	return until
}

// pinned pins the root that find returns, if any.
func (s *Store) pinned(find func() (*root, error)) (*root, func(), error) {
	defer s.finders.enter()()
	r, err := find()
	if r == nil || err != nil {
		return nil, func() {}, err
	}
	return r, s.hold(r), nil
}

// hold pins r. The caller has been among the finders since it read r.
func (s *Store) hold(r *root) (unpin func()) {
	p := pin{r.ID, r.Seq}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins[p]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.pins[p]--; s.pins[p] == 0 {
			delete(s.pins, p)
			if s.awaited[p] {
				s.wake()
			}
		}
	}
}

// get returns a dataset's record and its root, which is nil if it is absent.
func (s *Store) get(ctx context.Context, name string, hidden bool) (catalog.Record, *root, error) {
	key, err := datasetKey(name, hidden)
	if err = cmp.Or(err, s.refusePublished(name, hidden)); err != nil {
		return catalog.Record{}, nil, err
	}
	record, err := s.catalog.Get(ctx, key)
	if err != nil {
		return record, nil, err
	}
	r, err := s.roots.decode(record)
	return record, r, err
}

// resolve finds a root that has ref's version, and puts a tag's version in ref.
func (s *Store) resolve(ctx context.Context, ref *Ref) (*root, error) {
	_, r, err := s.get(ctx, ref.Name, ref.Hidden)
	if err != nil && !errors.Is(err, errPublished) { // an id may outlive its name
		return nil, err
	}
	if ref.ID != (ID{}) && (r == nil || r.ID != ref.ID) {
		if r, err = s.findRenamed(ctx, ref.ID); err != nil {
			return nil, err
		}
	}
	switch {
	case r == nil && (ref.ID == ID{} || ref.Version == 0):
		return nil, Missing(ref.Name)
	case r == nil:
		if err := s.allowDropped(ctx, ref.ID); err != nil {
			return nil, err
		}
		return s.findPast(ctx, *ref)
	case ref.Tag != "":
		t, err := s.findTag(ctx, *ref, r)
		if err != nil {
			return nil, err
		}
		if ref.Version = t.Tagged; r.covers(t.Tagged) && s.follower == nil {
			return r, nil
		}
		return &t.root, nil
	case ref.Version == 0 || r.covers(ref.Version):
		return s.preferTaggedRoot(ctx, r, ref.Version)
	case ref.Version < 0 || ref.Version > r.Version:
		return nil, fault.NotFound.Errorf("dataset %q has no version %d; its newest is %d", ref.Name, ref.Version, r.Version)
	}
	tags, err := s.tags(ctx, r)
	if err != nil {
		return nil, err
	}
	for _, t := range tags {
		if t.value.Tagged == ref.Version {
			return &t.value.root, nil
		}
	}
	ref.ID = r.ID
	return s.findPast(ctx, *ref)
}

func (s *Store) findRenamed(ctx context.Context, id ID) (*root, error) {
	records, err := s.catalog.List(ctx, namePrefix)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		if r, err := decode[root](record); err != nil {
			return nil, err
		} else if r.ID == id {
			return r, allowUnnamed(ctx, strings.TrimPrefix(record.Key, namePrefix), false)
		}
	}
	return nil, nil
}

// findPast returns the last replaced root that covers ref's version, and puts
// off its expiry, since it is being read.
func (s *Store) findPast(ctx context.Context, ref Ref) (*root, error) {
	for {
		record, p, err := s.lastCovering(ctx, ref)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		if p.Expires.After(now.Add(s.opts.Retention)) || s.dir.ReadOnly() {
			return &p.Root, nil
		}
		unexpired := p.Expires.After(now)
		// The margin spares the next readers a write.
		p.Expires, p.Read = now.Add(s.opts.Retention+s.opts.Retention/4), true
		err = s.catalog.Swap(ctx, record.Put(encode(*p)))
		switch {
		case errors.Is(err, catalog.ErrConflict):
		case err == nil || unexpired: // reads go on when the disk is full
			return &p.Root, nil
		default:
			return nil, err
		}
	}
}

func (s *Store) lastCovering(ctx context.Context, ref Ref) (record catalog.Record, found *past, err error) {
	pasts, err := s.pastOf(ctx, ref.ID)
	if err != nil {
		return record, nil, err
	}
	for _, p := range pasts {
		if p.value.Root.covers(ref.Version) && !p.value.Purged && !p.value.NameOnly {
			record, found = p.Record, p.value
		}
	}
	if found == nil {
		return record, nil, fault.NotFound.Errorf("version %d of dataset %q has expired; a replaced version is kept for %v after its last use, unless it is tagged or purged",
			ref.Version, ref.Name, s.opts.Retention)
	}
	return record, new(*found), nil
}

// List returns the users' datasets in name order, without loading any.
func (s *Store) List(ctx context.Context) ([]Ref, error) {
	refs, err := s.list(ctx, namePrefix, "")
	return slices.DeleteFunc(s.withPublished(refs), func(r Ref) bool { return allow(ctx, r.Name, false) != nil }), err
}

// ListHidden returns the hidden datasets whose names start with prefix.
func (s *Store) ListHidden(ctx context.Context, prefix string) ([]Ref, error) {
	return s.list(ctx, hiddenPrefix, prefix)
}

func (s *Store) list(ctx context.Context, space, prefix string) ([]Ref, error) {
	records, err := s.catalog.List(ctx, space+prefix)
	if err != nil {
		return nil, err
	}
	refs := make([]Ref, len(records))
	for i, record := range records {
		r, err := decode[root](record)
		if err != nil {
			return nil, err
		}
		refs[i] = Ref{Name: strings.TrimPrefix(record.Key, space), Hidden: space == hiddenPrefix, ID: r.ID, Kind: r.Kind}
	}
	return refs, nil
}
