package sketch

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/protocol"
)

// Selection is the keys of a range that meet a condition. It is immutable.
type Selection struct {
	Keys Range

	columns Columns
	filter  *filter.Filter // nil if all keys within the spans match
	// filtered is the filter's columns in ascending order, and places says where
	// each that it asks for is among those.
	filtered, places []int
	// spans has, for each column up to the last that the condition bounds, the only
	// values that can match.
	spans [][]span
	// window is set if the spans bound only the last column, a date or a timestamp, to
	// one period. That is the usual condition, and is tested without parsing the key.
	window *period
}

// span is encoded values from least to greatest. A nil end is open.
type span struct{ least, greatest []byte }

// Select binds a condition, which may be empty, to the columns of a key.
func (c Columns) Select(keys Range, condition protocol.Condition) (_ *Selection, err error) {
	s := &Selection{Keys: keys, columns: c}
	if condition.Where == "" {
		return s, nil
	}
	if s.filter, err = filter.New(condition, arrowipc.SchemaOf(nil, c...)); err != nil {
		return nil, err
	}
	s.filtered = append([]int{}, s.filter.Columns()...)
	slices.Sort(s.filtered)
	for _, column := range s.filter.Columns() {
		s.places = append(s.places, slices.Index(s.filtered, column))
	}
	s.bound()
	return s, nil
}

// bound sets the spans, and drops the filter if they say all that it does.
func (s *Selection) bound() {
	var bounded []int
	within := map[filter.Leaf]filter.Bounds{}
	for i, f := range s.columns {
		ranges := s.filter.Ranges(i)
		if len(ranges) == 1 {
			within[filter.Leaf{Column: i}] = filter.Bounds{Least: ranges[0].Least, Greatest: ranges[0].Greatest}
		}
		spans := spansOf(f, ranges)
		if s.spans = append(s.spans, spans); len(spans) != 1 || spans[0].least != nil || spans[0].greatest != nil {
			bounded = append(bounded, i)
		}
	}
	if len(bounded) == 0 {
		s.spans = nil
		return
	}
	s.spans = s.spans[:bounded[len(bounded)-1]+1]
	last := len(s.columns) - 1
	if days, one := within[filter.Leaf{Column: last}]; one && bounded[0] == last && isTime(s.columns[last]) {
		s.window = &period{days.Least.Int, days.Greatest.Int}
	}
	if s.filter.Decide(func(l filter.Leaf) (filter.Bounds, bool) { b, ok := within[l]; return b, ok }) == filter.All {
		s.filter = nil
	}
}

// inWindow reports whether key is known at a glance to be within the spans.
func (s *Selection) inWindow(key Key) bool {
	if s.window == nil {
		return s.spans == nil
	}
	t := numberOf(key.Encoded[len(key.Encoded)-s.columns[len(s.columns)-1].Width:])
	return s.window.Earliest <= t && t <= s.window.Latest
}

func spansOf(f *arrowipc.Field, ranges []filter.Range) (spans []span) {
	least, greatest := int64(math.MinInt64), int64(math.MaxInt64)
	if f.Type == dateType {
		least, greatest = math.MinInt32, math.MaxInt32
	}
	for _, r := range ranges {
		var s span
		if f.Layout != arrowipc.Fixed {
			if len(r.Least.Bytes) > 0 {
				s.least = appendString(nil, r.Least.Bytes)
			}
			if !r.Endless {
				s.greatest = appendString(nil, r.Greatest.Bytes)
			}
		} else if r.Least.Int > greatest || r.Greatest.Int < least {
			continue
		} else {
			if r.Least.Int > least {
				s.least = appendNumber(nil, f.Width, r.Least.Int)
			}
			if r.Greatest.Int < greatest {
				s.greatest = appendNumber(nil, f.Width, r.Greatest.Int)
			}
		}
		spans = append(spans, s)
	}
	return spans
}

// reaching returns those of ascending spans that do not end before value.
func reaching(spans []span, value []byte) []span {
	return spans[sort.Search(len(spans), func(i int) bool {
		return spans[i].greatest == nil || bytes.Compare(spans[i].greatest, value) >= 0
	}):]
}

