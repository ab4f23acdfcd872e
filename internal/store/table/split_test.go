package table

import (
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/store"
)

func TestSplitsCoverTheRowsEvenly(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		var pieces []store.Part
		var rowBytes []int64
		var total, largest int64
		for range rapid.IntRange(0, 8).Draw(t, "pieces") {
			rows, size := rapid.Int64Range(1, 300).Draw(t, "rows"), rapid.Int64Range(0, 1000).Draw(t, "size")
			pieces, total, largest = append(pieces, store.Part{Rows: rows, Bytes: rows * size}), total+rows*size, max(largest, size)
			for range rows {
				rowBytes = append(rowBytes, size)
			}
		}
		const first = 5
		n := rapid.IntRange(1, 40).Draw(t, "n")
		splits, next := cut(pieces, first, n), int64(first)
		for _, s := range splits {
			if s.Start != next || s.Stop <= s.Start && len(pieces) > 0 {
				t.Fatalf("%v has a gap or an empty split", splits)
			}
			var bytes int64
			for ; next < s.Stop; next++ {
				bytes += rowBytes[next-first]
			}
			if bytes > total/int64(n)+2*largest {
				t.Fatalf("split %v has %d of %d bytes, in %d splits", s, bytes, total, n)
			}
		}
		if len(splits) > n || next != first+int64(len(rowBytes)) {
			t.Fatalf("%v are not at most %d splits of %d rows", splits, n, len(rowBytes))
		}
	})
}
