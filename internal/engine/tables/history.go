package tables

import (
	"context"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
)

// Import implements engine.Kind.
func (e *Engine) Import(ctx context.Context, tx *store.Tx, h *store.History, next store.SegmentStream) error {
	return table.Import(ctx, e.Store, tx, h, next)
}

// EraseHidden implements engine.Purger.
func (e *Engine) EraseHidden(ctx context.Context, tx *store.Tx, h *store.History) error {
	if err := table.EraseUnusedCategories(ctx, e.Store, h); err != nil {
		return err
	}
	return table.EraseHidden(ctx, e.Store, tx, h)
}
