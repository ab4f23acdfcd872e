package sketches

import (
	"context"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/work"
)

func sameRow(row int) int { return row }

// readKeys returns a batch's keys, and their columns. Int64 keys view the batch. Others are
// encoded at the end of room, and all of that is returned.
func (s *sketchSet) readKeys(room *sketch.Keys, batch *arrowipc.Batch) (keys sketch.Keys, columns []*arrowipc.Array, err error) {
	if err := checkItemCount(s.Columns[0].Name, batch.Rows); err != nil {
		return keys, nil, err
	}
	columns = make([]*arrowipc.Array, len(s.Columns))
	for i, f := range s.Columns {
		if columns[i], err = batch.Column(f.Name); err != nil {
			return keys, nil, err
		}
	}
	keys, err = s.keysOf(room, columns, sameRow)
	return keys, columns, err
}

// appendKeys appends a copy of a batch's keys to into.
func (s *sketchSet) appendKeys(into *sketch.Keys, batch *arrowipc.Batch) error {
	read, _, err := s.readKeys(into, batch)
	into.Ints = append(into.Ints, read.Ints...)
	return err
}

// keysOf is readKeys for plain columns. rowOf gives a key's input row.
func (s *sketchSet) keysOf(room *sketch.Keys, columns []*arrowipc.Array, rowOf func(i int) int) (keys sketch.Keys, err error) {
	if s.KeyColumns != nil {
		err = s.Columns.Encode(room, columns, rowOf)
		return sketch.Keys{Encoded: room.Encoded}, err
	}
	if row := columns[0].FirstNull(); row >= 0 {
		return keys, fault.Invalid.Errorf(`column "key", row %d is null, and needs an integer`, rowOf(row))
	}
	if keys.Ints, err = columns[0].Int64s(); err != nil || s.Bounds == nil {
		return keys, err
	}
	first, last := s.Layout.Keys()
	for i, key := range keys.Ints {
		if key < first || key > last {
			return keys, fault.Invalid.Errorf("row %d has the key %d, which is outside the bounds [%d, %d)", rowOf(i), key, first, last+1)
		}
	}
	return keys, nil
}

// keyLists is a list of keys for each row.
type keyLists struct {
	keys    sketch.Keys
	offsets []int32
}

// keyListsOf reads a column of lists. A null list holds no keys.
func (s *sketchSet) keyListsOf(column *arrowipc.Array) (l keyLists, err error) {
	if !column.Field.IsList() {
		return l, fault.Invalid.Errorf(`column "keys" has the type %.200s, and needs lists of keys`, column.Field)
	}
	items, err := listItems("keys", column)
	if err != nil {
		return l, err
	}
	var runs []arrowipc.Run
	l.offsets = make([]int32, column.Len+1)
	for row := range column.Len {
		start, stop := column.Range(row)
		if column.IsNull(row) {
			stop = start
		}
		if l.offsets[row+1] = l.offsets[row] + int32(stop-start); stop > start {
			runs = append(runs, arrowipc.Run{Start: start, Len: stop - start})
		}
	}
	rowOf := func(i int) int {
		return sort.Search(column.Len, func(row int) bool { return int(l.offsets[row+1]) > i })
	}
	listed, err := arrowipc.Gather([]*arrowipc.Batch{arrowipc.NewBatch(arrowipc.SchemaOf(nil, items.Field), items)}, runs)
	if err != nil || listed.Rows == 0 {
		return l, err
	}
	columns, err := s.columnsOfItems(listed.Columns[0], rowOf)
	if err != nil {
		return l, err
	}
	l.keys, err = s.keysOf(new(sketch.Keys), columns, rowOf)
	return l, err
}

// columnsOfItems returns the key columns in the items of lists: structs, or plain
// values for a key of one column.
func (s *sketchSet) columnsOfItems(items *arrowipc.Array, rowOf func(int) int) (columns []*arrowipc.Array, err error) {
	if row := items.FirstNull(); row >= 0 {
		return nil, fault.Invalid.Errorf("row %d has a null key", rowOf(row))
	}
	if items.Field.Layout != arrowipc.Struct && len(s.Columns) == 1 {
		return []*arrowipc.Array{items}, nil
	}
	for _, f := range s.Columns {
		i := slices.IndexFunc(items.Field.Children, func(child *arrowipc.Field) bool { return child.Name == f.Name })
		if i < 0 || items.Field.Layout != arrowipc.Struct {
			return nil, fault.Invalid.Errorf(`column "keys" has lists of %.200s, and needs lists of structs with the fields %q`, items.Field, s.Columns.Names())
		}
		column, err := items.Children[i].Slice(items.Offset, items.Offset+items.Len).Plain()
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// positions lists places in a batch. Nil stands for all of them.
type positions []int32

// bySlot splits keys by partition, and calls do, concurrently, with the share of
// each slot that has some. A shard does not split its share again.
func (s *sketchSet) bySlot(ctx context.Context, keys *sketch.Keys, do func(ctx context.Context, share keyArgs, at positions) error) error {
	slots := s.UsedSlots()
	if len(slots) == 1 {
		return do(ctx, keyArgs{shardArgs: s.shard(slots[0]), keys: *keys}, nil)
	}
	var split sketch.Split
	split.Sort(&s.Spec, keys, 0, keys.Len())
	rows, stretches := make([]positions, len(slots)), make([][]sketch.Stretch, len(slots))
	for i, stretch := range split.Stretches {
		n := int(stretch.Partition) % len(slots)
		if rows[n] == nil {
			rows[n] = slices.Clip(split.RowsOf(i))
		} else {
			rows[n] = append(rows[n], split.RowsOf(i)...)
		}
		stretches[n] = append(stretches[n], sketch.Stretch{Partition: stretch.Partition, End: int32(len(rows[n]))})
	}
	return work.Parallel(ctx, len(slots), len(slots), func(ctx context.Context, n int) error {
		if rows[n] == nil {
			return nil
		}
		return do(ctx, keyArgs{s.shard(slots[n]), stretches[n], keys.Pick(rows[n])}, rows[n])
	})
}

// keyArgs is a slot's share of a batch of keys.
type keyArgs struct {
	shardArgs
	// Stretches is nil if the keys are not split by partition.
	Stretches []sketch.Stretch `json:",omitempty"`
	keys      sketch.Keys
}

func (a *keyArgs) split() sketch.Keys {
	keys := a.keys
	keys.Stretches = a.Stretches
	return keys
}

func (a *keyArgs) Pack() *arrowipc.Batch    { return withKeys(&a.keys, nil) }
func (a *keyArgs) Unpack(b *arrowipc.Batch) { a.keys = sketch.KeysOf(b.Columns[0]) }

// withKeys returns a batch of keys as they are stored, and of further columns.
func withKeys(keys *sketch.Keys, fields []*arrowipc.Field, columns ...*arrowipc.Array) *arrowipc.Batch {
	column := keys.Array()
	fields = append([]*arrowipc.Field{arrowipc.NewField("key", column.Field.Type)}, fields...)
	return arrowipc.NewBatch(arrowipc.SchemaOf(nil, fields...), append([]*arrowipc.Array{column}, columns...)...)
}
