package table

import (
	"iter"

	"github.com/flightd/flightd/internal/store"
)

// Range yields the parts that hold rows [start, stop), cut down to them.
func Range(snap *store.Snapshot, start, stop int64) iter.Seq[store.Part] {
	return func(yield func(store.Part) bool) {
		first, _ := snap.Floor(start)
		for p := range snap.From(first.Key) {
			if p = clip(p, start, stop); p.Rows <= 0 || !yield(p) {
				return
			}
		}
	}
}

// clip cuts p down to the table's rows [start, stop).
func clip(p store.Part, start, stop int64) store.Part {
	from, to := max(p.Key, start), min(p.Key+p.Rows, stop)
	p.Bytes = int64(float64(p.Bytes) * float64(to-from) / float64(p.Rows))
	p.Key, p.Row, p.Rows = from, p.Row+from-p.Key, to-from
	return p
}
