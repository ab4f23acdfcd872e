package sketch

import (
	"encoding/json"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
)

const (
	// The formats of a set with int64 keys, and of one with key columns.
	intFormat, columnsFormat = 1, 2
	// MaxPartitions bounds a set's partitions, each of which has its own files.
	MaxPartitions       = 1024
	minHashedPartitions = 16
)

// Spec describes a sketch set. Only ItemType changes, once, if it is empty.
type Spec struct {
	Format int `json:"format"`
	// Contents names the set's shards. An overwrite keeps the dataset's ID and
	// takes new contents.
	Contents store.ID `json:"contents"`
	LgK      int      `json:"lg_k"`
	ItemType ItemType `json:"item_type,omitzero"`
	// KeyColumns is nil if keys are int64.
	KeyColumns []protocol.KeyColumn `json:"key_columns,omitempty"`
	Bounds     []int64              `json:"bounds,omitempty"`
	Partitions int                  `json:"partitions"`
	Slots      int                  `json:"slots"`
	// Graph is what HyperANF found, if it made the set.
	Graph json.RawMessage `json:"graph,omitempty"`

	// Columns are KeyColumns, or the one int64 column "key".
	Columns Columns           `json:"-"`
	Layout  layout.Partitions `json:"-"`
	series  series
}

// series is the part of a key that picks its partition: all but the dates and
// timestamps at its ends. So a page's days are together, and a roll-up over them
// has nothing to send or join.
type series struct {
	first, stop   int // columns
	before, after int // bytes
}

func seriesOf(c Columns) series {
	s := series{stop: len(c)}
	if !slices.ContainsFunc(c, func(f *arrowipc.Field) bool { return !isTime(f) }) {
		return s
	}
	for ; isTime(c[s.first]); s.first++ {
		s.before += c[s.first].Width
	}
	for ; isTime(c[s.stop-1]); s.stop-- {
		s.after += c[s.stop-1].Width
	}
	return s
}

// NewSpec describes a new, empty set. Without bounds, keys are hashed.
func NewSpec(lgK int, columns []protocol.KeyColumn, bounds []int64, slots int) (Spec, error) {
	spec := Spec{
		Format: intFormat, Contents: store.NewID(), LgK: lgK, KeyColumns: columns, Bounds: bounds,
		Partitions: min(max(minHashedPartitions, slots), MaxPartitions), Slots: slots,
	}
	if columns != nil {
		spec.Format = columnsFormat
	}
	if bounds != nil {
		spec.Partitions = len(bounds) - 1
	}
	err := spec.complete()
	return spec, err
}

// complete checks the stored fields, and fills in the others.
func (s *Spec) complete() (err error) {
	switch {
	case s.LgK < hllcore.MinLgK || s.LgK > hllcore.MaxLgK:
		return fault.Invalid.Errorf("lg_k is %d, and must be %d to %d", s.LgK, hllcore.MinLgK, hllcore.MaxLgK)
	case s.Partitions < 1 || s.Partitions > MaxPartitions:
		return fault.Invalid.Errorf("bounds has %d values, and must have 2 to %d", len(s.Bounds), MaxPartitions+1)
	case s.KeyColumns != nil && s.Bounds != nil:
		return fault.Invalid.Errorf("bounds are for int64 keys, and cannot be given with key_columns")
	}
	if s.Columns, err = ColumnsOf(s.KeyColumns); err != nil {
		return err
	}
	if s.series = seriesOf(s.Columns); s.Bounds != nil {
		s.Layout, err = layout.RangePartitions(s.Bounds)
	} else {
		s.Layout, err = layout.HashPartitions(s.Partitions)
	}
	return fault.Invalid.Wrap(err)
}

// SpecOf returns the spec of a sketch set.
func SpecOf(set *store.Snapshot) (spec Spec, err error) {
	if json.Unmarshal(set.Spec, &spec) != nil || spec.Format != intFormat && spec.Format != columnsFormat || spec.complete() != nil || spec.ItemType.Validate() != nil || spec.Slots < 1 {
		return spec, fault.Corrupt.Errorf("the description of sketch set %q is damaged, or of a format after %d", set.Name, columnsFormat)
	}
	return spec, nil
}

// Edit creates the set.
func (s *Spec) Edit() (store.Edit, error) {
	data, err := json.Marshal(s)
	return store.Edit{Spec: data}, err
}

// Partition returns the partition of a key that the set accepts. Stored data
// relies on it.
func (s *Spec) Partition(key Key) int {
	if key.Encoded != nil {
		key.Int = int64(xxhash.Sum64(key.Encoded[s.series.before : len(key.Encoded)-s.series.after]))
	}
	return s.Layout.Of(key.Int)
}

// Slot returns the slot of a partition. Sets start at different slots, so that
// those with few partitions do not all land on the same nodes.
func (s *Spec) Slot(partition int) int { return (int(s.Contents[0]) + partition) % s.Slots }

// UsedSlots returns the slots that have partitions, in the order of their first.
func (s *Spec) UsedSlots() []int {
	slots := make([]int, min(s.Slots, s.Partitions))
	for i := range slots {
		slots[i] = s.Slot(i)
	}
	return slots
}
