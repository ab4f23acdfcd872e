package arrowipc

import (
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/flightd/flightd/internal/fault"
)

// ErrOverflow is returned when gathered values do not fit their offsets, run
// ends or dictionary indices, or would need ordered dictionaries merged. Fewer
// rows at a time will do, and one run always does.
var ErrOverflow = fault.Invalid.Errorf("the rows do not fit in one batch of their type")

// Run is Len consecutive values of one of several sources.
type Run struct{ Source, Start, Len int }

// Gather copies runs of rows from one or more batches of a schema into a new
// batch. Where the sources share a dictionary, the result views it.
func Gather(sources []*Batch, runs []Run) (*Batch, error) { return new(Gatherer).Gather(sources, runs) }

// Gather is the function Gather, with m's options.
func (m *Gatherer) Gather(sources []*Batch, runs []Run) (*Batch, error) {
	defer m.reset()
	if m.room = math.MaxInt; m.MaxBytes > 0 && len(runs) > 1 {
		m.room = m.MaxBytes
	}
	result := &Batch{Schema: sources[0].Schema, Rows: total(runs), Columns: make([]*Array, len(sources[0].Columns))}
	for c := range result.Columns {
		m.arrays.reset()
		m.runs.reset()
		arrays := m.arrays.take(len(sources))
		for i, source := range sources {
			arrays[i] = source.Columns[c]
		}
		var err error
		if result.Columns[c], err = m.gather(arrays, runs, m.Outline && arrays[0].Field.IsList()); err != nil {
			return nil, err
		}
	}
	if block := m.block; block != nil {
		result.Recycle = func() { blocks.Put(block) }
	}
	return result, nil
}

// Concat is Gather of all rows.
func Concat(sources []*Batch) (*Batch, error) {
	runs := make([]Run, len(sources))
	for i, source := range sources {
		runs[i] = Run{i, 0, source.Rows}
	}
	return Gather(sources, runs)
}

func total(runs []Run) (n int) {
	for _, r := range runs {
		n += r.Len
	}
	return n
}

// extend adds a run, joining it to the last if it follows on.
func extend(runs []Run, r Run) []Run {
	if r.Len == 0 {
		return runs
	}
	if n := len(runs) - 1; n >= 0 && runs[n].Source == r.Source && runs[n].Start+runs[n].Len == r.Start {
		runs[n].Len += r.Len
		return runs
	}
	return append(runs, r)
}

func fits(v, width int) bool { return width == 8 || v < 1<<(8*width-1) }

// gathering builds one array.
type gathering struct {
	*Array
	memory  *Gatherer
	sources []*Array
	runs    []Run
	// below are the runs that each child takes from the sources' children.
	below [][]Run
}

func gather(sources []*Array, runs []Run) (*Array, error) {
	return (&Gatherer{room: math.MaxInt}).gather(sources, runs, false)
}

// gather makes a pass over the runs for each step, not one for all steps. With
// scattered rows nearly every load misses the cache, and only in a short loop
// does the processor overlap the misses.
func (m *Gatherer) gather(sources []*Array, runs []Run, outline bool) (a *Array, err error) {
	f := sources[0].Field
	if slices.ContainsFunc(runs, func(r Run) bool { return r.Len == 0 }) {
		runs = slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Len == 0 })
	}
	a = &Array{Field: f, Len: total(runs), Buffers: make([][]byte, bufferCounts[f.Layout]), Children: make([]*Array, len(f.Children))}
	g := gathering{a, m, sources, runs, make([][]Run, len(f.Children))}
	perValue := f.Width
	if f.Layout == FixedList {
		perValue = 0
	}
	if !m.spend(a.Len*perValue + a.Len/8) {
		return nil, ErrOverflow
	}
	if slices.ContainsFunc(sources, func(s *Array) bool { return len(s.validity()) > 0 }) {
		a.Buffers[0] = g.bits(0)
	}
	switch f.Layout {
	case Bits:
		a.Buffers[1] = g.bits(1)
	case Fixed:
		if a.Buffers[1] = g.fixed(1, f.Width); f.Dictionary != nil {
			err = g.dictionary()
		}
	case Binary, List:
		err = g.offsets()
	case View:
		err = g.views()
	case ListView:
		err = g.listViews()
	case FixedList:
		g.alongside(f.Width)
	case Struct:
		g.alongside(1)
	case SparseUnion:
		a.Buffers[0] = g.fixed(0, 1)
		g.alongside(1)
	case DenseUnion:
		err = g.denseUnion()
	case RunEnd:
		err = g.runEnds()
	}
	for c := 0; err == nil && !outline && c < len(a.Children); c++ {
		if a.Children[c] != nil {
			continue
		}
		children := m.arrays.take(len(sources))
		for i, source := range sources {
			children[i] = source.Children[c]
		}
		a.Children[c], err = m.gather(children, g.below[c], false)
	}
	return a, err
}

// each visits the values one by one, with their places in the result.
func (g gathering) each(visit func(at, source, i int)) {
	at := 0
	for _, r := range g.runs {
		for i := range r.Len {
			visit(at+i, r.Source, r.Start+i)
		}
		at += r.Len
	}
}

func (g gathering) bits(buffer int) []byte {
	bits, at := allocate((g.Len+7)/8), 0
	for _, r := range g.runs {
		switch s := g.sources[r.Source]; {
		case len(s.Buffers[buffer]) == 0:
			bitutil.SetBitsTo(bits, int64(at), int64(r.Len), true)
		case r.Len == 1:
			bitutil.SetBitTo(bits, at, bitutil.BitIsSet(s.Buffers[buffer], s.Offset+r.Start))
		default:
			bitutil.CopyBitmap(s.Buffers[buffer], s.Offset+r.Start, r.Len, bits, at)
		}
		at += r.Len
	}
	return bits
}

