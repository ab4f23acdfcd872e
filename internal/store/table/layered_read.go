package table

import (
	"cmp"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// maxSlices is the most runs of a batch that are sent one by one, uncopied. More
// would make messages that cost more than the copy does.
const maxSlices = 3

func (s *layered) Read(start, stop int64, sel Selection) (*arrowipc.Batch, error) {
	p, err := s.plan(sel.Columns)
	if err != nil {
		return nil, err
	}
	if most := s.most.Load(); most > 0 {
		stop = min(stop, start+most)
		s.most.Store(min(2*most, 1<<40))
	}
	for _, h := range p.files {
		stop = min(stop, h.batchEnd(start))
	}
	if runs := p.files[0].gaps.within(start, stop); len(runs) <= maxSlices {
		stop = start + int64(runs[0].Len)
	}
	for {
		b, err := p.read(start, stop, sel.Lengths)
		if !errors.Is(err, arrowipc.ErrOverflow) || stop-start == 1 {
			return b, err
		}
		stop = start + (stop-start)/2
		s.most.Store(stop - start)
	}
}

// within returns the runs of old rows that make up the new rows [start, stop),
// counted from the first.
func (d deletions) within(start, stop int64) (runs []arrowipc.Run) {
	first := d.old(start)
	d.runs(start, stop, func(from, to int64) {
		runs = append(runs, arrowipc.Run{Start: int(from - first), Len: int(to - from)})
	})
	return runs
}

// read returns rows that lie in one batch of each file.
func (p *plan) read(start, stop int64, lengths bool) (*arrowipc.Batch, error) {
	result := &arrowipc.Batch{Schema: p.schema, Rows: int(stop - start), Columns: make([]*arrowipc.Array, len(p.schema.Fields))}
	if lengths {
		result.Schema = p.lengths
	}
	for _, h := range p.files {
		first, end := h.gaps.old(start), h.gaps.old(stop-1)+1
		b, err := h.file.Read(first, end, Selection{Columns: h.from, Lengths: lengths})
		if err == nil && b.Rows > result.Rows {
			b, err = arrowipc.Gather([]*arrowipc.Batch{b}, h.gaps.within(start, stop))
		}
		if err != nil {
			return nil, err
		}
		for i, to := range h.to {
			result.Columns[to] = b.Columns[i]
		}
	}
	if len(p.patches) == 0 {
		return result, nil
	}
	return result, p.patch(result, start, lengths)
}

// patched is a column with the cells that replace some of its own.
type patched struct {
	// sources have one column each. The first is the old values.
	sources []*arrowipc.Batch
	cells   []replacement
}

type replacement struct{ row, source, at int }

func single(a *arrowipc.Array) *arrowipc.Batch {
	return &arrowipc.Batch{Rows: a.Len, Columns: []*arrowipc.Array{a}}
}

// patch replaces the columns of b, the rows from start on, that have patches.
func (p *plan) patch(b *arrowipc.Batch, start int64, lengths bool) error {
	columns := make([]patched, len(b.Columns))
	for _, h := range p.patches {
		for _, to := range h.to {
			if columns[to].sources == nil {
				columns[to].sources = []*arrowipc.Batch{single(b.Columns[to])}
			}
		}
		err := h.entries(h.gaps.old(start), h.gaps.old(start+int64(b.Rows)-1)+1, func(first int64, rows []int64) error {
			values, err := h.file.Read(first, first+int64(len(rows)), Selection{Columns: h.from, Lengths: lengths})
			if err != nil {
				return err
			}
			for i, to := range h.to {
				c := &columns[to]
				for at, old := range rows {
					if row, remains := h.gaps.renumber(old); remains {
						c.cells = append(c.cells, replacement{int(row - start), len(c.sources), at})
					}
				}
				c.sources = append(c.sources, single(p.recoders[to].Recode(values.Columns[i], b.Columns[to].Dictionary)))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for i, c := range columns {
		if c.sources == nil {
			continue
		}
		var err error
		if b.Columns[i], err = c.apply(); err != nil {
			return err
		}
	}
	return nil
}

func (c patched) apply() (*arrowipc.Array, error) {
	old := c.sources[0]
	// A large dictionary is cut down in every batch, or it would be sent again after
	// each one that has a patch.
	if dictionaries, _ := old.DictionarySize(); len(c.cells) == 0 && dictionaries <= maxTakenDictionary {
		return old.Columns[0], nil
	}
	slices.SortStableFunc(c.cells, func(a, b replacement) int { return cmp.Compare(a.row, b.row) })
	var runs []arrowipc.Run
	next := 0
	for i, cell := range c.cells {
		if i+1 < len(c.cells) && c.cells[i+1].row == cell.row {
			continue
		}
		if cell.row > next {
			runs = append(runs, arrowipc.Run{Start: next, Len: cell.row - next})
		}
		runs, next = append(runs, arrowipc.Run{Source: cell.source, Start: cell.at, Len: 1}), cell.row+1
	}
	if next < old.Rows {
		runs = append(runs, arrowipc.Run{Start: next, Len: old.Rows - next})
	}
	gatherer := arrowipc.Gatherer{MaxBytes: 2 * maxBatchBytes, MaxDictionary: maxTakenDictionary}
	b, err := gatherer.Gather(c.sources, runs)
	if err != nil {
		return nil, err
	}
	return b.Columns[0], nil
}

func (s *layered) Pick(batches []*arrowipc.Batch, rows []int64, places []int32, sel Selection) error {
	p, err := s.plan(sel.Columns)
	if err != nil {
		return err
	}
	// A row whose cells lie in several batches gets a batch of its own.
	width := len(p.schema.Fields)
	set := func(i int32, h share, from *arrowipc.Batch, row int) {
		for n, to := range h.to {
			cell := from.Columns[n].Slice(row, row+1)
			if h.Role == PatchLayer {
				cell = p.recoders[to].Recode(cell, batches[i].Columns[to].Dictionary)
			}
			batches[i].Columns[to] = cell
		}
	}
	whole := len(p.files) == 1 && len(p.patches) == 0
	found, at, chosen := make([]*arrowipc.Batch, len(places)), make([]int64, len(places)), make([]int32, 0, len(places))
	for f, h := range slices.Concat(p.files, p.patches) {
		chosen = chosen[:0]
		for n, i := range places {
			has := true
			if at[n] = h.gaps.old(rows[i]); h.Role == PatchLayer {
				if at[n], has, err = h.entry(at[n]); err != nil {
					return err
				}
			}
			if has {
				chosen = append(chosen, int32(n))
			}
		}
		if err := h.file.Pick(found, at, chosen, Selection{Columns: h.from, Lengths: sel.Lengths}); err != nil {
			return err
		}
		for _, n := range chosen {
			i := places[n]
			if whole {
				batches[i], rows[i] = found[n], at[n]
				continue
			}
			if f == 0 {
				batches[i] = &arrowipc.Batch{Schema: p.schema, Rows: 1, Columns: make([]*arrowipc.Array, width)}
			}
			set(i, h, found[n], int(at[n]))
		}
	}
	for n := 0; !whole && n < len(places); n++ {
		rows[places[n]] = 0
	}
	return nil
}
