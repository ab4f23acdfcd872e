package arrowipc

import (
	"math"
	"sync"
)

// maxRecoded is the largest unordered dictionary that a Recoder reads through.
const maxRecoded = 256 << 10

// Recoder gives arrays another array's dictionary. It remembers the last one that it
// was given. The zero value is ready for concurrent use.
type Recoder struct {
	mu         sync.Mutex
	dictionary *Array
	places     map[string]int // nil if it is too large
}

// Recode returns the values of a as indices into dictionary, if that has them all,
// and otherwise a. Rows that are joined then keep their indices, and their order.
func (r *Recoder) Recode(a, dictionary *Array) *Array {
	if dictionary == nil || a.Dictionary == dictionary {
		return a
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var key []byte
	if r.dictionary != dictionary {
		r.dictionary, r.places = dictionary, nil
		if a.Field.Ordered || dictionary.size(0, dictionary.Len, math.MaxInt64) <= maxRecoded {
			r.places = make(map[string]int, dictionary.Len)
			for i := dictionary.Len - 1; i >= 0; i-- {
				key = dictionary.appendKey(key[:0], i)
				r.places[string(key)] = i
			}
		}
	}
	if r.places == nil {
		return a
	}
	indices := allocate(a.Len * a.Field.Width)
	for i := range a.Len {
		if a.IsNull(i) {
			continue
		}
		key = a.appendKey(key[:0], i)
		place, found := r.places[string(key)]
		if !found || !a.Field.holds(place) {
			return a
		}
		putInt(indices, a.Field.Width, i, int64(place))
	}
	recoded := &Array{Field: a.Field, Len: a.Len, Buffers: [][]byte{nil, indices}, Dictionary: dictionary}
	if len(a.validity()) > 0 {
		recoded.Buffers[0] = sliceBits(a.validity(), a.Offset, a.Len)
	}
	return recoded
}

// holds reports whether an index fits f's integers.
func (f *Field) holds(index int) bool {
	if !f.signed() {
		index /= 2
	}
	return fits(index, f.Width)
}
