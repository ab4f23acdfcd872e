package table

import (
	"slices"

	"github.com/flightd/flightd/internal/store"
)

// The roles of a part's layers. A layer's Columns has, for each column of its
// file, a position in the table's schema, or unused.
const (
	// ColumnsLayer holds whole columns. The first layer is the part's own file.
	ColumnsLayer = iota + 1
	// GapsLayer deletes rows, and so renumbers them for the layers after it.
	GapsLayer
	// PatchLayer replaces cells. Its first column has ascending rows of the part's
	// own file, whatever gaps come before it. Later patches win.
	PatchLayer
	// IndexLayer finds rows by the one column in Columns.
	IndexLayer
)

const unused = -1

// LayersOf returns a copy of p's layers, in a table of so many columns.
func LayersOf(p store.Part, columns int) []store.Layer {
	if len(p.Layers) > 0 {
		return slices.Clone(p.Layers)
	}
	return []store.Layer{{File: p.File, FileSize: p.FileSize, Role: ColumnsLayer, Columns: positions(0, columns)}}
}

func positions(first, count int) []int {
	columns := make([]int, count)
	for i := range columns {
		columns[i] = first + i
	}
	return columns
}

// edited reports whether p's rows are anything but those of its own file.
func edited(p store.Part) bool {
	for i, l := range p.Layers {
		if i > 0 && l.Role != IndexLayer || i == 0 && !slices.Equal(l.Columns, positions(0, len(l.Columns))) {
			return true
		}
	}
	return false
}

// indexOf returns the number of the layer that indexes a column, or -1.
func indexOf(p store.Part, column int) int {
	return slices.IndexFunc(p.Layers, func(l store.Layer) bool { return l.Role == IndexLayer && l.Columns[0] == column })
}

// renumber returns l with each column that is in use moved to another position.
func renumber(l store.Layer, to func(column int) int) store.Layer {
	l.Columns = slices.Clone(l.Columns)
	for i, column := range l.Columns {
		if column != unused {
			l.Columns[i] = to(column)
		}
	}
	return l
}

// retire returns l without some columns.
func retire(l store.Layer, columns []int) store.Layer {
	return renumber(l, func(column int) int {
		if slices.Contains(columns, column) {
			return unused
		}
		return column
	})
}

func idle(l store.Layer) bool {
	return l.Role != GapsLayer && !slices.ContainsFunc(l.Columns, func(column int) bool { return column != unused })
}

// withLayers returns p with new layers, less those that serve no column.
func withLayers(p store.Part, layers []store.Layer) store.Part {
	var before, after float64 // the bytes of files of columns that are in use
	for _, l := range LayersOf(p, 1) {
		if l.Role == ColumnsLayer && !idle(l) {
			before += float64(l.FileSize)
		}
	}
	p.Layers = nil
	for i, l := range layers {
		if i == 0 || !idle(l) {
			p.Layers = append(p.Layers, l)
		}
		if l.Role == ColumnsLayer && !idle(l) {
			after += float64(l.FileSize)
		}
	}
	if after != before {
		p.Bytes = int64(float64(p.Bytes) / before * after)
	}
	if len(p.Layers) == 1 && !edited(p) {
		p.Layers = nil
	}
	return p
}

// waste is about the bytes that rewriting p would free. It is above 0 if p has gaps
// or patches, or is only the first rows of its files.
func waste(p store.Part) (bytes int64) {
	for _, l := range LayersOf(p, 0) {
		if l.Role != IndexLayer {
			bytes += l.FileSize
		}
	}
	return max(bytes-p.Bytes, 0)
}

// SameRows reports whether two parts differ in nothing but their first row.
func SameRows(p, q store.Part) bool {
	p.Key = q.Key
	return p.Equal(q)
}
