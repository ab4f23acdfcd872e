// Package sketch keeps sketch sets: one HyperLogLog sketch for each key. A [Key]
// is an int64, or the set's key columns as bytes that sort as the columns do.
//
// A set's dataset holds its [Spec]. The sketches of each slot's partitions are
// a [Shard], which every owner of the slot keeps for itself. A partition is a
// stack of layers, newest on top:
//
//	overlay         what the current log holds, in memory
//	overlay         the previous one, while a checkpoint writes it
//	unsettled runs  segments sorted by key, listed by a hidden dataset
//	settled runs    the same, with every estimate worked out
//	seed            the run that HyperANF committed with the set, if it made the set
//
// # Writing
//
// A batch is one log record. Once that is durable, its partitions are applied
// to their overlays in parallel. An add only chains a coupon to its key: it
// reads no sketch. In a bulk load it does less still, and waits for the checkpoint
// to sort it. Adds and merges commute and may overlap; a delete runs alone.
//
// A checkpoint starts a new log and turns each overlay into a run, whose rows
// hold only what changed. Compaction merges runs of similar size. Either one
// settles its run only if that reads no more than it writes, or the shard is at
// rest; a bulk load's checkpoints never do. So the cost of an add does not grow
// with the sketches that it joins.
//
// # Reading
//
// Every block of rows has a hash index, and a settled row the estimate of its
// key's whole sketch. So an estimate comes from the newest layer that has the
// key, without decoding anything. One that is not known there is worked out when
// first asked for, and kept in the overlay. A sketch is the union of the key's
// rows down to the first whole one.
//
// A [View] is a shard at one moment, for scans and roll-ups. A [Selection] lets
// those seek past the keys that a condition rules out. [Totals] joins the parts
// of a roll-up that the shards emit.
package sketch
