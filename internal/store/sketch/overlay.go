package sketch

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/flightd/flightd/internal/hllcore"
)

const (
	entryBytes = 16
	// nameUnit is the alignment of encoded keys, which lets 32 bits address 16 GiB.
	nameUnit = 4
)

// overlay is the changes to a partition since a checkpoint: a hash table of keys,
// each with a chain of what was added to it.
type overlay struct {
	salt uint64
	// entries is linearly probed from a hash's top bits, and a power of two long.
	entries []entry
	shift   uint
	used    int
	// names holds the encoded keys, each after its length as a uint16. It is only
	// appended to, and is nil if keys are int64.
	names []byte

	pages []*[pageLinks]link
	links uint32 // the number of the next
	// stored holds sketches in stored form. They are dropped, never changed.
	stored      [][]byte
	storedBytes int

	waiting   waiting
	estimates []float64
	accounted int // bytes that the shard knows of
}

// entry is all that an add has to find.
type entry struct {
	// word is an int64 key, or the top half of an encoded key's hash above its
	// place in names.
	word uint64
	head uint32 // the newest link, or 0 if the entry is free
	// estimate is a place in overlay.estimates, counted from 1, above a bit that
	// says whether that is still the estimate of the key's whole sketch.
	estimate uint32
}

func newOverlay() *overlay { return &overlay{salt: rand.Uint64(), links: firstLink} }

// growth returns how much o has grown since it was last asked.
func (o *overlay) growth() int64 {
	before := o.accounted
	o.accounted = entryBytes*len(o.entries) + cap(o.names) + pageBytes*len(o.pages) + 24*cap(o.stored) + o.storedBytes + 8*cap(o.estimates) +
		addPageBytes*len(o.waiting.pages)
	return int64(o.accounted - before)
}

// clone copies o. What is only ever appended to is shared.
func (o *overlay) clone() *overlay {
	c := *o
	c.entries, c.stored, c.estimates = slices.Clone(o.entries), slices.Clone(o.stored), slices.Clone(o.estimates)
	return &c
}

func (o *overlay) name(word uint64) []byte {
	name := o.names[nameUnit*int(uint32(word)):]
	return name[2:][:binary.LittleEndian.Uint16(name)]
}

func (o *overlay) key(e *entry) Key {
	if o.names != nil {
		return Key{Encoded: o.name(e.word)}
	}
	return Key{Int: int64(e.word)}
}

// find returns key's entry, or the free one where it belongs. o must have entries.
func (o *overlay) find(key Key, hash uint64) *entry {
	entries, i := o.entries, int(hash>>(o.shift&63))
	for mask := len(entries) - 1; key.Encoded == nil; i++ {
		if e := &entries[i&mask]; e.word == uint64(key.Int) || e.head == 0 {
			return e
		}
	}
	for mask := len(entries) - 1; ; i++ {
		if e := &entries[i&mask]; e.head == 0 || e.word>>32 == hash>>32 && string(o.name(e.word)) == string(key.Encoded) {
			return e
		}
	}
}

// head returns the start of key's chain.
func (o *overlay) head(key Key) uint32 {
	if o.used == 0 {
		return openEnd
	}
	return max(o.find(key, key.hash(o.salt)).head, openEnd)
}

// fetch hashes the keys of a probe group, and brings their entries into the cache.
func (o *overlay) fetch(w *worker, keys *Keys, rows []int32) []uint64 {
	hashes, entries, shift := w.hashes[:len(rows)], o.entries, o.shift&63
	keys.hash(hashes, rows, o.salt)
	var touched uint32
	for _, hash := range hashes {
		touched += entries[hash>>shift].head
	}
	if names := o.names; names != nil {
		for _, hash := range hashes {
			e := &entries[hash>>shift]
			if e.word>>32 != hash>>32 { // most other keys are in the next entry
				e = &entries[int(hash>>shift+1)&(len(entries)-1)]
			}
			at := nameUnit * int(uint32(e.word))
			touched += uint32(names[at]) + uint32(names[min(at+48, len(names)-1)])
		}
	}
	w.touched = touched
	return hashes
}

// hash sets hashes to those of the keys in some rows, which have been split.
func (k *Keys) hash(hashes []uint64, rows []int32, salt uint64) {
	if k.encoded() {
		for i, row := range rows {
			hashes[i] = mix(k.sums[row] ^ salt)
		}
		return
	}
	for i, row := range rows {
		hashes[i] = mix(uint64(k.Ints[row]) ^ salt)
	}
}

