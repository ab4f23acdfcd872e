package table

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

var firstColumn = []int{0}

// entries visits a patch's entries for the rows [start, stop) of the part's own
// file, a batch at a time: the number of the first, and the row of each.
func (l *openLayer) entries(start, stop int64, visit func(first int64, rows []int64) error) (err error) {
	rowsOf := func(batch int) []int64 {
		b, failure := l.file.Batch(batch, firstColumn)
		if failure != nil {
			err = failure
			return []int64{stop}
		}
		return arrowipc.Values[int64](b.Columns[0])
	}
	batch := sort.Search(l.file.NumBatches(), func(i int) bool {
		rows := rowsOf(i)
		return rows[len(rows)-1] >= start
	})
	for ; err == nil && batch < l.file.NumBatches(); batch++ {
		rows := rowsOf(batch)
		from, _ := slices.BinarySearch(rows, start)
		to, _ := slices.BinarySearch(rows, stop)
		if from == to {
			break
		}
		err = visit(l.file.FirstRow(batch)+int64(from), rows[from:to])
	}
	return err
}

// entry finds a patch's entry for one row of the part's own file.
func (l *openLayer) entry(row int64) (number int64, found bool, err error) {
	err = l.entries(row, row+1, func(first int64, _ []int64) error {
		number, found = first, true
		return nil
	})
	return number, found, err
}

// Cells are the new values of one row: row At of Batch.
type Cells struct {
	Row   int64
	Batch *arrowipc.Batch
	At    int
}

// Update returns p with some columns of some rows replaced. The rows ascend, and
// are numbered as in the table. Their batches have just those columns.
func (e *Editor) Update(ctx context.Context, p store.Part, columns []int, rows []Cells) (store.Part, error) {
	if len(rows) == 0 || len(columns) == 0 {
		return p, nil
	}
	if int64(len(rows)) == p.Rows {
		return e.replaceColumns(p, columns, rows)
	}
	layers := LayersOf(p, len(e.Schema.Fields))
	// Only gaps and patches are mapped, so that a node need not fetch the part's rows.
	changes := slices.DeleteFunc(slices.Clone(layers), func(l store.Layer) bool { return l.Role != GapsLayer && l.Role != PatchLayer })
	s, err := openLayered(ctx, e.store, store.Part{Layers: changes})
	if err != nil {
		return p, err
	}
	defer s.Release()
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Row = s.gaps.old(rows[i].Row - p.Key)
	}
	for _, m := range s.merges(columns, rows[0].Batch.Size()*int64(len(rows))/int64(rows[0].Batch.Rows)+8*int64(len(rows))) {
		merged, err := m.cells(rows)
		if err != nil {
			return p, err
		}
		patch, err := e.writePatch(p, m.columns, merged)
		if err != nil {
			return p, err
		}
		for i, l := range layers {
			if slices.ContainsFunc(m.older, func(older *openLayer) bool { return older.File == l.File }) {
				layers[i] = retire(l, m.columns)
			}
		}
		layers = append(layers, patch)
	}
	return withLayers(p, layers), nil
}

// merge is some of an update's columns, which take over the same older patches.
type merge struct {
	places, columns []int // in the update; in the table
	older           []*openLayer
}

func (s *layered) merges(columns []int, bytes int64) (merges []*merge) {
	for place, column := range columns {
		var older []*openLayer
		for i, size := len(s.layers)-1, bytes; i >= 0; i-- {
			if l := &s.layers[i]; slices.Contains(l.Columns, column) {
				if !worthMerging(l.Layer, size) {
					break
				}
				older, size = append(older, l), size+l.FileSize
			}
		}
		i := slices.IndexFunc(merges, func(m *merge) bool { return slices.Equal(m.older, older) })
		if i < 0 {
			i, merges = len(merges), append(merges, &merge{older: older})
		}
		merges[i].places, merges[i].columns = append(merges[i].places, place), append(merges[i].columns, column)
	}
	return merges
}

// cells returns the newest values of each row that remains.
func (m *merge) cells(rows []Cells) ([]Cells, error) {
	all, projected := slices.Clone(rows), map[*arrowipc.Batch]*arrowipc.Batch{}
	for i, c := range all {
		if projected[c.Batch] == nil {
			projected[c.Batch] = c.Batch.Project(m.places)
		}
		all[i].Batch = projected[c.Batch]
	}
	for _, l := range m.older {
		from := l.share(m.columns).from
		for i := range l.file.NumBatches() {
			numbers, err := l.file.Batch(i, firstColumn)
			if err != nil {
				return nil, err
			}
			values, err := l.file.Batch(i, from)
			if err != nil {
				return nil, err
			}
			for at, row := range arrowipc.Values[int64](numbers.Columns[0]) {
				if _, remains := l.gaps.renumber(row); remains {
					all = append(all, Cells{row, values, at})
				}
			}
		}
	}
	if len(m.older) > 0 {
		slices.SortStableFunc(all, func(a, b Cells) int { return cmp.Compare(a.Row, b.Row) })
	}
	return slices.CompactFunc(all, func(a, b Cells) bool { return a.Row == b.Row }), nil
}

func (e *Editor) writePatch(p store.Part, columns []int, rows []Cells) (store.Layer, error) {
	schema := arrowipc.SchemaOf(nil, append([]*arrowipc.Field{arrowipc.NumberField[int64]("row")}, e.Schema.Project(columns).Fields...)...)
	numbers := make([]int64, len(rows))
	for i, c := range rows {
		numbers[i] = c.Row
	}
	w := e.layerWriter(p, schema)
	err := gatherCells(rows, func(b *arrowipc.Batch) error {
		first := arrowipc.Numbers(numbers[:b.Rows])
		numbers = numbers[b.Rows:]
		return w.Append(&arrowipc.Batch{Schema: schema, Rows: b.Rows, Columns: append([]*arrowipc.Array{first}, b.Columns...)})
	})
	if err != nil {
		return store.Layer{}, err
	}
	return w.finishLayer(PatchLayer, append([]int{unused}, columns...))
}

// replaceColumns serves an update of every row, whose result scans need not copy.
func (e *Editor) replaceColumns(p store.Part, columns []int, rows []Cells) (store.Part, error) {
	w := e.layerWriter(p, e.Schema.Project(columns))
	if err := gatherCells(rows, w.Append); err != nil {
		return p, err
	}
	replacement, err := w.finishLayer(ColumnsLayer, columns)
	layers := LayersOf(p, len(e.Schema.Fields))
	for i, l := range layers {
		layers[i] = retire(l, columns)
	}
	return withLayers(p, append(layers, replacement)), err
}

// Insert returns new parts that hold some rows, whose batches have all columns.
func (e *Editor) Insert(rows []Cells) ([]store.Part, error) {
	w := NewWriter(e.tx, e.store.Slots(), e.volatile, e.Schema)
	if err := gatherCells(rows, w.Append); err != nil {
		return nil, err
	}
	return w.Finish()
}

func gatherCells(rows []Cells, emit func(*arrowipc.Batch) error) error {
	picker := NewPicker(emit)
	for _, c := range rows {
		picker.Pick(c.Batch, c.At)
	}
	return picker.Finish()
}
