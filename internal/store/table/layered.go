package table

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/store"
)

// layered is the Source of an edited part.
type layered struct {
	layers []openLayer
	gaps   deletions

	planning sync.Mutex
	plans    []*plan
	// most bounds the rows of a read, after one whose patches did not fit a batch.
	most atomic.Int64
}

// openLayer is a mapped layer.
type openLayer struct {
	store.Layer
	file segmentSource
	// gaps lie between the file's rows and the part's.
	gaps deletions
}

func openLayered(ctx context.Context, st *store.Store, p store.Part) (_ *layered, err error) {
	s := &layered{layers: make([]openLayer, 0, len(p.Layers))}
	defer func() {
		if err != nil {
			s.Release()
		}
	}()
	earlier := make([]int, len(p.Layers)) // the gaps that a layer's numbering has left out
	for i, l := range p.Layers {
		s.layers = append(s.layers, openLayer{Layer: l})
		if l.Role != PatchLayer {
			earlier[i] = len(s.gaps)
		}
		if l.Role == IndexLayer { // which only Find reads
			continue
		}
		seg, err := st.Segment(ctx, l.File)
		if err != nil {
			return nil, err
		}
		s.layers[i].file = segmentSource{seg}
		if l.Role == GapsLayer {
			gaps, err := readGaps(seg)
			if err != nil {
				return nil, err
			}
			s.gaps = append(s.gaps, gaps)
		} else if len(l.Columns) != len(seg.Schema().Fields) {
			return nil, fault.Corrupt.Errorf("file %s has %d columns, and should have %d", l.File, len(seg.Schema().Fields), len(l.Columns))
		}
	}
	for i := range s.layers {
		s.layers[i].gaps = s.gaps[earlier[i]:]
	}
	return s, nil
}

func (s *layered) Release() {
	for _, l := range s.layers {
		if l.file.Segment != nil {
			l.file.Release()
		}
	}
}

// plan says where a choice of columns comes from.
type plan struct {
	columns         []int
	schema, lengths *arrowipc.Schema
	files, patches  []share
	// recoders has one for each column.
	recoders []arrowipc.Recoder
}

// share is the columns that one layer gives.
type share struct {
	*openLayer
	// Column from[i] of the file is column to[i] of the result.
	from, to []int
}

func (s *layered) plan(columns []int) (*plan, error) {
	s.planning.Lock()
	defer s.planning.Unlock()
	for _, p := range s.plans {
		if (p.columns == nil) == (columns == nil) && slices.Equal(p.columns, columns) {
			return p, nil
		}
	}
	p := &plan{columns: columns}
	if columns == nil {
		width := 0
		for _, l := range s.layers {
			for _, column := range l.Columns {
				width = max(width, column+1)
			}
		}
		columns = positions(0, width)
	}
	fields := make([]*arrowipc.Field, len(columns))
	for i := range s.layers {
		switch h := s.layers[i].share(columns); {
		case h.Role == PatchLayer && len(h.from) > 0:
			p.patches = append(p.patches, h)
		// Without columns, the part's own file still says where batches end.
		case h.Role == ColumnsLayer && (len(h.from) > 0 || len(columns)+i == 0):
			p.files = append(p.files, h)
			for n, column := range h.from {
				fields[h.to[n]] = h.file.Schema().Fields[column]
			}
		}
	}
	if i := slices.Index(fields, nil); i >= 0 {
		return nil, fault.Corrupt.Errorf("no file that belongs with %s has column %d", s.layers[0].File, columns[i])
	}
	var err error
	if p.schema, err = arrowipc.JoinFields(nil, fields); err != nil {
		return nil, err
	}
	p.lengths, p.recoders = p.schema.Lengths(), make([]arrowipc.Recoder, len(columns))
	s.plans = append(s.plans, p)
	return p, nil
}

func (l *openLayer) share(columns []int) share {
	places := make(map[int]int, len(l.Columns))
	for i, column := range l.Columns {
		places[column] = i
	}
	h := share{openLayer: l, from: []int{}}
	for to, column := range columns {
		if from, has := places[column]; has {
			h.from, h.to = append(h.from, from), append(h.to, to)
		}
	}
	return h
}

// batchEnd returns the row of the part at which the batch that holds a row ends.
func (l *openLayer) batchEnd(row int64) int64 {
	batch, _ := l.file.Locate(l.gaps.old(row))
	end, _ := l.gaps.renumber(l.file.FirstRow(batch + 1))
	return end
}

func (s *layered) Measure(start, stop int64) (rows, bytes int64, err error) {
	var rowBytes float64
	for _, l := range s.layers {
		if l.Role != ColumnsLayer || idle(l.Layer) {
			continue
		}
		rows, bytes, err := l.file.Measure(l.gaps.old(start), l.file.Rows())
		if err != nil {
			return 0, 0, err
		}
		stop, rowBytes = min(stop, l.batchEnd(start)), rowBytes+float64(bytes)/float64(rows)
	}
	return stop - start, int64(rowBytes * float64(stop-start)), nil
}

// Bounds passes on those of the column's file, which hold for any of a batch's rows,
// unless one has a patch.
func (s *layered) Bounds(start, stop int64, leaf filter.Leaf) (b filter.Bounds, rows int64, err error) {
	p, err := s.plan([]int{leaf.Column})
	if err != nil {
		return b, 0, err
	}
	h := p.files[0]
	stop, leaf.Column = min(stop, h.batchEnd(start)), h.from[0]
	for _, patch := range p.patches {
		patched := false
		err := patch.entries(patch.gaps.old(start), patch.gaps.old(stop-1)+1, func(int64, []int64) error {
			patched = true
			return nil
		})
		if patched || err != nil {
			return b, 0, err
		}
	}
	b, _, err = h.file.Bounds(h.gaps.old(start), h.file.Rows(), leaf)
	return b, stop - start, err
}
