package protocol

import "encoding/json"

// CreateSketches is the request of hll.create.
type CreateSketches struct {
	Name       string      `json:"name"`
	LgK        *int        `json:"lg_k,omitempty"`
	ItemType   string      `json:"item_type,omitzero"`
	KeyColumns []KeyColumn `json:"key_columns,omitzero"`
	Bounds     []int64     `json:"bounds,omitempty"`
	Token      string      `json:"token,omitempty"`
	Overwrite  bool        `json:"overwrite,omitempty"`
}

// KeyColumn is one column of the keys of a sketch set.
type KeyColumn struct {
	Name string `json:"name"`
	// Type is "string", "binary", "int64", "date32" or "timestamp".
	Type string `json:"type"`
}

// WriteSketches is the request of hll.add and hll.delete.
type WriteSketches struct {
	Name string `json:"name"`
}

// MergeSketches is the request of hll.merge.
type MergeSketches struct {
	Name string `json:"name"`
	// ItemType, if set, is the type of the items that the sketches were made from.
	ItemType string `json:"item_type,omitzero"`
}

// GetSketches is the request of hll.get.
type GetSketches struct {
	Name     string   `json:"name"`
	Sketches bool     `json:"sketches,omitempty"`
	N        *float64 `json:"n,omitempty"`
}

// UnionSketches is the request of hll.union.
type UnionSketches struct {
	Name     string `json:"name"`
	Sketches bool   `json:"sketches,omitempty"`
}

// ScanSketches is the request of hll.scan.
type ScanSketches struct {
	Dataset
	Condition
	Start    *int64 `json:"start,omitempty"`
	Stop     *int64 `json:"stop,omitempty"`
	Splits   *int   `json:"splits,omitempty"`
	Sketches bool   `json:"sketches,omitempty"`
	// Slots, if not nil, are the only ones to read.
	Slots []int `json:"slots,omitzero"`
	// The rest is in the server's tickets. View and Slot select what it pinned, which
	// outlives the set, and From and To a range of encoded keys.
	KeyColumns []KeyColumn `json:"key_columns,omitempty"`
	ItemType   string      `json:"item_type,omitzero"`
	View       string      `json:"view,omitempty"`
	Slot       int         `json:"slot,omitempty"`
	From       []byte      `json:"from,omitempty"`
	To         []byte      `json:"to,omitempty"`
}

// SketchPart is the metadata of an endpoint of hll.scan.
type SketchPart struct {
	// Now has the fields that make the scan's request read this endpoint's keys as they
	// are at the time. Unlike the ticket, that never expires.
	Now map[string]any `json:"now"`
}

// RollupSketches is the request of hll.rollup.
type RollupSketches struct {
	Dataset
	Condition
	// By must not be nil.
	By       []string `json:"by"`
	Top      *int     `json:"top,omitempty"`
	Sketches bool     `json:"sketches,omitempty"`
}

// PruneSketches is the request of hll.prune.
type PruneSketches struct {
	Name string `json:"name"`
	Condition
}

// Pruned is the reply of hll.prune.
type Pruned struct {
	Keys int64 `json:"keys"`
}

// SketchFacts is the part of a Description that only a sketch set has.
type SketchFacts struct {
	LgK int `json:"lg_k"`
	// ItemType is empty until the set has one.
	ItemType string `json:"item_type,omitzero"`
	// KeyColumns is nil if keys are int64.
	KeyColumns []KeyColumn `json:"key_columns,omitempty"`
	// Bounds is nil if keys are hashed to partitions.
	Bounds      []int64         `json:"bounds"`
	Keys        int64           `json:"keys"`
	MaxEstimate float64         `json:"max_estimate"`
	Partitions  []PartitionSize `json:"partitions"`
	// Graph is set if hll.anf made the set.
	Graph json.RawMessage `json:"graph,omitempty"`
}

// PartitionSize describes one partition of a sketch set.
type PartitionSize struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}
