package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

// maxCopiedCommits are about as many as fit in a root's tail.
const maxCopiedCommits = 16

// step is one update within one attempt to commit.
type step struct {
	Update
	record catalog.Record
	old    *root  // nil if the dataset is missing
	base   *state // nil too if it is damaged, and about to be replaced
	unpin  func()
	replay *Result

	next    *state
	result  Result
	changes []catalog.Change
	added   []File
}

// prepare pins the dataset's newest version and checks u against it. The step
// must be unpinned even after an error.
func (s *Store) prepare(ctx context.Context, u Update) (st *step, err error) {
	st = &step{Update: u, unpin: func() {}}
	if err := allow(ctx, u.Name, true); err != nil && !u.Hidden {
		return st, err
	}
	st.old, st.unpin, err = s.pinned(func() (r *root, err error) {
		st.record, r, err = s.get(ctx, u.Name, u.Hidden)
		return r, err
	})
	if err != nil {
		return st, err
	}
	if st.old != nil && u.Mode != Drop {
		st.base, err = s.load(ctx, st.old)
		if err != nil && (u.Mode != Overwrite || !errors.Is(err, fault.Corrupt)) {
			return st, fmt.Errorf("dataset %q: %w", u.Name, err)
		}
	}
	if st.base != nil && u.Token != "" {
		token := hashToken(u.Token)
		for c := range st.base.recentCommits {
			if c.token == token {
				st.replay = &Result{st.old.ID, c.version, c.written}
				return st, nil
			}
		}
	}
	return st, u.admit(st.old)
}

// checkReads fails if the update would write over a change that it has not seen.
func (st *step) checkReads() error {
	for _, r := range st.Reads {
		same := st.base != nil && st.base.ID == r.ID
		if !same && r.Name != st.Name || same && st.base.Version == r.Version {
			continue
		}
		if same && r.Holds != nil {
			if holds, err := r.Holds(st.base.snapshot(st.Name, st.base.Version)); holds || err != nil {
				return err
			}
		}
		return fault.Conflict.Errorf("dataset %q has changed since version %d was read for this write; nothing was committed, so run it again", st.Name, r.Version)
	}
	return nil
}

func hashToken(token string) (hash [16]byte) {
	if token != "" {
		sum := sha256.Sum256([]byte(token))
		copy(hash[:], sum[:])
	}
	return hash
}

// plan works out a step's new state and its changes to the catalog.
func (tx *Tx) plan(ctx context.Context, st *step) error {
	s := tx.store
	if st.Mode == Drop {
		st.result = Result{ID: st.old.ID, Version: st.old.Version}
		st.changes = []catalog.Change{st.record.Delete(), s.dropped(st.Name, st.old)}
		return s.checkUntagged(ctx, st.Name, st.old, st.Force || st.Hidden)
	}
	if err := st.checkReads(); err != nil {
		return err
	}
	next, base, continued := st.start()
	edit, err := st.Edit(base)
	if err != nil {
		return err
	}
	if st.Mode == Append && base != nil && edit.Spec != nil {
		// Earlier versions keep their spec, so they are no prefixes of this one.
		st.Mode, next.Since = Modify, next.Version
	}
	m := manifest{spec: edit.Spec, deleted: edit.Delete, put: edit.Put}
	if base == nil && continued {
		m.deleted = nil
		next.parts.Ascend(func(p Part) bool { m.deleted = append(m.deleted, p.Key); return true })
	}
	if st.added, err = tx.adopt(st.Name, next, m.put); err != nil {
		return err
	}
	next.apply(m)
	if st.Mode != Rearrange {
		if !continued && st.base != nil {
			m.commits = slices.Collect(st.base.recentCommits) // tokens outlive an overwrite
		}
		m.commits = append(m.commits, commit{next.Version, next.rows, edit.Written, hashToken(st.Token), time.Now().UnixMilli()})
		next.apply(manifest{commits: m.commits})
	}
	if err := tx.record(ctx, &next.root, m); err != nil {
		return err
	}
	if next.Tail == nil {
		st.added = append(st.added, next.Manifests[len(next.Manifests)-1].File)
	}
	st.next, st.result = next, Result{next.ID, next.Version, edit.Written}
	st.changes = []catalog.Change{st.record.Put(encode(next.root))}
	if st.old == nil {
		s.mu.Lock()
		s.promised[next.ID] = time.Now() // known to have no tickets out
		s.mu.Unlock()
		return nil
	}
	keep := s.opts.Retention
	if st.Mode == Append || st.Mode == Rearrange || st.Hidden {
		keep = 0 // the new root serves the old version too, or nobody asks for it
	}
	st.changes = append(st.changes, past{Root: *st.old, Expires: time.Now().Add(max(keep, s.grace))}.put())
	return nil
}

// start returns the state that the edit will be applied to, with its new version
// numbers, and the snapshot that the edit is made from. continued is whether that state
// has the old manifests and parts.
//
// An overwrite either deletes every part, or starts afresh and copies the recent commits,
// whichever are fewer. So overwriting a small dataset again and again stays cheap. A hidden
// one is overwritten to heal it, and so keeps no manifest, which may be the damaged file.
func (st *step) start() (next *state, base *Snapshot, continued bool) {
	continued = st.base != nil && (st.Mode != Overwrite || !st.Hidden && st.base.Volatile == st.Volatile && st.base.parts.Len()+maxCopiedCommits < st.base.commits.Len())
	if !continued {
		next = newState()
		next.root = root{ID: NewID(), Kind: st.Kind, Volatile: st.Volatile, Expires: st.expires, For: st.stagedFor}
		if st.old != nil {
			next.ID, next.TagSet, next.Version, next.Seq = st.old.ID, st.old.TagSet, st.old.Version, st.old.Seq
		}
	} else if next = st.base.clone(); st.Mode != Overwrite {
		base = st.base.snapshot(st.Name, st.old.Version)
	}
	next.Seq++
	if st.Mode != Rearrange {
		next.Version++
	}
	if base == nil || st.Mode == Modify || st.purge {
		next.Since = next.Version
	}
	return next, base, continued
}

// adopt completes new parts, and returns the files that are new to next.
func (tx *Tx) adopt(name string, next *state, parts []Part) ([]File, error) {
	sizes, err := tx.sync()
	if err != nil {
		return nil, err
	}
	added := map[File]bool{}
	for i, p := range parts {
		if size, ours := sizes[p.File]; ours {
			parts[i].FileSize = size
		}
		for u := range p.usage() {
			if u.File.Volatile && !next.Volatile {
				return nil, fault.Invalid.Errorf("dataset %q is durable, and cannot take rows written to volatile memory", name)
			}
			if !added[u.File] && !next.segments.Has(u) {
				added[u.File] = true
			}
		}
	}
	return slices.Collect(maps.Keys(added)), nil
}

// dropped files a dataset's last root. People drop to get space back, so it is
// kept only as long as a ticket may still name it.
func (s *Store) dropped(name string, r *root) catalog.Change {
	s.mu.Lock()
	until, known := s.promised[r.ID]
	s.mu.Unlock()
	switch {
	case s.peers != nil: // another node may have issued a ticket just now
		until = time.Now().Add(max(s.opts.Retention, s.grace))
	case !known: // so may the previous process
		until = s.opened.Add(s.opts.Retention)
	}
	return past{Root: *r, Expires: until, Dropped: true, Name: name}.put()
}
