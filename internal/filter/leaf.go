package filter

import (
	"encoding/binary"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/flightd/flightd/internal/arrowipc"
)

// Leaf is what a condition reads of one column: its values, those of a field
// within it, or the lengths of either. It can be compared with ==.
type Leaf struct {
	Column int
	path   string // the place of each field in its struct, in four bytes
	length bool
}

func (l Leaf) field(place int) Leaf {
	l.path = string(binary.LittleEndian.AppendUint32([]byte(l.path), uint32(place)))
	return l
}

// cells are the places in an array of a block's rows.
type cells struct {
	*arrowipc.Array
	start, rows int
	picks       []int // if not nil, in place of the rows from start on
}

func (c cells) at(row int) int {
	if c.picks != nil {
		return c.picks[row]
	}
	return c.start + row
}

// find follows l's path through structs, dictionaries and runs, and gives v the
// nulls on the way. It reports false if there are no values to look at.
func (l Leaf) find(c cells, v *vector) (cells, bool) {
	for path := l.path; ; {
		if c.Len == 0 || c.Field.Layout == arrowipc.Null {
			fill(v.makeNulls(c.rows), true)
			return c, false
		}
		c.markNulls(v)
		switch picks := v.room.picks[:c.rows]; {
		case c.Dictionary != nil:
			loadNumbers(picks, c)
			for i, null := range v.nulls {
				if null {
					picks[i] = 0
				}
			}
			c.Array, c.picks = c.Dictionary, picks
		case c.Field.Layout == arrowipc.RunEnd:
			for i := range picks {
				picks[i] = c.RunAt(c.at(i))
			}
			c.Array, c.picks = c.Children[1], picks
		case path != "":
			child := c.Children[binary.LittleEndian.Uint32([]byte(path[:4]))]
			c.Array, path = child.Slice(c.Offset, c.Offset+c.Len), path[4:]
		default:
			return c, true
		}
	}
}

func (c cells) markNulls(v *vector) {
	if c.Field.Layout == arrowipc.RunEnd || len(c.Buffers[0]) == 0 {
		return
	}
	nulls, valid := v.makeNulls(c.rows), c.Buffers[0]
	for i, null := range nulls {
		nulls[i] = bitutil.BitIsNotSet(valid, c.Offset+c.at(i)) || null
	}
}

// load fills v with l's values in a block of its column.
func (l Leaf) load(b *block, column *arrowipc.Array, v *vector) {
	c, found := l.find(cells{Array: column, start: b.start, rows: b.rows}, v)
	switch kind := kindOf(valuesOf(c.Field)); {
	case !found || kind == nested && !l.length:
		// The path may have ended early, so the kind is not known.
		v.makeInts(c.rows)
		v.makeFloats(c.rows)
		clear(v.makeTexts(c.rows))
	case l.length && kind != number: // a number is a list's length already
		c.loadLengths(v, kind)
	case kind.isBytes():
		c.loadTexts(v)
	case kind == float && c.Field.Width == 8 && c.picks == nil:
		v.floats = arrowipc.Values[float64](c.Array)[c.start:][:c.rows]
	case kind == float:
		c.loadFloats(v.makeFloats(c.rows))
	default:
		c.loadExact(v)
	}
}

func (c cells) loadFloats(floats []float64) {
	switch c.Field.Width {
	case 2:
		for i := range floats {
			floats[i] = c.Half(c.at(i))
		}
	case 4:
		convert[float32](floats, c)
	default:
		convert[float64](floats, c)
	}
}

func (c cells) loadExact(v *vector) {
	switch width := c.Field.Width; {
	case c.Field.Layout == arrowipc.Bits:
		for i := range v.makeInts(c.rows) {
			at := c.Offset + c.at(i)
			v.ints[i] = int64(c.Buffers[1][at/8] >> (at % 8) & 1)
		}
	case width > 8:
		c.loadDecimals(v)
	case width == 8 && c.picks == nil:
		v.ints = arrowipc.Values[int64](c.Array)[c.start:][:c.rows]
	default:
		loadNumbers(v.makeInts(c.rows), c)
	}
	if ints := v.ints; isUnsigned(c.Field) && c.Field.Width == 8 && slices.Min(ints) < 0 {
		bigs := v.makeBigs(c.rows)
		for i, x := range ints {
			bigs[i].SetUint64(uint64(x))
		}
	}
}

