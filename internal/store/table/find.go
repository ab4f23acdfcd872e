package table

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

// Hit is a key, by its number, and a row that has it.
type Hit struct{ Key, Row int64 }

// Find returns the rows of p, counted from its first, that have some keys in a column.
// It may leave out those after the second that has the same key.
func Find(ctx context.Context, st *store.Store, p store.Part, column int, keys *Keys) ([]Hit, error) {
	if err := keys.sortByCode(ctx); err != nil {
		return nil, err
	}
	index := indexOf(p, column)
	if index < 0 {
		return findByScan(ctx, st, p, column, keys)
	}
	src, err := openLayered(ctx, st, p)
	if err != nil {
		return nil, err
	}
	defer src.Release()
	rows, err := src.candidates(ctx, st, index, keys)
	if err != nil {
		return nil, err
	}
	// An index knows nothing of later patches, and hashes collide. So the rows decide.
	found := hits{keys: keys}
	end, _ := slices.BinarySearch(rows, p.Rows)
	for round := range slices.Chunk(rows[:end], pickRound) {
		err := pickRows(src, round, Selection{Columns: []int{column}}, func(b *arrowipc.Batch) error {
			values, err := readKeys(b.Columns[0])
			for i := 0; err == nil && i < b.Rows; i++ {
				found.add(values, i, round[i])
			}
			round = round[b.Rows:]
			return cmp.Or(err, ctx.Err())
		})
		if err != nil {
			return nil, err
		}
	}
	return found.all, nil
}

// findByScan reads the whole column, on all cores.
func findByScan(ctx context.Context, st *store.Store, p store.Part, column int, keys *Keys) ([]Hit, error) {
	src, err := Open(ctx, st, p)
	if err != nil {
		return nil, err
	}
	defer src.Release()
	cuts, err := stretches(src, p)
	if err != nil {
		return nil, err
	}
	found, marks := make([][]Hit, len(cuts)-1), keys.marks()
	err = work.Parallel(ctx, len(found), work.Cores(), func(ctx context.Context, n int) error {
		h := hits{keys: keys}
		defer func() { found[n] = h.all }()
		return scanKeys(ctx, src, column, cuts[n], cuts[n+1], func(first int64, values keyArray) {
			for i := marks.next(values.codes, 0); i < values.Len; i = marks.next(values.codes, i+1) {
				h.add(values, i, first+int64(i))
			}
		})
	})
	return slices.Concat(found...), err
}

// hits collects up to two rows for each key.
type hits struct {
	keys   *Keys
	all    []Hit
	counts map[int64]uint8
}

// add takes a row, whose value is number i of some.
func (h *hits) add(values keyArray, i int, row int64) {
	h.keys.matching(values, i, func(key int64) {
		if h.counts == nil {
			h.counts = map[int64]uint8{}
		}
		if h.counts[key] < 2 {
			h.counts[key]++
			h.all = append(h.all, Hit{key, row})
		}
	})
}

const pickRound = 4096

func pickRows(src Source, rows []int64, s Selection, emit func(*arrowipc.Batch) error) error {
	p, places := NewPicker(emit), make([]int32, len(rows))
	p.sources, p.rows = slices.Grow(p.sources, len(rows))[:len(rows)], append(p.rows, rows...)
	for i := range places {
		places[i] = int32(i)
	}
	if err := src.Pick(p.sources, p.rows, places, s); err != nil {
		return err
	}
	return p.Finish()
}

// candidates returns, in order, the rows that an index lists under the keys' codes,
// and those that a patch has given such a code.
func (s *layered) candidates(ctx context.Context, st *store.Store, index int, keys *Keys) (rows []int64, err error) {
	add := func(l *openLayer, old int64) {
		if row, remains := l.gaps.renumber(old); remains {
			rows = append(rows, row)
		}
	}
	l := &s.layers[index]
	seg, err := st.Segment(ctx, l.File)
	if err != nil {
		return nil, err
	}
	defer seg.Release()
	for run := range seg.NumBatches() {
		b, err := seg.Batch(run, nil)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		offsets := arrowipc.Values[uint32](b.Columns[1])
		probe(arrowipc.Values[int64](b.Columns[0]), keys, func(i int) { add(l, int64(run)*indexRun+int64(offsets[i])) })
	}
	for i := range s.layers {
		patch := &s.layers[i]
		column := slices.Index(patch.Columns, l.Columns[0])
		if patch.Role != PatchLayer || column < 0 {
			continue
		}
		err := patch.entries(0, math.MaxInt64, func(first int64, old []int64) error {
			return scanKeys(ctx, patch.file, column, first, first+int64(len(old)), func(_ int64, values keyArray) {
				for i, row := range old {
					keys.matching(values, i, func(int64) { add(patch, row) })
				}
			})
		})
		if err != nil {
			return nil, err
		}
	}
	err = work.Sort(ctx, rows)
	return slices.Compact(rows), err
}

// probe visits the places among sorted codes that have a key's.
func probe(codes []int64, keys *Keys, visit func(i int)) {
	if len(codes) == 0 {
		return
	}
	sought := keys.between(codes[0], codes[len(codes)-1])
	for n, key := range sought {
		if n > 0 && sought[n-1].code == key.code {
			continue
		}
		for i := search(codes, key.code); i < len(codes) && codes[i] == key.code; i++ {
			visit(i)
		}
	}
}

// search returns the first place whose code is not less than one within their range.
// Hashes and serial numbers are spread evenly, so a few guesses by proportion come
// close, and spare most of the cache misses of halving.
func search(codes []int64, code int64) int {
	low, high := 0, len(codes)-1
	for step := 0; high-low > 16 && step < 3 && codes[low] < code; step++ {
		share := float64(uint64(code-codes[low])) / float64(uint64(codes[high]-codes[low]))
		guess := low + int(share*float64(high-low))
		margin := 2 + int(2*math.Sqrt(float64(high-low)))
		from, to := max(guess-margin, low), min(guess+margin, high)
		if codes[from] < code {
			low = from
		}
		if codes[to] >= code {
			high = to
		}
	}
	i, _ := slices.BinarySearch(codes[low:high+1], code)
	return low + i
}
