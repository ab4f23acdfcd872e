package graphs

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/flightd/flightd/hll/anf"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// maxTop is the limit of a request's top.
const maxTop = math.MaxUint16

var (
	roundSchema = arrowipc.SchemaOf(nil,
		arrowipc.NumberField[int64]("round"), arrowipc.NumberField[float64]("pairs"), arrowipc.NumberField[int64]("changed"))
	reportSchema = arrowipc.SchemaOf(nil,
		append(slices.Clone(roundSchema.Fields), arrowipc.NewField("report", arrowipc.Type{ID: arrowipc.TypeString}))...)
)

// GetReplySchema returns the schema of the batches that ANF emits for a request.
func GetReplySchema(r protocol.ANF) *arrowipc.Schema {
	if r.Top != nil {
		return reportSchema
	}
	return roundSchema
}

// encodeRound returns a row of the reply. report is empty in all but the last.
func (run *graphRun) encodeRound(r anf.Round, report string) *arrowipc.Batch {
	columns := []*arrowipc.Array{
		arrowipc.Numbers([]int64{int64(r.Number)}), arrowipc.Numbers([]float64{r.Pairs}), arrowipc.Numbers([]int64{int64(r.Changed)}),
	}
	if run.Top != nil && report == "" {
		columns = append(columns, arrowipc.Strings("").WithValidity([]byte{0}))
	} else if run.Top != nil {
		columns = append(columns, arrowipc.Strings(report))
	}
	return arrowipc.NewBatch(GetReplySchema(run.ANF), columns...)
}

// encodeReport returns the JSON of a protocol.GraphReport with the run.Top most central nodes.
func (run *graphRun) encodeReport(o *outcome) (string, error) {
	report := protocol.GraphReport{Graph: o.spec.Graph, KeyType: idType(o.spec.Columns[0]), Top: []protocol.CentralNode{}}
	for _, key := range o.findTopKeys(*run.Top) {
		keys, i := o.keys.Slice(key, key+1), o.place(key)
		var id any
		switch column := o.spec.Columns.Decode(&keys, nil)[0]; report.KeyType {
		case "string":
			id = string(column.Bytes(0))
		case "binary":
			id = column.Bytes(0)
		default:
			id = arrowipc.Values[int64](column)[0]
		}
		encoded, err := json.Marshal(id)
		if err != nil {
			return "", err
		}
		report.Top = append(report.Top, protocol.CentralNode{Key: encoded, Harmonic: o.Harmonic[i], Closeness: o.Closeness(i), Reachable: o.Reachable[i]})
	}
	encoded, err := json.Marshal(report)
	return string(encoded), err
}

// findTopKeys returns the indices in o.keys of the count nodes of highest harmonic
// centrality, in descending order. The lower key wins a tie.
func (o *outcome) findTopKeys(count int) (top []int) {
	getHarmonic := func(key int) float64 { return o.Harmonic[o.place(key)] }
	for start := 0; start < o.keys.Len() && count > 0; start += measureRows {
		threshold := math.Inf(-1)
		if len(top) == count {
			threshold = getHarmonic(top[count-1])
		}
		for key := start; key < min(start+measureRows, o.keys.Len()); key++ {
			if getHarmonic(key) > threshold {
				top = append(top, key)
			}
		}
		slices.SortStableFunc(top, func(a, b int) int { return cmp.Compare(getHarmonic(b), getHarmonic(a)) })
		top = top[:min(count, len(top))]
	}
	return top
}
