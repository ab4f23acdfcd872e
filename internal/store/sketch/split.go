package sketch

import (
	"context"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Stretch is consecutive keys of one partition. It starts where the last one ended.
type Stretch struct{ Partition, End int32 }

// Split is the rows of a batch of keys, sorted by partition. It reuses its memory.
type Split struct {
	Rows      []int32
	Stretches []Stretch // of Rows; none is empty

	partitions []uint16
	next       []int32
}

// Sort splits rows [start, stop) of keys.
func (s *Split) Sort(spec *Spec, keys *Keys, start, stop int) {
	n := stop - start
	s.Rows, s.Stretches = slices.Grow(s.Rows[:0], n)[:n], s.Stretches[:0]
	if keys.Stretches != nil {
		s.adopt(keys.Stretches, int32(start), int32(stop))
		return
	}
	s.partitions = slices.Grow(s.partitions[:0], n)[:n]
	s.next = append(s.next[:0], make([]int32, spec.Partitions)...)
	rows, partitions, next := s.Rows, s.partitions, s.next
	if count := uint64(spec.Partitions); !keys.encoded() && spec.Bounds == nil {
		for i, key := range keys.Ints[start:stop] {
			p, _ := bits.Mul64(mix(uint64(key)), count) // Layout.Of, which is too long to be inlined
			partitions[i] = uint16(p)
			next[p]++
		}
	} else {
		for i := range partitions {
			p := spec.Partition(keys.At(start + i))
			partitions[i] = uint16(p)
			next[p]++
		}
	}
	var end int32
	for p, count := range next {
		if next[p], end = end, end+count; count > 0 {
			s.Stretches = append(s.Stretches, Stretch{int32(p), end})
		}
	}
	for i, p := range partitions {
		rows[next[p]] = int32(start + i)
		next[p]++
	}
}

func (s *Split) adopt(stretches []Stretch, start, stop int32) {
	for i := range s.Rows {
		s.Rows[i] = start + int32(i)
	}
	last := start
	for _, stretch := range stretches {
		if end := min(stretch.End, stop); end > last {
			s.Stretches, last = append(s.Stretches, Stretch{stretch.Partition, end - start}), end
		}
	}
}

// RowsOf returns the rows of stretch i, which ascend.
func (s *Split) RowsOf(i int) []int32 {
	if i == 0 {
		return s.Rows[:s.Stretches[0].End]
	}
	return s.Rows[s.Stretches[i-1].End:s.Stretches[i].End]
}

// A chunk is a worker's share of a batch at a time. Its keys stay in cache while it goes
// through the partitions.
const intChunk, encodedChunk = 8192, 2048

// byPartition calls do, on all cores, with rows of keys that are in one partition,
// until it has had every row. do gets the keys with their sums, and may overwrite the rows.
func byPartition(ctx context.Context, spec *Spec, given Keys, do func(w *worker, partition int32, keys *Keys, rows []int32) error) error {
	batch, keys, n := workers.Get().(*worker), &given, given.Len()
	defer workers.Put(batch)
	batch.sums = slices.Grow(batch.sums[:0], keys.Encoded.Len())
	keys.sums = batch.sums[:keys.Encoded.Len()]
	size := intChunk
	if keys.encoded() {
		size = encodedChunk
	}
	return inParallel(ctx, (n+size-1)/size, func(w *worker, chunk int) error {
		start, stop := chunk*size, min((chunk+1)*size, n)
		for i := start; i < min(stop, len(keys.sums)); i++ {
			keys.sums[i] = xxhash.Sum64(keys.Encoded.At(i))
		}
		w.split.Sort(spec, keys, start, stop)
		for turn := range w.split.Stretches {
			i := (turn + 7*chunk) % len(w.split.Stretches) // so that workers do not queue for the same locks
			if err := do(w, w.split.Stretches[i].Partition, keys, w.split.RowsOf(i)); err != nil {
				return err
			}
		}
		return nil
	})
}
