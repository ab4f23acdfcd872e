package tables

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/internal/work"
)

// Update replaces the input's columns in the rows that it names.
func (e *Engine) Update(ctx context.Context, r protocol.TableUpdate, in engine.Input) (protocol.PutResult, error) {
	switch {
	case r.Key == "" && r.Insert:
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: insert needs key, the column that tells which rows are new", r.Name)
	case r.Key == "" && (r.IfID == "" || r.IfVersion == nil):
		return protocol.PutResult{}, fault.Invalid.Errorf("table %.300q: an update needs key, or else the if_id and if_version that numbered its rows", r.Name)
	}
	return e.upload(ctx, r.Name, r.Write, in, func(editor *table.Editor, schema *arrowipc.Schema) (store.Result, error) {
		u := &update{editor: editor, insert: r.Insert}
		if err := u.bind(e, schema, r.Key); err != nil {
			return store.Result{}, err
		}
		spool := editor.Spool(u.schema)
		defer spool.Close()
		err := engine.EachBatch(in, func(b *arrowipc.Batch) error {
			defer in.Recycle()
			return u.converter.Convert(b, func(b *arrowipc.Batch) error {
				if err := u.check(b); err != nil {
					return err
				}
				return spool.Append(b)
			})
		})
		if err != nil {
			return store.Result{}, err
		}
		if u.input, err = spool.Batches(ctx); err != nil {
			return store.Result{}, err
		}
		if u.finder != nil {
			if key := u.finder.keys.Repeated(); key >= 0 {
				return store.Result{}, fault.Invalid.Errorf("the input has the key %s more than once", u.finder.keys.Name(key))
			}
		}
		return editor.Commit(ctx, func(base *store.Snapshot) (store.Edit, error) { return u.plan(ctx, base) })
	})
}

// update is the state of one table.update.
type update struct {
	editor *table.Editor
	insert bool
	// The converter gives the input the columns schema: its own, in the table's types.
	converter *contract.Converter
	schema    *arrowipc.Schema
	// Column given[i] of the input replaces columns[i] of the table.
	given, columns []int
	key            int // in the input: the key, or the row numbers
	input          []*arrowipc.Batch

	// One of these says which row each input row is for.
	finder *finder
	rows   []int64

	// inserted are the parts that hold the input rows fresh.
	fresh    []int
	inserted []store.Part
}

// bind matches the input's columns with the table's.
func (u *update) bind(e *Engine, input *arrowipc.Schema, key string) (err error) {
	schema := u.editor.Schema
	if u.key, err = input.Index(cmp.Or(key, "row")); err != nil {
		return fault.Invalid.Errorf("the input must name its rows: %w", err)
	}
	fields := make([]*arrowipc.Field, len(input.Fields))
	if u.editor.ByRow = key == ""; u.editor.ByRow {
		fields[u.key] = arrowipc.NumberField[int64]("row")
	} else {
		column, err := table.KeyColumn(schema, key)
		if err != nil {
			return err
		}
		u.finder = &finder{engine: e, column: column, keys: table.NewKeys(schema.Fields[column])}
		fields[u.key] = schema.Fields[column]
	}
	names := []string{}
	for i, f := range input.Fields {
		if i != u.key {
			u.given, names = append(u.given, i), append(names, f.Name)
		}
	}
	if len(names) == 0 && !u.insert {
		return fault.Invalid.Errorf("the input has no column to set, only %.64q", input.Fields[u.key].Name)
	}
	if u.columns, err = schema.Indices(names); err != nil {
		return err
	}
	ids := make([]int, len(fields))
	for i, column := range u.columns {
		fields[u.given[i]], ids[u.given[i]] = schema.Fields[column], u.editor.Contract.IDs[column]
	}
	if u.finder != nil {
		ids[u.key] = u.editor.Contract.IDs[u.finder.column]
	}
	u.schema = arrowipc.SchemaOf(nil, fields...)
	u.converter = contract.NewConverter(u.editor.Contract, contract.Options{Output: u.schema, OutputIDs: ids})
	_, err = u.converter.GetPlan(input)
	return err
}

