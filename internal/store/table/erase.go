package table

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
)

// EraseHidden is the [store.Eraser] of tables. It copies each file of a tagged version with
// zeros in the cells that no version shows. The copy has the same rows, so every layer
// stays valid, and versions that shared the file share its copy.
func EraseHidden(ctx context.Context, st *store.Store, tx *store.Tx, h *store.History) error {
	e := eraser{store: st, tx: tx, copies: map[layerKey]store.Part{}}
	groups, tagged, hasDictionaries := map[store.File][]store.Part{}, map[store.File]bool{}, false
	for i, v := range h.Versions {
		for _, p := range v.Put {
			groups[p.File] = append(groups[p.File], p)
			tagged[p.File] = tagged[p.File] || i < len(h.Versions)-1
		}
		if v.Spec != nil {
			schema, err := Schema(&store.Snapshot{Name: h.Name, Spec: v.Spec})
			if err != nil {
				return err
			}
			hasDictionaries = hasDictionaries || schema.HasDictionaries()
		}
	}
	// Files that share a dictionary must share what is left of it.
	for _, parts := range groups {
		if !hasDictionaries {
			break
		}
		if err := e.visitFiles(ctx, parts, e.noteDictionaries); err != nil {
			return err
		}
	}
	for file, parts := range groups {
		if !tagged[file] {
			continue
		}
		if err := e.visitFiles(ctx, parts, e.copyFile); err != nil {
			return err
		}
	}
	h.MapParts(func(p store.Part) []store.Part {
		return []store.Part{replaceFiles(p, func(f store.File) store.Part { return e.copies[layerKey{p.File, f}] })}
	})
	return nil
}

// replaceFiles returns p with each file for which getCopy returns a finished segment
// replaced by that segment.
func replaceFiles(p store.Part, getCopy func(store.File) store.Part) store.Part {
	var before, after int64 // the bytes of the files of columns
	layers := LayersOf(p, 1)
	for i, l := range layers {
		if copied := getCopy(l.File); copied.FileSize > 0 {
			layers[i].File, layers[i].FileSize = copied.File, copied.FileSize
		}
		if l.Role == ColumnsLayer {
			before, after = before+l.FileSize, after+layers[i].FileSize
		}
	}
	if p.Bytes >= before {
		p.Bytes = after
	} else if before != after {
		p.Bytes = int64(float64(p.Bytes) / float64(before) * float64(after))
	}
	if p.File, p.FileSize = layers[0].File, layers[0].FileSize; len(p.Layers) > 0 {
		p.Layers = layers
	}
	return p
}

// layerKey names a file of the parts whose own file is base.
type layerKey struct{ base, file store.File }

type eraser struct {
	store   *store.Store
	tx      *store.Tx
	trimmer arrowipc.Trimmer
	copies  map[layerKey]store.Part
}

// visibleCells has a bitmap for each column of a file, with a bit set for each row whose
// cell some version shows. That of an index is by the row numbers that it lists.
type visibleCells struct {
	layerKey
	role    int
	bitmaps [][]byte
}

func (c *visibleCells) add(column int, start, stop int64) {
	if missing := int(bitutil.BytesForBits(stop)) - len(c.bitmaps[column]); missing > 0 {
		c.bitmaps[column] = append(c.bitmaps[column], make([]byte, missing)...)
	}
	bitutil.SetBitsTo(c.bitmaps[column], start, stop-start, true)
}

func (c *visibleCells) has(column int, row int64) bool {
	return row/8 < int64(len(c.bitmaps[column])) && bitutil.BitIsSet(c.bitmaps[column], int(row))
}

// visitFiles passes visit each file that holds values of parts, which have one base file.
func (e *eraser) visitFiles(ctx context.Context, parts []store.Part, visit func(context.Context, *segment.Segment, *visibleCells) error) error {
	base, err := e.store.Segment(ctx, parts[0].File)
	if err != nil {
		return err
	}
	defer base.Release()
	files := map[store.File]*visibleCells{}
	for _, p := range parts {
		p.Layers = LayersOf(p, len(base.Schema().Fields))
		if err := e.markVisible(ctx, p, files); err != nil {
			return err
		}
	}
	for f, cells := range files {
		seg, err := e.store.Segment(ctx, f)
		if err != nil {
			return err
		}
		err = visit(ctx, seg, cells)
		if seg.Release(); err != nil {
			return err
		}
	}
	return nil
}

