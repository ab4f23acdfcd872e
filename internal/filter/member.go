package filter

import (
	"math"
	"slices"
)

// fewRanges is how many are faster to try in turn than to search.
const fewRanges = 8

// A member tests whether an operand's values are in a set.
type member struct {
	of  *operand
	set set

	firsts, lasts []int64           // of the set's ranges, for a vector of ints
	match         func([]byte) bool // for a vector of texts
}

func newMember(of *operand, s set) *member {
	m := &member{of: of, set: s}
	if of.kind.isBytes() {
		m.match = func(text []byte) bool { return s.holds(Value{Bytes: text}) }
	} else {
		m.firsts, m.lasts = s.narrowed()
	}
	return m
}

// among is the member of the values that equal some constants.
func among(of *operand, spans []span) *member {
	m := newMember(of, setOf(spans...))
	if !of.kind.isBytes() {
		return m
	}
	texts, index := make([]string, len(spans)), make(map[string]bool, len(spans))
	for i, s := range spans {
		texts[i] = string(s.start.Bytes)
		index[texts[i]] = true
	}
	if m.match = func(text []byte) bool { return index[string(text)] }; len(texts) <= fewRanges {
		m.match = func(text []byte) bool {
			return slices.ContainsFunc(texts, func(t string) bool { return t == string(text) })
		}
	}
	return m
}

func (m *member) eval(b *block, dst []truth) {
	v := b.eval(m.of)
	defer b.pop()
	switch {
	case m.match != nil:
		matchTexts(dst, v, m.match)
	case v.bigs != nil:
		for i := range dst {
			dst[i] = truthOf(m.set.holds(bigValue(&v.bigs[i])))
		}
	case v.floats != nil && len(m.firsts) <= fewRanges:
		m.matchFloats(dst, v.floats)
	default:
		m.matchInts(dst, v.keyed().ints)
	}
	markUnknown(dst, v.nulls)
}

func (m *member) matchInts(dst []truth, ints []int64) {
	clear(dst)
	if dst = dst[:len(ints)]; len(m.firsts) > fewRanges {
		for i, x := range ints {
			at, _ := slices.BinarySearch(m.lasts, x)
			dst[i] = truthOf(at < len(m.firsts) && m.firsts[at] <= x)
		}
		return
	}
	for r, first := range m.firsts {
		width := uint64(m.lasts[r] - first)
		for i, x := range ints {
			dst[i] |= truthOf(uint64(x-first) <= width)
		}
	}
}

// matchFloats is matchInts without the pass that makes keys.
func (m *member) matchFloats(dst []truth, floats []float64) {
	clear(dst)
	dst = dst[:len(floats)]
	for r, first := range m.firsts {
		switch least, greatest := floatOf(first), floatOf(m.lasts[r]); {
		case first > nanKey || m.lasts[r] < -infinityKey:
		case first == nanKey:
			for i, x := range floats {
				dst[i] |= truthOf(math.IsNaN(x))
			}
		case m.lasts[r] >= nanKey:
			for i, x := range floats {
				dst[i] |= yes &^ truthOf(x < least)
			}
		default:
			for i, x := range floats {
				dst[i] |= truthOf(least <= x) & truthOf(x <= greatest)
			}
		}
	}
}

// matchTexts tries each value of a dictionary once.
func matchTexts(dst []truth, v *vector, match func([]byte) bool) {
	matched := dst
	if v.picks != nil {
		matched = v.room.truths[:]
	}
	for i, text := range v.texts {
		matched[i] = truthOf(match(text))
	}
	for i, at := range v.picks {
		dst[i] = matched[at]
	}
}

func (m *member) outcomes(s Statistics) (result outcomes) {
	bounds, known := s.of(m.of)
	if !known {
		return anyOutcome
	}
	if bounds.Nulls {
		result = 1 << unknown
	}
	switch rank := m.set.rank(bounds.Least); {
	case bounds.Empty:
		return result
	case rank == m.set.rank(bounds.Greatest):
		return result | 1<<truthOf(m.set.holdsRank(rank))
	}
	return result | 1<<yes | 1<<no
}

func (m *member) values(l Leaf, want truth) set {
	switch {
	case m.of.leaf == nil || *m.of.leaf != l:
		return set{lowest: true}
	case want == no:
		return m.set.complement()
	}
	return m.set
}
