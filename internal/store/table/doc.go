// Package table stores Arrow tables. A table's [Spec] has its schema, and its parts
// are segments, keyed by their first rows.
//
// An edit leaves the segments alone, and gives the parts that it changes layers:
//
//	columns   the part's own file, or columns that were added or replaced whole
//	gaps      runs of deleted rows
//	patch     new values of some cells
//	index     the rows that have each value of a column
//
// A part's Key and Rows count the rows that remain, and its layers name columns by
// their positions in the schema. So a part can be read with nothing else at hand,
// through a [Source], and a rename changes only the spec.
//
// An [Editor] writes layers. [Compact], [Flatten] and [Purge] turn parts back into
// plain segments.
package table
