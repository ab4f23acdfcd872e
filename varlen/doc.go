// Package varlen keeps a persistent array of variable-length rows, such as
// token sequences or embeddings, in mapped memory. It needs no server.
//
// An [Array] is a directory with two files in Arrow's large-list layout, all
// values end to end and an offset per row, and a small log of commits. It only
// grows, and may be larger than RAM.
//
// # Writing
//
// [Array.Append] and [Array.AppendRows] add rows that no reader sees yet.
// [Array.Commit] makes them durable and visible all at once: after a crash the
// array is as some commit left it, and no older than the last that returned.
//
// # Reading
//
// [Array.Row] and [Array.Len] take constant time, lock nothing and allocate
// nothing. A row is a view of the mapping: it must not be written, and is valid
// until [Array.Close]. [Array.Arrow] gives rows as an Arrow array over the same
// bytes, which is valid until it is released, even after Close.
//
// [Array.View] fixes one commit as a [View], which outlives the array. A View is
// rows in any number of mapped chunks, so it is also how flightd and its Go client
// read a list column of a stored table.
//
// Opening reads no rows. Each 64 KiB block is checked against its CRC32C when
// it is first read, so damage gives [ErrCorrupt] and never wrong values. Those
// checksums are all that the heap holds: 64 KiB for each GiB.
//
// # Memory
//
// On a DAX filesystem rows are stored through a MAP_SYNC mapping and flushed
// from the processor's cache. Other filesystems get ordinary writes and syncs.
// [Volatile] makes an array that is not stored at all. [Array.Memory] says which.
//
// Any number of goroutines may read while others append. A directory is open
// either for one writer or for any number of read-only processes. Followers
// (see [Options]) take no lock, and read beside either.
package varlen
