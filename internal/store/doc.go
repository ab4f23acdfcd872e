// Package store keeps versioned datasets. It does once what tables, sketches
// and arrays all need; a subpackage for each gives the bytes their meaning.
//
// A dataset is a kind, a spec, and an ordered map from int64 keys to parts. A
// part is a run of rows in an immutable segment file. Tables key their parts
// by first row, arrays by chunk number.
//
//	catalog   name -> root {id, kind, version, manifests}
//	manifest  spec, parts put and deleted, recent commits
//	segment   Arrow batches
//
// # Writing
//
// A [Tx] writes segments, which nothing refers to yet. [Tx.Commit] makes them
// durable, asks each [Update] for its [Edit] of the newest version, and swaps
// the roots in the catalog: that swap is the commit. It holds only if every
// record that the commit read is unchanged; after a conflict it asks
// again. Manifests are merged like a binary counter, so a commit costs what it
// changed, times a logarithm.
//
// # Reading
//
// [Store.Open] pins a [Snapshot], whose files stay until it is released.
// [Store.Segment] maps one of them. Views of a segment are valid while the
// segment is retained, even after its file is gone.
//
// # Space
//
// Each commit stores the root that it replaced as a past record, with an expiry.
// A record expires by itself, and never while it is pinned. The sweep unlinks the
// segments that no current, tagged or past root references and that belong to no
// open transaction. That is the only way space returns, after a crash as well.
// The sweep loads each root once, as a difference from the one before it.
//
// A tag is a root of its own. Removing it stores that root as a past record again.
//
// # Histories
//
// A [History] is a dataset's tagged and newest versions as a series of edits.
// [Store.Purge] rewrites tags through one, and [Store.ExportHistories] and
// [Tx.CommitImport] carry one between servers.
//
// # Several nodes
//
// Every file belongs to a slot, and only [Peers] knows which nodes keep a
// slot. One node has one slot and no peers.
package store
