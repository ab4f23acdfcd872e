// Package layout is the geometry of arrays and key ranges. It does no I/O and
// holds no data.
//
// A [Box] is a rectangular set of cells in N dimensions. A [Grid] cuts an array
// into chunks of one shape, which are numbered in C order (the last axis varies
// fastest). Chunks at the far edges are clipped to the array:
//
//	shape [4 5], chunks [3 2]     +-----+-----+--+
//	                              |  0  |  1  |2 |
//	                              |     |     |  |
//	                              +-----+-----+--+
//	                              |  3  |  4  |5 |
//	                              +-----+-----+--+
//
// Nothing is enumerated ahead of use: a grid of a billion chunks is three short
// slices, and visiting the chunks of a box costs only those chunks.
//
// [Partitions] does for int64 keys what a grid does for cells.
//
// Boxes and grids are values that share their slices. No method changes them,
// and callers must not either. Check numbers from outside with [NewGrid] and
// [Grid.Window]; the other functions trust their arguments to be of one rank
// and to fit in int64.
package layout
