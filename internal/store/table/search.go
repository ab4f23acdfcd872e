package table

import (
	"context"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/store"
)

// Query is a scan that filters or numbers its rows.
type Query struct {
	Selection
	// Filter is nil for all rows.
	Filter *filter.Filter
	// Numbered adds a last column, of each row's number in the table.
	Numbered bool
	// Schema is that of the result.
	Schema *arrowipc.Schema
}

// Search emits the rows of a part that a query asks for, in order. It uses all
// cores, and batches that match as a whole are views, valid until emit returns.
func Search(ctx context.Context, st *store.Store, p store.Part, q Query, emit func(*arrowipc.Batch) error) error {
	return inStretches(ctx, st, p, q.Filter, func(ctx context.Context, src Source, start, stop int64, yield func(*arrowipc.Batch) error) error {
		s := sieve{Query: q, src: src, stop: stop, shift: p.Key - p.Row, emit: yield}
		s.gatherer = arrowipc.Gatherer{MaxBytes: maxBatchBytes * 3 / 2, Pooled: true}
		if err := Matches(ctx, src, start, stop, q.Filter, s.add); err != nil {
			return err
		}
		return s.flush()
	}, emit)
}

// A sieve reads the rows that have matched, and joins those of several batches
// into one of the size that sends fastest.
type sieve struct {
	Query
	src   Source
	stop  int64
	shift int64 // from a row of the source to its number in the table
	emit  func(*arrowipc.Batch) error

	sources  []*arrowipc.Batch
	firsts   []int64 // the row of the source with which each starts
	runs     []arrowipc.Run
	bytes    int64
	gatherer arrowipc.Gatherer
}

// add takes runs that count from first. The batches that it reads may end
// anywhere among them.
func (s *sieve) add(first int64, runs []arrowipc.Run) error {
	for from := 0; len(runs) > 0; {
		b, err := s.src.Read(first+int64(from), s.stop, s.Selection)
		if err != nil {
			return err
		}
		if len(s.sources) > 0 && s.Schema.HasDictionaries() && !s.sources[len(s.sources)-1].KeepsDictionaries(b) {
			if err := s.flush(); err != nil {
				return err
			}
		}
		before, end := len(s.runs), from+b.Rows
		for len(runs) > 0 && runs[0].Start < end {
			n := min(runs[0].Len, end-runs[0].Start)
			s.runs = append(s.runs, arrowipc.Run{Source: len(s.sources), Start: runs[0].Start - from, Len: n})
			if runs[0].Start, runs[0].Len = runs[0].Start+n, runs[0].Len-n; runs[0].Len == 0 {
				runs = runs[1:]
			}
		}
		s.sources, s.firsts = append(s.sources, b), append(s.firsts, first+int64(from))
		if err := s.added(b, before); err != nil {
			return err
		}
		if len(runs) > 0 {
			from = runs[0].Start
		}
	}
	return nil
}

// added emits what is ready, now that the runs from before on are of b.
func (s *sieve) added(b *arrowipc.Batch, before int) error {
	rows := rowsIn(s.runs[before:])
	if rows == b.Rows {
		whole := s.runs[before]
		if err := s.gather(s.runs[:before]); err != nil {
			return err
		}
		s.runs = append(s.runs[:0], whole)
		return s.flush()
	}
	if s.bytes += b.Size() * int64(rows) / int64(b.Rows); s.Numbered {
		s.bytes += 8 * int64(rows)
	}
	if s.bytes < targetBytes(s.Schema) {
		return nil
	}
	return s.flush()
}

func (s *sieve) flush() error {
	err := s.gather(s.runs)
	s.sources, s.firsts, s.runs, s.bytes = s.sources[:0], s.firsts[:0], s.runs[:0], 0
	return err
}

// gather emits runs, and copies nothing if there is only one.
func (s *sieve) gather(runs []arrowipc.Run) (err error) {
	var b *arrowipc.Batch
	switch len(runs) {
	case 0:
		return nil
	case 1:
		b = s.sources[runs[0].Source].Slice(runs[0].Start, runs[0].Start+runs[0].Len)
	default:
		b, err = s.gatherer.Gather(s.sources, runs)
	}
	if errors.Is(err, arrowipc.ErrOverflow) {
		if err := s.gather(runs[:len(runs)/2]); err != nil {
			return err
		}
		return s.gather(runs[len(runs)/2:])
	}
	if err != nil {
		return err
	}
	if s.Numbered {
		b = s.numbered(b, runs)
	}
	return s.emit(b)
}

func (s *sieve) numbered(b *arrowipc.Batch, runs []arrowipc.Run) *arrowipc.Batch {
	numbers := make([]int64, 0, b.Rows)
	for _, r := range runs {
		for i := range r.Len {
			numbers = append(numbers, s.shift+s.firsts[r.Source]+int64(r.Start+i))
		}
	}
	return &arrowipc.Batch{Schema: s.Schema, Rows: b.Rows, Columns: append(slices.Clip(b.Columns), arrowipc.Numbers(numbers)), Recycle: b.Recycle}
}
