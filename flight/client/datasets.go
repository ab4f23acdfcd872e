package client

import (
	"context"
	"encoding/json"

	"github.com/flightd/flightd/internal/protocol"
)

// Description is what the server knows of one version of a dataset. Of the
// embedded facts, only those of its kind are not nil. Its JSON is the
// protocol's.
type Description struct {
	Name string `json:"name"`
	// Kind is "table", "sketches" or "array".
	Kind string `json:"kind"`
	// ID stays the same through renames and overwrites.
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Bytes   int64  `json:"bytes"`
	*TableFacts
	*SketchFacts
	*ArrayFacts
	// Error is set in a listing for a dataset that cannot be read.
	Error string `json:"error,omitempty"`
}

// TableFacts describe a table.
type TableFacts struct {
	Rows int64 `json:"rows"`
	// Memory is "dax", "file" or "volatile".
	Memory   string `json:"memory"`
	Segments int    `json:"segments"`
	// Indexes names the indexed columns.
	Indexes []string `json:"indexes,omitempty"`
	// Published is set for a read-only table of varlen arrays.
	Published bool `json:"published,omitempty"`
}

// SketchFacts describe a set of sketches.
type SketchFacts struct {
	LgK int `json:"lg_k"`
	// ItemType is empty until the set has one; see [SketchOptions].
	ItemType string `json:"item_type,omitzero"`
	// KeyColumns is nil if keys are int64.
	KeyColumns []KeyColumn `json:"key_columns,omitempty"`
	// Bounds is nil if keys are hashed to partitions.
	Bounds      []int64     `json:"bounds"`
	Keys        int64       `json:"keys"`
	MaxEstimate float64     `json:"max_estimate"`
	Partitions  []Partition `json:"partitions"`
	// Graph is set if [Client.ANF] made the set.
	Graph *GraphFacts `json:"graph,omitempty"`
}

// Partition is the size of one partition of a set of sketches.
type Partition struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// ArrayFacts describe an array.
type ArrayFacts struct {
	// DType is a name that transform.ParseType knows, such as "float32".
	DType  string  `json:"dtype"`
	Shape  []int64 `json:"shape"`
	Chunks []int64 `json:"chunks"`
	// Fill is the value of unwritten cells: a JSON number, or one of the strings
	// "NaN", "Infinity" and "-Infinity". The default is 0.
	Fill json.RawMessage `json:"fill,omitempty"`
	// Dims names the axes.
	Dims []string `json:"dims,omitempty"`
	// Attrs is a JSON object.
	Attrs json.RawMessage `json:"attrs,omitempty"`
	// Compression is that of stored chunks: "zstd", or empty for none.
	Compression string `json:"compression,omitempty"`
	// Layouts are the chunk shapes of further copies; see [Array.SetLayouts].
	Layouts [][]int64 `json:"layouts,omitempty"`
}

// ServerInfo describes a server.
type ServerInfo struct {
	Version string `json:"version"`
	// Memory is "dax" or "file".
	Memory string `json:"memory"`
}

// Info describes the server. It is the cheapest way to test a connection.
func (c *Client) Info(ctx context.Context) (info ServerInfo, err error) {
	err = c.act(ctx, true, "server.info", struct{}{}, &info)
	return info, err
}

// List describes every dataset.
func (c *Client) List(ctx context.Context) ([]Description, error) {
	var reply struct {
		Datasets []Description `json:"datasets"`
	}
	err := c.act(ctx, true, "list", struct{}{}, &reply)
	return reply.Datasets, err
}

// Describe describes the newest version of a dataset of any kind.
func (c *Client) Describe(ctx context.Context, name string) (Description, error) {
	return c.describe(ctx, protocol.Dataset{Name: name}, "")
}

func (c *Client) describe(ctx context.Context, ref protocol.Dataset, kind string) (Description, error) {
	d, err := c.actAndDescribe(ctx, true, "describe", ref)
	if err == nil && kind != "" && d.Kind != kind {
		return Description{}, invalidf("dataset %q is of the kind %q, not %q", ref.Name, d.Kind, kind)
	}
	return d, err
}

func (c *Client) actAndDescribe(ctx context.Context, repeatable bool, op string, request any) (d Description, err error) {
	err = c.act(ctx, repeatable, op, request, &d)
	return d, err
}

func (d Description) pinned() protocol.Dataset {
	return protocol.Dataset{Name: d.Name, ID: d.ID, Version: &d.Version}
}

// Drop removes a dataset of any kind, unless it has tags. Reads in progress go on.
func (c *Client) Drop(ctx context.Context, name string) error {
	return c.act(ctx, false, "drop", protocol.Drop{Name: name}, nil)
}

// Rename renames a dataset of any kind, replacing another only with overwrite.
func (c *Client) Rename(ctx context.Context, name, to string, overwrite bool) error {
	return c.act(ctx, false, "rename", protocol.Rename{Name: name, To: to, Overwrite: overwrite}, nil)
}
