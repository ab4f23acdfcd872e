package formats

import (
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/fault"
)

// hiveNull is how Hive and Spark spell null in the name of a folder.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// partitionOf returns what the key=value folders between base and a file say.
func partitionOf(base, path string) (keys, values []string) {
	unescape := func(s string) string {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
		return s // a writer that escapes nothing
	}
	absolute, _ := filepath.Abs(path) // as base was made
	for folder := range strings.SplitSeq(strings.TrimPrefix(filepath.Dir(absolute), base), "/") {
		if key, value, ok := strings.Cut(folder, "="); ok && key != "" {
			keys, values = append(keys, unescape(key)), append(values, unescape(value))
		}
	}
	return keys, values
}

// findPartitions gives each shard its values, and returns their keys.
func findPartitions(base string, shards []*shard) (keys []string, err error) {
	for i, s := range shards {
		var own []string
		if own, s.partition = partitionOf(base, s.path); i == 0 {
			keys = own
		}
		if !slices.Equal(own, keys) {
			return nil, fault.Invalid.Errorf("%s is partitioned by %q, but %s by %q", shards[0].path, keys, s.path, own)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys) {
		return nil, fault.Invalid.Errorf("%s is partitioned twice by one key", shards[0].path)
	}
	return keys, nil
}

// partitionType returns the type of the i-th partition column: one that gives
// back each folder's name as it is spelled.
func partitionType(shards []*shard, i int) arrow.DataType {
	integers, dates, some := true, true, false
	for _, s := range shards {
		if value := s.partition[i]; value != hiveNull {
			n, _ := strconv.ParseInt(value, 10, 64)
			_, notDate := time.Parse(time.DateOnly, value)
			integers, dates, some = integers && strconv.FormatInt(n, 10) == value, dates && notDate == nil, true
		}
	}
	switch {
	case some && integers:
		return arrow.PrimitiveTypes.Int64
	case some && dates:
		return arrow.FixedWidthTypes.Date32
	}
	return arrow.BinaryTypes.String
}

// constant returns a partition's value n times.
func constant(f arrow.Field, value string, n int) (arrow.Array, error) {
	if value == hiveNull {
		return nulls(f.Type, n), nil
	}
	b := array.NewBuilder(memory.DefaultAllocator, f.Type)
	add := newAppender(b, conventions{}.reading(f.Type))
	if add == nil { // such as a time of day
		add = func(s string) bool { return b.AppendValueFromString(s) == nil }
	}
	for range n {
		if !add(value) {
			return nil, fault.Invalid.Errorf("the folder's value %s does not fit column %q, which is %s", excerpt(value), f.Name, f.Type)
		}
	}
	return b.NewArray(), nil
}
