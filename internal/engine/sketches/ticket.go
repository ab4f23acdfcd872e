package sketches

import (
	"context"
	"crypto/sha256"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// viewOf returns the id under which a ticket's view is pinned. It depends on the set, so
// that a ticket which names another, one that its holder may read, finds no view.
func viewOf(set, inTicket store.ID) store.ID {
	sum := sha256.Sum256(append(set[:], inTicket[:]...))
	return store.ID(sum[:len(set)])
}

// ticketView returns the view that a ticket names.
func (e *Engine) ticketView(ctx context.Context, r protocol.ScanSketches) (view store.ID, err error) {
	if view.UnmarshalText([]byte(r.View)) != nil || r.Slot < 0 || r.Slot >= e.Store.Slots() {
		return view, about(r.Name, fault.Invalid.Errorf("view %.64q and slot %d are not from a ticket of this server", r.View, r.Slot))
	}
	snap, err := e.Open(ctx, r.Dataset, store.Sketches)
	if err != nil {
		return view, err
	}
	defer snap.Release()
	return viewOf(snap.ID, view), nil
}
