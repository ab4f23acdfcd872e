// Package check verifies a data directory that no server is using.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/store/table"
)

// Dataset is the outcome for one dataset.
type Dataset struct {
	// Name is in parentheses for data that has no name of a user's.
	Name   string     `json:"name"`
	Kind   store.Kind `json:"kind,omitempty"`
	Files  int        `json:"files"`
	Bytes  int64      `json:"bytes"`
	Damage []string   `json:"damage,omitempty"`
}

func (d *Dataset) add(v *store.Verdict) {
	d.Files, d.Bytes = d.Files+v.Files, d.Bytes+v.Bytes
	for _, err := range v.Damage {
		d.note(err)
	}
}

func (d *Dataset) note(err error) {
	if err != nil && !slices.Contains(d.Damage, err.Error()) {
		d.Damage = append(d.Damage, err.Error())
	}
}

// Dir reads every checksummed byte of dir, which is open for reading only, and
// tells progress how many so far. What a crash leaves behind is not damage. It
// fails only if the datasets cannot be listed.
func Dir(ctx context.Context, dir *pmem.Dir, progress func(bytes int64)) ([]*Dataset, error) {
	switch cluster, err := store.ClusterOf(dir); {
	case errors.Is(err, fault.NotFound):
		return nil, fault.NotFound.Errorf("%s is missing: this is not a data directory, or is a backup that did not finish", dir.Path(store.FormatFile))
	case err != nil:
		return nil, err
	case cluster != "":
		return node(ctx, dir, progress)
	}
	return catalogued(ctx, dir, progress)
}

// catalogued checks a directory that has its own catalog.
func catalogued(ctx context.Context, dir *pmem.Dir, progress func(int64)) (_ []*Dataset, err error) {
	st, err := store.Open(dir, store.Options{ManualSweep: true})
	if err != nil {
		return nil, err
	}
	c := checker{store: st, sets: map[store.ID]*Dataset{}}
	defer func() { err = errors.Join(err, st.Close()) }()
	verdicts, err := st.Verify(ctx, progress)
	if err != nil {
		return nil, err
	}

	var datasets []*Dataset
	begin := func(name string, v *store.Verdict) *Dataset {
		d := &Dataset{Name: name, Kind: v.Kind}
		d.add(v)
		datasets = append(datasets, d)
		return d
	}
	for _, v := range verdicts {
		if v.Name != "" && !v.Hidden {
			if d := begin(v.Name, v); len(v.Damage) == 0 {
				d.note(c.open(ctx, v.Ref, d))
			}
		}
	}
	for _, v := range verdicts {
		switch contents, isShard := sketch.ShardContents(v.Name); {
		case v.Hidden && isShard && c.sets[contents] != nil:
			c.sets[contents].add(v)
		case v.Hidden && v.Files+len(v.Damage) > 0:
			begin("("+v.Name+")", v)
		case v.Name == "" && v.Files+len(v.Damage) > 0:
			begin(fmt.Sprintf("(dropped %s)", v.ID), v)
		}
	}
	return datasets, ctx.Err()
}

type checker struct {
	store *store.Store
	sets  map[store.ID]*Dataset // by contents
}

// open does what the first request for a dataset would. For a sketch set, that
// replays its logs.
func (c *checker) open(ctx context.Context, ref store.Ref, d *Dataset) error {
	snap, err := c.store.Open(ctx, ref)
	if err != nil {
		return err
	}
	defer snap.Release()
	switch snap.Kind {
	case store.Table:
		_, err = table.Schema(snap)
	case store.Array:
		_, err = array.SpecOf(snap)
	case store.Sketches:
		err = c.openShards(ctx, snap, d)
	}
	return err
}

func (c *checker) openShards(ctx context.Context, set *store.Snapshot, d *Dataset) error {
	spec, err := sketch.SpecOf(set)
	if err != nil {
		return err
	}
	c.sets[spec.Contents] = d
	// Shards of its own, so that memory holds one set's logs at a time.
	shards := sketch.Open(c.store, c.store, sketch.Options{})
	for _, slot := range spec.UsedSlots() {
		shard, err := shards.Get(ctx, sketch.Ref{Name: set.Name, Set: set.ID, Contents: spec.Contents, Slot: slot})
		d.note(err)
		if err == nil {
			shard.Release()
		}
	}
	return shards.Close()
}
