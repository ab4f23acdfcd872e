package client

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/protocol"
)

// Table is a handle on a table, which need not exist yet. Each read sees the
// version that is newest when it starts, unless the handle came from At or Pin.
// Writes always go to the name.
type Table struct {
	client *Client
	ref    protocol.Dataset
	lease  *lease // set by Pin
}

// Table returns a handle on a table.
func (c *Client) Table(name string) Table { return Table{client: c, ref: protocol.Dataset{Name: name}} }

// At returns a handle that reads one version, for as long as the server keeps
// it.
func (t Table) At(version int64) Table {
	t.ref.Version, t.ref.Tag = &version, ""
	return t
}

// AtTag returns a handle that reads the version that has a tag.
func (t Table) AtTag(tag string) Table {
	t.ref.Version, t.ref.Tag = nil, tag
	return t
}

// Pin returns a handle that goes on reading what t reads now, also after an
// overwrite, a rename or a drop. The client renews the version for as long as the
// handle or a copy of it is reachable; only a purge ends it sooner.
func (t Table) Pin(ctx context.Context) (Table, error) {
	d, err := t.Describe(ctx)
	if err != nil {
		return t, err
	}
	return Table{t.client, d.pinned(), t.client.newLease(d.pinned())}, nil
}

// Describe describes the table.
func (t Table) Describe(ctx context.Context) (Description, error) {
	return t.client.describe(ctx, t.ref, "table")
}

// Mode says what a write does to a table that exists. Every mode creates one
// that does not.
type Mode string

// The modes.
const (
	Append    Mode = "append"
	Create    Mode = "create" // fails with ErrExists
	Overwrite Mode = "overwrite"
)

// PutOptions configure a write to a table.
type PutOptions struct {
	// Mode is Append by default.
	Mode Mode
	// Volatile makes a new table one that a restart removes.
	Volatile bool
	Guard
}

// Put writes records as one transaction. If records yields an error, Put
// commits nothing and returns it. A record is not used once the next is asked
// for. The schema may be nil if there is at least one record.
func (t Table) Put(ctx context.Context, schema *arrow.Schema, records iter.Seq2[arrow.Record, error], o PutOptions) (Commit, error) {
	return t.client.upload(ctx, "table.put", t.ref.Name, o.Guard, func(w protocol.Write) any {
		request := protocol.TablePut{Name: t.ref.Name, Mode: string(cmp.Or(o.Mode, Append)), Write: w}
		if o.Volatile {
			request.Memory = "volatile"
		}
		return request
	}, feedRecords(schema, records))
}

// Stage is Put without the commit, so that many writers can make one.
func (t Table) Stage(ctx context.Context, schema *arrow.Schema, records iter.Seq2[arrow.Record, error]) (Stage, error) {
	// Overwrite takes any schema; Commit's mode decides whether it fits.
	request := protocol.TablePut{Name: t.ref.Name, Mode: protocol.ModeOverwrite, Commit: protocol.CommitStage}
	result, err := t.client.put(ctx, "table.put", request, feedRecords(schema, records))
	return Stage(result.Stage), err
}

// Commit makes stages visible at once, in the order given.
func (t Table) Commit(ctx context.Context, mode Mode, stages []Stage, g Guard) (Commit, error) {
	request := protocol.TableCommit{Name: t.ref.Name, Mode: string(cmp.Or(mode, Append)), Stages: stageIDs(stages), Guard: g.encode(stages...)}
	return t.client.commit(ctx, "table.commit", request)
}

// TakeOptions choose what is read of each row.
type TakeOptions struct {
	// Columns is nil for all.
	Columns []string
	// Lengths gives each list's length, as int64, in place of its values.
	Lengths bool
}

// ScanOptions choose rows and columns. The zero value is the whole table.
type ScanOptions struct {
	// Columns and Lengths are as in TakeOptions.
	Columns []string
	Lengths bool
	// The rows are [Start, Stop), clamped to the table. A nil Stop is its end.
	Start int64
	Stop  *int64
	// Where, if set, keeps the rows for which a condition in SQL is true, such as
	// "score > 0.5 AND lang IN :langs". Params has the values that it names: nil,
	// booleans, numbers, strings, []byte, time.Time, time.Duration, or slices of them.
	Where  string
	Params map[string]any
	// Offset leaves out so many of the rows that are kept, and Limit, if not nil,
	// ends the scan after so many more.
	Offset int64
	Limit  *int64
	// RowColumn, if set, names a last column of each row's number in the table.
	RowColumn string
}

