package sketch

import (
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

// ItemType is the type as which a set hashes its items. It is empty until the set has one.
type ItemType string

// The item types, as they are stored and as requests name them.
const (
	Int64Items     ItemType = "int64"
	Float64Items   ItemType = "float64"
	StringItems    ItemType = "string"
	BinaryItems    ItemType = "binary"
	DateItems      ItemType = "date32"
	TimestampItems ItemType = "timestamp"
)

var itemTypes = []ItemType{Int64Items, Float64Items, StringItems, BinaryItems, DateItems, TimestampItems}

// Validate fails unless t is an item type or empty.
func (t ItemType) Validate() error {
	if t != "" && !slices.Contains(itemTypes, t) {
		return fault.Invalid.Errorf("item_type is %.64q, and must be one of %q", t, itemTypes)
	}
	return nil
}

// HashesLike reports whether equal items have equal coupons under both types.
func (t ItemType) HashesLike(other ItemType) bool {
	return t == other || t == StringItems && other == BinaryItems || t == BinaryItems && other == StringItems
}

// InferItemType returns the item type that holds every value of f, or "" if none does.
func InferItemType(f *arrowipc.Field) ItemType {
	switch {
	case f.IsInteger():
		return Int64Items
	case f.Type.ID == arrowipc.TypeFloat:
		return Float64Items
	case f.Type.ID == arrowipc.TypeDate:
		return DateItems
	case f.Type.ID == arrowipc.TypeTimestamp:
		return TimestampItems
	case f.IsString(), f.Layout == arrowipc.Null:
		return StringItems
	case HoldsBytes(f):
		return BinaryItems
	}
	return ""
}
