package sketch

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/varlen"
)

// Key is an int64 or, in a set with key columns, what [Columns.Encode] makes of
// them, which is never empty. The other field is zero.
type Key struct {
	Int     int64
	Encoded []byte
}

func (k Key) compare(other Key) int {
	switch {
	case k.Int < other.Int:
		return -1
	case k.Int > other.Int:
		return 1
	case len(k.Encoded)+len(other.Encoded) == 0:
		return 0
	}
	return bytes.Compare(k.Encoded, other.Encoded)
}

func (k Key) equal(other Key) bool {
	return k.Int == other.Int && (k.Encoded == nil || string(k.Encoded) == string(other.Encoded))
}

// hash is salted so that no choice of integers makes probes long. Stored indexes
// rely on it.
func (k Key) hash(salt uint64) uint64 {
	if k.Encoded != nil {
		return mix(xxhash.Sum64(k.Encoded) ^ salt)
	}
	return mix(uint64(k.Int) ^ salt)
}

// mix is the finalizer of SplitMix64, without its last step, which changes only
// the low bits.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	return (x ^ x>>27) * 0x94d049bb133111eb
}

// Keys is a column of keys of one kind. The zero value is empty.
type Keys struct {
	Ints    []int64
	Encoded Blobs
	// Stretches, if not nil, says that the keys are split by partition already.
	Stretches []Stretch
	// sums has the xxHash of each encoded key, in the copy that byPartition passes on.
	sums []uint64
}

// KeysOf returns a view of what Array gave.
func KeysOf(a *arrowipc.Array) Keys {
	if a.Field.IsInteger() {
		return Keys{Ints: arrowipc.Values[int64](a)}
	}
	return Keys{Encoded: BlobsOf(a)}
}

// Array returns a view of the keys as they are stored: int64 or binary.
func (k *Keys) Array() *arrowipc.Array {
	if k.encoded() {
		return k.Encoded.Array()
	}
	return arrowipc.Numbers(k.Ints)
}

func (k *Keys) encoded() bool { return len(k.Encoded.Offsets) > 0 }

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.Ints) + k.Encoded.Len() }

// At returns a view of key i.
func (k *Keys) At(i int) Key {
	if k.encoded() {
		return Key{Encoded: k.Encoded.At(i)}
	}
	return Key{Int: k.Ints[i]}
}

// Append adds a copy of key.
func (k *Keys) Append(key Key) {
	if key.Encoded == nil {
		k.Ints = append(k.Ints, key.Int)
	} else {
		k.Encoded.Append(key.Encoded)
	}
}

// Reset empties k, and keeps its memory.
func (k *Keys) Reset() {
	k.Ints, k.Stretches = k.Ints[:0], nil
	k.Encoded.Reset()
}

// Slice returns a view of keys [start, stop).
func (k *Keys) Slice(start, stop int) Keys {
	if k.encoded() {
		return Keys{Encoded: blobs(k.Encoded.Offsets[start:stop+1], k.Encoded.Values)}
	}
	return Keys{Ints: k.Ints[start:stop]}
}

// Pick returns a copy of the keys in some rows.
func (k *Keys) Pick(rows []int32) Keys {
	if k.encoded() {
		return Keys{Encoded: k.Encoded.Pick(rows)}
	}
	picked := make([]int64, len(rows))
	for i, row := range rows {
		picked[i] = k.Ints[row]
	}
	return Keys{Ints: picked}
}

// floor returns the index of the last of ascending keys that is at most key, or 0.
func (k *Keys) floor(key Key) int {
	at := floorOf(k.Ints, key.Int)
	for n := k.Encoded.Len(); n > 1; n -= n / 2 {
		if bytes.Compare(k.Encoded.At(at+n/2), key.Encoded) <= 0 {
			at += n / 2
		}
	}
	return at
}