// skip returns key if it is within the spans, or else a later key before which
// none is. That is in buffer's memory. It reports false if no later key can be.
func (s *Selection) skip(key Key, buffer *[]byte) (next Key, ok bool) {
	if key.Encoded == nil {
		*buffer = appendNumber((*buffer)[:0], 8, key.Int)
		spans := reaching(s.spans[0], *buffer)
		if len(spans) > 0 && spans[0].least != nil {
			key.Int = max(key.Int, numberOf(spans[0].least))
		}
		return key, len(spans) > 0
	}
	start := 0
	for i, all := range s.spans {
		stop := end(s.columns[i], key.Encoded, start)
		value := key.Encoded[start:stop]
		if spans := reaching(all, value); len(spans) == 0 {
			*buffer = successor(append((*buffer)[:0], key.Encoded[:start]...))
			return Key{Encoded: *buffer}, len(*buffer) > 0 && len(all) > 0
		} else if bytes.Compare(value, spans[0].least) < 0 {
			*buffer = append(append((*buffer)[:0], key.Encoded[:start]...), spans[0].least...)
			return Key{Encoded: *buffer}, true
		}
		start = stop
	}
	return key, true
}

// successor turns a prefix into the least bytes after all that begin with it. They
// are empty if there are none.
func successor(prefix []byte) []byte {
	for len(prefix) > 0 && prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	if len(prefix) > 0 {
		prefix[len(prefix)-1]++
	}
	return prefix
}

// excludes reports whether a run's period rules out all of its keys.
func (s *Selection) excludes(r *run) bool {
	last := len(s.columns) - 1
	if s.spans == nil || len(s.spans) <= last || !isTime(s.columns[last]) {
		return false
	}
	width := s.columns[last].Width
	spans := reaching(s.spans[last], appendNumber(nil, width, r.Earliest))
	return len(spans) == 0 || bytes.Compare(spans[0].least, appendNumber(nil, width, r.Latest)) > 0
}

// hull returns a range that has all selected keys, as narrow as the first column
// makes it.
func (s *Selection) hull() Range {
	keys := s.Keys
	if s.spans == nil || len(s.spans[0]) == 0 {
		return keys
	}
	least, greatest := s.spans[0][0].least, s.spans[0][len(s.spans[0])-1].greatest
	if s.columns[0] != intColumns[0] {
		if stop := successor(slices.Clone(greatest)); len(stop) > 0 && keys.Stop == nil {
			keys.Stop = stop
		}
		if keys.Start == nil {
			keys.Start = least
		}
		return keys
	}
	if least != nil {
		keys.First = max(keys.First, numberOf(least))
	}
	if greatest != nil {
		keys.Last = min(keys.Last, numberOf(greatest))
	}
	return keys
}

// each calls do, in order, with the selected keys of runs that are not absent.
func (s *Selection) each(ctx context.Context, runs stack, do func(Key, versions) error) error {
	c := candidates{sel: s, do: do}
	err := merge(ctx, runs, s, func(key Key, rows versions) error {
		switch {
		case rows.estimate() == absent:
			return nil
		case s.filter == nil:
			return do(key, rows)
		}
		c.keys.Append(key)
		c.rows = append(c.rows, rows...)
		if c.ends = append(c.ends, len(c.rows)); len(c.ends) < candidateKeys {
			return nil
		}
		return c.flush(ctx)
	})
	if err != nil {
		return err
	}
	return c.flush(ctx)
}

// candidateKeys are filtered at a time.
const candidateKeys = 512

// candidates are keys that wait for the filter, with their rows.
type candidates struct {
	sel  *Selection
	do   func(Key, versions) error
	keys Keys
	rows versions
	ends []int
}

func (c *candidates) flush(ctx context.Context) error {
	if len(c.ends) == 0 {
		return nil
	}
	decoded, batch := c.sel.columns.Decode(&c.keys, c.sel.filtered), &arrowipc.Batch{Rows: len(c.ends)}
	for _, place := range c.sel.places {
		batch.Columns = append(batch.Columns, decoded[place])
	}
	selected, err := c.sel.filter.Select(ctx, batch)
	if err != nil {
		return err
	}
	visited := 0
	for _, matches := range selected {
		start := 0
		if matches.Start > 0 {
			start = c.ends[matches.Start-1]
		}
		for i := matches.Start; i < matches.Start+matches.Len; i++ {
			if visited++; visited%checkEveryKeys == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			if err := c.do(c.keys.At(i), c.rows[start:c.ends[i]]); err != nil {
				return err
			}
			start = c.ends[i]
		}
	}
	c.keys.Reset()
	c.rows, c.ends = c.rows[:0], c.ends[:0]
	return nil
}
