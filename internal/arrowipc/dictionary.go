package arrowipc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
)

// SameDictionaries reports whether two batches of one schema have equal
// dictionaries, so that joining them keeps every index as it is.
func SameDictionaries(a, b *Batch) bool {
	return slices.EqualFunc(a.Columns, b.Columns, sameDictionaries)
}

func sameDictionaries(a, b *Array) bool {
	return slices.EqualFunc(a.Children, b.Children, sameDictionaries) && identical(a.Dictionary, b.Dictionary)
}

// identical reports whether two arrays would be sent as the same bytes.
func identical(a, b *Array) bool {
	if a == b {
		return true
	}
	var x, y layout
	return a.Len == b.Len && x.add(a, 0, a.Len) == nil && y.add(b, 0, b.Len) == nil &&
		slices.Equal(x.nodes, y.nodes) && slices.EqualFunc(x.buffers, y.buffers, bytes.Equal) && sameDictionaries(a, b)
}

// KeepsDictionaries reports whether each dictionary of next equals b's, or is
// b's grown by deltas. Joining the two then keeps every index as it is.
func (b *Batch) KeepsDictionaries(next *Batch) bool {
	return slices.EqualFunc(b.Columns, next.Columns, keepsDictionaries)
}

func keepsDictionaries(a, next *Array) bool {
	return slices.EqualFunc(a.Children, next.Children, keepsDictionaries) && (a.Dictionary == nil || next.Dictionary.extends(a.Dictionary))
}

// extends reports whether indices into the dictionary b mean the same in a.
func (a *Array) extends(b *Array) bool {
	return a.Len >= b.Len && cmp.Or(a.origin, a) == cmp.Or(b.origin, b) || identical(a, b)
}

// DictionarySize returns the Size of all b's dictionaries, and of those among
// them that deltas have grown.
func (b *Batch) DictionarySize() (all, grown int64) { return dictionarySize(b.Columns) }

func dictionarySize(arrays []*Array) (all, grown int64) {
	for _, a := range arrays {
		if d := a.Dictionary; d != nil {
			size := d.size(0, d.Len, math.MaxInt64)
			if all, a = all+size, d; d.origin != nil {
				grown += size
			}
		}
		allBelow, grownBelow := dictionarySize(a.Children)
		all, grown = all+allBelow, grown+grownBelow
	}
	return all, grown
}

// growsInPlace reports whether grow takes time for the delta alone, amortized.
func (a *Array) growsInPlace() bool { return a.Field.Layout == Fixed || a.Field.Layout == Binary }

// grow returns a dictionary with a delta's values after its own. Once grown, it
// owns its buffers, and earlier batches never read what is appended to them.
func (a *Array) grow(delta *Array) (*Array, error) {
	sources, runs := []*Array{a, delta}, []Run{{0, 0, a.Len}, {1, 0, delta.Len}}
	if delta.Len == 0 {
		return a, nil
	}
	if a.origin == nil || !a.growsInPlace() {
		grown, err := gather(sources, runs)
		if err == nil {
			grown.origin = cmp.Or(a.origin, a)
		}
		return grown, err
	}
	f := a.Field
	grown := &Array{Field: f, Len: a.Len + delta.Len, Buffers: slices.Clone(a.Buffers), origin: a.origin}
	if len(a.validity())+len(delta.validity()) > 0 {
		grown.Buffers[0] = gathering{Array: grown, sources: sources, runs: slices.DeleteFunc(runs, func(r Run) bool { return r.Len == 0 })}.bits(0)
	}
	if f.Layout == Fixed {
		grown.Buffers[1] = append(a.Buffers[1], delta.Raw()...)
		return grown, nil
	}
	from, offsets := delta.offset(0), delta.Buffers[1][f.Width:][:delta.Len*f.Width]
	if grown.Buffers[2] = append(a.Buffers[2], delta.Buffers[2][from:delta.offset(delta.Len)]...); !fits(len(grown.Buffers[2]), f.Width) {
		return nil, ErrOverflow
	}
	grown.Buffers[1] = append(a.Buffers[1], offsets...)
	shifted(grown.Buffers[1][len(a.Buffers[1]):], offsets, f.Width, len(a.Buffers[2])-from)
	return grown, nil
}

