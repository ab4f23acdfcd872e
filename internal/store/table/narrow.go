package table

import (
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/store"
)

// narrowShare is how many rows can be filtered in bulk for the cost of one alone.
const narrowShare = 256

// narrowed is a Source in which only some rows can match a filter.
type narrowed struct {
	Source
	rows []int64 // ascending
}

// next returns the first of those rows in [start, stop), or else stop.
func (n narrowed) next(start, stop int64) int64 {
	if i, _ := slices.BinarySearch(n.rows, start); i < len(n.rows) {
		return min(n.rows[i], stop)
	}
	return stop
}

// openFor is Open for a reader who wants the rows that pass a filter, which may be
// nil. If that names the values of an indexed column, Matches looks at only their rows.
func openFor(ctx context.Context, st *store.Store, p store.Part, f *filter.Filter) (Source, error) {
	for index, l := range p.Layers {
		if l.Role != IndexLayer || f == nil || !slices.Contains(f.Columns(), l.Columns[0]) {
			continue
		}
		src, err := openLayered(ctx, st, p)
		if err != nil {
			return nil, err
		}
		rows, few, err := src.named(ctx, st, index, f, p.Rows/narrowShare+1)
		if few && err == nil {
			return narrowed{src, rows}, nil
		}
		src.Release()
		if err != nil {
			return nil, err
		}
	}
	return Open(ctx, st, p)
}

// named returns the rows that may have a value which a filter names, if it passes no
// others and there are few.
func (s *layered) named(ctx context.Context, st *store.Store, index int, f *filter.Filter, most int64) (rows []int64, few bool, err error) {
	column := s.layers[index].Columns[0]
	p, err := s.plan([]int{column})
	if err != nil {
		return nil, false, err
	}
	field := p.schema.Fields[0]
	nullsFail := f.Decide(func(l filter.Leaf) (filter.Bounds, bool) {
		return filter.Bounds{Nulls: true, Empty: true}, l.Column == column
	}) == filter.None
	if !nullsFail || isUint64(valuesOf(field)) { // which has no ranges
		return nil, false, nil
	}
	keys, ranges := NewKeys(field), f.Ranges(column)
	if int64(len(ranges)) > most || slices.ContainsFunc(ranges, func(r filter.Range) bool { return r.Endless || r.Least.Compare(r.Greatest) != 0 }) {
		return nil, false, nil
	}
	numbers, texts := make([]int64, len(ranges)), make([]string, len(ranges))
	for i, r := range ranges {
		numbers[i], texts[i] = r.Least.Int, string(r.Least.Bytes)
	}
	values := arrowipc.Numbers(numbers)
	if isBytes(valuesOf(field)) {
		values = arrowipc.Strings(texts...)
	}
	if err := keys.Add(values); err != nil {
		return nil, false, err
	}
	rows, err = s.candidates(ctx, st, index, keys)
	return rows, int64(len(rows)) <= most, err
}