// check takes note of the rows that a batch of input is for.
func (u *update) check(b *arrowipc.Batch) error {
	for i, column := range u.columns {
		if f := u.editor.Schema.Fields[column]; !f.Nullable && b.Columns[u.given[i]].Nulls() > 0 {
			return fault.Invalid.Errorf("column %.64q cannot hold nulls", f.Name)
		}
	}
	if u.finder != nil {
		return u.finder.keys.Add(b.Columns[u.key])
	}
	rows, err := b.Keys("row")
	if err == nil {
		err = checkRows(rows, len(u.rows), u.editor.Base.Rows())
	}
	u.rows = append(u.rows, rows...)
	return err
}

func (u *update) plan(ctx context.Context, base *store.Snapshot) (edit store.Edit, err error) {
	rows := u.rows
	if u.finder != nil {
		if rows, err = u.finder.rows(ctx, base); err != nil {
			return edit, err
		}
	}
	if err := u.insertFresh(rows); err != nil {
		return edit, err
	}
	cells := selectCells(u.input, append([]int{}, u.given...), func(i int) (int64, bool) { return rows[i], rows[i] != absent })
	if err := work.SortFunc(ctx, cells, func(a, b table.Cells) int { return cmp.Compare(a.Row, b.Row) }); err != nil {
		return edit, err
	}
	for i := 1; i < len(cells); i++ {
		if cells[i].Row == cells[i-1].Row {
			return edit, fault.Invalid.Errorf("the input has row %d more than once", cells[i].Row)
		}
	}
	edit, err = u.editor.EachPart(base, func(p store.Part) ([]store.Part, error) {
		first := sort.Search(len(cells), func(i int) bool { return cells[i].Row >= p.Key })
		end := sort.Search(len(cells), func(i int) bool { return cells[i].Row >= p.Key+p.Rows })
		p, err := u.editor.Update(ctx, p, u.columns, cells[first:end])
		return []store.Part{p}, err
	}, u.inserted...)
	if err != nil {
		return edit, err
	}
	edit.Written = int64(len(rows))
	edit.Spec, err = u.editor.ExtendSpec(base, u.converter.Schema())
	return edit, err
}

// selectCells returns some columns of the input rows that have a place.
func selectCells(input []*arrowipc.Batch, columns []int, place func(i int) (row int64, has bool)) (cells []table.Cells) {
	i := 0
	for _, b := range input {
		b = b.Project(columns)
		for at := range b.Rows {
			if row, has := place(i + at); has {
				cells = append(cells, table.Cells{Row: row, Batch: b, At: at})
			}
		}
		i += b.Rows
	}
	return cells
}

// insertFresh writes the input rows that are absent from the table, unless the last
// call has.
func (u *update) insertFresh(rows []int64) (err error) {
	var fresh []int
	for i, row := range rows {
		if row == absent {
			fresh = append(fresh, i)
		}
	}
	if slices.Equal(fresh, u.fresh) {
		return nil
	}
	if u.fresh, u.inserted = fresh, nil; len(fresh) == 0 {
		return nil
	}
	if !u.insert {
		return u.finder.missing(fresh[0])
	}
	schema := u.editor.Schema
	order := slices.Repeat([]int{-1}, len(schema.Fields))
	for i, column := range u.columns {
		order[column] = u.given[i]
	}
	order[u.finder.column] = u.key
	input := u.input
	if slices.Contains(order, -1) {
		for _, column := range u.editor.Contract.OptionalColumns() {
			if order[column] < 0 {
				order[column] = len(input[0].Columns)
				if input, err = appendNullColumn(input, schema.Fields[column]); err != nil {
					return err
				}
			}
		}
	}
	if column := slices.Index(order, -1); column >= 0 {
		return fault.Invalid.Errorf("the key %s is new, and the input lacks the column %.64q for its row", u.finder.keys.Name(fresh[0]), schema.Fields[column].Name)
	}
	u.inserted, err = u.editor.Insert(selectCells(input, order, func(i int) (int64, bool) { return 0, rows[i] == absent }))
	return err
}

func appendNullColumn(batches []*arrowipc.Batch, f *arrowipc.Field) (result []*arrowipc.Batch, _ error) {
	schema := arrowipc.SchemaOf(nil, append(slices.Clip(batches[0].Schema.Fields), f)...)
	for _, b := range batches {
		nulls, err := contract.NewNulls(f, b.Rows)
		if err != nil {
			return nil, fault.Invalid.Errorf("column %.64q %w", f.Name, err)
		}
		result = append(result, &arrowipc.Batch{Schema: schema, Rows: b.Rows, Columns: append(slices.Clip(b.Columns), nulls)})
	}
	return result, nil
}
