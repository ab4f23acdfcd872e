package protocol

import "time"

// Dataset selects a version of a dataset to read.
type Dataset struct {
	Name string `json:"name"`
	// ID, if set, finds the dataset even after a rename or a drop.
	ID string `json:"id,omitempty"`
	// Version is the newest if nil.
	Version *int64 `json:"version,omitempty"`
	// Tag stands in place of Version.
	Tag string `json:"tag,omitempty"`
}

// Description answers describe and the creates. Each kind embeds its facts.
type Description struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Bytes   int64  `json:"bytes"`
	// Time is that of the commit of a table's version, where it is known.
	Time time.Time `json:"time,omitzero"`
	*TableFacts
	*ArrayFacts
	*SketchFacts
	// Error is set in a listing for a dataset that cannot be read.
	Error string `json:"error,omitempty"`
}

// List is the request of list.
type List struct {
	// After, if set, asks for one page of the names that follow it.
	After *string `json:"after,omitempty"`
}

// Listing answers list.
type Listing struct {
	Datasets []Description `json:"datasets"`
	// Next is the After of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

// Drop is the request of drop.
type Drop struct {
	Name string `json:"name"`
	// Force drops a dataset that has tags.
	Force bool `json:"force,omitempty"`
}

// Rename is the request of rename.
type Rename struct {
	Name      string `json:"name"`
	To        string `json:"to"`
	Overwrite bool   `json:"overwrite,omitempty"`
	// Force overwrites a dataset that has tags.
	Force bool `json:"force,omitempty"`
}

// ServerInfo answers server.info.
type ServerInfo struct {
	Version string `json:"version"`
	Memory  string `json:"memory"`
	// Retention is the seconds for which a replaced version outlasts its last read.
	Retention float64 `json:"retention"`
	ReadOnly  bool    `json:"read_only,omitzero"`
	// Only an embedded server reports its process id and the path of its log.
	PID int    `json:"pid,omitzero"`
	Log string `json:"log,omitzero"`
}

// Guard makes a commit safe to retry, or conditional.
type Guard struct {
	Token     string `json:"token,omitempty"`
	IfVersion *int64 `json:"if_version,omitempty"`
	IfID      string `json:"if_id,omitempty"`
}

// Write holds the options of every DoPut.
type Write struct {
	Guard
	// Commit is empty, CommitExplicit or CommitStage.
	Commit string `json:"commit,omitempty"`
}

// Values of Write.Commit, and the app metadata that ends an explicit commit.
const (
	CommitExplicit = "explicit"
	CommitStage    = "stage"
	CommitMark     = "commit"
)

// PutResult answers a DoPut or a commit of stages.
type PutResult struct {
	Rows    int64  `json:"rows"`
	Version int64  `json:"version,omitempty"`
	Stage   string `json:"stage,omitempty"`
}

// Abort is the request of abort.
type Abort struct {
	Stages []string `json:"stages"`
}
