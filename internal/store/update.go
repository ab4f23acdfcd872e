package store

import (
	"time"

	"github.com/flightd/flightd/internal/fault"
)

// Mode says how an Update treats the dataset that it finds.
type Mode uint8

const (
	// Create requires a new name.
	Create Mode = iota
	// Overwrite starts from nothing, and keeps an existing dataset's identity.
	Overwrite
	// Append adds rows to a dataset whose parts are keyed by first row, so that
	// earlier versions stay readable as prefixes. It creates a missing one.
	Append
	// Modify changes anything. Its Edit decides what a missing dataset means.
	Modify
	// Rearrange moves the same contents to other parts, under the same version.
	Rearrange
	// Drop removes the dataset, and has no Edit.
	Drop
)

// Update is a change to one dataset.
type Update struct {
	Name   string
	Hidden bool
	// Kind is required of an existing dataset. Drop may leave it empty.
	Kind Kind
	Mode Mode
	// Token makes a retry of a recent commit a no-op with the same result.
	Token string
	// IfVersion, if set, is the version to commit onto; 0 for no dataset.
	IfVersion *int64
	// IfID, if set, is the dataset to commit onto.
	IfID *ID
	// Reads are the versions that the update was computed from, and that it would
	// write over. The commit fails if what was read of one has changed.
	Reads []Read
	// Stages are consumed by the commit, which fails if another has consumed one.
	Stages []string
	// Force lets Drop remove a dataset that has tags.
	Force bool
	// Volatile applies when the dataset is created or overwritten.
	Volatile bool
	// Edit describes the change to base, the newest version, which is nil if
	// the dataset starts from nothing. No other commit from this node can
	// intervene, but it runs again after another node's. It may write segments.
	Edit func(base *Snapshot) (Edit, error)

	expires   time.Time
	stagedFor string
	purge     bool // ends the versions that have only been appended to
}

// Read is a version that an update depends on. It applies only if it was read under
// the update's name, or is of the dataset that has that name at the commit.
type Read struct {
	*Snapshot
	// Holds reports whether a later version still has what was read. If it is nil,
	// none does.
	Holds func(later *Snapshot) (bool, error)
}

// Edit is a change of spec and parts. Deletions apply first.
type Edit struct {
	Spec   []byte // nil keeps it
	Delete []int64
	Put    []Part
	// Written is the number of rows or pieces to report.
	Written int64
}

// Result describes a commit.
type Result struct {
	ID      ID
	Version int64
	Written int64
}

// CreateMode is the mode of a create that takes an overwrite option.
func CreateMode(overwrite bool) Mode {
	if overwrite {
		return Overwrite
	}
	return Create
}

func (u Update) admit(old *root) error {
	var version int64
	switch {
	case old == nil && (u.Mode == Drop || u.Mode == Rearrange):
		return Missing(u.Name)
	case old != nil && u.Mode == Create:
		return taken(u.Name)
	case old != nil:
		if err := checkKind(u.Name, old.Kind, u.Kind); err != nil {
			return err
		}
		version = old.Version
	}
	if u.IfID != nil && (old == nil || old.ID != *u.IfID) {
		return fault.Conflict.Errorf("%q does not name the dataset that if_id asked for; nothing was committed", u.Name)
	}
	if u.IfVersion != nil && *u.IfVersion != version {
		return fault.Conflict.Errorf("dataset %q is at version %d, and if_version asked for %d; nothing was committed", u.Name, version, *u.IfVersion)
	}
	return nil
}