// claim returns key's entry, new if need be. Room for it must have been reserved.
func (o *overlay) claim(key Key, hash uint64) *entry {
	e := o.find(key, hash)
	if e.head != 0 {
		return e
	}
	o.used++
	if e.head, e.word = openEnd, uint64(key.Int); key.Encoded != nil {
		e.word = hash>>32<<32 | uint64(len(o.names)/nameUnit)
		if cap(o.names)-len(o.names) < len(key.Encoded)+2*nameUnit {
			o.names = slices.Grow(o.names, len(o.names)/2+len(key.Encoded)+2*nameUnit) // append grows large slices too slowly
		}
		o.names = append(binary.LittleEndian.AppendUint16(o.names, uint16(len(key.Encoded))), key.Encoded...)
		o.names = append(o.names, make([]byte, -len(o.names)&(nameUnit-1))...)
	}
	return e
}

// reserve makes room for more keys, which moves the entries.
func (o *overlay) reserve(more int) {
	need := (o.used+more)*8/5 + 1
	if need <= len(o.entries) {
		return
	}
	old, lg := o.entries, bits.Len(uint(need-1))
	o.entries, o.shift = make([]entry, 1<<lg), uint(64-lg)
	for _, e := range old {
		if e.head == 0 {
			continue
		}
		hash := e.word
		if o.names == nil {
			hash = mix(e.word ^ o.salt)
		}
		i, mask := int(hash>>o.shift), len(o.entries)-1
		for o.entries[i&mask].head != 0 {
			i++
		}
		o.entries[i&mask] = e
	}
}

// apply takes some rows of a record.
func (o *overlay) apply(w *worker, r *record, rows []int32) {
	for group := range slices.Chunk(rows, probeGroup) {
		o.reserve(len(group))
		for i, hash := range o.fetch(w, &r.keys, group) {
			row := int(group[i])
			e := o.claim(r.keys.At(row), hash)
			e.estimate &^= 1
			switch r.kind {
			case recordAdd:
				e.head = o.link(r.coupons[row], e.head)
			case recordMerge:
				e.head = o.linkStored(r.sketches.At(row), e.head)
			case recordDelete:
				e.head = deletedEnd
			}
		}
	}
}

// estimate returns that of the whole sketch of e's key, or unknown.
func (o *overlay) estimate(e *entry) float64 {
	switch {
	case e.estimate&1 != 0:
		return o.estimates[e.estimate>>1-1]
	case e.head == deletedEnd:
		return absent
	}
	return unknown
}

func (o *overlay) keepEstimate(e *entry, estimate float64) {
	if e.estimate == 0 {
		o.estimates = append(o.estimates, 0)
		e.estimate = uint32(len(o.estimates)) << 1
	}
	o.estimates[e.estimate>>1-1], e.estimate = estimate, e.estimate|1
}

// write passes each changed key to out, in order.
func (o *overlay) write(w *worker, out *rewriter) error {
	if o.waiting.adds > 0 {
		return w.adds.write(w, &o.waiting, out)
	}
	c := &w.chains[0]
	for group := range slices.Chunk(w.order.sort(o), chainGroup) {
		for i := range group {
			c.rest[i] = o.entries[group[i].entry].head
		}
		c.gather(o, len(group))
		for i := range group {
			e := &o.entries[group[i].entry]
			if err := o.writeKey(w, e, c.couponsOf(i), c.rest[i], out); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *overlay) writeKey(w *worker, e *entry, coupons []hllcore.Coupon, rest uint32, out *rewriter) error {
	key, estimate := o.key(e), o.estimate(e)
	switch {
	case e.head == openEnd: // only its estimate was kept
		return nil
	case e.head == deletedEnd:
		return out.putState(key, absent, append(w.joined[:0], stateWhole))
	case rest < firstLink:
		return out.putCoupons(key, estimate, coupons, rest == deletedEnd)
	case len(coupons) == 0:
		if stored, older := o.storedAt(rest); older < firstLink {
			w.joined = append(append(w.joined[:0], stateOf(older == deletedEnd)), stored...)
			return out.putState(key, estimate, w.joined)
		}
	}
	w.change.Reset(out.lgK)
	w.change.Add(coupons...)
	whole, err := o.load(w, rest, &w.change)
	if err != nil {
		return err
	}
	return out.putChange(key, estimate, whole)
}
