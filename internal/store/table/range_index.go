package table

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/store"
)

// IndexColumn holds the labels of a pandas RangeIndex that was only in a table's metadata,
// so that they stay with their rows when a delete renumbers those.
type IndexColumn struct {
	index   *contract.RangeIndex
	columns *NewColumns
}

// WriteIndexColumn writes the labels of Base. It returns nil if Base has no such index.
func (e *Editor) WriteIndexColumn(ctx context.Context) (*IndexColumn, error) {
	rowCount := e.Base.Rows()
	index := e.Contract.FindRangeIndex(rowCount)
	if index == nil {
		return nil, nil
	}
	schema := arrowipc.SchemaOf(nil, index.Field)
	columns, err := e.AddColumns(schema)
	for row := int64(0); err == nil && row < rowCount; {
		labels := make([]int64, min(rowCount-row, batchBytes/8))
		for i := range labels {
			labels[i], row = index.Start+row*index.Step, row+1
		}
		if err = ctx.Err(); err == nil {
			err = columns.Append(arrowipc.NewBatch(schema, arrowipc.Numbers(labels)))
		}
	}
	return &IndexColumn{index, columns}, err
}

// EncodeSpec returns the spec of base with the column. It fails if the rows have changed since Base.
func (c *IndexColumn) EncodeSpec(base *store.Snapshot) ([]byte, error) {
	if base.Version != c.columns.editor.Base.Version {
		return nil, errChanged
	}
	spec, err := ParseSpec(base)
	if err == nil {
		spec.Schema, err = spec.AddIndexColumn(c.index)
	}
	if err != nil {
		return nil, err
	}
	return spec.Encode()
}

// AddTo returns p with the column.
func (c *IndexColumn) AddTo(ctx context.Context, p store.Part) (store.Part, error) {
	return c.columns.addLayer(ctx, p)
}
