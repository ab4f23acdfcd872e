package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
)

const maxTags = 10_000

// tag is the record of a tag: a root that has the tagged version, perhaps as a prefix.
//
// Every change of a dataset's tags also rewrites the dataset's own record, so a swap
// that holds that record has seen all of its tags.
type tag struct {
	root
	Tagged int64 `json:"tagged"`
	// Time is that of the version's commit, in Unix milliseconds, if it is known.
	Time int64 `json:"time,omitempty"`
	// Tx, if set, wrote the tag before committing its tag set, and protects it while open.
	Tx ID `json:"tx,omitzero"`
}

func tagKey(tagSet ID, name string) string { return tagPrefix + tagSet.String() + "/" + name }

func tagName(key string) string { return key[len(tagKey(ID{}, "")):] }

// parseTagSet returns the tag set in a tag's key.
func parseTagSet(key string) (tagSet ID) {
	text, _, _ := strings.Cut(strings.TrimPrefix(key, tagPrefix), "/")
	_ = tagSet.UnmarshalText([]byte(text)) // a malformed key belongs to no dataset
	return tagSet
}

// tags lists the tags of the dataset whose current root is r.
func (s *Store) tags(ctx context.Context, r *root) ([]entry[tag], error) {
	return s.listEntries[tag](ctx, tagKey(r.getTagSet(), ""))
}

func (s *Store) getTag(ctx context.Context, r *root, name string) (t entry[tag], err error) {
	if t.Record, err = s.catalog.Get(ctx, tagKey(r.getTagSet(), name)); err == nil {
		t.value, err = decode[tag](t.Record)
	}
	return t, err
}

func (s *Store) findTag(ctx context.Context, ref Ref, r *root) (*tag, error) {
	t, err := s.getTag(ctx, r, ref.Tag)
	if err == nil && t.value == nil {
		err = missingTag(ref.Name, ref.Tag)
	}
	return t.value, err
}

func missingTag(dataset, name string) error {
	return fault.NotFound.Errorf("dataset %q has no tag %.300q", dataset, name)
}

func (s *Store) checkUntagged(ctx context.Context, name string, r *root, force bool) error {
	if force {
		return nil
	}
	tags, err := s.tags(ctx, r)
	if err == nil && len(tags) > 0 {
		err = fault.Invalid.Errorf("dataset %q has tags, such as %q, whose versions would go with it; untag them, or give force", name, tagName(tags[0].Key))
	}
	return err
}

func checkTagName(name string) error {
	if err := checkName("tag", name); err != nil {
		return err
	}
	if strings.Trim(name, "0123456789") == "" {
		return fault.Invalid.Errorf("the tag %q could be taken for a version; give it a character that is not a digit", name)
	}
	return nil
}

// Tag keeps the version that ref selects until it is untagged. Only overwrite moves a
// tag from another version.
func (s *Store) Tag(ctx context.Context, ref Ref, name string, overwrite bool) error {
	if err := checkTagName(name); err != nil {
		return err
	}
	return s.changeTag(ctx, ref.Name, name, func(current *root, old entry[tag]) ([]catalog.Change, error) {
		snap, err := s.Open(ctx, ref)
		if err != nil {
			return nil, err
		}
		defer snap.Release()
		switch version := snap.Version; {
		case snap.ID != current.ID:
			return nil, Missing(ref.Name)
		case snap.Volatile:
			return nil, fault.Invalid.Errorf("version %d of dataset %q is volatile, and no tag could keep it through a restart", version, ref.Name)
		case old.value != nil && old.value.Tagged != version && !overwrite:
			return nil, fault.Exists.Errorf("dataset %q has the tag %q already, on version %d; choose another, or overwrite it", ref.Name, name, old.value.Tagged)
		}
		return s.putTag(ctx, snap, current, old)
	})
}

func (s *Store) putTag(ctx context.Context, snap *Snapshot, current *root, old entry[tag]) ([]catalog.Change, error) {
	// Only counting is needed, so the records are not decoded.
	records, err := s.catalog.List(ctx, tagKey(current.getTagSet(), ""))
	if err != nil {
		return nil, err
	}
	if old.value == nil && len(records) >= maxTags {
		return nil, fault.Invalid.Errorf("dataset %q has %d tags, which is the limit", snap.Name, maxTags)
	}
	r := snap.state.root
	c, _ := snap.state.commits.Get(commit{version: snap.Version})
	changes := []catalog.Change{old.Put(encode(tag{root: r, Tagged: snap.Version, Time: c.time}))}
	// The swap also holds whichever record keeps the files until then.
	if r.Seq == current.Seq {
		return changes, nil
	}
	tags, err := s.tags(ctx, current)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(tags, func(t entry[tag]) bool { return t.value.Seq == r.Seq }) {
		record, err := s.catalog.Get(ctx, pastKey(r.ID, r.Version, r.Seq))
		if err == nil && record.Revision == 0 {
			err = catalog.ErrConflict
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, record.Check())
	}
	return changes, nil
}

