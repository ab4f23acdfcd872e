package table

import (
	"context"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// Source is the rows that a part refers to, as scans, takes and splits read them.
// What it returns has been verified, and is valid until Release.
type Source interface {
	// Read returns a view of the next batch of rows [start, stop): from start on,
	// and at least one.
	Read(start, stop int64, s Selection) (*arrowipc.Batch, error)
	// Pick finds rows in bulk. For each i in places, it sets batches[i] to a batch
	// that holds row rows[i], and rows[i] to its place there. With s.Lengths, the
	// lists are still lists, but may lack their values.
	Pick(batches []*arrowipc.Batch, rows []int64, places []int32, s Selection) error
	// Measure returns the rows that Read would, and about their bytes, without
	// reading any values.
	Measure(start, stop int64) (rows, bytes int64, err error)
	Release()
}

// Open returns the source that a part's File and Layers name. The caller releases it.
func Open(ctx context.Context, st *store.Store, p store.Part) (Source, error) {
	if published, ok := st.Published(p.File).(Source); ok {
		return published, nil
	}
	if edited(p) {
		s, err := openLayered(ctx, st, p)
		if err != nil {
			return nil, err
		}
		return s, nil
	}
	seg, err := st.Segment(ctx, p.File)
	if err != nil {
		return nil, err
	}
	return segmentSource{seg}, nil
}

type segmentSource struct{ *segment.Segment }

// next returns the batch that holds row start, and which of its rows are in
// [start, stop).
func (g segmentSource) next(start, stop int64) (batch, from, to int) {
	batch, first := g.Locate(start)
	return batch, int(start - first), int(min(stop, g.FirstRow(batch+1)) - first)
}

func (g segmentSource) Read(start, stop int64, s Selection) (*arrowipc.Batch, error) {
	i, from, to := g.next(start, stop)
	if s.Lengths {
		return g.Lengths(i, s.Columns, from, to)
	}
	if s.Columns == nil && int64(to-from) == g.FirstRow(i+1)-g.FirstRow(i) && !g.Schema().HasDictionaries() {
		if size, err := g.BatchSize(i); err == nil && size <= s.Verbatim {
			return g.Verbatim(i)
		}
	}
	b, err := g.Batch(i, s.Columns)
	if err != nil {
		return nil, err
	}
	return b.Slice(from, to), nil
}

func (g segmentSource) Pick(batches []*arrowipc.Batch, rows []int64, places []int32, s Selection) error {
	return g.Segment.Pick(batches, rows, places, s.Columns, s.Lengths)
}

func (g segmentSource) Measure(start, stop int64) (rows, bytes int64, err error) {
	i, from, to := g.next(start, stop)
	bytes, err = g.BatchSize(i)
	rows = int64(to - from)
	return rows, bytes * rows / (g.FirstRow(i+1) - g.FirstRow(i)), err
}