// markVisible adds the cells that p shows to files.
func (e *eraser) markVisible(ctx context.Context, p store.Part, files map[store.File]*visibleCells) error {
	s, err := openLayered(ctx, e.store, p)
	if err != nil {
		return err
	}
	defer s.Release()
	// By table column: the rows of the base file that later layers patch, ascending.
	patched := map[int][]int64{}
	for i := range slices.Backward(s.layers) {
		l := &s.layers[i]
		if l.Role == GapsLayer {
			continue
		}
		if files[l.File] == nil {
			files[l.File] = &visibleCells{layerKey{p.File, l.File}, l.Role, make([][]byte, len(l.Columns))}
		}
		for position, column := range l.Columns {
			mark := func(start, stop int64) { files[l.File].add(position, start, stop) }
			switch {
			case l.Role == PatchLayer && position == 0: // row numbers
				mark(0, l.file.Rows())
			case column == unused:
			case l.Role == PatchLayer:
				if patched[column], err = l.markPatch(p, patched[column], mark); err != nil {
					return err
				}
			default:
				l.markRows(p, s.gaps[:len(s.gaps)-len(l.gaps)], patched[column], mark)
			}
		}
	}
	return ctx.Err()
}

// markPatch marks the entries of a patch for the rows of p that are not among patched,
// and returns patched with the patch's rows added.
func (l *openLayer) markPatch(p store.Part, patched []int64, mark func(start, stop int64)) ([]int64, error) {
	all := slices.Clone(patched)
	err := l.entries(0, math.MaxInt64, func(first int64, rows []int64) error {
		for i, old := range rows {
			row, remains := l.gaps.renumber(old)
			if _, replaced := slices.BinarySearch(patched, old); remains && !replaced && row >= p.Row && row < p.Row+p.Rows {
				mark(first+int64(i), first+int64(i)+1)
			}
		}
		all = append(all, rows...)
		return nil
	})
	slices.Sort(all)
	return slices.Compact(all), err
}

// markRows marks the rows of p, as l numbers them after the earlier gaps, except those
// among patched.
func (l *openLayer) markRows(p store.Part, earlier deletions, patched []int64, mark func(start, stop int64)) {
	l.gaps.runs(p.Row, p.Row+p.Rows, func(start, stop int64) {
		for ; len(patched) > 0; patched = patched[1:] {
			row, remains := earlier.renumber(patched[0])
			if row >= stop {
				break
			} else if remains && row >= start {
				mark(start, row)
				start = row + 1
			}
		}
		mark(start, stop)
	})
}

// eraseBatch returns batch i of seg without its hidden values. If it has none, that is
// the stored batch itself.
func (c *visibleCells) eraseBatch(seg *segment.Segment, i int) (stored, erased *arrowipc.Batch, err error) {
	if stored, err = seg.Batch(i, nil); err != nil {
		return nil, nil, err
	}
	if c.role == IndexLayer {
		return stored, c.filterIndex(stored, int64(i)*indexRun), nil
	}
	columns, hidden := slices.Clone(stored.Columns), make([]bool, stored.Rows)
	for column, values := range columns {
		for row := range hidden {
			hidden[row] = !c.has(column, seg.FirstRow(i)+int64(row))
		}
		if slices.Contains(hidden, true) {
			if columns[column], err = values.Erase(hidden); err != nil {
				return nil, nil, err
			}
		}
	}
	if slices.Equal(columns, stored.Columns) {
		return stored, stored, nil
	}
	return stored, &arrowipc.Batch{Schema: stored.Schema, Rows: stored.Rows, Columns: columns}, nil
}

// filterIndex removes the entries of hidden cells from a batch of an index, whose rows
// count from first.
func (c *visibleCells) filterIndex(b *arrowipc.Batch, first int64) *arrowipc.Batch {
	codes, rows := make([]int64, 0, b.Rows), make([]uint32, 0, b.Rows)
	storedCodes := arrowipc.Values[int64](b.Columns[0])
	for i, row := range arrowipc.Values[uint32](b.Columns[1]) {
		if c.has(0, first+int64(row)) {
			codes, rows = append(codes, storedCodes[i]), append(rows, row)
		}
	}
	if len(rows) == b.Rows {
		return b
	}
	return arrowipc.NewBatch(indexSchema, arrowipc.Numbers(codes), arrowipc.Numbers(rows))
}

func (e *eraser) noteDictionaries(ctx context.Context, seg *segment.Segment, cells *visibleCells) error {
	for i := 0; i < seg.NumBatches() && seg.Schema().HasDictionaries() && ctx.Err() == nil; i++ {
		_, erased, err := cells.eraseBatch(seg, i)
		if err == nil {
			err = e.trimmer.Note(erased)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// copyFile writes seg without its hidden values, if it has any.
func (e *eraser) copyFile(ctx context.Context, seg *segment.Segment, cells *visibleCells) error {
	var w *store.Writer
	for i := 0; i < seg.NumBatches(); i++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		stored, erased, err := cells.eraseBatch(seg, i)
		if err == nil {
			erased, err = e.trimmer.Trim(erased)
		}
		switch {
		case err != nil:
		case w != nil:
			err = w.Append(erased)
		case erased != stored: // start again, and write
			w, err = e.tx.Create(int(cells.file.Slot), false, seg.Schema())
			i = -1
		}
		if err != nil {
			return err
		}
	}
	if w == nil {
		return nil
	}
	copied, err := w.Finish()
	e.copies[cells.layerKey] = copied
	return err
}
