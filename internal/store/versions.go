package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Version is a version that can be read.
type Version struct {
	Number int64
	// Time is that of its commit. It is zero for one that format 1's release made, or
	// that is untagged and more than tokenWindow commits old.
	Time time.Time
	Tags []string
}

// Versions lists up to limit of a dataset's readable versions that follow after, in order.
func (s *Store) Versions(ctx context.Context, newest *Snapshot, after int64, limit int) ([]Version, error) {
	if err := s.refusePublished(newest.Name, false); err != nil { // each count of its rows is one
		return nil, err
	}
	tags, err := s.tags(ctx, &newest.state.root)
	if err != nil {
		return nil, err
	}
	pasts, err := s.pastOf(ctx, newest.ID)
	if err != nil {
		return nil, err
	}
	found := map[int64]*Version{}
	add := func(number, millis int64) *Version {
		if found[number] == nil {
			c, _ := newest.state.commits.Get(commit{version: number})
			if found[number] = (&Version{Number: number}); cmp.Or(millis, c.time) != 0 {
				found[number].Time = time.UnixMilli(cmp.Or(millis, c.time)).UTC()
			}
		}
		return found[number]
	}
	for _, t := range tags {
		if t.value.Tagged > after {
			v := add(t.value.Tagged, t.value.Time)
			v.Tags = append(v.Tags, tagName(t.Key))
		}
	}
	roots := []*root{&newest.state.root}
	for _, p := range pasts {
		if !p.value.Purged && !p.value.NameOnly {
			roots = append(roots, &p.value.Root)
		}
	}
	slices.SortFunc(roots, func(a, b *root) int { return cmp.Compare(a.Since, b.Since) })
	next, remaining := after+1, limit
	for _, r := range roots {
		for next = max(next, r.Since); next <= min(r.Version, newest.Version) && remaining > 0; next, remaining = next+1, remaining-1 {
			add(next, 0)
		}
	}
	var versions []Version
	for _, number := range slices.Sorted(maps.Keys(found))[:min(limit, len(found))] {
		versions = append(versions, *found[number])
	}
	return versions, nil
}

func (s *Store) pastOf(ctx context.Context, id ID) ([]entry[past], error) {
	return s.listEntries[past](ctx, pastPrefix+id.String())
}

// Restore commits what an earlier version holds as u, copying no data.
func (s *Store) Restore(ctx context.Context, u Update, from *Snapshot) (Result, error) {
	u.Mode, u.Volatile, u.Reads = Overwrite, from.Volatile, []Read{{from, func(*Snapshot) (bool, error) { return true, nil }}}
	u.Edit = func(*Snapshot) (Edit, error) {
		return Edit{Spec: from.Spec, Put: slices.Collect(from.Parts()), Written: from.Rows()}, nil
	}
	return s.Apply(ctx, u)
}
