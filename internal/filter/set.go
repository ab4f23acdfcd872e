package filter

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"slices"
)

// Value is a value of a Leaf. Integers, dates and times are in Int, as they are
// stored, and strings and binaries in Bytes.
type Value struct {
	Int   int64
	Bytes []byte
	big   *big.Int // if it does not fit in Int, which is then the nearest that does
}

func bigValue(x *big.Int) Value {
	switch {
	case x.IsInt64():
		return Value{Int: x.Int64()}
	case x.Sign() < 0:
		return Value{Int: math.MinInt64, big: x}
	}
	return Value{Int: math.MaxInt64, big: x}
}

// Compare orders the values of one Leaf.
func (v Value) Compare(w Value) int {
	switch {
	case v.Int != w.Int:
		return cmp.Compare(v.Int, w.Int)
	case v.big != nil && w.big != nil:
		return v.big.Cmp(w.big)
	case v.big != nil:
		return v.big.Sign()
	case w.big != nil:
		return -w.big.Sign()
	}
	return bytes.Compare(v.Bytes, w.Bytes)
}

// afterPrefix is the least value above all that start with prefix.
func afterPrefix(prefix []byte) Value {
	for n := len(prefix); n > 0; n-- {
		if prefix[n-1] < 0xff {
			return Value{Bytes: append(slices.Clone(prefix[:n-1]), prefix[n-1]+1)}
		}
	}
	return Value{Int: 1}
}

// A set is ranges of values. Going up, membership flips at each of the cuts.
type set struct {
	lowest bool // whether the values below all cuts are members
	cuts   []Value
}

// A span is the values that equal a constant: from start on, and below stop. It
// is empty for a constant that lies between two values, as 0.5 does for integers.
type span struct{ start, stop Value }

// setOf returns the values that are in any of the spans.
func setOf(spans ...span) (s set) {
	slices.SortFunc(spans, func(a, b span) int { return a.start.Compare(b.start) })
	for _, next := range spans {
		switch last := len(s.cuts) - 1; {
		case next.start.Compare(next.stop) == 0:
		case last >= 0 && next.start.Compare(s.cuts[last]) <= 0:
			s.cuts[last] = next.stop // the spans of constants are equal or apart
		default:
			s.cuts = append(s.cuts, next.start, next.stop)
		}
	}
	return s
}

func (s set) complement() set { return set{!s.lowest, s.cuts} }

// rank returns the number of cuts that are at or below v.
func (s set) rank(v Value) int {
	rank, found := slices.BinarySearchFunc(s.cuts, v, Value.Compare)
	if found {
		rank++
	}
	return rank
}

func (s set) holdsRank(rank int) bool { return s.lowest != (rank%2 == 1) }

func (s set) holds(v Value) bool { return s.holdsRank(s.rank(v)) }

// inAtLeast returns the values that are in at least so many of the sets.
func inAtLeast(least int, sets []set) (result set) {
	type change struct {
		at Value
		by int
	}
	var changes []change
	count := 0
	for _, s := range sets {
		by := 1
		if s.lowest {
			count, by = count+1, -1
		}
		for _, cut := range s.cuts {
			changes, by = append(changes, change{cut, by}), -by
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return a.at.Compare(b.at) })
	result.lowest = count >= least
	for i, c := range changes {
		count += c.by
		settled := i+1 == len(changes) || changes[i+1].at.Compare(c.at) != 0
		if settled && (count >= least) != result.holdsRank(len(result.cuts)) {
			result.cuts = append(result.cuts, c.at)
		}
	}
	return result
}

// narrowed returns the ranges of int64 that are in s, as first and last values.
func (s set) narrowed() (firsts, lasts []int64) {
	rank := s.rank(Value{Int: math.MinInt64})
	if s.holdsRank(rank) {
		firsts = append(firsts, math.MinInt64)
	}
	for ; rank < len(s.cuts) && s.cuts[rank].big == nil; rank++ {
		if s.holdsRank(rank) {
			lasts = append(lasts, s.cuts[rank].Int-1)
		} else {
			firsts = append(firsts, s.cuts[rank].Int)
		}
	}
	if len(lasts) < len(firsts) {
		lasts = append(lasts, math.MaxInt64)
	}
	return firsts, lasts
}