// dictionary keeps the indices if one of the rows' dictionaries serves them all.
func (g gathering) dictionary() error {
	g.Dictionary = g.sources[0].Dictionary
	if len(g.runs) > 0 {
		g.Dictionary = g.sources[g.runs[0].Source].Dictionary
	}
	limit, served := g.memory.MaxDictionary, map[*Array]bool{}
	for _, r := range g.runs {
		switch d := g.sources[r.Source].Dictionary; {
		case served[d]:
		case limit > 0 && !g.Field.Ordered && d.size(0, d.Len, limit) > limit:
			return g.mergeDictionaries()
		case g.Dictionary.extends(d):
			served[d] = true
		case d.extends(g.Dictionary):
			g.Dictionary, served[d] = d, true
		case g.Field.Ordered:
			return ErrOverflow
		default:
			return g.mergeDictionaries()
		}
	}
	return nil
}

// mergeDictionaries makes a dictionary of the values in use. They are distinct,
// as pandas requires.
func (g gathering) mergeDictionaries() (err error) {
	dictionaries := make([]*Array, len(g.sources))
	for i, s := range g.sources {
		dictionaries[i] = s.Dictionary
	}
	places := map[string]int{}
	var used []Run
	var key []byte
	g.each(func(at, source, i int) {
		s, place, known := g.sources[source], 0, false
		if !s.IsNull(i) && g.memory.room >= 0 {
			key = s.Dictionary.appendKey(key[:0], s.index(i))
			if place, known = places[string(key)]; !known && g.memory.spend(len(key)) {
				place, used = len(places), extend(used, Run{source, s.index(i), 1})
				places[string(key)] = place
			}
		}
		putInt(g.Buffers[1], g.Field.Width, at, int64(place))
	})
	greatest := len(places) - 1
	if !g.Field.signed() {
		greatest /= 2
	}
	if g.memory.room < 0 || !fits(greatest, g.Field.Width) {
		return ErrOverflow
	}
	g.Dictionary, err = gather(dictionaries, used)
	return err
}

// appendKey appends bytes that tell value i from every other of its type.
func (a *Array) appendKey(key []byte, i int) []byte {
	switch {
	case a.IsNull(i):
		return append(key, 0)
	case a.Dictionary != nil:
		return a.Dictionary.appendKey(key, a.index(i))
	case a.Field.Layout == RunEnd:
		run, _ := a.runs(i, i+1)
		return a.Children[1].appendKey(key, run)
	}
	switch key = append(key, 1); a.Field.Layout {
	case Bits:
		if bitutil.BitIsSet(a.Buffers[1], a.Offset+i) {
			key[len(key)-1] = 2
		}
	case Fixed, Binary, View:
		value := a.Bytes(i)
		key = append(binary.AppendUvarint(key, uint64(len(value))), value...)
	case List, ListView, FixedList:
		start, stop := a.Range(i)
		for key = binary.AppendUvarint(key, uint64(stop-start)); start < stop; start++ {
			key = a.Children[0].appendKey(key, start)
		}
	case Struct:
		for _, child := range a.Children {
			key = child.appendKey(key, a.Offset+i)
		}
	case SparseUnion, DenseUnion:
		child, place := a.member(i)
		key = a.Children[child].appendKey(append(key, byte(child)), place)
	}
	return key
}

// OwnDictionaries replaces the dictionaries of a gathered batch by copies, so
// that it views nothing of its sources.
func (b *Batch) OwnDictionaries() error { return ownDictionaries(b.Columns) }

func ownDictionaries(arrays []*Array) (err error) {
	for _, a := range arrays {
		below := a.Children
		if a.Dictionary != nil {
			if a.Dictionary, err = gather([]*Array{a.Dictionary}, []Run{{0, 0, a.Dictionary.Len}}); err != nil {
				return err
			}
			below = []*Array{a.Dictionary}
		}
		if err := ownDictionaries(below); err != nil {
			return err
		}
	}
	return nil
}
