// Package catalog keeps the small records that say which data is committed.
// It knows nothing of what they mean and never holds bulk data.
package catalog

import (
	"context"
	"errors"
)

// ErrConflict is returned by Swap when a record is not at the expected
// revision. Nothing was changed.
var ErrConflict = errors.New("catalog record was changed by another writer")

// MaxChanges is the most that one Swap may carry, which is within etcd's default.
const MaxChanges = 120

// Record is a key's value. Callers must not modify Value.
type Record struct {
	Key   string
	Value []byte
	// Revision differs after every write of the key, and is 0 if it is absent.
	Revision int64
}

// Op is what a Change does to its key.
type Op uint8

// The operations of a Change.
const (
	OpCheck Op = iota
	OpPut
	OpDelete
)

// Change is one step of a Swap. It requires Key to be at Revision.
type Change struct {
	Record
	Op Op
}

// Check requires that r is unchanged.
func (r Record) Check() Change { return Change{r, OpCheck} }

// Put replaces r's value, provided that r is unchanged.
func (r Record) Put(value []byte) Change { return Change{Record{r.Key, value, r.Revision}, OpPut} }

// Delete removes r, provided that it is unchanged.
func (r Record) Delete() Change { return Change{r, OpDelete} }

// Catalog is a linearizable map with compare-and-swap over several keys.
type Catalog interface {
	// Get returns key's record, with Revision 0 if there is none.
	Get(ctx context.Context, key string) (Record, error)
	// List returns the records under prefix in key order, as of one instant.
	List(ctx context.Context, prefix string) ([]Record, error)
	// Swap applies all changes durably, or none. After an error other than
	// ErrConflict it is unknown which.
	Swap(ctx context.Context, changes ...Change) error
}
