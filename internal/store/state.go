package store

import (
	"context"
	"sync"

	"github.com/google/btree"
)

// tokenWindow is how many commits back a retry token is recognised.
const tokenWindow = 10_000

// oldestCommit is the first version whose commit must be remembered.
func (r *root) oldestCommit() int64 { return min(r.Since, r.Version-tokenWindow+1) }

// state is a root with its manifests applied. It is immutable once shared;
// successive states share the nodes of their trees.
type state struct {
	root
	spec        []byte
	rows, bytes int64

	cloning  sync.Mutex // btree's Clone writes to the original
	parts    *btree.BTreeG[Part]
	segments *btree.BTreeG[Usage]
	commits  *btree.BTreeG[commit]
}

func newState() *state {
	const degree = 16
	return &state{
		parts:    btree.NewG(degree, func(a, b Part) bool { return a.Key < b.Key }),
		segments: btree.NewG(degree, func(a, b Usage) bool { return a.File.less(b.File) }),
		commits:  btree.NewG(degree, func(a, b commit) bool { return a.version < b.version }),
	}
}

func (st *state) clone() *state {
	st.cloning.Lock()
	defer st.cloning.Unlock()
	return &state{
		root: st.root, spec: st.spec, rows: st.rows, bytes: st.bytes,
		parts: st.parts.Clone(), segments: st.segments.Clone(), commits: st.commits.Clone(),
	}
}

// apply changes st by m.
func (st *state) apply(m manifest) {
	if m.spec != nil {
		st.spec = m.spec
	}
	count := func(p Part, sign int64) {
		st.rows += sign * p.Rows
		st.bytes += sign * p.Bytes
		for share := range p.usage() {
			u, _ := st.segments.Get(share)
			if u = (Usage{share.File, share.Size, u.Parts + sign, u.Live + sign*share.Live}); u.Parts > 0 {
				st.segments.ReplaceOrInsert(u)
			} else {
				st.segments.Delete(u)
			}
		}
	}
	for _, key := range m.deleted {
		if old, ok := st.parts.Delete(Part{Key: key}); ok {
			count(old, -1)
		}
	}
	for _, p := range m.put {
		count(p, +1)
		if old, ok := st.parts.ReplaceOrInsert(p); ok {
			count(old, -1)
		}
	}
	for _, c := range m.commits {
		st.commits.ReplaceOrInsert(c)
	}
	for c, ok := st.commits.Min(); ok && c.version < st.oldestCommit(); c, ok = st.commits.Min() {
		st.commits.DeleteMin()
	}
}

// files lists the manifests and segments of st.
func (st *state) files() []File {
	files := make([]File, 0, len(st.Manifests)+st.segments.Len())
	for _, m := range st.Manifests {
		files = append(files, m.File)
	}
	st.segments.Ascend(func(u Usage) bool {
		files = append(files, u.File)
		return true
	})
	return files
}

// recentCommits returns, newest first, the commits that a retry may name.
func (st *state) recentCommits(yield func(commit) bool) {
	st.commits.DescendGreaterThan(commit{version: st.Version - tokenWindow}, yield)
}

// stateCache holds each dataset's newest known state, and a few older ones
// for readers of past versions.
type stateCache struct {
	mu     sync.Mutex
	newest map[ID]*state
	older  [32]*state
	next   int
}

// nearest returns r's state, or else the newest one before it, or nil.
func (c *stateCache) nearest(r *root) *state {
	c.mu.Lock()
	defer c.mu.Unlock()
	if st := c.newest[r.ID]; st != nil && st.Seq <= r.Seq {
		return st
	}
	for _, st := range c.older {
		if st != nil && st.ID == r.ID && st.Seq == r.Seq {
			return st
		}
	}
	return nil
}

func (c *stateCache) add(st *state) {
	c.mu.Lock()
	defer c.mu.Unlock()
	older := st
	if known := c.newest[st.ID]; known == nil || known.Seq < st.Seq {
		older, c.newest[st.ID] = known, st
	}
	if older != nil {
		c.older[c.next%len(c.older)] = older
		c.next++
	}
}

// keep forgets every dataset but those in ids.
func (c *stateCache) keep(ids map[ID]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.newest {
		if !ids[id] {
			delete(c.newest, id)
		}
	}
	for i, st := range c.older {
		if st != nil && !ids[st.ID] {
			c.older[i] = nil
		}
	}
}

// intern returns the cached state of st's root, or else caches st and returns it.
func (c *stateCache) intern(st *state) *state {
	if cached := c.nearest(&st.root); cached != nil && cached.Seq == st.Seq {
		return cached
	}
	c.add(st)
	return st
}

// load returns the state of a committed root.
func (s *Store) load(ctx context.Context, r *root) (*state, error) {
	near := s.states.nearest(r)
	if near != nil && near.Seq == r.Seq {
		return near, nil
	}
	st, err := s.applyManifests(ctx, near, r, func(manifest) {})
	if err == nil {
		s.states.add(st)
	}
	return st, err
}

// applyManifests builds r's state from that of an earlier root, which may be nil, and
// passes visit each manifest that it applies.
//
// Only the manifests that differ are read. Each holds final values, so applying it over
// some of its own commits is right. The first manifest alone omits deletions, and so
// must be shared.
func (s *Store) applyManifests(ctx context.Context, earlier *state, r *root, visit func(manifest)) (*state, error) {
	st, shared := newState(), 0
	if earlier != nil {
		shared = countSharedManifests(&earlier.root, r)
	}
	if shared > 0 {
		st = earlier.clone()
	}
	st.root = *r
	for _, file := range r.Manifests[shared:] {
		m, err := s.readManifest(ctx, file.File)
		if err != nil {
			return nil, err
		}
		st.apply(m)
		visit(m)
	}
	if r.Tail != nil {
		m, err := decodeManifest(r.Tail)
		if err != nil {
			return nil, err
		}
		st.apply(m)
		visit(m)
	}
	return st, nil
}

// countSharedManifests returns the length of the common prefix of two roots' manifests.
func countSharedManifests(a, b *root) (shared int) {
	for shared < min(len(a.Manifests), len(b.Manifests)) && a.Manifests[shared] == b.Manifests[shared] {
		shared++
	}
	return shared
}
