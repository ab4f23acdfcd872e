package arrowipc

import (
	"crypto/sha256"
	"slices"
)

// Trimmer frees batches of the values that none of their rows has. Those hide under
// nulls, in dictionaries, and in the data of views, list views, unions and runs.
//
// Batches with equal dictionaries still have equal ones afterwards, in the same
// order, if all of them were noted first. The zero value is ready for use.
type Trimmer struct {
	used map[[sha256.Size]byte]*usage
	// recent has the dictionaries of the last batch, as they were met.
	recent []*trimmed
	next   int
}

// usage is the entries of a dictionary that rows refer to.
type usage struct {
	entries []bool
	count   int
}

type trimmed struct {
	*usage
	from, to *Array
	places   []int
}

// refers reports whether f keeps values apart from its rows, which refer to them.
func (f *Field) refers() bool {
	return f.Dictionary != nil || f.Layout.scattered() || slices.ContainsFunc(f.Children, (*Field).refers)
}

// Note takes note of the dictionary entries that b's rows use.
func (t *Trimmer) Note(b *Batch) error {
	_, err := t.each(b, func(a *Array) error {
		t.note(a)
		return nil
	})
	return err
}

// Trim returns b with no values but those that were noted, or are its rows'. That is
// b itself if it has no others.
func (t *Trimmer) Trim(b *Batch) (*Batch, error) { return t.each(b, t.trim) }

// each copies the columns that may hide values, which leaves those only in their
// dictionaries, and visits the arrays of the copy that have one.
func (t *Trimmer) each(b *Batch, visit func(*Array) error) (*Batch, error) {
	t.next = 0
	result, copied := b, &Batch{Schema: b.Schema, Rows: b.Rows, Columns: slices.Clone(b.Columns)}
	for i, a := range b.Columns {
		if !a.Field.refers() && !a.masks() {
			continue
		}
		all := []Run{{0, 0, a.Len}}
		own, err := gather([]*Array{a}, all)
		blanked := err == nil && own.blank(nil)
		if blanked {
			own, err = gather([]*Array{own}, all)
		}
		if err == nil {
			err = eachEncoded(own, visit)
		}
		if err != nil {
			return nil, err
		}
		if copied.Columns[i] = own; blanked || !untrimmed(a, own) {
			result = copied
		}
	}
	return result, nil
}

// untrimmed reports whether the copy b has all that a's rows could refer to.
func untrimmed(a, b *Array) bool {
	if a.Field.Layout.scattered() && !identical(a, b) {
		return false
	}
	return a.Dictionary == b.Dictionary && slices.EqualFunc(a.Children, b.Children, untrimmed)
}

func eachEncoded(a *Array, visit func(*Array) error) error {
	for _, child := range a.Children {
		if err := eachEncoded(child, visit); err != nil {
			return err
		}
	}
	if a.Dictionary == nil {
		return nil
	}
	return visit(a)
}

func (t *Trimmer) note(a *Array) *trimmed {
	if t.next++; t.next > len(t.recent) {
		t.recent = append(t.recent, &trimmed{})
	}
	d := t.recent[t.next-1]
	if d.from != a.Dictionary {
		*d = trimmed{usage: t.usageOf(a.Dictionary), from: a.Dictionary}
	}
	for i := range a.Len {
		if !a.IsNull(i) && !d.entries[a.index(i)] {
			d.entries[a.index(i)] = true
			d.count++
		}
	}
	return d
}

func (t *Trimmer) usageOf(dictionary *Array) *usage {
	hash := sha256.New()
	var key []byte
	for i := range dictionary.Len {
		key = dictionary.appendKey(key[:0], i)
		hash.Write(key)
	}
	hash.Write([]byte(dictionary.Field.String())) // keys tell values apart only within a type
	sum := [sha256.Size]byte(hash.Sum(nil))
	if t.used == nil {
		t.used = map[[sha256.Size]byte]*usage{}
	}
	if t.used[sum] == nil {
		t.used[sum] = &usage{entries: make([]bool, dictionary.Len)}
	}
	return t.used[sum]
}

// trim changes a copied array in place.
func (t *Trimmer) trim(a *Array) error {
	d := t.note(a)
	if d.to == nil || d.to.Len != d.count {
		if err := d.cut(); err != nil {
			return err
		}
	}
	for i := 0; d.to != d.from && i < a.Len; i++ {
		place := 0
		if !a.IsNull(i) {
			place = d.places[a.index(i)]
		}
		putInt(a.Buffers[1], a.Field.Width, i, int64(place))
	}
	a.Dictionary = d.to
	return nil
}

func (d *trimmed) cut() (err error) {
	var runs []Run
	d.places = make([]int, len(d.entries))
	place := 0
	for i, used := range d.entries {
		if d.places[i] = place; used {
			runs, place = extend(runs, Run{0, i, 1}), place+1
		}
	}
	if d.to = d.from; d.count < d.from.Len {
		if d.to, err = gather([]*Array{d.from}, runs); err != nil {
			return err
		}
	}
	// The entries may hide values of their own.
	entries, err := new(Trimmer).Trim(&Batch{Rows: d.to.Len, Columns: []*Array{d.to}})
	if err == nil {
		d.to = entries.Columns[0]
	}
	return err
}
