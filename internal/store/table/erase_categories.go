package table

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

// EraseUnusedCategories removes from each spec of h the ordered categories that no row
// has in the versions with that spec.
func EraseUnusedCategories(ctx context.Context, st *store.Store, h *store.History) error {
	// firstVersion is the index of the version that has the current spec, and parts are those since.
	firstVersion, index := 0, 0
	var spec Spec
	var parts []store.Part
	finishSpec := func() error {
		if spec.Schema == nil || len(spec.Categories) == 0 {
			return nil
		}
		revised, err := spec.RemoveUnusedCategories(func(columns []int, emit func(*arrowipc.Batch) error) (err error) {
			for i := 0; err == nil && i < len(parts); i++ {
				err = Scan(ctx, st, parts[i], Selection{Columns: columns}, emit)
			}
			return err
		})
		if err == nil && revised != spec.Schema {
			spec.Schema = revised
			h.Versions[firstVersion].Spec, err = spec.Encode()
		}
		return err
	}
	err := h.Walk(func(v store.HistoryVersion, snap *store.Snapshot) (err error) {
		if index++; v.Spec == nil {
			parts = append(parts, v.Put...)
			return nil
		}
		if err := finishSpec(); err != nil {
			return err
		}
		firstVersion, parts = index-1, slices.Collect(snap.Parts())
		spec, err = ParseSpec(snap)
		return err
	})
	if err != nil {
		return err
	}
	return finishSpec()
}
