package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// ANF describes a run of HyperANF.
type ANF struct {
	// Edges is a table with the columns Source and Target, by default "src" and
	// "dst". They hold integers, strings or binaries, which come back as "key".
	Edges, Source, Target string
	// Name is the set of sketches to create, and Out the table: "key",
	// "reachable", "distance_sum", "closeness", "harmonic" and "lin".
	Name, Out string
	// Direction is "in", the default, for distances to a node; "out"; or "both".
	Direction string
	// A node's counter has 2^LgK registers. The default is 8.
	LgK  int
	Seed int64
	// MaxRounds, if not nil, stops the run before it has converged.
	MaxRounds *int
	Overwrite bool
}

// Round is the state of HyperANF after a round.
type Round struct {
	Round int64 `json:"round"`
	// Pairs estimates the pairs of nodes at most Round steps apart.
	Pairs float64 `json:"pairs"`
	// Changed counts the nodes whose counters grew.
	Changed int64 `json:"changed"`
}

// GraphFacts describe a graph that HyperANF has run on.
type GraphFacts struct {
	Nodes     int    `json:"nodes"`
	Arcs      int    `json:"arcs"`
	Direction string `json:"direction"`
	Seed      int64  `json:"seed"`
	// Rounds is the number of the last round, and Converged says that it changed
	// nothing.
	Rounds    int  `json:"rounds"`
	Converged bool `json:"converged"`
	// Neighbourhood has the Pairs of each round.
	Neighbourhood     []float64 `json:"neighbourhood"`
	MeanDistance      float64   `json:"mean_distance"`
	EffectiveDiameter float64   `json:"effective_diameter"`
}

// GraphReport summarises a run of HyperANF.
type GraphReport struct {
	GraphFacts
	// Top has the nodes of highest harmonic centrality, in descending order.
	Top []CentralNode `json:"top"`
}

// CentralNode holds the measures of one node.
type CentralNode struct {
	// Key is an int64, a string or a []byte.
	Key       any     `json:"key"`
	Harmonic  float64 `json:"harmonic"`
	Closeness float64 `json:"closeness"`
	Reachable float64 `json:"reachable"`
}

// ANF runs HyperANF on the server, and returns once both results are committed.
// It calls progress, if that is not nil, after each round.
func (c *Client) ANF(ctx context.Context, a ANF, progress func(Round)) error {
	_, err := c.runANF(ctx, a, nil, nil, progress)
	return err
}

// MeasureGraph is ANF with a report of the topCount most central nodes. If a.Name and a.Out
// are empty, it stores nothing. If a.Edges is empty, it uploads edges, as [Table.Put] does.
func (c *Client) MeasureGraph(ctx context.Context, a ANF, schema *arrow.Schema, edges iter.Seq2[arrow.Record, error], topCount int, progress func(Round)) (GraphReport, error) {
	var feed func(*stream) error
	if a.Edges == "" && edges != nil {
		feed = feedRecords(schema, edges)
	}
	encoded, err := c.runANF(ctx, a, &topCount, feed, progress)
	if err != nil {
		return GraphReport{}, err
	}
	if encoded == "" {
		return GraphReport{}, fmt.Errorf("%w: %q and %q were committed, but the reply with the report was lost", ErrUnavailable, a.Name, a.Out)
	}
	report, err := decodeGraphReport([]byte(encoded))
	if err != nil {
		return report, badReply(err)
	}
	return report, nil
}

func (c *Client) runANF(ctx context.Context, a ANF, topCount *int, feed func(*stream) error, progress func(Round)) (report string, err error) {
	request := protocol.ANF{
		Name: a.Name, Out: a.Out, Edges: a.Edges, Source: a.Source, Target: a.Target, Direction: a.Direction,
		LgK: unlessZero(a.LgK), Seed: a.Seed, MaxRounds: a.MaxRounds, Overwrite: a.Overwrite, Top: topCount,
	}
	visit := func(b *arrowipc.Batch) (err error) {
		rounds, err1 := column[int64](b, "round")
		pairs, err2 := column[float64](b, "pairs")
		changed, err3 := column[int64](b, "changed")
		if err = errors.Join(err1, err2, err3); err == nil && topCount != nil {
			report, err = textAt(b, "report", b.Rows-1)
		}
		for i := 0; i < b.Rows && err == nil && progress != nil; i++ {
			progress(Round{rounds[i], pairs[i], changed[i]})
		}
		return err
	}
	if a.Name == "" {
		err = c.run(ctx, "hll.anf", request, feed, visit)
		return report, err
	}
	_, err = c.commitStream(ctx, a.Name, Guard{}, func(guard protocol.Guard) (protocol.PutResult, error) {
		request.Token = guard.Token
		return protocol.PutResult{}, c.run(ctx, "hll.anf", request, feed, visit)
	})
	return report, err
}

func decodeGraphReport(encoded []byte) (report GraphReport, err error) {
	var reply protocol.GraphReport
	if err = json.Unmarshal(encoded, &reply); err == nil {
		err = json.Unmarshal(reply.Graph, &report.GraphFacts)
	}
	decodeKey := decodeAs[int64]
	switch reply.KeyType {
	case "string":
		decodeKey = decodeAs[string]
	case "binary":
		decodeKey = decodeAs[[]byte]
	}
	report.Top = make([]CentralNode, len(reply.Top))
	for i, node := range reply.Top {
		key, keyErr := decodeKey(node.Key)
		report.Top[i], err = CentralNode{key, node.Harmonic, node.Closeness, node.Reachable}, cmp.Or(err, keyErr)
	}
	return report, err
}

func decodeAs[T any](encoded []byte) (any, error) {
	var value T
	err := json.Unmarshal(encoded, &value)
	return value, err
}

// run makes an exchange whose input, if feed is not nil, all comes before the replies. It
// is never repeated, because it may write.
func (c *Client) run(ctx context.Context, op string, request any, feed func(*stream) error, visit func(*arrowipc.Batch) error) error {
	s, err := c.begin(ctx, "DoExchange", false, op, request)
	if err != nil {
		return err
	}
	defer s.close()
	if feed != nil {
		if err := s.sendInput(feed); failed(err) {
			return err
		}
	}
	s.closeSend()
	return markLostReply(s.each(visit))
}