// floorOf has no branch on the data, which random keys would mispredict.
func floorOf(keys []int64, key int64) (at int) {
	for n := len(keys); n > 1; n -= n / 2 {
		reached := 0
		if keys[at+n/2] <= key {
			reached = 1
		}
		at += n / 2 & -reached
	}
	return at
}

// search returns the index of the first of ascending keys that is at least key,
// or Len. It starts at from, and is quick if the answer is near.
func (k *Keys) search(from int, key Key) int {
	low, high, n := from, from, k.Len()
	for step := 1; high < n && k.At(high).compare(key) < 0; step *= 2 {
		low, high = high+1, min(high+step, n)
	}
	for low < high {
		if middle := (low + high) / 2; k.At(middle).compare(key) < 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// Range is the int64 keys from First to Last, and the encoded keys from Start up
// to Stop. Including Last lets it hold every int64. A nil Stop is no limit.
type Range struct {
	First, Last int64
	Start, Stop []byte `json:",omitempty"`
}

// AllKeys is the range of every key.
var AllKeys = Range{First: math.MinInt64, Last: math.MaxInt64}

// first returns the start of r in a column of keys.
func (r *Range) first(in *Keys) Key {
	if in.encoded() {
		return Key{Encoded: r.Start}
	}
	return Key{Int: r.First}
}

func (r *Range) endsBefore(key Key) bool {
	return key.Int > r.Last || r.Stop != nil && bytes.Compare(key.Encoded, r.Stop) >= 0
}

// cut returns the keys of r before key, and the others.
func (r Range) cut(key Key) (before, after Range) {
	if before, after = r, r; key.Encoded == nil {
		before.Last, after.First = key.Int-1, key.Int
	} else {
		before.Stop = slices.Clone(key.Encoded)
		after.Start = before.Stop
	}
	return before, after
}

// Blobs is a column of byte strings. The zero value is empty.
type Blobs struct{ varlen.Chunk[byte] }

func blobs(offsets []int32, values []byte) Blobs {
	return Blobs{varlen.Chunk[byte]{Offsets: offsets, Values: values[:offsets[len(offsets)-1]]}}
}

// BlobsOf returns a view of an array of binaries.
func BlobsOf(a *arrowipc.Array) Blobs {
	return blobs(arrow.GetData[int32](a.Buffers[1])[a.Offset:][:a.Len+1], a.Buffers[2])
}

// Array returns a view of b.
func (b *Blobs) Array() *arrowipc.Array {
	if b.Len() == 0 {
		return arrowipc.Binaries([]int32{0}, nil)
	}
	return arrowipc.Binaries(b.Offsets, b.Values)
}

// Len returns the number of strings.
func (b *Blobs) Len() int { return max(len(b.Offsets)-1, 0) }

// At returns a view of string i.
func (b *Blobs) At(i int) []byte { return b.Values[b.Offsets[i]:b.Offsets[i+1]] }

// Append adds a copy of value.
func (b *Blobs) Append(value []byte) { b.Extend(append(b.Values, value...)) }

// Extend takes b.Values with one more string appended to it.
func (b *Blobs) Extend(values []byte) {
	if len(b.Offsets) == 0 {
		b.Offsets = append(b.Offsets, 0)
	}
	b.Values, b.Offsets = values, append(b.Offsets, int32(len(values)))
}

// Reset empties b, and keeps its memory.
func (b *Blobs) Reset() { b.Offsets, b.Values = b.Offsets[:0], b.Values[:0] }

// Pick returns a copy of the strings in some rows.
func (b *Blobs) Pick(rows []int32) Blobs {
	offsets := make([]int32, len(rows)+1)
	for i, row := range rows {
		offsets[i+1] = offsets[i] + b.Offsets[row+1] - b.Offsets[row]
	}
	values := make([]byte, offsets[len(rows)])
	for i, row := range rows {
		copy(values[offsets[i]:], b.At(int(row)))
	}
	return blobs(offsets, values)
}
