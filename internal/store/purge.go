package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/catalog"
)

// Eraser rewrites, in tx, the files of a history that hold a value which none of its
// versions shows, and updates the history's parts. It may ignore the newest version's
// own files.
type Eraser func(ctx context.Context, tx *Tx, h *History) error

// Purge ends a dataset's earlier versions but for the tagged ones, has erase rewrite the
// files of those, and returns the tags that hold data absent from the newest version. Reads in
// progress keep their files until they end, and other nodes keep theirs for as long as
// they need to say so.
func (s *Store) Purge(ctx context.Context, name string, erase Eraser) (heldBy []string, err error) {
	tx, err := s.Begin(ctx)
	if err != nil {
		return nil, err
	}
	tx.purging = true
	var last int64 // the Seq of the last root to end
	result, err := tx.Commit(ctx, Update{Name: name, Mode: Rearrange, purge: true, Edit: func(base *Snapshot) (Edit, error) {
		last = base.state.Seq
		return Edit{}, nil
	}})
	if tx.Close(); err != nil {
		return nil, err
	}
	heldBy, err = s.rewriteTags(ctx, Ref{Name: name, ID: result.ID}, last, erase)
	if err != nil {
		return nil, err
	}
	if err := s.change(ctx, nil, func() error { return s.endPast(ctx, result.ID, last) }); err != nil {
		return nil, err
	}
	s.catalogHasPurged.Store(true)
	return heldBy, s.Sweep(ctx)
}

// rewriteTags gives new roots to the tags whose roots have a Seq up to last.
func (s *Store) rewriteTags(ctx context.Context, ref Ref, last int64, erase Eraser) (heldBy []string, err error) {
	newest, tags, release, err := s.pinTags(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer release()
	if tags = slices.DeleteFunc(tags, func(t entry[tag]) bool { return t.value.Seq > last }); len(tags) == 0 {
		return nil, nil
	}
	h, err := s.readHistory(ctx, ref.Name, &newest.root, tags)
	if err != nil {
		return nil, err
	}
	tx, err := s.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Close()
	if len(h.Versions) > 1 {
		if err := erase(ctx, tx, h); err != nil {
			return nil, err
		}
	}
	roots := map[int64]root{newest.Version: newest.root}
	w := tx.newHistoryWriter(root{ID: newest.ID, Kind: newest.Kind, TagSet: newest.TagSet, Seq: last})
	for _, v := range h.Versions[:len(h.Versions)-1] {
		if roots[v.Number], err = w.writeVersion(ctx, v, v.Number, nil); err != nil {
			return nil, err
		}
		if !newest.contains(w.current) {
			heldBy = append(heldBy, v.Tags...)
		}
	}
	slices.Sort(heldBy)
	return heldBy, tx.replaceTagRoots(ctx, tags, roots)
}

// pinTags pins the newest version of a dataset and the roots of its tags.
func (s *Store) pinTags(ctx context.Context, ref Ref) (newest *state, tags []entry[tag], release func(), err error) {
	snap, err := s.Open(ctx, ref)
	if err != nil {
		return nil, nil, nil, err
	}
	releases := []func(){snap.Release}
	release = func() {
		for _, unpin := range releases {
			unpin()
		}
	}
	defer s.finders.enter()()
	if tags, err = s.tags(ctx, &snap.state.root); err != nil {
		release()
		return nil, nil, nil, err
	}
	for _, t := range tags {
		releases = append(releases, s.hold(&t.value.root))
	}
	return snap.state, tags, release, nil
}

// contains reports whether st has other's spec and all of its segments.
func (st *state) contains(other *state) bool {
	found := bytes.Equal(st.spec, other.spec)
	other.segments.Ascend(func(u Usage) bool {
		found = found && st.segments.Has(u)
		return found
	})
	return found
}

// replaceTagRoots points each tag at the root of its version, unless it has been moved or
// removed meanwhile. The contents are the same, so the swaps need not be atomic together.
func (tx *Tx) replaceTagRoots(ctx context.Context, tags []entry[tag], roots map[int64]root) error {
	guards, err := tx.replicateFiles(ctx)
	if err != nil {
		return err
	}
	// Each tag also writes a past record, and the guards take a few changes.
	for batch := range slices.Chunk(tags, catalog.MaxChanges/2-4) {
		for {
			if err = tx.swapTagRoots(ctx, batch, roots, guards); !errors.Is(err, catalog.ErrConflict) {
				break
			}
			if guards, err = tx.replicateFiles(ctx); err != nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) swapTagRoots(ctx context.Context, tags []entry[tag], roots map[int64]root, guards []catalog.Change) error {
	s, changes, retained := tx.store, slices.Clone(guards), map[int64]bool{}
	for _, t := range tags {
		record, err := s.catalog.Get(ctx, t.Key)
		if err != nil {
			return err
		} else if !bytes.Equal(record.Value, t.Value) {
			continue
		}
		changes = append(changes, record.Put(encode(tag{root: roots[t.value.Tagged], Tagged: t.value.Tagged, Time: t.value.Time})))
		if !retained[t.value.Seq] {
			keep, err := s.keepAWhile(ctx, t.value.root)
			if err != nil {
				return err
			}
			retained[t.value.Seq], changes = true, append(changes, keep)
		}
	}
	if s.peers != nil {
		end, err := tx.endLease(ctx)
		if err != nil {
			return err
		}
		changes = append(changes, end.Check())
	}
	return s.catalog.Swap(ctx, changes...)
}

// endPast purges a dataset's past records up to seq.
func (s *Store) endPast(ctx context.Context, id ID, seq int64) error {
	pasts, err := s.pastOf(ctx, id)
	if err != nil {
		return err
	}
	var changes []catalog.Change
	for _, p := range pasts {
		if p.value.Root.Seq <= seq && !p.value.Purged {
			purged := *p.value
			purged.Purged, purged.Expires = true, time.Now().Add(s.grace)
			changes = append(changes, p.Put(encode(purged)))
		}
	}
	return s.swapInOrder(ctx, changes)
}

// compactCatalog removes purged records, whose tails may hold replaced specs, from the
// log of a local catalog.
func (s *Store) compactCatalog() error {
	if s.local == nil || !s.catalogHasPurged.Swap(false) {
		return nil
	}
	err := s.local.Compact()
	if err != nil {
		s.catalogHasPurged.Store(true)
	}
	return err
}
