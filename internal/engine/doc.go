// Package engine carries out requests, and knows nothing of gRPC. It has what all
// kinds of dataset share; a subpackage for each kind has that kind's operations.
//
// A request pins its snapshots, splits its work by slot, and runs a task for each
// part where the slot's data is. A write then commits through the store, in one
// transaction.
package engine