// whole reports whether the rows from Start to Stop are read as they are stored.
func (o ScanOptions) whole() bool {
	return o.Columns == nil && !o.Lengths && o.Where == "" && o.Offset == 0 && o.Limit == nil && o.RowColumn == ""
}

// Scan reads rows in order.
//
// On the server's host, a scan of all columns maps the table's files if this
// process may read them. Its records then are the server's own pages: they must
// not be written to, and stay valid whatever happens to the table.
func (t Table) Scan(ctx context.Context, o ScanOptions) (*Reader, error) {
	p, err := t.plan(ctx, o, nil)
	if err != nil {
		return nil, err
	}
	return t.reader(ctx, p, o, protocol.RowRange{Start: o.Start, Stop: o.Stop}, p.TotalRecords, p.Endpoint)
}

// Split is Scan cut into at most n consecutive parts of similar size, all of
// one version, to be read in parallel.
func (t Table) Split(ctx context.Context, o ScanOptions, n int) ([]*Reader, error) {
	p, err := t.plan(ctx, o, &n)
	if err != nil {
		return nil, err
	}
	readers := make([]*Reader, len(p.Endpoint))
	for i, endpoint := range p.Endpoint {
		var rows protocol.RowRange
		if err := json.Unmarshal(endpoint.AppMetadata, &rows); err != nil || rows.Stop == nil {
			return nil, badReply("an endpoint does not say which rows it has")
		}
		count := *rows.Stop - rows.Start
		if o.Where != "" {
			count = -1
		}
		if readers[i], err = t.reader(ctx, p, o, rows, count, p.Endpoint[i:i+1]); err != nil {
			return nil, err
		}
	}
	return readers, nil
}

func (t Table) plan(ctx context.Context, o ScanOptions, splits *int) (*plan, error) {
	return t.client.plan(ctx, "table.scan", protocol.TableScan{
		Dataset: t.ref, Columns: o.Columns, Lengths: o.Lengths,
		Start: o.Start, Stop: o.Stop,
		Where: o.Where, Params: o.Params,
		Offset: o.Offset, Limit: o.Limit, RowColumn: o.RowColumn, Splits: splits,
	})
}

func (t Table) reader(ctx context.Context, p *plan, o ScanOptions, rows protocol.RowRange, count int64, from []*flight.FlightEndpoint) (*Reader, error) {
	var s source = &endpoints{ctx: ctx, client: t.client, left: from, resumable: true}
	// The server verifies every column of the rows that it lets us map, which
	// for a few columns of a wide table would cost more than sending them.
	if p.sameHost && o.whole() && !t.client.noMapping.Load() {
		s = &mappedScan{ctx: ctx, client: t.client, request: protocol.TableMap{Dataset: p.pinned, RowRange: rows}, socket: s}
	}
	return newReader(p.schema, count, s)
}

// Count returns the number of rows for which a condition is true, or of all
// rows if it is empty. The arguments are as in ScanOptions.
func (t Table) Count(ctx context.Context, where string, params map[string]any) (int64, error) {
	var reply protocol.Counted
	err := t.client.act(ctx, true, "table.count", protocol.TableCount{Dataset: t.ref, Where: where, Params: params}, &reply)
	return reply.Rows, err
}

// Take returns rows in the order asked, in one record unless they are large.
func (t Table) Take(ctx context.Context, rows []int64, o TakeOptions) ([]arrow.Record, error) {
	return lookUp(func() (*Lookup, error) { return t.Lookup(ctx, o) }, rows)
}

// Lookup opens a stream for many Takes of one version.
func (t Table) Lookup(ctx context.Context, o TakeOptions) (*Lookup, error) {
	return t.client.newLookup(ctx, "row", "table.take", t.taking(o))
}

func (t Table) taking(o TakeOptions) protocol.TableTake {
	return protocol.TableTake{Dataset: t.ref, Columns: o.Columns, Lengths: o.Lengths}
}
