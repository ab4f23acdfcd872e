package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// importIdentity is the id and the newest version that an imported dataset gets.
type importIdentity struct {
	id ID
	// seq is greater than that of every root that has had the id.
	seq     int64
	version int64
	// laterCommits are those between the history's newest version and version.
	laterCommits []commit
}

// chooseIdentity keeps h's id and version numbers, except where one of them would then
// name two contents: h gets a new id if the catalog has its id under another name or with
// other commits, and its newest contents get a new version if the catalog has later ones.
func (s *Store) chooseIdentity(ctx context.Context, v view, h *History) importIdentity {
	// The clock separates seq from the roots of a dataset that was dropped and has expired,
	// whose states another node may still cache.
	fresh := importIdentity{id: NewID(), seq: time.Now().UnixMicro(), version: h.Versions[len(h.Versions)-1].Number}
	same := fresh
	same.id = h.ID
	var live, dropped *root
	var droppedName string
	isKnown := false
	for _, r := range v.roots {
		if r.value.ID != h.ID {
			continue
		}
		if same.seq = max(same.seq, r.value.Seq); r.Key == namePrefix+h.Name {
			live = r.value
		} else if !strings.HasPrefix(r.Key, tagPrefix) {
			return fresh
		}
	}
	for _, p := range v.past {
		if p.value.Root.ID == h.ID {
			if isKnown, same.seq = true, max(same.seq, p.value.Root.Seq); p.value.Dropped {
				dropped, droppedName = &p.value.Root, p.value.Name
			}
		}
	}
	last := cmp.Or(live, dropped)
	// The id gives access to the retained versions of its dropped dataset.
	if live == nil && isKnown && (dropped == nil || allow(ctx, droppedName, true) != nil) || last != nil && last.Kind != h.Kind {
		return fresh
	} else if last == nil {
		return same
	}
	// A corrupt dataset, which is what a restore is for, has no commits to compare.
	known, err := s.applyManifests(ctx, nil, last, func(manifest) {})
	if err != nil {
		known = newState()
	}
	if slices.ContainsFunc(h.commits, known.conflictsWith) {
		return fresh
	}
	if last.Version > same.version {
		// Their tokens are left out: a retry of a write that the import undid must commit again.
		known.commits.AscendGreaterOrEqual(commit{version: same.version + 1}, func(c commit) bool {
			same.laterCommits = append(same.laterCommits, commit{version: c.version, rows: c.rows, time: c.time})
			return true
		})
		same.version = last.Version + 1
	}
	return same
}

// conflictsWith reports whether st records another commit under c's version.
func (st *state) conflictsWith(c commit) bool {
	own, found := st.commits.Get(c)
	return found && (own.rows != c.rows || own.time != c.time && min(own.time, c.time) != 0 ||
		own.token != c.token && own.token != [16]byte{} && c.token != [16]byte{})
}
