package sketch

import (
	"math"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
)

const microsecondsADay = 86_400_000_000

// HoldsBytes reports whether Bytes works on every value of f that is not null.
func HoldsBytes(f *arrowipc.Field) bool {
	return f.Layout == arrowipc.Binary || f.Layout == arrowipc.View || f.Layout == arrowipc.Null || f.Type.ID == arrowipc.TypeFixedBinary
}

// field is the values of one key column, ready to be copied into keys.
type field struct {
	width   int // 0 for strings
	numbers []int64
	escaped Blobs // strings, without their ends
}

// Encode appends a key for each row of plain arrays, one for each of c. An error
// names the row that rowOf gives.
func (c Columns) Encode(into *Keys, arrays []*arrowipc.Array, rowOf func(int) int) error {
	keys, rows := &into.Encoded, arrays[0].Len
	fields, size := make([]field, len(c)), len(keys.Values)
	for i, f := range c {
		if row := arrays[i].FirstNull(); row >= 0 {
			return fault.Invalid.Errorf("column %q, row %d is null, which a key cannot be", f.Name, rowOf(row))
		}
		var err error
		if fields[i].numbers, err = numbersOf(f, arrays[i], rowOf); err != nil {
			return err
		}
	}
	if rows == 0 {
		return nil
	}
	if err := c.checkLengths(arrays, rowOf); err != nil {
		return err
	}
	for i, f := range c {
		if f.Layout == arrowipc.Fixed {
			fields[i].width, size = f.Width, size+rows*f.Width
		} else if size <= MaxBatchBytes {
			fields[i].escaped = escaped(arrays[i], MaxBatchBytes-size)
			size += rows + len(fields[i].escaped.Values) - int(fields[i].escaped.Offsets[0])
		}
	}
	if size > MaxBatchBytes {
		return fault.Invalid.Errorf("the keys up to row %d take more than 1 GiB, which is the limit for a batch", rowOf(rows-1))
	}
	join(keys, fields, rows, size)
	return nil
}

// join appends rows of fields to keys, whose values then have size bytes.
func join(keys *Blobs, fields []field, rows, size int) {
	first, at := keys.Len()+1, len(keys.Values)
	keys.Offsets = append(keys.Offsets, make([]int32, first+rows-len(keys.Offsets))...)
	keys.Values = slices.Grow(keys.Values, size-at)[:size]
	data, ends := keys.Values, keys.Offsets[first:]
	for row := range ends {
		for i := range fields {
			if f := &fields[i]; f.width > 0 {
				at = len(appendNumber(data[:at], f.width, f.numbers[row]))
			} else {
				at += copy(data[at:], f.escaped.At(row)) + 1
				data[at-1] = endOfString
			}
		}
		ends[row] = int32(at)
	}
}

// checkLengths fails if the strings and binaries of a row have more than MaxKeyBytes.
func (c Columns) checkLengths(arrays []*arrowipc.Array, rowOf func(int) int) error {
	longest := 0
	for i, f := range c {
		if f.Layout != arrowipc.Fixed {
			longest += longestOf(arrays[i])
		}
	}
	for row := 0; longest > MaxKeyBytes && row < arrays[0].Len; row++ {
		length := 0
		for i, f := range c {
			if f.Layout == arrowipc.Fixed {
				continue
			}
			if length += len(arrays[i].Bytes(row)); length > MaxKeyBytes {
				return fault.Invalid.Errorf("column %q, row %d makes a key of more than %d bytes, which is the limit", f.Name, rowOf(row), MaxKeyBytes)
			}
		}
	}
	return nil
}

func isBlobs(a *arrowipc.Array) bool { return a.Field.Layout == arrowipc.Binary && a.Field.Width == 4 }

func longestOf(a *arrowipc.Array) (longest int) {
	if isBlobs(a) {
		offsets := BlobsOf(a).Offsets
		for i, end := range offsets[1:] {
			longest = max(longest, int(end-offsets[i]))
		}
		return longest
	}
	for row := range a.Len {
		longest = max(longest, len(a.Bytes(row)))
	}
	return longest
}

// escaped returns the values of a as keys hold them, which is mostly a view. It stops
// early once they take more than limit bytes.
func escaped(a *arrowipc.Array, limit int) (values Blobs) {
	if isBlobs(a) {
		if b := BlobsOf(a); !needsEscapes(b.Values[b.Offsets[0]:]) {
			return b
		}
	}
	for row := 0; row < a.Len && len(values.Values) <= limit; row++ {
		values.Extend(appendEscaped(values.Values, a.Bytes(row)))
	}
	return values
}

// numbersOf checks that a can fill key column f, and returns its values unless
// they are bytes.
func numbersOf(f *arrowipc.Field, a *arrowipc.Array, rowOf func(int) int) ([]int64, error) {
	switch given := a.Field.Type; {
	case a.Len == 0, f.IsString() && a.Field.IsString(), f.Type.ID == arrowipc.TypeBinary && HoldsBytes(a.Field):
		return nil, nil
	case f.IsInteger():
		return a.Int64s()
	case isTime(f) && given.ID == f.Type.ID:
		return exactTimes(f, a, 1, rowOf)
	case f.Type == dateType && given.ID == arrowipc.TypeTimestamp && given.Extra == "":
		// pandas has its days as midnights.
		return exactTimes(f, a, microsecondsADay, rowOf)
	}
	return nil, fault.Invalid.Errorf("column %q has the type %.200s, and the key needs %s", f.Name, a.Field, f)
}

func exactTimes(f *arrowipc.Field, a *arrowipc.Array, unit int64, rowOf func(int) int) ([]int64, error) {
	times := Times(a)
	if a.Field.Type == dateType {
		return times, nil
	}
	for row, t := range times {
		exact := t != Unfit
		if unit != 1 {
			times[row], exact = t/unit, exact && t%unit == 0
		}
		if f.Type == dateType && (!exact || times[row] < math.MinInt32 || times[row] > math.MaxInt32) {
			return nil, fault.Invalid.Errorf("column %q, row %d is not a whole day within date32; cast it to a date first", f.Name, rowOf(row))
		} else if !exact {
			return nil, fault.Invalid.Errorf("column %q, row %d is not a whole number of microseconds within int64; round it first", f.Name, rowOf(row))
		}
	}
	return times, nil
}
