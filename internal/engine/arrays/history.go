package arrays

import (
	"context"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
)

// Import implements engine.Kind.
func (e *Engine) Import(_ context.Context, tx *store.Tx, h *store.History, next store.SegmentStream) error {
	return array.Import(e.Store, tx, h, next)
}

// EraseHidden implements engine.Purger.
func (e *Engine) EraseHidden(ctx context.Context, tx *store.Tx, h *store.History) error {
	return array.EraseHidden(ctx, e.Store, tx, h)
}
