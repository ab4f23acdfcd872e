package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"iter"

	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// Array is a handle on an N-dimensional array. Versions are as for a [Table].
type Array struct {
	client *Client
	ref    protocol.Dataset
	lease  *lease // set by Pin
}

// Array returns a handle on an array.
func (c *Client) Array(name string) Array { return Array{client: c, ref: protocol.Dataset{Name: name}} }

// At returns a handle that reads one version, for as long as the server keeps
// it.
func (a Array) At(version int64) Array {
	a.ref.Version, a.ref.Tag = &version, ""
	return a
}

// AtTag returns a handle that reads the version that has a tag.
func (a Array) AtTag(tag string) Array {
	a.ref.Version, a.ref.Tag = nil, tag
	return a
}

// Pin returns a handle that goes on reading what a reads now, as [Table.Pin] does.
func (a Array) Pin(ctx context.Context) (Array, error) {
	d, err := a.Describe(ctx)
	if err != nil {
		return a, err
	}
	return Array{a.client, d.pinned(), a.client.newLease(d.pinned())}, nil
}

// Describe describes the array.
func (a Array) Describe(ctx context.Context) (Description, error) {
	return a.client.describe(ctx, a.ref, "array")
}

// Create creates the array, which needs a DType, a Shape and Chunks.
func (a Array) Create(ctx context.Context, facts ArrayFacts, overwrite bool) (Description, error) {
	return a.client.actAndDescribe(ctx, true, "array.create", struct {
		Name string `json:"name"`
		ArrayFacts
		Overwrite bool   `json:"overwrite,omitempty"`
		Token     string `json:"token"`
	}{a.ref.Name, facts, overwrite, rand.Text()})
}

// Resize changes the array's lengths. New cells read as the fill.
func (a Array) Resize(ctx context.Context, shape []int64, g Guard) (Description, error) {
	request := protocol.ArrayResize{Name: a.ref.Name, Shape: shape, Guard: g.encode()}
	return a.client.actAndDescribe(ctx, true, "array.resize", request)
}

// Update replaces the names of the axes and the attributes, where not nil.
func (a Array) Update(ctx context.Context, dims []string, attrs json.RawMessage, g Guard) (Description, error) {
	request := protocol.ArrayUpdate{Name: a.ref.Name, Dims: dims, Attrs: attrs, Guard: g.encode()}
	return a.client.actAndDescribe(ctx, true, "array.update", request)
}

// SetLayouts has the array keep a further copy of its cells in each chunk shape, and in no
// other. Every commit then updates them all, and reads and jobs use the cheapest.
func (a Array) SetLayouts(ctx context.Context, chunks [][]int64, g Guard) (Description, error) {
	request := protocol.ArrayLayouts{Name: a.ref.Name, Chunks: append([][]int64{}, chunks...), Guard: g.encode()}
	return a.client.actAndDescribe(ctx, true, "array.layouts", request)
}

// Write writes blocks of one type, of any size and place, as one transaction.
// Later blocks win, and cells convert to the array's type only without loss. If
// blocks yields an error, Write commits nothing and returns it. A block is not
// used once the next is asked for.
func (a Array) Write(ctx context.Context, blocks iter.Seq2[transform.Block, error], g Guard) (Commit, error) {
	return a.client.upload(ctx, "array.write", a.ref.Name, g, func(w protocol.Write) any {
		return protocol.ArrayWrite{Name: a.ref.Name, Write: w}
	}, feedBlocks(blocks))
}

// Stage is Write without the commit, so that many writers can make one.
func (a Array) Stage(ctx context.Context, blocks iter.Seq2[transform.Block, error]) (Stage, error) {
	result, err := a.client.put(ctx, "array.write", protocol.ArrayWrite{Name: a.ref.Name, Commit: protocol.CommitStage}, feedBlocks(blocks))
	return Stage(result.Stage), err
}

// Commit makes stages visible at once. Later stages win.
func (a Array) Commit(ctx context.Context, stages []Stage, g Guard) (Commit, error) {
	request := protocol.ArrayCommit{Name: a.ref.Name, Stages: stageIDs(stages), Guard: g.encode(stages...)}
	return a.client.commit(ctx, "array.commit", request)
}

// Read returns the cells of a box. The zero box is the whole array.
func (a Array) Read(ctx context.Context, box layout.Box) (transform.Block, error) {
	pieces, err := a.Pieces(ctx, box)
	if err != nil {
		return transform.Block{}, err
	}
	return pieces.Block()
}

// Pieces is Read for a box that need not fit in memory.
func (a Array) Pieces(ctx context.Context, box layout.Box) (*Pieces, error) {
	return a.Select(ctx, transform.Selection{Start: box.Start, Shape: box.Shape})
}

// Select is Pieces for steps, indices and points, of which only the chosen cells travel.
// With any of those, the pieces are of a new array that starts at the origin.
func (a Array) Select(ctx context.Context, s transform.Selection) (*Pieces, error) {
	p, err := a.client.plan(ctx, "array.read", protocol.ArrayRead{Dataset: a.ref, ArraySelection: wireSelection(s)})
	if err != nil {
		return nil, err
	}
	return newPieces(p.schema, &endpoints{ctx: ctx, client: a.client, left: p.Endpoint})
}
