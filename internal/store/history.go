package store

import (
	"bytes"
	"cmp"
	"context"
	"slices"
)

// History is the tagged versions of one dataset and then its newest, each as an edit of
// the one before. Its size follows what changed between them. A purge rewrites tags
// through a History, and an export sends one.
type History struct {
	Name string
	ID   ID
	Kind Kind
	// Versions ascend, and there is at least one.
	Versions []HistoryVersion
	// Stage, if set, is a stage that the commit of an import consumes.
	Stage string

	// since and commits are those of the newest version's root.
	since   int64
	commits []commit
}

// HistoryVersion is one version of a History.
type HistoryVersion struct {
	Number int64
	// Time is that of the version's commit, in Unix milliseconds, or 0.
	Time int64
	Tags []string
	// Edit has a Spec only if that differs from the previous version's.
	Edit
}

// readHistory reads the versions of tags and of newest. The caller has pinned their roots.
func (s *Store) readHistory(ctx context.Context, name string, newest *root, tags []entry[tag]) (*History, error) {
	tags = slices.Clone(tags)
	slices.SortStableFunc(tags, func(a, b entry[tag]) int { return cmp.Compare(a.value.Tagged, b.value.Tagged) })
	h := &History{Name: name, ID: newest.ID, Kind: newest.Kind, since: newest.Since}
	walker := rootWalker{store: s}
	var spec []byte
	addVersion := func(r *root, number, time int64) error {
		if last := len(h.Versions) - 1; last >= 0 && h.Versions[last].Number == number {
			return nil
		}
		diff, err := walker.advanceToVersion(ctx, r, number)
		if err != nil {
			return err
		}
		c, _ := walker.current.commits.Get(commit{version: number})
		v := HistoryVersion{Number: number, Time: cmp.Or(time, c.time)}
		v.Put = diff.put
		for _, p := range diff.removed {
			if _, replaced := slices.BinarySearchFunc(diff.put, p, compareKeys); !replaced {
				v.Delete = append(v.Delete, p.Key)
			}
		}
		if !bytes.Equal(spec, walker.current.spec) {
			spec, v.Spec = walker.current.spec, walker.current.spec
		}
		h.Versions = append(h.Versions, v)
		return nil
	}
	for _, t := range tags {
		r := &t.value.root
		if newest.covers(t.value.Tagged) { // as a read of the tag would
			r = newest
		}
		if err := addVersion(r, t.value.Tagged, t.value.Time); err != nil {
			return nil, err
		}
		v := &h.Versions[len(h.Versions)-1]
		v.Tags = append(v.Tags, tagName(t.Key))
	}
	if err := addVersion(newest, newest.Version, 0); err != nil {
		return nil, err
	}
	h.commits = walker.current.listCommits()
	return h, nil
}

func compareKeys(a, b Part) int { return cmp.Compare(a.Key, b.Key) }

func (st *state) listCommits() (commits []commit) {
	st.commits.Ascend(func(c commit) bool { commits = append(commits, c); return true })
	return commits
}

// ListFiles returns the segments that h references, in the order of their first use.
func (h *History) ListFiles() (files []File) {
	seen := map[File]bool{}
	for _, v := range h.Versions {
		for _, p := range v.Put {
			for u := range p.usage() {
				if !seen[u.File] {
					seen[u.File], files = true, append(files, u.File)
				}
			}
		}
	}
	return files
}

// Walk passes visit each version, with a snapshot that is valid during the call.
func (h *History) Walk(visit func(v HistoryVersion, snap *Snapshot) error) error {
	st := newState()
	for _, v := range h.Versions {
		st.root = root{ID: h.ID, Kind: h.Kind, Version: v.Number}
		st.apply(manifest{spec: v.Spec, deleted: v.Delete, put: v.Put})
		if err := visit(v, st.snapshot(h.Name, v.Number)); err != nil {
			return err
		}
	}
	return nil
}

// MapParts replaces each part with those that replace returns, which must depend only
// on the part. Their keys must be used by no other part of the same version.
func (h *History) MapParts(replace func(Part) []Part) {
	newKeys := map[int64][]int64{} // by the key of the part that they replace
	for i := range h.Versions {
		v := &h.Versions[i]
		var deleted []int64
		var put []Part
		for _, key := range v.Delete {
			deleted = append(deleted, newKeys[key]...)
			delete(newKeys, key)
		}
		for _, p := range v.Put {
			deleted, newKeys[p.Key] = append(deleted, newKeys[p.Key]...), nil
			for _, replacement := range replace(p) {
				put, newKeys[p.Key] = append(put, replacement), append(newKeys[p.Key], replacement.Key)
			}
		}
		v.Delete, v.Put = deleted, put
	}
}

// historyWriter gives the versions of a History new roots, which share manifests with
// each other and with no existing root.
type historyWriter struct {
	tx *Tx
	// current is the state of the last version written. Its root seeds the next.
	current *state
}

// newHistoryWriter returns a writer whose roots have the identity of base, and the
// values of Seq that follow base's.
func (tx *Tx) newHistoryWriter(base root) *historyWriter {
	w := &historyWriter{tx, newState()}
	w.current.root = root{ID: base.ID, Kind: base.Kind, TagSet: base.TagSet, Seq: base.Seq}
	return w
}

// writeVersion returns the root of v, from which the versions since since can be read.
// commits defaults to a record of v alone.
func (w *historyWriter) writeVersion(ctx context.Context, v HistoryVersion, since int64, commits []commit) (root, error) {
	st := w.current
	st.Version, st.Since, st.Seq = v.Number, since, st.Seq+1
	m := manifest{spec: v.Spec, deleted: v.Delete, put: v.Put, commits: commits}
	if st.apply(m); commits == nil {
		m.commits = []commit{{version: v.Number, rows: st.rows, time: v.Time}}
	}
	if err := w.tx.record(ctx, &st.root, m); err != nil || st.Tail != nil {
		return st.root, err
	}
	_, err := w.tx.sync() // the next version may read the new manifest file
	return st.root, err
}