// Untag removes a tag. Its version then lasts as any other that was replaced.
func (s *Store) Untag(ctx context.Context, dataset, name string) error {
	return s.changeTag(ctx, dataset, name, func(_ *root, old entry[tag]) ([]catalog.Change, error) {
		if old.value == nil {
			return nil, missingTag(dataset, name)
		}
		return []catalog.Change{old.Delete()}, nil
	})
}

// changeTag swaps in the changes that replace a tag's record.
func (s *Store) changeTag(ctx context.Context, dataset, name string, replace func(current *root, old entry[tag]) ([]catalog.Change, error)) error {
	defer s.wake()
	return s.change(ctx, []string{namePrefix + dataset}, func() error {
		record, current, err := s.get(ctx, dataset, false)
		if err != nil {
			return err
		} else if current == nil {
			return Missing(dataset)
		}
		old, err := s.getTag(ctx, current, name)
		if err != nil {
			return err
		}
		changes, err := replace(current, old)
		if err != nil {
			return err
		}
		if old.value != nil && old.value.Seq != current.Seq {
			keep, err := s.keepAWhile(ctx, old.value.root)
			if err != nil {
				return err
			}
			changes = append(changes, keep)
		}
		return s.catalog.Swap(ctx, append(changes, record.Put(record.Value))...)
	})
}

// keepAWhile files a root that loses its tag as a past record, for its readers and tickets.
func (s *Store) keepAWhile(ctx context.Context, r root) (catalog.Change, error) {
	record, err := s.catalog.Get(ctx, pastKey(r.ID, r.Version, r.Seq))
	if err != nil {
		return catalog.Change{}, err
	}
	p, err := decode[past](record)
	if p == nil {
		p = &past{Root: r}
	}
	if until := time.Now().Add(max(s.opts.Retention, s.grace)); until.After(p.Expires) && !p.Purged && !p.Dropped {
		p.Expires = until
	}
	return record.Put(encode(*p)), err
}

// removeOrphanTags removes the tags whose tag set belongs to no dataset, and reports
// whether there were any. They can be too many for the swap that drops or replaces it.
func (s *Store) removeOrphanTags(ctx context.Context, v view) (removed bool, err error) {
	var changes []catalog.Change
	retained, committed := map[pin]bool{}, v.indexCommittedSeqs()
	owners, open := v.indexTagSets(), map[ID]bool{}
	for _, l := range v.leases {
		open[l.value.Tx] = true
	}
	for _, t := range v.tags {
		if owners[parseTagSet(t.Key)] != "" || open[t.value.Tx] {
			continue
		}
		// The tags of an import that failed have had no readers.
		if key := (pin{t.value.ID, t.value.Seq}); !retained[key] && key.seq <= committed[key.id] {
			keep, err := s.keepAWhile(ctx, t.value.root)
			if err != nil {
				return false, err
			}
			retained[key], changes = true, append(changes, keep)
		}
		changes = append(changes, t.Delete())
	}
	return len(changes) > 0, s.swapInOrder(ctx, changes)
}

// indexCommittedSeqs returns the greatest Seq of each dataset, dropped or not.
func (v view) indexCommittedSeqs() map[ID]int64 {
	seqs := map[ID]int64{}
	for _, r := range v.roots {
		if !strings.HasPrefix(r.Key, tagPrefix) {
			seqs[r.value.ID] = r.value.Seq
		}
	}
	for _, p := range v.past {
		seqs[p.value.Root.ID] = max(seqs[p.value.Root.ID], p.value.Root.Seq)
	}
	return seqs
}

// indexTagSets maps the tag set of each user's dataset to the dataset's name.
func (v view) indexTagSets() map[ID]string {
	names := map[ID]string{}
	for _, r := range v.roots {
		if name, named := strings.CutPrefix(r.Key, namePrefix); named {
			names[r.value.getTagSet()] = name
		}
	}
	return names
}
