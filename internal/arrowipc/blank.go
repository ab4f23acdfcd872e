package arrowipc

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
)

// masks reports whether a has places that no row shows: under a null, or in a member
// of a sparse union that the row does not choose.
func (a *Array) masks() bool {
	return len(a.validity()) > 0 || a.Field.Layout == SparseUnion || slices.ContainsFunc(a.Children, (*Array).masks)
}

// blank empties those places in a gathered array, and reports whether any held
// something. Gathering it again drops what they referred to. masked lists the places
// that its parent does not show, and may be nil.
func (a *Array) blank(masked []bool) (changed bool) {
	hidden, some := make([]bool, a.Len), false
	for i := range hidden {
		hidden[i] = a.IsNull(i) || masked != nil && masked[i]
		some = some || hidden[i]
	}
	if some {
		changed = a.blankOwn(hidden)
	}
	for c, child := range a.Children {
		if a.Field.Layout == RunEnd && c == 0 {
			continue
		}
		changed = child.blank(a.masked(c, hidden)) || changed
	}
	return changed
}

// masked returns the places of child c that only hidden values of a have.
func (a *Array) masked(c int, hidden []bool) []bool {
	if !slices.Contains(hidden, true) && a.Field.Layout != SparseUnion {
		return nil
	}
	masked := slices.Repeat([]bool{true}, a.Children[c].Len)
	for i, isHidden := range hidden {
		start, stop := i, i+1
		switch a.Field.Layout {
		case List, ListView, FixedList:
			start, stop = a.Range(i)
		case RunEnd:
			start, stop = a.runs(i, i+1)
		case SparseUnion, DenseUnion:
			member, place := a.member(i)
			start, stop, isHidden = place, place+1, isHidden || member != c
		}
		if !isHidden {
			clear(masked[start:stop])
		}
	}
	return masked
}

// blankOwn zeroes the hidden values in a's own buffers. The lengths of strings and
// lists stay.
func (a *Array) blankOwn(hidden []bool) (changed bool) {
	shown := slices.Index(hidden, false)
	for i, isHidden := range hidden {
		var value []byte
		switch layout := a.Field.Layout; {
		case !isHidden:
		case a.Dictionary != nil && !a.IsNull(i) && shown >= 0: // an index must stand for something
			changed = changed || a.index(i) != a.index(shown)
			copy(a.Bytes(i), a.Bytes(shown))
		case a.Dictionary != nil && !a.IsNull(i):
			if len(a.Buffers[0]) == 0 {
				a.Buffers[0] = allocate((a.Len + 7) / 8)
				bitutil.SetBitsTo(a.Buffers[0], 0, int64(a.Len), true)
			}
			bitutil.ClearBit(a.Buffers[0], i)
			value, changed = a.Bytes(i), true
		case layout == Bits:
			changed = changed || bitutil.BitIsSet(a.Buffers[1], i)
			bitutil.ClearBit(a.Buffers[1], i)
		case layout == Fixed || layout == Binary:
			value = a.Bytes(i)
		case layout == View:
			value = a.Buffers[1][i*viewSize:][:viewSize]
		}
		changed = changed || slices.ContainsFunc(value, func(b byte) bool { return b != 0 })
		clear(value)
	}
	return changed
}
