package client

import (
	"context"
	"iter"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/protocol"
)

// Delete deletes the rows for which a condition is true, and so renumbers the later
// ones. where and params are as in ScanOptions.
func (t Table) Delete(ctx context.Context, where string, params map[string]any, g Guard) (Commit, error) {
	condition := protocol.Condition{Where: where, Params: params}
	return t.client.commit(ctx, "table.delete", protocol.TableDelete{Name: t.ref.Name, Condition: condition, Guard: g.encode()})
}

// UpdateOptions say which rows an Update is for.
type UpdateOptions struct {
	// Key is the column that names the rows. Without it, the records have their
	// numbers in the column "row", and Guard needs the IfID and IfVersion that
	// numbered them.
	Key string
	// Insert appends the rows whose keys are new. They need every column.
	Insert bool
	Guard
}

// Update replaces the records' columns in the rows that they name, as one
// transaction. The schema and the records are as for Put.
func (t Table) Update(ctx context.Context, schema *arrow.Schema, records iter.Seq2[arrow.Record, error], o UpdateOptions) (Commit, error) {
	return t.client.upload(ctx, "table.update", t.ref.Name, o.Guard, func(w protocol.Write) any {
		return protocol.TableUpdate{Name: t.ref.Name, Key: o.Key, Insert: o.Insert, Write: w}
	}, feedRecords(schema, records))
}

// AddColumns adds the records' columns. They have one row for each of the table's,
// in the order of the version g.IfVersion, which is required.
func (t Table) AddColumns(ctx context.Context, schema *arrow.Schema, records iter.Seq2[arrow.Record, error], g Guard) (Commit, error) {
	return t.client.upload(ctx, "table.add_columns", t.ref.Name, g, func(w protocol.Write) any {
		return protocol.TableAddColumns{Name: t.ref.Name, Write: w}
	}, feedRecords(schema, records))
}

// Alter drops some columns, and renames others from the keys of rename to its values.
func (t Table) Alter(ctx context.Context, drop []string, rename map[string]string, g Guard) (Commit, error) {
	return t.client.commit(ctx, "table.alter", protocol.TableAlter{Name: t.ref.Name, Drop: drop, Rename: rename, Guard: g.encode()})
}

// CreateIndex indexes a column of integers, strings or binaries, for Get and Update.
func (t Table) CreateIndex(ctx context.Context, column string, g Guard) (Commit, error) {
	return t.client.commit(ctx, "table.index", protocol.TableIndex{Name: t.ref.Name, Column: column, Guard: g.encode()})
}

// DropIndex removes a column's index.
func (t Table) DropIndex(ctx context.Context, column string, g Guard) (Commit, error) {
	return t.client.commit(ctx, "table.index", protocol.TableIndex{Name: t.ref.Name, Column: column, Drop: true, Guard: g.encode()})
}

// Compact rewrites the edited rows, so that scans copy nothing and can be mapped. It
// changes no version.
func (t Table) Compact(ctx context.Context) (Description, error) {
	return t.client.actAndDescribe(ctx, true, "table.compact", protocol.TableCompact{Name: t.ref.Name})
}

// Get returns the row that has each of some keys in a column, as Take does. A key
// that no row has is ErrNotFound, and one that several have is ErrInvalid.
func (t Table) Get(ctx context.Context, column string, keys arrow.Array, o TakeOptions) ([]arrow.Record, error) {
	request := protocol.TableLookup{TableTake: t.taking(o), Key: column}
	schema := arrow.NewSchema([]arrow.Field{{Name: column, Type: keys.DataType(), Nullable: true}}, nil)
	record := array.NewRecord(schema, []arrow.Array{keys}, int64(keys.Len()))
	defer record.Release()
	open := func() (*Lookup, error) { return t.client.newLookup(ctx, column, "table.take", request) }
	return askOnce(open, func(l *Lookup) ([]arrow.Record, error) { return l.GetRecord(record) })
}
