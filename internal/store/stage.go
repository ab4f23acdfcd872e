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

// A stage is a hidden dataset with an expiry: written and durable, but seen by
// nobody until a later commit takes its parts.
const stagePrefix = "stage/"

// maxSharedStages keeps the consumed record within etcd's default size of a request.
const maxSharedStages = 50_000

// consumed is the record of the stages that a commit has taken.
type consumed struct {
	Stages []string `json:"stages"`
}

// Stage commits edit as a new stage for the named dataset, and returns its id.
func (tx *Tx) Stage(ctx context.Context, name string, kind Kind, edit Edit) (string, error) {
	if err := allow(ctx, name, true); err != nil {
		return "", err
	}
	id := NewID().String()
	_, err := tx.Commit(ctx, Update{
		Name: stagePrefix + id, Hidden: true, Kind: kind, Mode: Create,
		Edit:    func(*Snapshot) (Edit, error) { return edit, nil },
		expires: time.Now().Add(tx.store.opts.StageExpiry), stagedFor: name,
	})
	return id, err
}

// CommitStages commits u with the edit that merge makes of the stages.
func (s *Store) CommitStages(ctx context.Context, u Update, ids []string, merge func(tx *Tx, base *Snapshot, stages []*Snapshot) (Edit, error)) (Result, error) {
	tx, err := s.Begin(ctx)
	if err != nil {
		return Result{}, err
	}
	defer tx.Close()
	return tx.Commit(ctx, tx.WithStages(ctx, u, ids, func(base *Snapshot, stages []*Snapshot) (Edit, error) { return merge(tx, base, stages) }))
}

// WithStages returns u as an update that consumes stages, with the edit that merge
// makes of them. A stage that is listed twice counts once. Unless u has a token of its
// own, the list of stages is its token, so that a retry gets the same result.
func (tx *Tx) WithStages(ctx context.Context, u Update, ids []string, merge func(base *Snapshot, stages []*Snapshot) (Edit, error)) Update {
	if u.Stages = distinct(ids); u.Token == "" && len(ids) > 0 {
		u.Token = stagePrefix + strings.Join(slices.Sorted(slices.Values(u.Stages)), ",")
	}
	// Stages are opened by the edit, because a retry that is answered from its
	// token must not need them.
	var stages []*Snapshot
	u.Edit = func(base *Snapshot) (Edit, error) {
		for _, id := range u.Stages[len(stages):] {
			stage, err := tx.store.Open(ctx, StageRef(id, u.Kind))
			if errors.Is(err, fault.NotFound) {
				err = fmt.Errorf("dataset %q: %w", u.Name, tx.store.unknownStage(id))
			}
			if err != nil {
				return Edit{}, err
			}
			stages, tx.pinned = append(stages, stage), append(tx.pinned, stage)
			if err := allowUnnamed(ctx, stage.state.For, true); err != nil {
				return Edit{}, err
			}
		}
		return merge(base, stages)
	}
	return u
}

// StageRef selects the stage with an id.
func StageRef(id string, kind Kind) Ref { return Ref{Name: stagePrefix + id, Hidden: true, Kind: kind} }

// EachStage visits the stages of a kind as of one instant, without pinning their files.
// Each snapshot has the name that its stage was written under.
func (s *Store) EachStage(ctx context.Context, kind Kind, visit func(id string, snap *Snapshot) error) error {
	stages, err := s.listEntries[root](ctx, hiddenPrefix+stagePrefix)
	for i := 0; i < len(stages) && err == nil; i++ {
		var st *state
		if r := stages[i].value; r.Kind == kind {
			if st, err = s.load(ctx, r); err == nil {
				err = visit(strings.TrimPrefix(stages[i].Key, hiddenPrefix+stagePrefix), st.snapshot(r.For, r.Version))
			}
		}
	}
	return err
}

func (s *Store) unknownStage(id string) error {
	return fault.NotFound.Errorf("stage %.64q is unknown: it was committed or aborted, or is older than %v", id, s.opts.StageExpiry)
}

// consume returns the change that takes stages out of use. One swap cannot delete
// thousands of records, so it lists them in a single one, which every commit of
// stages replaces. They stay listed until their own records are gone.
func (s *Store) consume(ctx context.Context, ids []string) (catalog.Change, error) {
	record, err := s.catalog.Get(ctx, consumedKey)
	if err != nil {
		return catalog.Change{}, err
	}
	earlier, err := decode[consumed](record)
	if err != nil {
		return catalog.Change{}, err
	}
	records, err := s.catalog.List(ctx, hiddenPrefix+stagePrefix)
	if err != nil {
		return catalog.Change{}, err
	}
	usable := make(map[string]bool, len(records))
	for _, r := range records {
		usable[strings.TrimPrefix(r.Key, hiddenPrefix+stagePrefix)] = true
	}
	var next consumed
	for _, id := range cmp.Or(earlier, new(consumed)).Stages {
		if usable[id] {
			usable[id], next.Stages = false, append(next.Stages, id)
		}
	}
	for _, id := range ids {
		if !usable[id] {
			return catalog.Change{}, s.unknownStage(id)
		}
		usable[id], next.Stages = false, append(next.Stages, id)
	}
	if s.peers != nil && len(next.Stages) > maxSharedStages {
		return catalog.Change{}, fault.Invalid.Errorf("a cluster commits at most %d stages at once, and this would make %d", maxSharedStages, len(next.Stages))
	}
	return record.Put(encode(next)), nil
}

// DropStages discards stages. Those that are gone already are no error.
func (s *Store) DropStages(ctx context.Context, ids []string) error {
	defer s.wake()
	var changes []catalog.Change
	for _, id := range distinct(ids) {
		record, r, err := s.get(ctx, stagePrefix+id, true)
		if err != nil {
			return err
		}
		if r == nil {
			continue
		}
		if err := allowUnnamed(ctx, r.For, true); err != nil {
			return err
		}
		changes = append(changes, s.dropStage(record, r)...)
	}
	err := s.swapInOrder(ctx, changes)
	if errors.Is(err, catalog.ErrConflict) {
		return s.DropStages(ctx, ids) // someone else dropped one, so this ends
	}
	return err
}

func (s *Store) dropStage(record catalog.Record, r *root) []catalog.Change {
	return []catalog.Change{past{Root: *r, Expires: time.Now().Add(s.grace)}.put(), record.Delete()}
}

func distinct(ids []string) []string {
	seen := make(map[string]bool, len(ids))
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
}
