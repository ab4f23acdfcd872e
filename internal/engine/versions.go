package engine

import (
	"context"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// versionsPage keeps a page under 4 MiB, even if it has all the tags that a dataset may.
const versionsPage = 10_000

// Purger is a Kind whose files can hold values that its newest version does not show.
type Purger interface {
	// Purge rewrites those files, under the same version.
	Purge(ctx context.Context, name string) error
	// EraseHidden is the store.Eraser that does the same for the tagged versions.
	EraseHidden(ctx context.Context, tx *store.Tx, h *store.History) error
}

// openVersioned is Open for the kinds that keep their earlier versions.
func (e *Engine) openVersioned(ctx context.Context, d protocol.Dataset) (*store.Snapshot, error) {
	snap, err := e.Open(ctx, d, "")
	if err == nil && snap.Kind == store.Sketches {
		snap.Release()
		return nil, fault.Invalid.Errorf("%q is a sketch set, which changes in place; only tables and arrays keep versions", d.Name)
	}
	return snap, err
}

// Tag keeps a version under a name.
func (e *Engine) Tag(ctx context.Context, r protocol.Tag) (protocol.Tag, error) {
	snap, err := e.openVersioned(ctx, protocol.Dataset{Name: r.Name, ID: r.ID, Version: r.Version})
	if err != nil {
		return r, err
	}
	defer snap.Release()
	r.ID, r.Version = snap.ID.String(), &snap.Version
	return r, e.Store.Tag(ctx, store.Ref{Name: r.Name, ID: snap.ID, Version: snap.Version}, r.Tag, r.Overwrite)
}

// Versions lists a page of the versions that can be read.
func (e *Engine) Versions(ctx context.Context, r protocol.ListVersions) (page protocol.Versions, err error) {
	snap, err := e.openVersioned(ctx, protocol.Dataset{Name: r.Name, ID: r.ID})
	if err != nil {
		return page, err
	}
	defer snap.Release()
	versions, err := e.Store.Versions(ctx, snap, min(r.After, snap.Version), versionsPage)
	page.Versions = make([]protocol.Version, len(versions))
	for i, v := range versions {
		page.Versions[i] = protocol.Version{Version: v.Number, Time: v.Time, Tags: append([]string{}, v.Tags...)}
	}
	if len(versions) == versionsPage {
		page.Next = versions[versionsPage-1].Number
	}
	return page, err
}

// Restore commits the contents of an earlier version as a new one.
func (e *Engine) Restore(ctx context.Context, r protocol.Restore) (protocol.Restored, error) {
	if r.Version == nil && r.Tag == "" {
		return protocol.Restored{}, fault.Invalid.Errorf("dataset %.300q: restore needs a version or a tag", r.Name)
	}
	snap, err := e.openVersioned(ctx, r.Dataset)
	if err != nil {
		return protocol.Restored{}, err
	}
	defer snap.Release()
	result, err := e.Store.Restore(ctx, Guarded(r.Name, snap.Kind, store.Overwrite, r.Guard), snap)
	return protocol.Restored{Version: result.Version}, err
}

// Purge removes what only untagged earlier versions hold.
func (e *Engine) Purge(ctx context.Context, r protocol.Purge) (protocol.Purged, error) {
	snap, err := e.openVersioned(ctx, protocol.Dataset{Name: r.Name})
	if err != nil {
		return protocol.Purged{}, err
	}
	snap.Release()
	kind := e.Kinds[snap.Kind].(Purger) // every kind that keeps versions is one
	if err := kind.Purge(ctx, r.Name); err != nil {
		return protocol.Purged{}, err
	}
	tags, err := e.Store.Purge(ctx, r.Name, kind.EraseHidden)
	return protocol.Purged{HeldBy: append([]string{}, tags...)}, err
}
