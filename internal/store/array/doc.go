// Package array stores dense arrays: a [Spec], and a part for each chunk that
// has been written, keyed by the chunk's number.
//
// A chunk is one row of a segment: its box, and its cells in C order, plain or as
// a zstd frame. The box is smaller than the chunk if the array has grown since.
// Cells outside it, and those of chunks with no part, are the fill value.
//
// A [Writer] turns pieces into a [Change], which depends on no version of the
// array. Chunks that the pieces cover are final at once. The others stay patches,
// which [Merge] lays over the newest version during the commit. That is why
// writers who share a chunk lose nothing.
//
// An array may keep further copies of its cells in other chunks. Each of these
// layouts has a Spec of its own, and a range of negative keys in the same dataset, so
// one commit changes them all.
package array
