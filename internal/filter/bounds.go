package filter

import (
	"bytes"
	"context"
	"math"
	"math/big"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

// maxBoundBytes is how much of a long string its bounds keep.
const maxBoundBytes = 64

// Bounds describes a Leaf in some rows. It holds for any part of them too.
type Bounds struct {
	// No value is below Least or above Greatest.
	Least, Greatest Value
	// Nulls is set if a row may be null, and Empty if every row is.
	Nulls, Empty bool
}

// Statistics gives the bounds of a leaf, if they are known.
type Statistics func(Leaf) (Bounds, bool)

func (s Statistics) of(o *operand) (Bounds, bool) {
	if o.leaf == nil {
		return Bounds{}, false
	}
	return s(*o.leaf)
}

// Verdict is how many rows match.
type Verdict int

// The verdicts. With Some, the rows have to be looked at.
const (
	None Verdict = iota
	Some
	All
)

// Decide tells what it can of some rows from their bounds.
func (f *Filter) Decide(s Statistics) Verdict {
	switch possible := f.root.outcomes(s); {
	case !possible.has(yes):
		return None
	case possible == 1<<yes:
		return All
	}
	return Some
}

// Range is the values from Least to Greatest, both included.
type Range struct {
	Least, Greatest Value
	// Endless is set on a range of strings or binaries that has no Greatest.
	Endless bool
}

// Ranges returns sorted, disjoint ranges of a column, outside of which only its
// nulls can match. The column holds bytes, or is stored as signed integers.
func (f *Filter) Ranges(column int) (ranges []Range) {
	s := f.root.values(Leaf{Column: column}, yes)
	if !kindOf(valuesOf(f.schema.Fields[column])).isBytes() {
		firsts, lasts := s.narrowed()
		for i, first := range firsts {
			ranges = append(ranges, Range{Least: Value{Int: first}, Greatest: Value{Int: lasts[i]}})
		}
		return ranges
	}
	least := Value{}
	for rank := s.rank(least); least.Int == 0; rank++ {
		stop := afterPrefix(nil)
		if rank < len(s.cuts) {
			stop = s.cuts[rank]
		}
		if s.holdsRank(rank) {
			// Only a string that ends in a zero byte has one just below it.
			greatest := Value{Int: stop.Int, Bytes: bytes.TrimSuffix(stop.Bytes, []byte{0})}
			ranges = append(ranges, Range{least, greatest, stop.Int != 0})
		}
		least = stop
	}
	return ranges
}

// Measure returns l's bounds in its column, which may have lengths in place of
// lists. They view nothing.
func (l Leaf) Measure(column *arrowipc.Array) Bounds {
	bounds := Bounds{Empty: true}
	b := newBlock(context.Background(), nil)
	defer b.release()
	for ; b.start < column.Len; b.start += blockRows {
		b.rows = min(blockRows, column.Len-b.start)
		v := b.push()
		l.load(b, column, v)
		bounds.add(v.keyed(), b.rows)
		b.pop()
	}
	bounds.Least.Bytes = slices.Clone(bounds.Least.Bytes[:min(len(bounds.Least.Bytes), maxBoundBytes)])
	if bounds.Greatest.Bytes = slices.Clone(bounds.Greatest.Bytes[:min(len(bounds.Greatest.Bytes), maxBoundBytes)]); len(bounds.Greatest.Bytes) == maxBoundBytes {
		bounds.Greatest = afterPrefix(bounds.Greatest.Bytes)
	}
	return bounds
}

func (b *Bounds) add(v *vector, rows int) {
	b.Nulls = b.Nulls || slices.Contains(v.nulls, true)
	if v.ints != nil {
		least, greatest := int64(math.MaxInt64), int64(math.MinInt64)
		for i, x := range v.ints {
			if !v.isNull(i) {
				least, greatest = min(least, x), max(greatest, x)
			}
		}
		if least <= greatest {
			b.include(Value{Int: least})
			b.include(Value{Int: greatest})
		}
		return
	}
	for i := range rows {
		switch {
		case v.isNull(i):
		case v.bigs != nil:
			b.include(bigValue(&v.bigs[i]))
		default:
			b.include(Value{Bytes: v.text(i)})
		}
	}
}

func (b *Bounds) include(v Value) {
	if b.Empty || v.Compare(b.Least) < 0 {
		b.Least = v.owned()
	}
	if b.Empty || v.Compare(b.Greatest) > 0 {
		b.Greatest = v.owned()
	}
	b.Empty = false
}

// owned copies a big integer out of its vector.
func (v Value) owned() Value {
	if v.big != nil {
		v.big = new(big.Int).Set(v.big)
	}
	return v
}
