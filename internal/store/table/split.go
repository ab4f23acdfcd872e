package table

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
)

// Split is a range of rows, and the slot that holds most of it.
type Split struct {
	Start, Stop, Bytes int64
	Slot               int
}

// Splits cuts rows [start, stop) into 1 to n ranges of similar bytes. Rows may
// differ in size, so it reads the indexes of the segments that weigh enough to
// matter, if their slots are local.
func Splits(ctx context.Context, st *store.Store, local func(slot int) bool, snap *store.Snapshot, start, stop int64, n int) ([]Split, error) {
	parts := slices.Collect(Range(snap, start, stop))
	share := totalBytes(parts) / float64(n)
	var pieces []store.Part
	for _, p := range parts {
		if n == 1 || float64(p.Bytes) < share/16 || !local(int(p.File.Slot)) {
			pieces = append(pieces, p)
			continue
		}
		finer, err := appendPieces(ctx, st, pieces, p, int64(share/64))
		if errors.Is(err, fault.Corrupt) { // the scan will report that, or read another copy
			finer, err = append(pieces, p), nil
		}
		if pieces = finer; err != nil {
			return nil, err
		}
	}
	return cut(pieces, start, n), nil
}

func totalBytes(parts []store.Part) (bytes float64) {
	for _, p := range parts {
		bytes += float64(p.Bytes)
	}
	return bytes
}

// appendPieces cuts p between batches, into pieces of at least size bytes.
func appendPieces(ctx context.Context, st *store.Store, pieces []store.Part, p store.Part, size int64) ([]store.Part, error) {
	src, err := Open(ctx, st, p)
	if err != nil {
		return nil, err
	}
	defer src.Release()
	piece := store.Part{File: p.File}
	for row, stop := p.Row, p.Row+p.Rows; row < stop; {
		rows, bytes, err := src.Measure(row, stop)
		if err != nil {
			return nil, err
		}
		piece.Rows, piece.Bytes = piece.Rows+rows, piece.Bytes+bytes
		if row += rows; piece.Bytes >= size || row == stop {
			pieces, piece = append(pieces, piece), store.Part{File: p.File}
		}
	}
	return pieces, nil
}

// cut takes the rows of each piece to be of one size.
func cut(pieces []store.Part, start int64, n int) []Split {
	total, done := totalBytes(pieces), 0.0
	splits := []Split{{Start: start, Stop: start}}
	held := map[int]float64{} // of the last split, by slot
	for _, p := range pieces {
		slot, rowBytes := int(p.File.Slot), float64(p.Bytes)/float64(p.Rows)
		for left := p.Rows; left > 0; {
			last, rows := &splits[len(splits)-1], left
			if room := total*float64(len(splits))/float64(n) - done; len(splits) < n && room < float64(left)*rowBytes {
				if rows = int64(math.Round(max(room, 0) / max(rowBytes, 1e-9))); rows == 0 && last.Stop > last.Start {
					splits = append(splits, Split{Start: last.Stop, Stop: last.Stop})
					clear(held)
					continue
				}
				rows = max(rows, 1)
			}
			bytes := float64(rows) * rowBytes
			last.Stop, last.Bytes = last.Stop+rows, last.Bytes+int64(bytes)
			done, left = done+bytes, left-rows
			if held[slot] += bytes; held[slot] >= held[last.Slot] {
				last.Slot = slot
			}
		}
	}
	return splits
}
