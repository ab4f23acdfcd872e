package sketch

import (
	"bytes"
	"context"
	"errors"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/store"
)

// Relocate returns the spec of an empty copy of the set, in a cluster with that many slots.
func (s Spec) Relocate(slots int) (Spec, error) {
	placed, err := NewSpec(s.LgK, s.KeyColumns, s.Bounds, slots)
	// A SeedWriter needs each partition's keys in order, and a scan orders only those of one slot.
	if s.Graph == nil || len(s.UsedSlots()) == 1 {
		s.Partitions, s.Layout = placed.Partitions, placed.Layout
	}
	s.Contents, s.Slots = placed.Contents, slots
	return s, err
}

// SeedWriter writes the runs that [Seed] does, from a stream of rows.
type SeedWriter struct {
	tx   *store.Tx
	spec *Spec
	// These have an element for each partition.
	builders []*builder
	lastKeys []Key

	sketch hllcore.Sketch
	state  []byte
}

// NewSeedWriter returns a writer of the first contents of a new set.
func NewSeedWriter(tx *store.Tx, spec *Spec) *SeedWriter {
	return &SeedWriter{tx: tx, spec: spec, builders: make([]*builder, spec.Partitions), lastKeys: make([]Key, spec.Partitions)}
}

// Add adds a sketch, in stored form and not empty. The keys of each partition must ascend.
func (w *SeedWriter) Add(key Key, stored []byte, distanceSum float64) error {
	partition := w.spec.Partition(key)
	if w.builders[partition] == nil {
		w.builders[partition] = new(worker).newBuilder(w.spec, w.tx, w.spec.Slot(partition))
	} else if key.compare(w.lastKeys[partition]) <= 0 {
		return fault.Invalid.Errorf("the keys of partition %d do not ascend", partition)
	}
	w.lastKeys[partition] = Key{Int: key.Int, Encoded: bytes.Clone(key.Encoded)}
	w.sketch.Reset(w.spec.LgK)
	if err := mergeStored(&w.sketch, stored); err != nil {
		return err
	}
	out, estimate := w.builders[partition], w.sketch.Estimate()
	out.Keys, out.Greatest = out.Keys+1, max(out.Greatest, estimate)
	out.rows.distanceSums = append(out.rows.distanceSums, distanceSum)
	w.state = append(append(w.state[:0], stateWhole), stored...)
	return out.add(key, estimate, w.state)
}

// Finish returns the parts of the set's dataset.
func (w *SeedWriter) Finish() (parts []store.Part, err error) {
	for partition, out := range w.builders {
		if out == nil {
			continue
		}
		part, err := out.finish(int64(partition))
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// openSet opens the dataset that ref's shard belongs to. The caller checks its Contents.
func (all *Shards) openSet(ctx context.Context, ref Ref) (*store.Snapshot, error) {
	if ref.Stage == "" {
		return all.sets.Open(ctx, store.Ref{Name: ref.Name, ID: ref.Set, Kind: store.Sketches})
	}
	set, err := all.sets.Open(ctx, store.StageRef(ref.Stage, store.Sketches))
	if errors.Is(err, fault.NotFound) { // the import may have committed since ref was made
		return all.sets.Open(ctx, store.Ref{Name: ref.Name, Kind: store.Sketches})
	}
	return set, err
}
