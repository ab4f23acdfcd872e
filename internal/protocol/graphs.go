package protocol

import "encoding/json"

// ANF is the request of hll.anf.
type ANF struct {
	// Name and Out are the sketch set and the table to create. With Top, both may be empty.
	Name string `json:"name,omitempty"`
	Out  string `json:"out,omitempty"`
	// Edges is a table with the columns Source and Target, by default "src"
	// and "dst". If it is empty, the input of the call has them.
	Edges  string `json:"edges,omitempty"`
	Source string `json:"source,omitempty"`
	Target string `json:"target,omitempty"`
	// Direction is "in", the default, "out" or "both".
	Direction string `json:"direction,omitempty"`
	LgK       *int   `json:"lg_k,omitempty"`
	Seed      int64  `json:"seed,omitempty"`
	MaxRounds *int   `json:"max_rounds,omitempty"`
	Overwrite bool   `json:"overwrite,omitempty"`
	Token     string `json:"token,omitempty"`
	// Top, if not nil, asks for a GraphReport with that many nodes.
	Top *int `json:"top,omitzero"`
}

// GraphReport is the JSON in the last row of the reply to a request with Top.
type GraphReport struct {
	// Graph holds GraphFacts.
	Graph json.RawMessage `json:"graph"`
	// KeyType is "int64", "string" or "binary", which is written in base64.
	KeyType string `json:"key_type"`
	// Top has the nodes of highest harmonic centrality.
	Top []CentralNode `json:"top"`
}

// CentralNode is a node of a GraphReport.
type CentralNode struct {
	Key       json.RawMessage `json:"key"`
	Harmonic  float64         `json:"harmonic"`
	Closeness float64         `json:"closeness"`
	Reachable float64         `json:"reachable"`
}

// GraphFacts is what SketchFacts.Graph holds.
type GraphFacts struct {
	Nodes     int    `json:"nodes"`
	Arcs      int    `json:"arcs"`
	Direction string `json:"direction"`
	Seed      int64  `json:"seed"`
	// Rounds is the number of the last round, and Converged says that it
	// changed nothing.
	Rounds    int  `json:"rounds"`
	Converged bool `json:"converged"`
	// Neighbourhood has the pairs of the first MaxNeighbourhood rounds.
	Neighbourhood     []float64 `json:"neighbourhood"`
	MeanDistance      float64   `json:"mean_distance"`
	EffectiveDiameter float64   `json:"effective_diameter"`
}

// MaxNeighbourhood keeps the description of a graph with a huge diameter well
// within one message.
const MaxNeighbourhood = 10_000
