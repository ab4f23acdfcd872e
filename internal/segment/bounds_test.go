package segment

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/filter"
	"github.com/flightd/flightd/internal/pmem"
)

func TestStatisticsStayWithinTheirLimit(t *testing.T) {
	const batchCount, entryBytes = 4, measuredBytes + 4*boundsBytes
	dir := pmem.Volatile()
	numbers := arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("n"))
	for file := range 10 {
		w, err := Create(dir, fmt.Sprint(file), numbers)
		ok(t, err)
		for batch := range int64(batchCount) {
			ok(t, w.Append(arrowipc.NewBatch(numbers, arrowipc.Numbers([]int64{batch, int64(100 + file)}))))
		}
		ok(t, w.Finish())
	}
	for limit, expectedBytes := range map[int64]int64{0: 10 * entryBytes, 3 * entryBytes: 3 * entryBytes, entryBytes - 1: 0} {
		cache := &StatisticsCache{Limit: limit}
		segments := make([]*Segment, 10)
		for file := range segments {
			s, err := Open(dir, fmt.Sprint(file))
			ok(t, err)
			s.Statistics, segments[file] = cache, s
		}
		for range 2 {
			for file, s := range segments {
				for batch := range batchCount {
					bounds, err := s.Bounds(batch, filter.Leaf{})
					expected := filter.Bounds{Least: filter.Value{Int: int64(batch)}, Greatest: filter.Value{Int: int64(100 + file)}}
					if ok(t, err); !reflect.DeepEqual(bounds, expected) {
						t.Fatalf("limit %d, file %d, batch %d: bounds are %+v, expected %+v", limit, file, batch, bounds, expected)
					}
				}
			}
		}
		var referencedBytes int64
		for _, s := range segments {
			referencedBytes += int64(len(s.listMeasured())) * entryBytes
		}
		if cache.bytes != expectedBytes || referencedBytes != expectedBytes {
			t.Errorf("limit %d: %d bytes are counted and %d referenced, expected %d", limit, cache.bytes, referencedBytes, expectedBytes)
		}
		for _, s := range segments {
			s.Release()
		}
		if cache.bytes != 0 || len(cache.entries) != 0 {
			t.Errorf("limit %d: %d bytes remain after every segment was released", limit, cache.bytes)
		}
	}
}
