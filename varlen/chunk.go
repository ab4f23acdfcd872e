package varlen

import "slices"

// Chunk is consecutive rows in Arrow's list layout: row i is the values from
// offset i up to offset i+1. It has one of the two kinds of offsets.
type Chunk[T Element] struct {
	Offsets      []int32
	LargeOffsets []int64
	Values       []T
}

func (c *Chunk[T]) offset(i int64) int64 {
	if c.LargeOffsets != nil {
		return c.LargeOffsets[i]
	}
	return int64(c.Offsets[i])
}

// Row returns row i, which must exist, as a part of Values.
func (c *Chunk[T]) Row(i int64) []T {
	end := c.offset(i + 1)
	return c.Values[c.offset(i):end:end]
}

// Index says which chunk has a row. It holds the first row of each chunk, from
// 0 up, and then the number of rows.
type Index []int64

// Rows returns the number of rows.
func (x Index) Rows() int64 { return x[len(x)-1] }

// Locate returns the chunk that holds a row in [0, Rows), and its first row.
func (x Index) Locate(row int64) (chunk int, first int64) {
	chunks := len(x) - 1
	if chunks == 1 {
		return 0, 0
	}
	// Chunks tend to have similar numbers of rows, and a search is slow because
	// its branches cannot be predicted.
	guess := int(float64(row) / float64(x.Rows()) * float64(chunks))
	for chunk = max(guess-1, 0); chunk <= guess+1 && chunk < chunks; chunk++ {
		if x[chunk] <= row && row < x[chunk+1] {
			return chunk, x[chunk]
		}
	}
	chunk, _ = slices.BinarySearch(x, row+1)
	return chunk - 1, x[chunk-1]
}
