package store

import (
	"cmp"
	"context"
	"slices"
)

// rootWalker loads the roots of one dataset in Seq order. Each step reads only the
// manifests absent from the previous root, so a walk costs what the commits wrote,
// however many roots and parts there are.
type rootWalker struct {
	store *Store
	// current is the state of the last root that was loaded, or nil, and version is the
	// version of it that was selected.
	current *state
	version int64
}

// stateDiff is the difference between two consecutive states of a walk.
type stateDiff struct {
	// removed has the previous value of each part that was deleted or replaced.
	put, removed             []Part
	addedFiles, removedFiles []File
}

// advance moves to the newest version of r. After an error the walker is unchanged.
func (w *rootWalker) advance(ctx context.Context, r *root) (stateDiff, error) {
	return w.advanceToVersion(ctx, r, r.Version)
}

// advanceToVersion moves to a version that r covers. Going back to an earlier root is
// allowed, but reads all of its manifests.
func (w *rootWalker) advanceToVersion(ctx context.Context, r *root, version int64) (diff stateDiff, err error) {
	previous, next := cmp.Or(w.current, newState()), w.current
	var keys []int64
	shared := countSharedManifests(&previous.root, r)
	if next == nil || previous.Seq != r.Seq {
		base := w.current
		if shared == 0 || r.Seq < previous.Seq { // the first manifest lists no deletions
			base = nil
			previous.parts.Ascend(func(p Part) bool { keys = append(keys, p.Key); return true })
		}
		next, err = w.store.applyManifests(ctx, base, r, func(m manifest) {
			keys = append(keys, m.deleted...)
			for _, p := range m.put {
				keys = append(keys, p.Key)
			}
		})
		if err != nil {
			return diff, err
		}
	}
	from, to := previous.snapshot("", w.version), next.snapshot("", version)
	if from.rows != previous.rows || to.rows != next.rows {
		// A prefix of a table hides rows, so the parts between the two ends differ too.
		for _, snap := range []*Snapshot{from, to} {
			first, _ := snap.Floor(min(from.rows, to.rows))
			for p := range snap.From(first.Key) {
				keys = append(keys, p.Key)
			}
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		before, existed := from.Part(key)
		after, exists := to.Part(key)
		if existed && exists && before.Equal(after) {
			continue
		}
		if existed {
			diff.removed = append(diff.removed, before)
		}
		if exists {
			diff.put = append(diff.put, after)
		}
	}
	diff.addedFiles = listExclusiveFiles(r.Manifests[shared:], diff.put, previous)
	diff.removedFiles = listExclusiveFiles(previous.Manifests[shared:], diff.removed, next)
	w.current, w.version = next, version
	return diff, nil
}

// listExclusiveFiles returns the files of manifests, and the files of parts that other
// does not reference.
func listExclusiveFiles(manifests []manifestFile, parts []Part, other *state) (files []File) {
	for _, m := range manifests {
		files = append(files, m.File)
	}
	seen := map[File]bool{}
	for _, p := range parts {
		for u := range p.usage() {
			if !seen[u.File] {
				if seen[u.File] = true; !other.segments.Has(u) {
					files = append(files, u.File)
				}
			}
		}
	}
	return files
}

// groupRoots returns the distinct roots of each dataset, in Seq order.
func groupRoots(roots []*root) map[ID][]*root {
	groups := map[ID][]*root{}
	for _, r := range roots {
		groups[r.ID] = append(groups[r.ID], r)
	}
	for id, group := range groups {
		slices.SortFunc(group, func(a, b *root) int { return cmp.Compare(a.Seq, b.Seq) })
		groups[id] = slices.CompactFunc(group, func(a, b *root) bool { return a.Seq == b.Seq })
	}
	return groups
}
