package client

import (
	"context"
	"crypto/rand"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// Sketches is a handle on a set of HyperLogLog sketches, one for each key.
// A key is an int64 in the column "key", unless the set has key columns. Those
// then take the place of "key" in every record, and the methods that take records
// serve in place of those that take int64s.
//
// Unlike other writes, adds, merges and deletes take effect batch by batch.
// Each returns how many input rows are durable, also with an error. Repeating
// an add or a merge changes nothing.
type Sketches struct {
	client *Client
	name   string
}

// Sketches returns a handle on a set of sketches.
func (c *Client) Sketches(name string) Sketches { return Sketches{c, name} }

// SketchOptions configure a new set.
type SketchOptions struct {
	// A sketch has 2^LgK registers. LgK is 4 to 21, and 12 by default.
	LgK int
	// ItemType is "int64", "float64", "string", "binary", "date32" or "timestamp".
	// By default it is that of the first add.
	ItemType string
	// KeyColumns, if not nil, are the columns of the key.
	KeyColumns []KeyColumn
	// Bounds b0…bn make the partitions [b0, b1)…, and keys outside are refused.
	// Without them, any key is hashed to a partition.
	Bounds    []int64
	Overwrite bool
}

// KeyColumn is one column of a set's key.
type KeyColumn struct {
	Name string `json:"name"`
	// Type is "string", "binary", "int64", "date32" or "timestamp".
	Type string `json:"type"`
}

// Create creates the set.
func (s Sketches) Create(ctx context.Context, o SketchOptions) (Description, error) {
	request := protocol.CreateSketches{Name: s.name, LgK: unlessZero(o.LgK), ItemType: o.ItemType, Bounds: o.Bounds, Overwrite: o.Overwrite, Token: rand.Text()}
	for _, column := range o.KeyColumns {
		request.KeyColumns = append(request.KeyColumns, protocol.KeyColumn(column))
	}
	return s.client.actAndDescribe(ctx, true, "hll.create", request)
}

func unlessZero(n int) *int {
	if n == 0 {
		return nil
	}
	return &n
}

// Describe describes the set.
func (s Sketches) Describe(ctx context.Context) (Description, error) {
	return s.client.describe(ctx, protocol.Dataset{Name: s.name}, "sketches")
}

// Add adds the column "item" to the sketches of the column "key". Items are
// integers, floats, strings, binaries, dates, timestamps, or lists of them. The
// server converts them to the set's item type, or refuses them if that is not exact.
func (s Sketches) Add(ctx context.Context, records iter.Seq2[arrow.Record, error]) (rows int64, err error) {
	return s.write(ctx, "hll.add", feedRecords(nil, records))
}

// AddInt64s adds each item to the sketch of the key beside it.
func (s Sketches) AddInt64s(ctx context.Context, keys, items []int64) (rows int64, err error) {
	return s.add(ctx, keys, len(items), arrowipc.NumberField[int64]("item"),
		func(start, stop int) *arrowipc.Array { return arrowipc.Numbers(items[start:stop]) })
}

// AddStrings adds each item to the sketch of the key beside it. If one is not UTF-8,
// all are sent as binaries, which only a set of strings or binaries takes.
func (s Sketches) AddStrings(ctx context.Context, keys []int64, items []string) (rows int64, err error) {
	itemType := arrowipc.Type{ID: arrowipc.TypeLargeString}
	if slices.ContainsFunc(items, func(item string) bool { return !utf8.ValidString(item) }) {
		itemType.ID = arrowipc.TypeLargeBinary // hashed as text is
	}
	return s.add(ctx, keys, len(items), arrowipc.NewField("item", itemType),
		func(start, stop int) *arrowipc.Array {
			offsets, data := make([]int64, 1, stop-start+1), []byte(nil)
			for _, item := range items[start:stop] {
				data = append(data, item...)
				offsets = append(offsets, int64(len(data)))
			}
			column := arrowipc.Binaries(offsets, data)
			column.Field.Type = itemType
			return column
		})
}

func (s Sketches) add(ctx context.Context, keys []int64, n int, item *arrowipc.Field, items func(start, stop int) *arrowipc.Array) (int64, error) {
	if len(keys) != n {
		return 0, invalidf("sketches %q: there are %d keys and %d items", s.name, len(keys), n)
	}
	schema := arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("key"), item)
	return s.write(ctx, "hll.add", func(out *stream) (err error) {
		for start := 0; start < n && err == nil; start += maxLookup {
			stop := min(n, start+maxLookup)
			err = out.send(arrowipc.NewBatch(schema, arrowipc.Numbers(keys[start:stop]), items(start, stop)))
		}
		return err
	})
}

// Merge unions the column "sketch" into the sketches of the column "key". A
// sketch is in DataSketches' form, as hll.Sketch.MarshalBinary gives it. If the field's
// metadata has "flightd.item_type", as in the server's replies, it must be the set's.
func (s Sketches) Merge(ctx context.Context, records iter.Seq2[arrow.Record, error]) (rows int64, err error) {
	return s.write(ctx, "hll.merge", feedRecords(nil, records))
}

// Delete removes the sketches of keys, where there are any.
func (s Sketches) Delete(ctx context.Context, keys []int64) (rows int64, err error) {
	schema := arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("key"))
	return s.write(ctx, "hll.delete", func(out *stream) error { return out.send(arrowipc.NewBatch(schema, arrowipc.Numbers(keys))) })
}

// DeleteRecords is Delete for records with the key's columns.
func (s Sketches) DeleteRecords(ctx context.Context, keys iter.Seq2[arrow.Record, error]) (rows int64, err error) {
	return s.write(ctx, "hll.delete", feedRecords(nil, keys))
}

// Prune deletes the keys that match a condition, as in [SketchScanOptions], and
// returns their number.
func (s Sketches) Prune(ctx context.Context, where string, params map[string]any) (keys int64, err error) {
	var reply protocol.Pruned
	err = s.client.act(ctx, false, "hll.prune", protocol.PruneSketches{Name: s.name, Where: where, Params: params}, &reply)
	return reply.Keys, err
}

// write runs feed on this goroutine, and counts acknowledgements on another.
func (s Sketches) write(ctx context.Context, op string, feed func(*stream) error) (rows int64, err error) {
	call, err := s.client.begin(ctx, "DoExchange", true, op, protocol.WriteSketches{Name: s.name})
	if err != nil {
		return 0, err
	}
	defer call.close()
	var durable int64
	done := make(chan error, 1)
	go func() {
		done <- call.each(func(b *arrowipc.Batch) error {
			counts, err := column[int64](b, "rows")
			for _, n := range counts {
				durable += n
			}
			return err
		})
	}()
	// Also after an error, what was sent is left to finish, so that it is counted.
	err = feed(call)
	call.closeSend()
	if replyErr := <-done; !failed(err) {
		err = replyErr
	}
	return durable, err
}

// column returns a view of a column of a reply.
func column[T arrowipc.Number](b *arrowipc.Batch, name string) ([]T, error) {
	a, err := b.Column(name)
	if err != nil || a.Field.Type != arrowipc.NumberType[T]() {
		return nil, badReply("it lacks the column " + name)
	}
	return arrowipc.Values[T](a), nil
}
