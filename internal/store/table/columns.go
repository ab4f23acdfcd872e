package table

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/contract"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// NewColumns writes further columns for all the rows of an editor's Base, in order.
// Their batches are of the usual size, and so end where the old ones do not: a scan
// slices both, and copies no values.
type NewColumns struct {
	editor *Editor
	added  *arrowipc.Schema
	rows   int64
	part   store.Part // which writer is for
	writer *Writer
	// files has a part for each that was written, keyed by its first row.
	files []store.Part
}

// AddColumns begins to add columns.
func (e *Editor) AddColumns(added *arrowipc.Schema) (*NewColumns, error) {
	if len(added.Fields) == 0 {
		return nil, fault.Invalid.Errorf("the input has no columns")
	}
	if err := checkNames(slices.Concat(e.Schema.Fields, added.Fields), positions(len(e.Schema.Fields), len(added.Fields))); err != nil {
		return nil, err
	}
	e.ByRow = true
	return &NewColumns{editor: e, added: added}, nil
}

// checkNames refuses fields of which some columns share their names with others.
func checkNames(fields []*arrowipc.Field, columns []int) error {
	counts := map[string]int{}
	for _, f := range fields {
		counts[f.Name]++
	}
	for _, column := range columns {
		if name := fields[column].Name; counts[name] > 1 {
			return fault.Invalid.Errorf("it would have two columns named %.64q", name)
		}
	}
	return nil
}

// Append adds the next rows. Only b's dictionaries must stay valid afterwards.
func (c *NewColumns) Append(b *arrowipc.Batch) error {
	base := c.editor.Base
	if c.rows+int64(b.Rows) > base.Rows() {
		return fault.Invalid.Errorf("the input has more rows than the table's %d; nothing was committed", base.Rows())
	}
	for done := 0; done < b.Rows; {
		if c.writer == nil {
			c.part, _ = base.Floor(c.rows)
			c.writer = c.editor.layerWriter(c.part, c.added)
		}
		end := c.part.Key + c.part.Rows
		rows := int(min(int64(b.Rows-done), end-c.rows))
		if err := c.writer.Append(b.Slice(done, done+rows)); err != nil {
			return err
		}
		if done, c.rows = done+rows, c.rows+int64(rows); c.rows == end {
			files, err := c.writer.Finish()
			if err != nil {
				return err
			}
			files[0].Key = c.part.Key
			c.files, c.writer = append(c.files, files[0]), nil
		}
	}
	return nil
}

// Edit adds the columns to base, which is Base but for compaction. added has their
// annotations and categories.
func (c *NewColumns) Edit(ctx context.Context, base *store.Snapshot, added *contract.Schema) (store.Edit, error) {
	if c.rows != base.Rows() {
		return store.Edit{}, fault.Invalid.Errorf("the input has %d rows, and needs one for each of the table's %d; nothing was committed", c.rows, base.Rows())
	}
	edit, err := c.editor.EachPart(base, func(p store.Part) ([]store.Part, error) {
		p, err := c.addLayer(ctx, p)
		return []store.Part{p}, err
	})
	if err != nil {
		return edit, err
	}
	spec, err := ParseSpec(base)
	if err == nil {
		spec.Schema, err = spec.AddColumns(added)
	}
	if err != nil {
		return edit, err
	}
	edit.Written = c.rows
	edit.Spec, err = spec.Encode()
	return edit, err
}

// addLayer returns p with the new columns.
func (c *NewColumns) addLayer(ctx context.Context, p store.Part) (store.Part, error) {
	width := len(c.editor.Schema.Fields)
	layer, err := c.layer(ctx, p)
	layer.Role, layer.Columns = ColumnsLayer, positions(width, len(c.added.Fields))
	p.Layers, p.Bytes = append(LayersOf(p, width), layer), p.Bytes+layer.FileSize
	return p, err
}

// layer returns a file with p's rows, which it cuts anew if p is new.
func (c *NewColumns) layer(ctx context.Context, p store.Part) (store.Layer, error) {
	i := sort.Search(len(c.files), func(i int) bool { return c.files[i].Key > p.Key }) - 1
	if f := c.files[i]; f.Key == p.Key && f.Rows == p.Rows && f.File.Slot == p.File.Slot {
		return store.Layer{File: f.File, FileSize: f.FileSize}, nil
	}
	var pieces []store.Part
	for ; i < len(c.files) && c.files[i].Key < p.Key+p.Rows; i++ {
		pieces = append(pieces, clip(c.files[i], p.Key, p.Key+p.Rows))
	}
	files, err := rewrite(ctx, c.editor.store, pieces, c.editor.layerWriter(p, c.added), nil)
	if err != nil {
		return store.Layer{}, err
	}
	return store.Layer{File: files[0].File, FileSize: files[0].FileSize}, nil
}

// Alter returns the edit that drops some columns of base, and renames others.
func (e *Editor) Alter(base *store.Snapshot, drop []string, rename map[string]string) (store.Edit, error) {
	named, err := e.Schema.Indices(append(slices.Sorted(maps.Keys(rename)), drop...))
	if err != nil {
		return store.Edit{}, err
	}
	spec, err := ParseSpec(base)
	if err != nil {
		return store.Edit{}, err
	}
	to := make([]int, len(e.Schema.Fields))
	for _, column := range named[len(rename):] {
		to[column] = unused
	}
	var renamed []int
	remaining := 0
	for i, f := range e.Schema.Fields {
		if to[i] == unused {
			continue
		}
		if _, has := rename[f.Name]; has {
			renamed = append(renamed, remaining)
		}
		to[i], remaining = remaining, remaining+1
	}
	if remaining == 0 {
		return store.Edit{}, fault.Invalid.Errorf("it would have no columns left; drop the table instead")
	}
	spec.Schema = spec.Alter(drop, rename)
	if err := checkNames(spec.Fields, renamed); err != nil {
		return store.Edit{}, err
	}
	edit, err := e.EachPart(base, func(p store.Part) ([]store.Part, error) {
		layers := LayersOf(p, len(to))
		for i, l := range layers {
			layers[i] = renumber(l, func(column int) int { return to[column] })
		}
		return []store.Part{withLayers(p, layers)}, nil
	})
	if err != nil {
		return edit, err
	}
	for i, column := range spec.Indexes {
		spec.Indexes[i] = to[column]
	}
	spec.Indexes = slices.DeleteFunc(spec.Indexes, func(column int) bool { return column == unused })
	edit.Spec, err = spec.Encode()
	return edit, err
}
