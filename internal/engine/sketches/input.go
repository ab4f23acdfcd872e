package sketches

import (
	"cmp"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/store/sketch"
)

// maxSketchItems bounds the items of a batch, which lists can make far more
// numerous than its bytes suggest. Each takes 12 bytes of the log.
const maxSketchItems = 1 << 26

func checkItemCount(column string, n int) error {
	if n > maxSketchItems {
		return fault.Invalid.Errorf("column %q has more than %d values, which is the limit for a batch", column, maxSketchItems)
	}
	return nil
}

// listItems returns the values of a column of lists.
func listItems(name string, lists *arrowipc.Array) (*arrowipc.Array, error) {
	count := 0
	for row := 0; row < lists.Len && count <= maxSketchItems; row++ {
		if start, stop := lists.Range(row); !lists.IsNull(row) {
			count += min(stop-start, maxSketchItems+1)
		}
	}
	if err := checkItemCount(name, max(count, lists.Children[0].Len)); err != nil {
		return nil, err
	}
	return lists.Children[0].Plain()
}

// changes is a batch of writes: a coupon or a sketch for each key, or neither for
// a delete. It keeps no view of its input, and reuses its memory.
type changes struct {
	keys     sketch.Keys
	coupons  []hllcore.Coupon
	sketches sketch.Blobs
	// itemType is the type as which the items were hashed, if that is known.
	itemType sketch.ItemType

	rowKeys sketch.Keys
	hashed  []hllcore.Coupon
}

func (c *changes) reset() {
	c.keys.Reset()
	c.rowKeys.Reset()
	c.sketches.Reset()
	c.coupons, c.itemType = c.coupons[:0], ""
}

func (c *changes) readKeys(s *sketchSet, batch *arrowipc.Batch) error {
	return s.appendKeys(&c.keys, batch)
}

// readItems takes a batch of hll.add.
func (c *changes) readItems(s *sketchSet, batch *arrowipc.Batch) error {
	if err := c.readKeys(s, batch); err != nil {
		return err
	}
	column, err := batch.Column("item")
	if err != nil {
		return err
	}
	items, lists := column, column.Field.IsList()
	if lists {
		if items, err = listItems("item", column); err != nil {
			return err
		}
	}
	c.coupons = slices.Grow(c.coupons, items.Len)[:items.Len]
	givenType := sketch.InferItemType(items.Field)
	if givenType == "" {
		return fault.Invalid.Errorf(
			`column "item" has the type %.200s, and needs integers, floats, strings, binaries, dates or timestamps, or a list of them`, column.Field)
	}
	if c.itemType = cmp.Or(s.ItemType, givenType); !c.itemType.Hash(c.coupons, items) {
		return fault.Invalid.Errorf(`column "item" has the type %.200s, which does not convert to the set's item_type %s; cast the items first, or use another set`,
			column.Field, c.itemType)
	}
	if !lists && slices.Min(c.coupons) > sketch.InexactCoupon {
		return nil
	}

	c.rowKeys, c.keys, c.hashed, c.coupons = c.keys, c.rowKeys, c.coupons, c.hashed[:0]
	for row := range batch.Rows {
		start, stop := row, row+1
		if column.IsNull(row) {
			continue
		} else if lists {
			start, stop = column.Range(row)
		}
		first, key := len(c.coupons), c.rowKeys.At(row)
		for i, coupon := range c.hashed[start:stop] {
			if coupon == sketch.InexactCoupon {
				return fault.Invalid.Errorf("row %d has %s", row, c.itemType.DescribeInexactItem(items, start+i))
			} else if coupon != 0 {
				c.coupons = append(c.coupons, coupon)
			}
		}
		// A list goes as a sketch if its key may be too long to repeat for each item.
		if lists && key.Encoded != nil && len(c.coupons) > 0 {
			c.sketches.Extend(hllcore.AppendLoose(c.sketches.Values, c.coupons))
			c.keys.Append(key)
			c.coupons = c.coupons[:0]
		}
		for range c.coupons[first:] {
			c.keys.Append(key)
		}
	}
	return nil
}

// readSketches takes a batch of hll.merge. It keeps the sketches that are not
// empty, in stored form at the set's precision.
func (c *changes) readSketches(s *sketchSet, batch *arrowipc.Batch, requestedType sketch.ItemType) error {
	if err := s.appendKeys(&c.rowKeys, batch); err != nil {
		return err
	}
	column, err := batch.Column("sketch")
	if err != nil {
		return err
	} else if !sketch.HoldsBytes(column.Field) {
		return fault.Invalid.Errorf(`column "sketch" has the type %.200s, and needs a binary type`, column.Field)
	}
	if c.itemType, err = s.resolveMergedType(requestedType, column.Field); err != nil {
		return err
	}
	var given, folded hllcore.Sketch
	for row := range batch.Rows {
		if column.IsNull(row) {
			continue
		}
		if err := given.ParseSerial(column.Bytes(row)); err != nil {
			return fault.Invalid.Errorf("row %d is not a DataSketches HLL sketch: %w", row, err)
		}
		if folded.Reset(s.LgK); !folded.Merge(&given) {
			return fault.Invalid.Errorf("row %d is a dense sketch of lg_k %d, and a set of lg_k %d needs at least that precision",
				row, given.LgK(), s.LgK)
		}
		if folded.Empty() {
			continue
		}
		c.keys.Append(c.rowKeys.At(row))
		if c.sketches.Extend(folded.AppendStored(c.sketches.Values)); len(c.sketches.Values) > sketch.MaxBatchBytes {
			return fault.Invalid.Errorf("the sketches up to row %d take more than 1 GiB, which is the limit for a batch", row)
		}
	}
	return nil
}

func binaryField(name string) *arrowipc.Field {
	return arrowipc.NewField(name, arrowipc.Type{ID: arrowipc.TypeBinary})
}
