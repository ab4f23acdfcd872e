package tables

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/internal/work"
)

// A search is a query, with what another node needs to make it again.
type search struct {
	Spec      []byte // the table's schema
	Condition protocol.Condition
	Selection table.Selection
	RowColumn string

	query *table.Query
}

func (s search) compile() (q *table.Query, err error) {
	if s.query != nil {
		return s.query, nil
	}
	schema, err := table.Schema(&store.Snapshot{Spec: s.Spec})
	if err != nil {
		return nil, err
	}
	q = &table.Query{Selection: s.Selection, Numbered: s.RowColumn != "", Schema: s.Selection.Of(schema)}
	if q.Numbered {
		if slices.ContainsFunc(q.Schema.Fields, func(f *arrowipc.Field) bool { return f.Name == s.RowColumn }) {
			return nil, fault.Invalid.Errorf("row_column is %.64q, and so is one of the columns", s.RowColumn)
		}
		numbers := arrowipc.NumberField[int64](s.RowColumn)
		numbers.Nullable = false
		q.Schema = arrowipc.SchemaOf(q.Schema.Metadata, append(slices.Clip(q.Schema.Fields), numbers)...)
	}
	if s.Condition.Where != "" {
		q.Filter, err = filter.New(s.Condition, schema)
	}
	return q, err
}

// searchArgs is a search of one part. A schema and the lists in params can be
// large, so they are its bulk.
type searchArgs struct {
	Part store.Part
	// Limit is the most rows to emit.
	Limit int64

	search search
	err    error // of packing or unpacking
}

var searchSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[uint8]("search"))

func (a *searchArgs) Pack() *arrowipc.Batch {
	data, _ := json.Marshal(a.search) // all of it came from JSON
	return arrowipc.NewBatch(searchSchema, arrowipc.Numbers(data))
}

func (a *searchArgs) Unpack(b *arrowipc.Batch) {
	if a.err = json.Unmarshal(b.Columns[0].Raw(), &a.search); a.err == nil {
		a.search.query, a.err = a.search.compile()
	}
}

func (e *Engine) searchPart(ctx context.Context, a searchArgs, emit task.Emit) (task.None, error) {
	if a.err != nil {
		return task.None{}, a.err
	}
	left := a.Limit
	err := table.Search(ctx, e.Store, a.Part, *a.search.query, func(b *arrowipc.Batch) error {
		b = b.Slice(0, int(min(left, int64(b.Rows))))
		left -= int64(b.Rows)
		if err := emit(b); err != nil || left > 0 {
			return err
		}
		return errEnough
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return task.None{}, err
}

var errEnough = errors.New("the limit is reached")

func (e *Engine) countPart(ctx context.Context, a searchArgs, _ task.Emit) (int64, error) {
	if a.err != nil {
		return 0, a.err
	}
	return table.Count(ctx, e.Store, a.Part, a.search.query.Filter)
}

const maxSplits = 10_000

// Scan is a pinned version of a table, with a choice of columns and rows.
type Scan struct {
	*Table
	request protocol.TableScan
	search  search
	// The result is the rows in [start, stop) that match, without the first offset
	// of them, and at most limit.
	start, stop, offset, limit int64
}

// OpenScan pins a table, which the caller releases.
func (e *Engine) OpenScan(ctx context.Context, r protocol.TableScan) (*Scan, error) {
	t, err := e.OpenTable(ctx, r.TableTake)
	if err != nil {
		return nil, err
	}
	s := &Scan{Table: t, request: r}
	if err := s.prepare(); err != nil {
		t.Release()
		return nil, t.failure(err)
	}
	return s, nil
}

func (s *Scan) prepare() (err error) {
	r := s.request
	if s.offset, s.limit = r.Offset, math.MaxInt64; r.Limit != nil {
		s.limit = *r.Limit
	}
	if s.offset < 0 || s.limit < 0 {
		return fault.Invalid.Errorf("offset and limit must not be negative")
	}
	if s.start, s.stop = s.Clamp(r.RowRange); r.Where == "" {
		s.start += min(s.offset, s.stop-s.start)
		s.stop, s.offset = s.start+min(s.limit, s.stop-s.start), 0
	}
	if r.Where == "" && r.RowColumn == "" {
		return nil
	}
	s.search = search{Spec: s.contract.Header(), Condition: r.Condition, Selection: s.selection, RowColumn: r.RowColumn}
	if s.search.query, err = s.search.compile(); err == nil {
		s.Schema = s.search.query.Schema
	}
	return err
}

// Splits cuts the scan into endpoints, by default one for each node, and returns
// what each is to be asked, but for its rows.
func (s *Scan) Splits(ctx context.Context) ([]table.Split, protocol.TableScan, error) {
	r, n := s.request, s.engine.Tasks.NodeCount()
	if r.Splits != nil {
		if n = *r.Splits; n < 1 {
			return nil, r, s.failure(fault.Invalid.Errorf("splits is %d, and must be at least 1", n))
		}
	}
	if r.Splits = nil; r.Where == "" {
		r.Offset, r.Limit = 0, nil // start and stop allow for them
	} else if r.Offset > 0 || r.Limit != nil {
		n = 1 // only the whole scan can count its rows
	}
	splits, err := table.Splits(ctx, s.engine.Store, s.engine.Tasks.Local, s.Snapshot, s.start, s.stop, min(n, maxSplits))
	return splits, r, s.failure(err)
}

// Run emits the rows in order.
func (s *Scan) Run(ctx context.Context, emit task.Emit) error {
	if s.search.query == nil {
		return s.Scan(ctx, s.start, s.stop, emit)
	}
	emit = s.withCategories(emit)
	seen, end := int64(0), s.offset+min(s.limit, math.MaxInt64-s.offset)
	pass := func(b *arrowipc.Batch) error {
		skip := max(s.offset-seen, 0)
		if seen += int64(b.Rows); skip >= int64(b.Rows) {
			return nil
		}
		return emit(b.Slice(int(skip), b.Rows))
	}
	for p := range table.Range(s.Snapshot, s.start, s.stop) {
		if seen >= end {
			break
		}
		if _, err := s.engine.search.Read(ctx, int(p.File.Slot), searchArgs{Part: p, Limit: end - seen, search: s.search}, pass); err != nil {
			return s.failure(err)
		}
	}
	return nil
}

// Count answers table.count.
func (e *Engine) Count(ctx context.Context, r protocol.TableCount) (protocol.Counted, error) {
	s, err := e.OpenScan(ctx, protocol.TableScan{Dataset: r.Dataset, Columns: []string{}, Condition: r.Condition})
	if err != nil {
		return protocol.Counted{}, err
	}
	defer s.Release()
	if r.Where == "" {
		return protocol.Counted{Rows: s.stop}, nil
	}
	var rows atomic.Int64
	parts := slices.Collect(table.Range(s.Snapshot, 0, s.stop))
	err = work.Parallel(ctx, len(parts), 2*e.Tasks.NodeCount(), func(ctx context.Context, i int) error {
		n, err := e.count.Read(ctx, int(parts[i].File.Slot), searchArgs{Part: parts[i], search: s.search}, task.Discard)
		rows.Add(n)
		return err
	})
	return protocol.Counted{Rows: rows.Load()}, s.failure(err)
}

// SendVerbatim lets Run emit stored batches of up to some bytes without decoding them.
func (s *Scan) SendVerbatim(bytes int64) { s.selection.Verbatim = bytes }
