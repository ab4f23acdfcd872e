package table

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/twmb/murmur3"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/work"
)

// KeyColumn finds a column that rows can be looked up by.
func KeyColumn(schema *arrowipc.Schema, name string) (int, error) {
	column, err := schema.Index(name)
	if err != nil {
		return 0, err
	}
	if f := valuesOf(schema.Fields[column]); !f.IsInteger() && !isBytes(f) {
		return 0, fault.Invalid.Errorf("column %.64q has the type %.200s, and a key must be an integer, a string or a binary", name, schema.Fields[column])
	}
	return column, nil
}

func valuesOf(f *arrowipc.Field) *arrowipc.Field { return cmp.Or(f.Dictionary, f) }

func isBytes(f *arrowipc.Field) bool {
	return f.Layout == arrowipc.Binary || f.Layout == arrowipc.View || f.Type.ID == arrowipc.TypeFixedBinary
}

func isUint64(f *arrowipc.Field) bool { return f.Type == arrowipc.NumberType[uint64]() }

// keyArray is a batch of a key column.
type keyArray struct {
	*arrowipc.Array
	// codes has each integer's own bits, or each other value's hash.
	codes []int64
}

func readKeys(a *arrowipc.Array) (k keyArray, err error) {
	if k.Array, err = a.Plain(); err != nil {
		return k, err
	}
	switch {
	case isUint64(k.Field):
		k.codes = arrowipc.Values[int64](k.Array)
	case k.Field.IsInteger():
		k.codes, err = k.Int64s()
	default:
		k.codes = make([]int64, k.Len)
		for i := range k.codes {
			if !k.IsNull(i) {
				k.codes[i] = int64(murmur3.Sum64(k.Bytes(i)))
			}
		}
	}
	return k, err
}

// Keys are values to look for in one column, numbered as they were added. Once they
// have been looked for, no more can be added.
type Keys struct {
	field   *arrowipc.Field
	codes   []int64
	offsets []int64 // into data; nil for integers
	data    []byte

	sorting, marking sync.Once
	sorted           []entry
	sortErr          error
	marked           marks
}

// entry is a code, and the number of the key or row that has it.
type entry struct{ code, number int64 }

func byCode(a, b entry) int {
	if a.code != b.code {
		return cmp.Compare(a.code, b.code)
	}
	return cmp.Compare(a.number, b.number)
}

// NewKeys returns no keys of a KeyColumn.
func NewKeys(f *arrowipc.Field) *Keys {
	k := &Keys{field: f}
	if isBytes(valuesOf(f)) {
		k.offsets = []int64{0}
	}
	return k
}

// Len is the number of keys.
func (k *Keys) Len() int { return len(k.codes) }

// Add takes a column of input, whose integers may have any width, and whose strings
// any form.
func (k *Keys) Add(a *arrowipc.Array) error {
	want, have := valuesOf(k.field), valuesOf(a.Field)
	if want.IsInteger() != have.IsInteger() || isBytes(want) != isBytes(have) {
		return fault.Invalid.Errorf("the key %.64q has the type %.200s in the input, and %.200s in the table", k.field.Name, a.Field, k.field)
	}
	in, err := readKeys(a)
	if err != nil {
		return err
	}
	if row := in.FirstNull(); row >= 0 {
		return fault.Invalid.Errorf("the key %.64q is null in input row %d", k.field.Name, k.Len()+row)
	}
	for i, code := range in.codes {
		if k.offsets != nil {
			k.data = append(k.data, in.Bytes(i)...)
			k.offsets = append(k.offsets, int64(len(k.data)))
		} else if code < 0 && isUint64(have) != isUint64(want) {
			return fault.NotFound.Errorf("no row has the key %s = %s", k.field.Name, integerText(have, code))
		}
	}
	k.codes = append(k.codes, in.codes...)
	return nil
}

func integerText(f *arrowipc.Field, code int64) string {
	if isUint64(f) {
		return fmt.Sprint(uint64(code))
	}
	return fmt.Sprint(code)
}

func (k *Keys) bytes(i int64) []byte { return k.data[k.offsets[i]:k.offsets[i+1]] }

