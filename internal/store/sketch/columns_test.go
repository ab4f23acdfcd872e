package sketch

import (
	"bytes"
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/layout"
)

func TestKeysSortAsTheirColumnsAndComeBackWhole(t *testing.T) {
	columns := must(ColumnsOf([]protocol.KeyColumn{country, {Name: "n", Type: "int64"}, {Name: "tail", Type: "binary"}}))
	text := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 2, 0xff}), 0, 10)
	rapid.Check(t, func(t *rapid.T) {
		var heads, tails Blobs
		numbers := rapid.SliceOfN(rapid.Int64(), 1, 200).Draw(t, "numbers")
		for range numbers {
			heads.Append(append([]byte("a shared start"), text.Draw(t, "head")...))
			tails.Append(text.Draw(t, "tail"))
		}
		var keys Keys
		check(columns.Encode(&keys, []*arrowipc.Array{heads.Array(), arrowipc.Numbers(numbers), tails.Array()}, nil))
		decoded := columns.Decode(&keys, nil)
		for i, n := range numbers {
			if !bytes.Equal(decoded[0].Bytes(i), heads.At(i)) || arrowipc.Values[int64](decoded[1])[i] != n || !bytes.Equal(decoded[2].Bytes(i), tails.At(i)) {
				t.Fatalf("row %d has changed", i)
			}
			j := i / 2
			want := cmp.Or(bytes.Compare(heads.At(i), heads.At(j)), cmp.Compare(n, numbers[j]), bytes.Compare(tails.At(i), tails.At(j)))
			if keys.At(i).compare(keys.At(j)) != want {
				t.Fatalf("rows %d and %d are in the wrong order", i, j)
			}
		}

		one := Spec{Partitions: 1}
		one.Layout, _ = layout.HashPartitions(1)
		for _, keys := range []Keys{keys, {Ints: numbers}} {
			w, o := new(worker), newOverlay()
			var want, got []Key
			for i := range numbers {
				want = append(want, keys.At(i))
			}
			r := &record{kind: recordAdd, keys: keys, coupons: slices.Repeat([]hllcore.Coupon{1 << 26}, len(numbers))}
			if _, err := apply(&one, []partition{{overlays: []*overlay{o}}}, r); err != nil {
				t.Fatal(err)
			}
			for _, r := range w.order.sort(o) {
				got = append(got, o.key(&o.entries[r.entry]))
			}
			if slices.SortFunc(want, Key.compare); !slices.EqualFunc(got, slices.CompactFunc(want, Key.equal), Key.equal) {
				t.Fatalf("an overlay sorts its keys as %v", got)
			}
		}
	})
}