func isUnsigned(f *arrowipc.Field) bool {
	return f.Type.ID == arrowipc.TypeInt && f.Type.Params[1] == 0
}

// loadNumbers loads integers of up to 8 bytes. dst may be c.picks.
func loadNumbers[T int | int64](dst []T, c cells) {
	switch width, unsigned := c.Field.Width, isUnsigned(c.Field); {
	case width == 8:
		convert[int64](dst, c)
	case width == 4 && unsigned:
		convert[uint32](dst, c)
	case width == 4:
		convert[int32](dst, c)
	case width == 2 && unsigned:
		convert[uint16](dst, c)
	case width == 2:
		convert[int16](dst, c)
	case unsigned:
		convert[uint8](dst, c)
	default:
		convert[int8](dst, c)
	}
}

func convert[From arrowipc.Number, To int | int64 | float64](dst []To, c cells) {
	values := arrowipc.Values[From](c.Array)
	if c.picks == nil {
		for i, x := range values[c.start:][:len(dst)] {
			dst[i] = To(x)
		}
		return
	}
	for i, at := range c.picks[:len(dst)] {
		dst[i] = To(values[at])
	}
}

// loadDecimals loads integers of 16 or 32 bytes, which usually fit in 8.
func (c cells) loadDecimals(v *vector) {
	words, width := arrowipc.Values[int64](c.Array), c.Field.Width/8
	var excess int64
	for i := range v.makeInts(c.rows) {
		value := words[c.at(i)*width:][:width]
		v.ints[i] = value[0]
		for _, word := range value[1:] {
			excess |= word ^ value[0]>>63
		}
	}
	if excess == 0 {
		return
	}
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(64*width))
	var digits [32]byte
	for i := range v.makeBigs(c.rows) {
		value := words[c.at(i)*width:][:width]
		for w, word := range value {
			binary.BigEndian.PutUint64(digits[8*(width-1-w):], uint64(word))
		}
		if v.bigs[i].SetBytes(digits[:8*width]); value[width-1] < 0 {
			v.bigs[i].Sub(&v.bigs[i], modulus)
		}
	}
}

func (c cells) loadTexts(v *vector) {
	if c.picks != nil && c.Len <= c.rows {
		for i := range v.makeTexts(c.Len) {
			if v.texts[i] = nil; !c.IsNull(i) {
				v.texts[i] = c.Bytes(i)
			}
		}
		v.picks = c.picks
		return
	}
	switch texts := v.makeTexts(c.rows); {
	case c.picks == nil && c.Field.Layout == arrowipc.Binary && c.Field.Width == 4:
		cut(texts, c.Buffers[2], arrowipc.Offsets[int32](c.Array)[c.start:])
	case c.picks == nil && c.Field.Layout == arrowipc.Binary:
		cut(texts, c.Buffers[2], arrowipc.Offsets[int64](c.Array)[c.start:])
	default:
		for i := range texts {
			if texts[i] = nil; !v.isNull(i) {
				texts[i] = c.Bytes(c.at(i))
			}
		}
	}
}

func cut[O int32 | int64](texts [][]byte, data []byte, offsets []O) {
	for i := range texts {
		texts[i] = data[offsets[i]:offsets[i+1]]
	}
}

func (c cells) loadLengths(v *vector, of kind) {
	for i := range v.makeInts(c.rows) {
		switch {
		case v.isNull(i):
		case of == text:
			v.ints[i] = int64(utf8.RuneCount(c.Bytes(c.at(i))))
		case of == blob:
			v.ints[i] = int64(len(c.Bytes(c.at(i))))
		default:
			start, stop := c.Range(c.at(i))
			v.ints[i] = int64(stop - start)
		}
	}
}

// valuesOf returns the field of what a dictionary or runs stand for.
func valuesOf(f *arrowipc.Field) *arrowipc.Field {
	switch {
	case f.Dictionary != nil:
		return valuesOf(f.Dictionary)
	case f.Layout == arrowipc.RunEnd:
		return valuesOf(f.Children[1])
	}
	return f
}
