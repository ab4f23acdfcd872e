package sketch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// keyOrder sorts the keys of an overlay by radix. When a key has few adds,
// comparisons would be most of a checkpoint.
type keyOrder struct{ ranked, spare []ranked }

// ranked is an entry, and eight bytes of its key that sort as an integer.
type ranked struct {
	word  uint64
	entry uint32
}

// fewKeys are quicker to compare.
const fewKeys = 48

// sort returns o's entries in the order of their keys.
func (k *keyOrder) sort(o *overlay) []ranked {
	k.ranked = slices.Grow(k.ranked[:0], o.used)
	for i := range o.entries {
		if e := &o.entries[i]; e.head != 0 {
			k.ranked = append(k.ranked, ranked{e.word ^ 1<<63, uint32(i)})
		}
	}
	k.spare = slices.Grow(k.spare[:0], o.used)
	if o.names == nil {
		k.byWord(k.ranked)
	} else {
		k.byName(o, k.ranked, 0)
	}
	return k.ranked
}

// byName sorts entries whose keys agree in their first depth bytes. No key begins
// with another, so padding with zeros makes none equal.
func (k *keyOrder) byName(o *overlay, entries []ranked, depth int) {
	rest := func(r ranked) []byte { return o.name(o.entries[r.entry].word)[depth:] }
	for i, r := range entries {
		var word [8]byte
		copy(word[:], rest(r))
		entries[i].word = binary.BigEndian.Uint64(word[:])
	}
	if len(entries) <= fewKeys {
		slices.SortFunc(entries, func(a, b ranked) int {
			if a.word != b.word {
				return cmp.Compare(a.word, b.word)
			}
			return bytes.Compare(rest(a), rest(b))
		})
		return
	}
	k.byWord(entries)
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].word == entries[0].word {
			n++
		}
		if n > 1 {
			k.byName(o, entries[:n], depth+8)
		}
		entries = entries[n:]
	}
}

func (k *keyOrder) byWord(entries []ranked) {
	var varying uint64
	for _, r := range entries {
		varying |= r.word ^ entries[0].word
	}
	from, to := entries, k.spare[:len(entries)]
	for shift := 0; shift < 64; shift += 8 {
		if uint8(varying>>shift) == 0 {
			continue
		}
		var next [256]int32
		for _, r := range from {
			next[uint8(r.word>>shift)]++
		}
		var start int32
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, r := range from {
			digit := uint8(r.word >> shift)
			to[next[digit]] = r
			next[digit]++
		}
		from, to = to, from
	}
	copy(entries, from)
}
