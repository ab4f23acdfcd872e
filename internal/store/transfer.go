package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/segment"
)

// importKey is written by every import, so that two cannot give one id to two datasets.
const importKey = "imported"

// Batches yields the batches of one segment.
type Batches iter.Seq2[*arrowipc.Batch, error]

// ReadBatches yields the verified batches of seg.
func ReadBatches(ctx context.Context, seg *segment.Segment) Batches {
	return func(yield func(*arrowipc.Batch, error) bool) {
		for i := range seg.NumBatches() {
			b, err := seg.Batch(i, nil)
			if err = cmp.Or(err, ctx.Err()); !yield(b, err) || err != nil {
				return
			}
		}
	}
}

// Each passes visit each batch, until either fails.
func (batches Batches) Each(visit func(*arrowipc.Batch) error) error {
	for b, err := range batches {
		if err == nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ImportLimits admit any schema that a server could have stored.
var ImportLimits = arrowipc.Limits{MaxDepth: 1000, MaxFields: 1 << 22}

// SegmentStream returns the next segment of an import. The segments come in the order of
// [History.ListFiles], and each must be read to its end.
type SegmentStream func() (*arrowipc.Schema, Batches, error)

// ExportHistories passes visit the history of each named dataset, all as of one instant.
// Their files stay until it returns.
func (s *Store) ExportHistories(ctx context.Context, names []string, visit func(*History) error) error {
	leave := s.finders.enter()
	v, err := s.readCatalog(ctx)
	roots, tags := map[string]*root{}, map[ID][]entry[tag]{}
	for _, name := range names {
		i, found := slices.BinarySearchFunc(v.roots, namePrefix+name, func(r entry[root], key string) int { return strings.Compare(r.Key, key) })
		if err = cmp.Or(err, allow(ctx, name, false), s.refusePublished(name, false)); err == nil && !found {
			err = Missing(name)
		} else if err == nil {
			roots[name], tags[v.roots[i].value.getTagSet()] = v.roots[i].value, nil
			defer s.hold(roots[name])()
		}
	}
	for _, t := range v.tags {
		tagSet := parseTagSet(t.Key)
		if earlier, selected := tags[tagSet]; selected {
			tags[tagSet] = append(earlier, t)
			defer s.hold(&t.value.root)()
		}
	}
	leave()
	if err != nil {
		return err
	}
	for _, name := range names {
		h, err := s.readHistory(ctx, name, roots[name], tags[roots[name].getTagSet()])
		if err == nil {
			err = visit(h)
		}
		if err != nil {
			return fmt.Errorf("dataset %q: %w", name, err)
		}
	}
	return nil
}

// Import describes a commit of imported datasets.
type Import struct {
	// Names are the datasets to create, and Drop those to remove in the same commit.
	Names, Drop []string
	// Overwrite replaces existing datasets, and Force also those that have tags.
	Overwrite, Force bool
}

// CheckImport tells early whether CommitImport would refuse the names of imp.
func (s *Store) CheckImport(ctx context.Context, imp Import) error {
	all := slices.Concat(imp.Names, imp.Drop)
	if len(distinct(all)) != len(all) {
		return fault.Invalid.Errorf("names and drop list a dataset twice")
	}
	for _, name := range all {
		st, err := s.prepareImport(ctx, imp, name, "")
		if st.unpin(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) prepareImport(ctx context.Context, imp Import, name string, kind Kind) (*step, error) {
	st, err := s.prepare(ctx, Update{Name: name, Kind: kind, Mode: CreateMode(imp.Overwrite)})
	// An import needs only the old root, so it also replaces a dataset whose manifests are lost.
	if st.old != nil && errors.Is(err, fault.Unavailable) {
		err = st.admit(st.old)
	}
	if err == nil && st.old != nil {
		err = s.checkUntagged(ctx, name, st.old, imp.Force)
	}
	return st, err
}

// CommitImport commits a history for each of imp.Names, with its tags, or commits nothing.
// The histories may reference only files of tx.
func (tx *Tx) CommitImport(ctx context.Context, imp Import, histories []*History) (results []Result, err error) {
	sizes, err := tx.sync()
	if err != nil {
		return nil, err
	}
	for _, h := range histories {
		if i := slices.IndexFunc(h.ListFiles(), func(f File) bool { return sizes[f] == 0 }); i >= 0 {
			return nil, fault.Invalid.Errorf("dataset %q references the file %s, which is not part of the import", h.Name, h.ListFiles()[i])
		}
	}
	// The slow copies come before the lock.
	if _, err := tx.replicateFiles(ctx); err != nil {
		return nil, err
	}
	keys := []string{importKey}
	for _, name := range slices.Concat(imp.Names, imp.Drop) {
		keys = append(keys, namePrefix+name)
	}
	err = tx.store.change(ctx, keys, func() (err error) {
		results, err = tx.attemptImport(ctx, imp, histories)
		return err
	})
	return results, err
}

// replicateFiles makes all of tx's files durable on their owners, and returns the changes
// on which a swap that references them must be conditional.
func (tx *Tx) replicateFiles(ctx context.Context) (guards []catalog.Change, err error) {
	sizes, err := tx.sync()
	if tx.shared = true; err != nil || tx.store.peers == nil {
		return nil, err
	}
	return tx.store.peers.Replicate(ctx, slices.Collect(maps.Keys(sizes)))
}

func (tx *Tx) attemptImport(ctx context.Context, imp Import, histories []*History) (results []Result, err error) {
	s := tx.store
	previous, err := s.catalog.Get(ctx, importKey)
	if err != nil {
		return nil, err
	}
	changes := []catalog.Change{previous.Put(strconv.AppendQuote(nil, tx.id.String()))}
	var tags []catalog.Change
	var stages []string
	v, err := s.readCatalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, h := range histories {
		st, err := s.prepareImport(ctx, imp, h.Name, h.Kind)
		defer st.unpin()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(results, func(r Result) bool { return r.ID == h.ID }) {
			return nil, fault.Invalid.Errorf("dataset %q has the id of another dataset of the import", h.Name)
		}
		ownTags, err := tx.planImport(ctx, st, h, s.chooseIdentity(ctx, v, h))
		if err != nil {
			return nil, err
		}
		changes, tags, results = append(changes, st.changes...), append(tags, ownTags...), append(results, st.result)
		if h.Stage != "" {
			stages = append(stages, h.Stage)
		}
	}
	for _, name := range imp.Drop {
		st, err := s.prepareImport(ctx, imp, name, "")
		defer st.unpin()
		if err != nil {
			return nil, err
		} else if st.old != nil {
			changes = append(changes, st.record.Delete(), s.dropped(name, st.old))
		}
	}
	if len(stages) > 0 {
		consume, err := s.consume(ctx, stages)
		if err != nil {
			return nil, err
		}
		changes = append(changes, consume)
	}
	return results, tx.swapImport(ctx, changes, tags)
}

// swapImport applies changes atomically, together with tags or after them.
func (tx *Tx) swapImport(ctx context.Context, changes, tags []catalog.Change) error {
	s := tx.store
	guards, err := tx.replicateFiles(ctx)
	if err != nil {
		return err
	} else if s.peers == nil {
		return s.catalog.Swap(ctx, append(changes, tags...)...)
	}
	if count := len(changes) + len(guards) + 1; count > catalog.MaxChanges {
		return fault.Invalid.Errorf("this import needs %d changes in etcd, and the limit is %d; import fewer datasets at once", count, catalog.MaxChanges)
	}
	// No dataset has these tag sets yet, so the tags are invisible until the last swap.
	if err := s.swapInOrder(ctx, tags); err != nil {
		return err
	}
	end, err := tx.endLease(ctx)
	if err != nil {
		return err
	}
	return s.catalog.Swap(ctx, append(slices.Concat(changes, guards), end)...)
}

// planImport writes h's manifests, sets st's changes and result, and returns the changes
// that create h's tags.
func (tx *Tx) planImport(ctx context.Context, st *step, h *History, as importIdentity) (tags []catalog.Change, err error) {
	s, tagSet := tx.store, NewID()
	w := tx.newHistoryWriter(root{ID: as.id, Kind: h.Kind, TagSet: tagSet, Seq: as.seq})
	var r root
	for i, v := range h.Versions {
		since, commits := v.Number, []commit(nil)
		if i == len(h.Versions)-1 {
			since, commits = h.since, h.commits
		}
		if r, err = w.writeVersion(ctx, v, since, commits); err != nil {
			return nil, err
		}
		for _, name := range v.Tags {
			tags = append(tags, catalog.Record{Key: tagKey(tagSet, name)}.Put(encode(tag{root: r, Tagged: v.Number, Time: v.Time, Tx: tx.id})))
		}
	}
	if as.version != r.Version {
		commits := append(as.laterCommits, commit{version: as.version, rows: w.current.rows, time: time.Now().UnixMilli()})
		if r, err = w.writeVersion(ctx, HistoryVersion{Number: as.version}, as.version, commits); err != nil {
			return nil, err
		}
	}
	st.result, st.changes = Result{ID: r.ID, Version: r.Version}, []catalog.Change{st.record.Put(encode(r))}
	switch {
	case st.old == nil:
	case st.old.ID == r.ID:
		st.changes = append(st.changes, past{Root: *st.old, Expires: time.Now().Add(max(s.opts.Retention, s.grace))}.put())
	default:
		st.changes = append(st.changes, s.dropped(st.Name, st.old))
	}
	return tags, nil
}
