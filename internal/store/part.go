package store

import (
	"iter"
	"slices"
)

// Part is a run of rows in a segment, under a key of the dataset's choosing.
type Part struct {
	Key  int64
	File File
	// FileSize is the size of the whole segment. Commit fills it in for
	// segments that its own transaction wrote.
	FileSize int64
	// Row is the part's first row in the segment.
	Row, Rows int64
	// Bytes is the part's share of its files.
	Bytes int64
	// Layers are whole segments that belong with the rows, in an order that the
	// kind gives a meaning. Do not modify them.
	Layers []Layer `json:",omitempty"`
}

// Layer is a finished segment that a part needs. The store keeps, copies and
// checks it as it does the part's own file, which a layer may name again.
type Layer struct {
	File     File
	FileSize int64
	// Role and Columns are the kind's own.
	Role    int
	Columns []int `json:",omitempty"`
}

// Equal reports whether two parts are the same in every field.
func (p Part) Equal(q Part) bool {
	return p.Key == q.Key && p.File == q.File && p.FileSize == q.FileSize && p.Row == q.Row && p.Rows == q.Rows && p.Bytes == q.Bytes &&
		slices.EqualFunc(p.Layers, q.Layers, func(a, b Layer) bool {
			return a.File == b.File && a.FileSize == b.FileSize && a.Role == b.Role && slices.Equal(a.Columns, b.Columns)
		})
}

// usage yields what p uses of each of its files.
func (p Part) usage() iter.Seq[Usage] {
	return func(yield func(Usage) bool) {
		if !yield(Usage{p.File, p.FileSize, 1, p.Bytes}) {
			return
		}
		for _, l := range p.Layers {
			if l.File != p.File && !yield(Usage{l.File, l.FileSize, 1, l.FileSize}) {
				return
			}
		}
	}
}
