package client

import (
	"context"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// GetOptions add columns to the "key" and "estimate" of a lookup.
type GetOptions struct {
	// Sketches adds "sketch", in DataSketches' form.
	Sketches bool
	// N, if not 0, adds "n_over_distance" for a set that [Client.ANF] made.
	N float64
}

// Get returns a row for each key, in order, with nulls for an absent key.
func (s Sketches) Get(ctx context.Context, keys []int64, o GetOptions) ([]arrow.Record, error) {
	return lookUp(func() (*Lookup, error) { return s.Lookup(ctx, o) }, keys)
}

// GetRecord is Get for a record with the key's columns.
func (s Sketches) GetRecord(ctx context.Context, keys arrow.Record, o GetOptions) ([]arrow.Record, error) {
	return askOnce(func() (*Lookup, error) { return s.Lookup(ctx, o) }, func(l *Lookup) ([]arrow.Record, error) { return l.GetRecord(keys) })
}

// Lookup opens a stream for many Gets. Each sees all that was written before.
func (s Sketches) Lookup(ctx context.Context, o GetOptions) (*Lookup, error) {
	request := protocol.GetSketches{Name: s.name, Sketches: o.Sketches}
	if o.N != 0 {
		request.N = &o.N
	}
	return s.client.newLookup(ctx, "key", "hll.get", request)
}

// Estimates returns the number of distinct items of each key: 0 if it is absent.
func (s Sketches) Estimates(ctx context.Context, keys []int64) ([]float64, error) {
	records, err := s.Get(ctx, keys, GetOptions{})
	if err != nil {
		return nil, err
	}
	estimates := make([]float64, 0, len(keys))
	for _, record := range records {
		var values *array.Float64
		if at := record.Schema().FieldIndices("estimate"); len(at) > 0 {
			values, _ = record.Column(at[0]).(*array.Float64)
		}
		if values == nil {
			return nil, badReply("it lacks the column estimate")
		}
		for i, estimate := range values.Float64Values() {
			if values.IsNull(i) {
				estimate = 0
			}
			estimates = append(estimates, estimate)
		}
	}
	return estimates, nil
}

// Union returns a row for each group of keys: the "estimate" of the union of
// their sketches, and with sketches that union as "sketch".
func (s Sketches) Union(ctx context.Context, groups [][]int64, sketches bool) (records []arrow.Record, err error) {
	l, err := s.unions(ctx, sketches)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	schema := arrowipc.SchemaOf(nil, arrowipc.NewField("keys", arrowipc.Type{ID: arrowipc.TypeLargeList}, arrowipc.NumberField[int64]("item")))
	offsets := make([]int64, len(groups)+1)
	for i, group := range groups {
		offsets[i+1] = offsets[i] + int64(len(group))
	}
	return l.askInParts(arrowipc.NewBatch(schema, arrowipc.Lists(offsets, arrowipc.Numbers(slices.Concat(groups...)))))
}

// UnionRecord is Union for a record whose column "keys" has lists of structs, with
// a field for each key column.
func (s Sketches) UnionRecord(ctx context.Context, groups arrow.Record, sketches bool) ([]arrow.Record, error) {
	return askOnce(func() (*Lookup, error) { return s.unions(ctx, sketches) }, func(l *Lookup) ([]arrow.Record, error) { return l.GetRecord(groups) })
}

func (s Sketches) unions(ctx context.Context, sketches bool) (*Lookup, error) {
	return s.client.newLookup(ctx, "keys", "hll.union", protocol.UnionSketches{Name: s.name, Sketches: sketches})
}

// SketchScanOptions choose keys and columns. The zero value is all estimates.
type SketchScanOptions struct {
	// The int64 keys are [Start, Stop). A nil end is open.
	Start, Stop *int64
	// Sketches adds the column "sketch".
	Sketches bool
	// Where and Params are a condition on the key's columns, as in [ScanOptions].
	Where  string
	Params map[string]any
}

// Scan reads the key and "estimate" of every chosen key.
func (s Sketches) Scan(ctx context.Context, o SketchScanOptions) (*Reader, error) {
	return s.read(ctx, "hll.scan", protocol.ScanSketches{
		Name: s.name, Where: o.Where, Params: o.Params,
		Start: o.Start, Stop: o.Stop, Sketches: o.Sketches,
	})
}

// RollupOptions say what to union. The zero value is one union of all keys.
type RollupOptions struct {
	// By names the key's columns that a group has in common.
	By []string
	// Where and Params are a condition on the key's columns, as in [ScanOptions].
	Where  string
	Params map[string]any
	// Top, if not 0, keeps so many groups, the greatest first. Otherwise they come
	// in no order.
	Top int
	// Sketches adds the column "sketch".
	Sketches bool
}

// Rollup reads the columns By and the "estimate" of each group's union, which the
// server works out.
func (s Sketches) Rollup(ctx context.Context, o RollupOptions) (*Reader, error) {
	return s.read(ctx, "hll.rollup", protocol.RollupSketches{
		Name: s.name, Where: o.Where, Params: o.Params,
		By: append([]string{}, o.By...), Top: unlessZero(o.Top), Sketches: o.Sketches,
	})
}

func (s Sketches) read(ctx context.Context, op string, request any) (*Reader, error) {
	p, err := s.client.plan(ctx, op, request)
	if err != nil {
		return nil, err
	}
	return newReader(p.schema, p.TotalRecords, &endpoints{ctx: ctx, client: s.client, left: p.Endpoint})
}