func (g gathering) fixed(buffer, width int) []byte {
	pieces := g.memory.pieces(len(g.runs))
	for i, r := range g.runs {
		s := g.sources[r.Source]
		pieces[i] = s.Buffers[buffer][(s.Offset+r.Start)*width:][:r.Len*width]
	}
	return g.memory.join(pieces, g.Len*width)
}

func (g gathering) alongside(each int) {
	runs := g.memory.runs.take(len(g.runs))[:0]
	for _, r := range g.runs {
		runs = extend(runs, Run{r.Source, (g.sources[r.Source].Offset + r.Start) * each, r.Len * each})
	}
	for c := range g.below {
		g.below[c] = runs
	}
}

func (g gathering) offsets() error {
	width, pieces := g.Field.Width, g.memory.pieces(len(g.runs))
	for i, r := range g.runs {
		s := g.sources[r.Source]
		pieces[i] = s.Buffers[1][(s.Offset+r.Start)*width:][:(r.Len+1)*width]
	}
	prefetch(pieces)
	offsets, values := allocate((g.Len+1)*width), g.memory.runs.take(len(g.runs))
	var end int
	if width == 4 {
		end = joinOffsets(cast[int32](offsets), pieces, values)
	} else {
		end = joinOffsets(cast[int64](offsets), pieces, values)
	}
	if !fits(end, width) {
		return ErrOverflow
	}
	for i, r := range g.runs {
		values[i].Source = r.Source
	}
	if g.Buffers[1] = offsets; g.Field.Layout == List {
		g.below[0] = slices.DeleteFunc(values, func(r Run) bool { return r.Len == 0 })
		return nil
	}
	if !g.memory.spend(end) {
		return ErrOverflow
	}
	for i, r := range values {
		pieces[i] = g.sources[r.Source].Buffers[2][r.Start:][:r.Len]
	}
	g.Buffers[2] = g.memory.join(pieces, end)
	return nil
}

// joinOffsets continues each piece of offsets from the one before, and notes the
// values that it covered. It returns their number, which may not have fitted T.
func joinOffsets[T int32 | int64](offsets []T, pieces [][]byte, values []Run) (end int) {
	for i, piece := range pieces {
		from := cast[T](piece)
		rows := len(from) - 1
		shift(offsets[1:], from[1:], T(end)-from[0])
		values[i].Start, values[i].Len = int(from[0]), int(from[rows]-from[0])
		offsets, end = offsets[rows:], end+values[i].Len
	}
	return end
}

func (g gathering) views() error {
	var bytes int64
	for _, r := range g.runs {
		bytes += g.sources[r.Source].size(r.Start, r.Start+r.Len, math.MaxInt64)
	}
	if !g.memory.spend(int(bytes) - g.Len*viewSize) {
		return ErrOverflow
	}
	g.Buffers[1] = allocate(g.Len * viewSize)
	g.each(func(at, source, i int) {
		if g.sources[source].IsNull(i) {
			return
		}
		view, value := g.Buffers[1][at*viewSize:][:viewSize], g.sources[source].Bytes(i)
		putInt(view, 4, 0, int64(len(value)))
		if copy(view[4:], value); len(value) <= inlineSize {
			return
		}
		last := len(g.Buffers) - 1
		if last == 1 || len(g.Buffers[last])+len(value) > math.MaxInt32 {
			g.Buffers, last = append(g.Buffers, nil), last+1
		}
		putInt(view, 4, 2, int64(last-2))
		putInt(view, 4, 3, int64(len(g.Buffers[last])))
		g.Buffers[last] = append(g.Buffers[last], value...)
	})
	return nil
}

func (g gathering) listViews() error {
	width, end := g.Field.Width, 0
	g.Buffers[1], g.Buffers[2] = allocate(g.Len*width), allocate(g.Len*width)
	g.each(func(at, source, i int) {
		if s := g.sources[source]; !s.IsNull(i) {
			start, stop := s.Range(i)
			putInt(g.Buffers[1], width, at, int64(end))
			putInt(g.Buffers[2], width, at, int64(stop-start))
			g.below[0], end = extend(g.below[0], Run{source, start, stop - start}), end+stop-start
		}
	})
	if !fits(end, width) {
		return ErrOverflow
	}
	return nil
}

func (g gathering) denseUnion() error {
	if !fits(g.Len, 4) {
		return ErrOverflow
	}
	g.Buffers[0], g.Buffers[1] = g.fixed(0, 1), allocate(4*g.Len)
	counts := make([]int64, len(g.below))
	g.each(func(at, source, i int) {
		child, place := g.sources[source].member(i)
		putInt(g.Buffers[1], 4, at, counts[child])
		counts[child]++
		g.below[child] = extend(g.below[child], Run{source, place, 1})
	})
	return nil
}

func (g gathering) runEnds() error {
	field := g.Field.Children[0]
	if !fits(g.Len, field.Width) {
		return ErrOverflow
	}
	var ends []int
	at := 0
	for _, r := range g.runs {
		s := g.sources[r.Source]
		first, end := s.runs(r.Start, r.Start+r.Len)
		for run := first; run < end; run++ {
			ends = append(ends, at+min(s.Children[0].offset(run)-s.Offset-r.Start, r.Len))
		}
		g.below[1], at = extend(g.below[1], Run{r.Source, first, end - first}), at+r.Len
	}
	values := allocate(len(ends) * field.Width)
	for i, end := range ends {
		putInt(values, field.Width, i, int64(end))
	}
	g.Children[0] = &Array{Field: field, Len: len(ends), Buffers: [][]byte{nil, values}}
	return nil
}
