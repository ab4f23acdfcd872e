package mount

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/table"
	"github.com/flightd/flightd/varlen"
)

// batchBytes is the size that sends fastest, as for stored tables.
const batchBytes = 256 << 10

// source is one commit of a Table.
type source struct {
	table   *Table
	columns []*pinned
	loans   int // of spares, whose lock guards it
}

var _ table.Source = (*source)(nil)

func (s *source) ID() store.ID   { return s.table.id }
func (s *source) Spec() []byte   { return s.table.schema.Header() }
func (s *source) Memory() string { return string(s.table.memory) }

func (s *source) Rows() int64 {
	return slices.MinFunc(s.columns, func(a, b *pinned) int { return cmp.Compare(a.Rows(), b.Rows()) }).Rows()
}

// Release does nothing, since the snapshot holds the source.
func (s *source) Release() {}

func (s *source) Unpin() {
	s.endLoans()
	for _, c := range s.columns {
		c.Close()
	}
}

// guard runs a read of the mappings, unless a file has been truncated. That also
// protects the caller's reads of the result, in all but a narrow race.
func guard(columns []*pinned, read func() error) error {
	err := pmem.Guard(func() error {
		for _, c := range columns {
			c.lastBytes()
		}
		return read()
	})
	if err != nil && !errors.Is(err, varlen.ErrCorrupt) {
		return fault.Corrupt.Errorf("a published array is damaged: %w", err)
	}
	return err
}

func (s *source) selected(sel table.Selection) []*pinned {
	if sel.Columns == nil {
		return s.columns
	}
	columns := make([]*pinned, len(sel.Columns))
	for i, c := range sel.Columns {
		columns[i] = s.columns[c]
	}
	return columns
}

func size(columns []*pinned, start, stop int64) (bytes int64) {
	for _, c := range columns {
		bytes += c.bytes(start, stop)
	}
	return bytes
}

// verifiedSize is size for offsets that may not have been verified yet.
func (s *source) verifiedSize(start, stop int64) (int64, error) {
	for _, c := range s.columns {
		for _, row := range [...]int64{start, stop - 1} {
			if _, err := c.Len(row); err != nil {
				return 0, err
			}
		}
	}
	return size(s.columns, start, stop), nil
}

// batchEnd returns where the batch that begins at start ends. Damaged offsets can
// only move that, and are found when the batch is verified.
func batchEnd(columns []*pinned, start, stop int64) int64 {
	most := min(stop-start, batchBytes/8)
	// Doubling first keeps the search among the offsets of the batch itself.
	enough := int64(1)
	for enough < most && size(columns, start, start+enough) < batchBytes {
		enough = min(2*enough, most)
	}
	more := sort.Search(int(enough-1), func(n int) bool { return size(columns, start, start+int64(n)+2) > batchBytes })
	return start + 1 + int64(more)
}

func (s *source) Bytes(rows int64) (bytes int64, err error) {
	if rows == 0 {
		return 0, nil
	}
	err = guard(s.columns, func() (err error) {
		bytes, err = s.verifiedSize(0, rows)
		return err
	})
	return bytes, failure(s.table.name, err)
}

func (s *source) Measure(start, stop int64) (rows, bytes int64, err error) {
	err = guard(s.columns, func() (err error) {
		stop = batchEnd(s.columns, start, stop)
		bytes, err = s.verifiedSize(start, stop)
		return err
	})
	return stop - start, bytes, err
}

func (s *source) Read(start, stop int64, sel table.Selection) (*arrowipc.Batch, error) {
	columns := s.selected(sel)
	b := &arrowipc.Batch{Schema: s.table.schema.Project(sel.Columns), Columns: make([]*arrowipc.Array, len(columns))}
	return b, guard(columns, func() error {
		if sel.Lengths {
			return readLengths(b, columns, start, stop)
		}
		return s.readLists(b, columns, start, stop)
	})
}

func readLengths(b *arrowipc.Batch, columns []*pinned, start, stop int64) error {
	b.Schema, b.Rows = b.Schema.Lengths(), int(min(stop-start, int64(batchBytes/8/max(len(columns), 1)+1)))
	for i, c := range columns {
		lengths, err := c.Lengths(start, start+int64(b.Rows))
		if err != nil {
			return err
		}
		b.Columns[i] = arrowipc.Numbers(lengths)
	}
	return nil
}

func (s *source) readLists(b *arrowipc.Batch, columns []*pinned, start, stop int64) error {
	stop = batchEnd(columns, start, stop)
	b.Rows = int(stop - start)
	space, giveBack := s.borrow((b.Rows + 1) * len(columns))
	b.Recycle = giveBack
	for i, c := range columns {
		if err := c.verify(start, stop); err != nil {
			return err
		}
		b.Columns[i] = c.window(start, stop, space[i*(b.Rows+1):])
	}
	return nil
}

func (s *source) Pick(batches []*arrowipc.Batch, rows []int64, places []int32, sel table.Selection) error {
	columns := s.selected(sel)
	all := &arrowipc.Batch{Schema: s.table.schema.Project(sel.Columns), Rows: int(s.Rows())}
	for _, c := range columns {
		all.Columns = append(all.Columns, c.whole.Slice(0, all.Rows))
	}
	return guard(columns, func() (err error) {
		for _, i := range places {
			for _, c := range columns {
				if sel.Lengths {
					_, err = c.Len(rows[i])
				} else {
					err = c.verify(rows[i], rows[i]+1)
				}
				if err != nil {
					return err
				}
			}
			batches[i] = all
		}
		return nil
	})
}
