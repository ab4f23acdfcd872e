package arrays

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
)

// maxCommitted bounds the arrays of one commit. In a cluster, etcd allows fewer.
const maxCommitted = 1000

// Commit commits staged writes, and changes to several arrays, as one transaction.
func (e *Engine) Commit(ctx context.Context, r protocol.ArrayCommit) (reply protocol.ArrayCommitted, err error) {
	changes, token, err := changesOf(r)
	if err != nil {
		return reply, err
	}
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return reply, err
	}
	defer tx.Close()
	// Drops come last, so that a retry is recognised before they miss their arrays.
	var updates, drops []store.Update
	for _, c := range changes {
		switch u, err := e.update(ctx, tx, c, token); {
		case err != nil:
			return reply, about(c.Name, err)
		case c.Drop:
			drops = append(drops, u)
		default:
			updates = append(updates, u)
		}
	}
	results, err := tx.CommitAll(ctx, append(updates, drops...)...)
	if err != nil {
		return reply, err
	}
	for _, c := range changes {
		made := protocol.Dataset{Name: c.Name}
		if !c.Drop {
			result := results[0]
			results, made.ID, made.Version = results[1:], result.ID.String(), &result.Version
			reply.Rows += result.Written
			e.tidyArray(c.Name, result.ID)
		}
		reply.Arrays = append(reply.Arrays, made)
	}
	if r.Arrays == nil {
		reply.Version, reply.Arrays = *reply.Arrays[0].Version, nil
	}
	return reply, nil
}

// changesOf returns what a request does to each array, and the token that they share.
func changesOf(r protocol.ArrayCommit) (changes []protocol.ArrayChange, token string, err error) {
	switch {
	case r.Arrays == nil:
		return []protocol.ArrayChange{{Name: r.Name, Stages: r.Stages, IfVersion: r.IfVersion, IfID: r.IfID}}, r.Token, nil
	case r.Name != "" || r.Stages != nil || r.IfVersion != nil || r.IfID != "":
		return nil, "", fault.Invalid.Errorf("array.commit takes only a token beside arrays; give the rest to each of those")
	case len(r.Arrays) == 0 || len(r.Arrays) > maxCommitted:
		return nil, "", fault.Invalid.Errorf("arrays lists %d, and a commit takes 1 to %d", len(r.Arrays), maxCommitted)
	}
	var stages []string
	for _, c := range r.Arrays {
		stages = append(stages, c.Stages...)
	}
	slices.Sort(stages)
	return r.Arrays, cmp.Or(r.Token, strings.Join(stages, ",")), nil
}

func (e *Engine) update(ctx context.Context, tx *store.Tx, c protocol.ArrayChange, token string) (u store.Update, err error) {
	u = engine.Guarded(c.Name, store.Array, store.Modify, protocol.Guard{Token: token, IfVersion: c.IfVersion, IfID: c.IfID})
	alters := c.Shape != nil || c.Dims != nil || c.Attrs != nil
	var created array.Spec
	switch {
	case c.Drop && (c.Create != nil || alters || c.Stages != nil) || c.Create != nil && alters || c.Overwrite && c.Create == nil:
		return u, fault.Invalid.Errorf("give one of create (and overwrite); shape, dims and attrs; and drop, which takes no stages")
	case c.Drop:
		u.Mode = store.Drop
		return u, nil
	case c.Create != nil:
		if created, err = array.NewSpec(*c.Create); err != nil {
			return u, err
		}
		u.Mode = store.CreateMode(c.Overwrite)
	}
	return tx.WithStages(ctx, u, c.Stages, func(snap *store.Snapshot, stages []*store.Snapshot) (_ store.Edit, err error) {
		var base *pinnedArray
		spec, id := &created, store.ID{}
		if c.Create == nil {
			if base, err = asArray(c.Name, snap); err != nil {
				return store.Edit{}, err
			}
			if spec, id = nil, base.ID; alters {
				spec = new(array.Spec)
				*spec, err = base.spec.Changed(c)
			}
		}
		changes := make([]array.Change, len(stages))
		for i := 0; i < len(stages) && err == nil; i++ {
			changes[i], err = array.Staged(stages[i], id)
		}
		if err != nil {
			return store.Edit{}, about(c.Name, err)
		}
		edit, err := e.editArray(ctx, tx, base, spec, changes)
		return edit, about(c.Name, err)
	}), nil
}
