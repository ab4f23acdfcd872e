package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// Open pins the version that a request selects. An empty kind accepts any.
func (e *Engine) Open(ctx context.Context, d protocol.Dataset, kind store.Kind) (*store.Snapshot, error) {
	ref := store.Ref{Name: d.Name, Kind: kind, Tag: d.Tag}
	if d.ID != "" {
		if err := ref.ID.UnmarshalText([]byte(d.ID)); err != nil {
			return nil, fault.Invalid.Errorf("dataset %.300q: %w", d.Name, err)
		}
	}
	if d.Version != nil {
		if ref.Version = *d.Version; ref.Version < 1 {
			return nil, fault.Invalid.Errorf("dataset %.300q: version %d was asked for, and versions start at 1", d.Name, ref.Version)
		} else if d.Tag != "" {
			return nil, fault.Invalid.Errorf("dataset %.300q: give a version or a tag, not both", d.Name)
		}
	}
	return e.Store.Open(ctx, ref)
}

// Pinned selects exactly snap's version, as a ticket must.
func Pinned(snap *store.Snapshot) protocol.Dataset {
	return protocol.Dataset{Name: snap.Name, ID: snap.ID.String(), Version: &snap.Version}
}

// Describe returns the facts of one version of a dataset.
func (e *Engine) Describe(ctx context.Context, d protocol.Dataset) (protocol.Description, error) {
	snap, err := e.Open(ctx, d, "")
	if err != nil {
		return protocol.Description{}, err
	}
	defer snap.Release()
	description := protocol.Description{
		Name: snap.Name, Kind: string(snap.Kind), ID: snap.ID.String(), Version: snap.Version, Bytes: snap.Bytes(),
	}
	if snap.Kind == store.Table {
		description.Time = snap.CommitTime()
	}
	err = e.Kinds[snap.Kind].Describe(ctx, snap, &description)
	return description, err
}

// pageBytes keeps a page of a listing under gRPC's default limit of 4 MiB.
const pageBytes = 3 << 20

// List describes every dataset, or a page of them. One that cannot be read is listed
// with its error, so that it hides none of the others.
func (e *Engine) List(ctx context.Context, r protocol.List) (protocol.Listing, error) {
	listing, size := protocol.Listing{Datasets: []protocol.Description{}}, 0
	refs, err := e.Store.List(ctx)
	if err != nil {
		return listing, err
	}
	for _, ref := range refs {
		if r.After != nil && ref.Name <= *r.After {
			continue
		}
		d, err := e.Describe(ctx, protocol.Dataset{Name: ref.Name})
		switch {
		case errors.Is(err, fault.NotFound): // dropped since
			continue
		case ctx.Err() != nil:
			return listing, ctx.Err()
		case err != nil:
			d = protocol.Description{Name: ref.Name, Kind: string(ref.Kind), ID: ref.ID.String(), Error: err.Error()}
		}
		if r.After != nil {
			text, err := json.Marshal(d)
			if err != nil {
				return listing, err
			}
			if size += len(text); size > pageBytes && len(listing.Datasets) > 0 {
				listing.Next = listing.Datasets[len(listing.Datasets)-1].Name
				break
			}
		}
		listing.Datasets = append(listing.Datasets, d)
	}
	return listing, nil
}

// Drop removes a dataset of any kind.
func (e *Engine) Drop(ctx context.Context, r protocol.Drop) error {
	_, err := e.Store.Apply(ctx, store.Update{Name: r.Name, Mode: store.Drop, Force: r.Force})
	return err
}

// Rename renames a dataset of any kind.
func (e *Engine) Rename(ctx context.Context, r protocol.Rename) error {
	return e.Store.Rename(ctx, r.Name, r.To, r.Overwrite, r.Force)
}

// Abort discards staged writes.
func (e *Engine) Abort(ctx context.Context, r protocol.Abort) error {
	return e.Store.DropStages(ctx, r.Stages)
}

// Named puts a dataset's name before an error, if there is one.
func Named(noun, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.300q: %w", noun, name, err)
}
