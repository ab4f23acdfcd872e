// Package pmem stores files in one flat directory and maps them. It holds all
// of flightd's operating-system and cache-flush code, and knows nothing of what
// the bytes mean.
//
// A [Dir] lies on one of three kinds of memory:
//
//	DAX     stores go through a MAP_SYNC mapping and are flushed line by line
//	File    pwritev, with writeback started early, then fdatasync
//	Memory  anonymous memory that is gone when the Dir closes
//
// All kinds make the same promises. A file's contents and size are durable once
// its Sync returns; a creation, rename or removal once [Dir.Sync] returns.
// Until then a crash may keep any part of them, in any order. Only a rename and
// an aligned 8-byte write are atomic. Package pmemtest produces such crashes.
//
// A full disk is a fault.Unavailable error that passes when space returns. A
// failed sync does not pass: the kernel may have dropped the pages, so that a
// retry would succeed falsely. The Dir then refuses every change until it is
// opened again, while reads go on.
//
// A [Mapping] is counted, and outlives its file's name and its Dir.
package pmem
