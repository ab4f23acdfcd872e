// Package hll counts distinct items in little memory with HyperLogLog
// sketches that Apache DataSketches and Spark can read and write.
//
// A [Sketch] of precision lgK starts sparse: it keeps a four-byte coupon per
// item, and its count is nearly exact. Past 3/32 × 2^lgK coupons (7 below
// precision 8), where DataSketches does the same, it turns dense: 2^lgK
// registers, with a relative standard error of about 1.04/√(2^lgK), or 1.6% at
// precision 12.
//
// Items are hashed as DataSketches hashes them, so the same items give the
// same registers. The estimate is Ertl's (arXiv 1702.01284), a function of the
// contents alone. Neither the order of adds and merges, nor repeating them,
// nor a trip through [Sketch.MarshalBinary] changes it.
//
// Sketches of different precisions merge where that loses nothing the target
// could hold: a finer one is folded down, and a sparse one fits any precision.
//
// A Sketch sorts its coupons when it is read, so even reads need a lock if
// goroutines share it.
package hll
