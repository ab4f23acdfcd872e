package table

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

// Upload is rows that are written and not yet in a table: those of a put or a stage.
type Upload struct {
	Spec
	Parts []store.Part
}

// Binding says which columns of a table an upload was written for, so that it follows a
// rename before its commit.
type Binding struct {
	TableID store.ID `json:"table_id"`
	// ColumnIDs has the id in the table of each uploaded column, or 0.
	ColumnIDs []int `json:"column_ids"`
}

// NewBinding matches the columns of an upload with those of a table by name.
func NewBinding(tableID store.ID, table, upload *contract.Schema) *Binding {
	ids := upload.InheritIDs(table).IDs
	for i, id := range ids {
		if id >= table.NextID {
			ids[i] = 0
		}
	}
	return &Binding{tableID, ids}
}

// followRenames returns the upload's schema under the names that its columns now have in a table.
func (u Upload) followRenames(tableID store.ID, table *contract.Schema) (*contract.Schema, error) {
	if u.Binding == nil || u.Binding.TableID != tableID {
		return u.Schema, nil
	}
	nameByID, rename := make(map[int]string, len(table.IDs)), map[string]string{}
	for i, id := range table.IDs {
		nameByID[id] = table.Fields[i].Name
	}
	for i, id := range u.Binding.ColumnIDs {
		switch name, exists := nameByID[id]; {
		case id != 0 && !exists:
			return nil, fault.Conflict.Errorf("column %.64q was dropped after these rows were uploaded; nothing was committed", u.Fields[i].Name)
		case exists && name != u.Fields[i].Name:
			rename[u.Fields[i].Name] = name
		}
	}
	if len(rename) == 0 {
		return u.Schema, nil
	}
	return u.Alter(nil, rename), nil
}

// Create returns the edit that makes a table or a stage of an upload.
func Create(u Upload) (store.Edit, error) {
	edit := appendParts(0, u.Parts)
	var err error
	edit.Spec, err = u.Encode()
	return edit, err
}

func appendParts(firstRow int64, parts []store.Part) (edit store.Edit) {
	for _, p := range parts {
		p.Key = firstRow + edit.Written
		edit.Put, edit.Written = append(edit.Put, p), edit.Written+p.Rows
	}
	return edit
}

// Committer turns uploads into the edit of a commit. It converts those that were written
// in other types or class ids than the table has by then.
type Committer struct {
	Store *store.Store
	Tx    *store.Tx
	// Volatile is where converted rows are written.
	Volatile bool
}

// Append returns the edit that adds uploads to base.
func (c Committer) Append(ctx context.Context, base *store.Snapshot, uploads []Upload) (store.Edit, error) {
	spec, err := ParseSpec(base)
	if err != nil {
		return store.Edit{}, err
	}
	uploads = slices.Clone(uploads)
	for i, u := range uploads {
		if uploads[i].Schema, err = u.followRenames(base.ID, spec.Schema); err != nil {
			return store.Edit{}, err
		}
	}
	c.Volatile = base.Volatile
	schema, parts, err := c.convert(ctx, spec.Schema, uploads)
	edit := appendParts(base.Rows(), parts)
	if err == nil && schema != spec.Schema {
		spec.Schema = schema
		edit.Spec, err = spec.Encode()
	}
	return edit, err
}

// Create returns the edit that makes a table of uploads, in the types of the first.
// previous is the table that it overwrites, if any.
func (c Committer) Create(ctx context.Context, previous *Spec, uploads []Upload) (store.Edit, error) {
	schema, parts, err := c.convert(ctx, uploads[0].Schema, uploads)
	if err != nil {
		return store.Edit{}, err
	}
	spec := Spec{Schema: schema}
	if previous != nil {
		spec = spec.inherit(*previous)
	}
	return Create(Upload{spec, parts})
}

// convert returns the parts of uploads in the types of target, and target as they extend it.
func (c Committer) convert(ctx context.Context, target *contract.Schema, uploads []Upload) (_ *contract.Schema, parts []store.Part, _ error) {
	converter := contract.NewConverter(target, contract.Options{})
	for _, u := range uploads {
		plan, err := converter.Plan(u.Schema)
		if err != nil {
			return nil, nil, err
		}
		switch {
		case plan.Rewrites:
			w := NewWriter(c.Tx, c.Store.Slots(), c.Volatile, target.Schema)
			u.Parts, err = rewrite(ctx, c.Store, u.Parts, w, plan.ConvertInSlices)
		case plan.Checks:
			for i := 0; err == nil && i < len(u.Parts); i++ {
				err = Scan(ctx, c.Store, u.Parts[i], Selection{}, func(b *arrowipc.Batch) error { return plan.ConvertInSlices(b, task.Discard) })
			}
		}
		if err != nil {
			return nil, nil, err
		}
		parts = append(parts, u.Parts...)
	}
	return converter.Schema(), parts, nil
}