// Name says which key number i is, for a message.
func (k *Keys) Name(i int) string {
	if k.offsets != nil {
		return fmt.Sprintf("%.64s = %.200q", k.field.Name, k.bytes(int64(i)))
	}
	return fmt.Sprintf("%.64s = %s", k.field.Name, integerText(valuesOf(k.field), k.codes[i]))
}

// sortByCode does the work of inOrder so that it can be cancelled. After an error, the
// keys cannot be used.
func (k *Keys) sortByCode(ctx context.Context) error {
	k.sorting.Do(func() {
		k.sorted = make([]entry, len(k.codes))
		for i, code := range k.codes {
			k.sorted[i] = entry{code, int64(i)}
		}
		k.sortErr = work.SortFunc(ctx, k.sorted, byCode)
	})
	return k.sortErr
}

// inOrder returns the keys by their codes.
func (k *Keys) inOrder() []entry {
	_ = k.sortByCode(context.Background()) // Find has returned any error
	return k.sorted
}

// between returns the keys whose codes are from least to greatest.
func (k *Keys) between(least, greatest int64) []entry {
	sorted := k.inOrder()
	from, _ := slices.BinarySearchFunc(sorted, entry{least, -1}, byCode)
	to, _ := slices.BinarySearchFunc(sorted, entry{greatest, math.MaxInt64}, byCode)
	return sorted[from:to]
}

// marks have a bit for each key's code, which few other codes share.
type marks []uint64

func (m marks) bit(code int64) (word, mask uint64) {
	mixed := uint64(code) * 0x9e3779b97f4a7c15
	return (mixed >> 32) * uint64(len(m)) >> 32, 1 << (mixed >> 26 & 63)
}

// next returns the place of the first code from start on that has its bit.
func (m marks) next(codes []int64, start int) int {
	for i, code := range codes[start:] {
		if word, mask := m.bit(code); m[word]&mask != 0 {
			return start + i
		}
	}
	return len(codes)
}

func (k *Keys) marks() marks {
	k.marking.Do(func() {
		k.marked = make(marks, len(k.codes)/2+1024)
		for _, code := range k.codes {
			word, mask := k.marked.bit(code)
			k.marked[word] |= mask
		}
	})
	return k.marked
}

// matching visits the keys that equal value i of a.
func (k *Keys) matching(a keyArray, i int, visit func(key int64)) {
	if a.IsNull(i) {
		return
	}
	sorted := k.inOrder()
	n, _ := slices.BinarySearchFunc(sorted, entry{a.codes[i], -1}, byCode)
	for ; n < len(sorted) && sorted[n].code == a.codes[i]; n++ {
		if k.offsets == nil || string(k.bytes(sorted[n].number)) == string(a.Bytes(i)) {
			visit(sorted[n].number)
		}
	}
}

// Repeated returns a key that equals an earlier one, or -1.
func (k *Keys) Repeated() int {
	sorted := k.inOrder()
	for i, e := range sorted {
		for j := i - 1; j >= 0 && sorted[j].code == e.code; j-- {
			if k.offsets == nil || string(k.bytes(e.number)) == string(k.bytes(sorted[j].number)) {
				return int(e.number)
			}
		}
	}
	return -1
}

// Pack returns the keys as a batch, for another node's UnpackKeys.
func (k *Keys) Pack() *arrowipc.Batch {
	columns := []*arrowipc.Array{arrowipc.Numbers(k.codes)}
	fields := []*arrowipc.Field{columns[0].Field}
	if k.offsets != nil {
		columns = append(columns, arrowipc.Binaries(k.offsets, k.data))
		fields = append(fields, columns[1].Field)
	}
	return arrowipc.NewBatch(arrowipc.SchemaOf(nil, fields...), columns...)
}

// UnpackKeys returns a view of packed keys, which can only be looked for.
func UnpackKeys(b *arrowipc.Batch) *Keys {
	k := &Keys{codes: arrowipc.Values[int64](b.Columns[0])}
	if len(b.Columns) > 1 {
		buffers := b.Columns[1].Buffers
		k.offsets, k.data = arrowipc.Values[int64](arrowipc.FixedOf(arrowipc.NumberType[int64](), buffers[1])), buffers[2]
	}
	return k
}
