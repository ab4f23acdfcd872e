package sketches

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
)

// itemTypeKey is the field metadata in which a column of sketches carries its item type.
const itemTypeKey = "flightd.item_type"

var errSpecChanged = errors.New("the spec of the sketch set changed concurrently")

// recordItemType commits the first item type of a set, without changing its version. It
// returns errSpecChanged if the set has been replaced or given a type since it was opened.
func (e *Engine) recordItemType(ctx context.Context, set *sketchSet, itemType sketch.ItemType) error {
	_, err := e.Store.Apply(ctx, store.Update{
		Name: set.name, Kind: store.Sketches, Mode: store.Rearrange,
		Edit: func(base *store.Snapshot) (store.Edit, error) {
			spec, err := sketch.SpecOf(base)
			if err != nil {
				return store.Edit{}, err
			} else if spec.Contents != set.Contents || spec.ItemType != "" {
				return store.Edit{}, errSpecChanged
			}
			spec.ItemType = itemType
			return spec.Edit()
		},
	})
	return err
}

// newSketchField returns the reply column "sketch" of a set with an item type, or with none.
func newSketchField(itemType sketch.ItemType) *arrowipc.Field {
	field := binaryField("sketch")
	if itemType != "" {
		field.Metadata = [][2]string{{itemTypeKey, string(itemType)}}
	}
	return field
}

// resolveMergedType returns the item type of a column of sketches, from the request or the
// field's metadata, or "" if neither has one. Hashes do not convert, so it must be the set's.
func (s *sketchSet) resolveMergedType(requested sketch.ItemType, field *arrowipc.Field) (sketch.ItemType, error) {
	var labelled sketch.ItemType
	if i := slices.IndexFunc(field.Metadata, func(pair [2]string) bool { return pair[0] == itemTypeKey }); i >= 0 {
		labelled = sketch.ItemType(field.Metadata[i][1])
	}
	itemType := cmp.Or(labelled, requested)
	switch err := cmp.Or(requested.Validate(), labelled.Validate()); {
	case err != nil || itemType == "":
		return "", err
	case requested != "" && !requested.HashesLike(itemType):
		return "", fault.Invalid.Errorf("item_type is %s, but the sketches come from a set whose item_type is %s", requested, itemType)
	case s.ItemType != "" && !s.ItemType.HashesLike(itemType):
		return "", fault.Invalid.Errorf("the sketches have item_type %s and the set has item_type %s, so a merge would count equal items twice; add the items instead",
			itemType, s.ItemType)
	}
	return itemType, nil
}

// checkItemTypeLabel fails if a lookup that began on first would mislabel the sketches of s.
func (s *sketchSet) checkItemTypeLabel(first *sketchSet) error {
	if first.ItemType != "" && s.ItemType != "" && !s.ItemType.HashesLike(first.ItemType) {
		return fault.Invalid.Errorf("item_type changed from %s to %s when the set was overwritten; start a new lookup", first.ItemType, s.ItemType)
	}
	return nil
}
