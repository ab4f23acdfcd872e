package protocol

import "encoding/json"

// ArrayFacts is an array's part of a Description.
type ArrayFacts struct {
	DType  string  `json:"dtype"`
	Shape  []int64 `json:"shape"`
	Chunks []int64 `json:"chunks"`
	// Fill is a number, or "NaN", "Infinity" or "-Infinity".
	Fill json.RawMessage `json:"fill"`
	Dims []string        `json:"dims,omitempty"`
	// Attrs is a JSON object.
	Attrs json.RawMessage `json:"attrs,omitempty"`
	// Compression is that of stored chunks: "zstd", or empty for none.
	Compression string `json:"compression,omitempty"`
	// Layouts are the chunk shapes of further copies of the cells.
	Layouts [][]int64 `json:"layouts,omitempty"`
}

// ArrayCreate is the request of array.create.
type ArrayCreate struct {
	Name string `json:"name"`
	ArrayFacts
	Token     string `json:"token,omitempty"`
	Overwrite bool   `json:"overwrite,omitempty"`
}

// ArrayResize is the request of array.resize.
type ArrayResize struct {
	Name  string  `json:"name"`
	Shape []int64 `json:"shape"`
	Guard
}

// ArrayUpdate is the request of array.update. What it gives replaces what was
// there; an empty list of dims removes them.
type ArrayUpdate struct {
	Name  string          `json:"name"`
	Dims  []string        `json:"dims,omitzero"`
	Attrs json.RawMessage `json:"attrs,omitempty"`
	Guard
}

// ArrayLayouts is the request of array.layouts.
type ArrayLayouts struct {
	Name   string    `json:"name"`
	Chunks [][]int64 `json:"chunks"`
	Guard
}

// ArrayWrite is the request of array.write.
type ArrayWrite struct {
	Name string `json:"name"`
	Write
	// A stage may be written for an array that its commit will create, or resize to Shape.
	Create *ArrayFacts `json:"create,omitempty"`
	Shape  []int64     `json:"shape,omitzero"`
}

// ArrayCommit is the request of array.commit: for one array, or with Arrays and at
// most a Token for several. Later stages win.
type ArrayCommit struct {
	Name   string   `json:"name,omitempty"`
	Stages []string `json:"stages,omitzero"`
	Guard
	Arrays []ArrayChange `json:"arrays,omitzero"`
}

// ArrayChange is one array's part of a commit. It creates the array, or changes its
// shape, dims or attrs, and then applies the stages; or it drops the array.
type ArrayChange struct {
	Name      string          `json:"name"`
	Create    *ArrayFacts     `json:"create,omitempty"`
	Overwrite bool            `json:"overwrite,omitempty"`
	Shape     []int64         `json:"shape,omitzero"`
	Dims      []string        `json:"dims,omitzero"`
	Attrs     json.RawMessage `json:"attrs,omitempty"`
	Stages    []string        `json:"stages,omitempty"`
	Drop      bool            `json:"drop,omitempty"`
	IfVersion *int64          `json:"if_version,omitempty"`
	IfID      string          `json:"if_id,omitempty"`
}

// ArrayCommitted answers array.commit. Arrays has the versions made, if several were asked for.
type ArrayCommitted struct {
	PutResult
	Arrays []Dataset `json:"arrays,omitempty"`
}

// ArraySplit is how a request is shared among endpoints.
type ArraySplit struct {
	// Splits is the most endpoints that GetFlightInfo returns.
	Splits int `json:"splits,omitempty"`
	// Part is set in the ticket of an endpoint.
	Part *ArrayPart `json:"part,omitempty"`
}

// ArrayPart is one endpoint's share of a result: a box of it, and within that,
// if there are Slots, the cells whose first input lies in them.
type ArrayPart struct {
	Start []int64 `json:"start"`
	Shape []int64 `json:"shape"`
	Slots []int   `json:"slots,omitempty"`
}

// ArrayRead is the request of array.read.
type ArrayRead struct {
	Dataset
	ArraySelection
	// Written leaves out the chunks that are not stored, which hold only the fill.
	Written bool `json:"written,omitempty"`
	ArraySplit
}

// ArrayOperand is one side of a join.
type ArrayOperand struct {
	Dataset
	Start  []int64  `json:"start,omitzero"`
	Scale  *float64 `json:"scale,omitempty"`
	Offset *float64 `json:"offset,omitempty"`
}

// ArrayOut names the array that takes a result.
type ArrayOut struct {
	Name  string  `json:"name"`
	Start []int64 `json:"start,omitzero"`
	// Compression and Dims are those of the array, if it is created.
	Compression string   `json:"compression,omitempty"`
	Dims        []string `json:"dims,omitzero"`
}

// ArrayResult holds the options of every computation that gives an array.
type ArrayResult struct {
	Chunks    []int64   `json:"chunks,omitzero"`
	Out       *ArrayOut `json:"out,omitempty"`
	Overwrite bool      `json:"overwrite,omitempty"`
	// Guard applies to Out.
	Guard
	// Commit is empty, or CommitStage to leave Out to a later array.commit.
	Commit  string `json:"commit,omitempty"`
	Explain bool   `json:"explain,omitempty"`
}

// ArrayJoin is the request of array.join.
type ArrayJoin struct {
	Left   ArrayOperand `json:"left"`
	Right  ArrayOperand `json:"right"`
	Fn     string       `json:"fn"`
	Shape  []int64      `json:"shape,omitzero"`
	DType  string       `json:"dtype,omitempty"`
	Reduce []string     `json:"reduce,omitzero"`
	ArrayResult
	ArraySplit
}

// ArrayReduce is the request of array.reduce.
type ArrayReduce struct {
	Dataset
	Start []int64 `json:"start,omitzero"`
	Shape []int64 `json:"shape,omitzero"`
	ArrayReduction
	ArrayResult
}

// ArrayRechunk is the request of array.rechunk.
type ArrayRechunk struct {
	Dataset
	// Compression is that of the copy: "zstd", "none", or empty for the source's.
	Compression string `json:"compression,omitempty"`
	ArrayResult
}

// ArrayProgress is a row of the reply to a computation with an Out.
type ArrayProgress struct {
	ChunksDone  int64 `json:"chunks_done"`
	ChunksTotal int64 `json:"chunks_total"`
	// Input cells are local if the node that used them had them already.
	LocalCells   int64 `json:"local_cells"`
	RemoteCells  int64 `json:"remote_cells"`
	WrittenCells int64 `json:"written_cells"`
	// Version or Stage is set in the last row.
	Version int64  `json:"version,omitempty"`
	Stage   string `json:"stage,omitempty"`
}
