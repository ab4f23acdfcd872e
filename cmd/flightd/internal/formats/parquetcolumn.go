package formats

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
)

var errUneven = errors.New("it is damaged: its values do not match the number of rows")

// plainValues are values of one physical type, without nulls. Booleans take a
// byte each.
type plainValues struct {
	data    []byte
	width   int      // or 0 for byte arrays
	offsets []uint32 // of byte arrays
}

var physicalWidths = map[parquet.Kind]int{parquet.Boolean: 1, parquet.Int32: 4, parquet.Int64: 8, parquet.Int96: 12, parquet.Float: 4, parquet.Double: 8}

func physicalWidth(t parquet.Type) int {
	if t.Kind() == parquet.FixedLenByteArray {
		return t.Length()
	}
	return physicalWidths[t.Kind()]
}

// viewValues views the n values of a page.
func viewValues(page encoding.Values, n, width int) plainValues {
	data, offsets := page.Data()
	if page.Kind() == encoding.Boolean {
		bits := data
		data = make([]byte, n)
		for i := range data {
			if bitutil.BitIsSet(bits, i) {
				data[i] = 1
			}
		}
	}
	// Clipped, because a pooled buffer holds an earlier page past its end.
	return plainValues{slices.Clip(data), width, slices.Clip(offsets)}
}

func (v *plainValues) len() int {
	if v.width == 0 {
		return len(v.offsets) - 1
	}
	return len(v.data) / v.width
}

func (v *plainValues) at(i int) []byte {
	if v.width == 0 {
		return v.data[v.offsets[i]:v.offsets[i+1]]
	}
	return v.data[i*v.width:][:v.width]
}

func (v *plainValues) add(value []byte) {
	if v.data = append(v.data, value...); v.width == 0 {
		v.offsets = append(v.offsets, uint32(len(v.data)))
	}
}

func (v *plainValues) addRange(from *plainValues, start, stop int) {
	if v.width > 0 {
		v.data = append(v.data, from.data[start*v.width:stop*v.width]...)
		return
	}
	for i := start; i < stop; i++ {
		v.add(from.at(i))
	}
}

func (v *plainValues) addPicked(from *plainValues, indices []int32) {
	end := len(v.data)
	switch v.width {
	case 4:
		v.data = slices.Grow(v.data, 4*len(indices))[:end+4*len(indices)]
		pick(arrow.Int32Traits.CastFromBytes(v.data[end:]), arrow.Int32Traits.CastFromBytes(from.data), indices)
	case 8:
		v.data = slices.Grow(v.data, 8*len(indices))[:end+8*len(indices)]
		pick(arrow.Int64Traits.CastFromBytes(v.data[end:]), arrow.Int64Traits.CastFromBytes(from.data), indices)
	default:
		for _, index := range indices {
			v.add(from.at(int(index)))
		}
	}
}

func pick[T int32 | int64](dst, from []T, indices []int32) {
	dst = dst[:len(indices)]
	for i, index := range indices {
		dst[i] = from[index]
	}
}

// A parquetColumn cuts the pages of one column of a row group into batches of
// whole rows.
type parquetColumn struct {
	leaf   *parquetField
	pages  parquet.Pages
	page   parquetPage
	unread int64 // entries in later pages

	dictionary *plainValues
	// If the leaf keeps its dictionary:
	index map[string]uint32
	words arrow.Array

	// The batch.
	def, rep []byte
	starts   []int       // the first entry of each row, if the column repeats
	values   plainValues // or, if the leaf keeps its dictionary, int32 indices
}

// A parquetPage is the unread part of a page.
type parquetPage struct {
	held     parquet.Page
	entries  int
	def, rep []byte
	indices  []int32 // into the dictionary, or nil for
	values   plainValues
	next     int // of the indices or values
}

func (c *parquetColumn) close() {
	parquet.Release(c.page.held)
	_ = c.pages.Close() // it only frees buffers
}

// more reports whether any entries are left, and if so makes page hold some.
func (c *parquetColumn) more() (bool, error) {
	for c.page.entries == 0 {
		parquet.Release(c.page.held)
		c.page = parquetPage{}
		if c.unread <= 0 {
			return false, nil
		}
		page, err := c.pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return false, errUneven
		}
		if err != nil {
			return false, err
		}
		c.unread -= page.NumValues()
		c.page = parquetPage{held: page, entries: int(page.NumValues()), def: page.DefinitionLevels(), rep: page.RepetitionLevels()}
		width, data := physicalWidth(c.leaf.physical), page.Data()
		switch d := page.Dictionary(); {
		case c.leaf.Type.ID() == arrow.NULL:
		case d == nil:
			c.page.values = viewValues(data, int(page.NumValues()-page.NumNulls()), width)
		case c.dictionary == nil:
			c.dictionary = new(viewValues(d.Page().Data(), d.Len(), width))
			fallthrough
		default:
			c.page.indices = slices.Clip(data.Int32())
		}
	}
	return true, nil
}

// read loads the next rows as the batch.
func (c *parquetColumn) read(rows int) error {
	// The values go into a record, so each batch has new ones.
	last := c.values
	c.values = plainValues{data: make([]byte, 0, len(last.data)+len(last.data)/8), width: physicalWidth(c.leaf.physical)}
	if c.leaf.words {
		c.values.width = 4
	} else if c.values.width == 0 {
		c.values.offsets = make([]uint32, 1, 1+len(last.offsets))
	}
	c.def, c.rep, c.starts = c.def[:0], c.rep[:0], c.starts[:0]
	for {
		more, err := c.more()
		if err != nil {
			return err
		}
		n, started := c.cut(rows)
		rows -= started
		whole := n == c.page.entries
		c.take(n)
		if len(c.values.data) > math.MaxInt32 && c.values.width == 0 {
			return errors.New("a few of its rows hold more than 2 GiB")
		}
		switch {
		case !more && rows > 0, len(c.starts) > 0 && c.starts[0] > 0:
			return errUneven
		case !more || !whole:
			return nil
		}
	}
}

// cut returns how many of the page's entries come before more than rows rows
// have started, and how many rows start among them.
func (c *parquetColumn) cut(rows int) (entries, started int) {
	if c.leaf.starts == 0 {
		n := min(rows, c.page.entries)
		return n, n
	}
	for ; ; entries, started = entries+1, started+1 {
		next := bytes.IndexByte(c.page.rep[entries:], 0)
		if next < 0 {
			return c.page.entries, started
		}
		if entries += next; started == rows {
			return entries, started
		}
		c.starts = append(c.starts, len(c.rep)+entries)
	}
}

// take moves n entries from the page to the batch.
func (c *parquetColumn) take(n int) {
	p, values := &c.page, n
	if c.leaf.starts > 0 {
		c.rep, p.rep = append(c.rep, p.rep[:n]...), p.rep[n:]
	}
	if c.leaf.present > 0 {
		values = bytes.Count(p.def[:n], []byte{c.leaf.present})
		c.def, p.def = append(c.def, p.def[:n]...), p.def[n:]
	}
	start, stop := p.next, p.next+values
	p.entries, p.next = p.entries-n, stop
	switch {
	case values == 0 || c.leaf.Type.ID() == arrow.NULL:
	case c.leaf.words && p.indices != nil:
		c.values.add(arrow.Int32Traits.CastToBytes(p.indices[start:stop]))
	case c.leaf.words:
		for i := start; i < stop; i++ {
			c.values.data = binary.LittleEndian.AppendUint32(c.values.data, c.indexOf(p.values.at(i)))
		}
	case p.indices != nil:
		c.values.addPicked(c.dictionary, p.indices[start:stop])
	default:
		c.values.addRange(&p.values, start, stop)
	}
}

// indexOf finds or adds a word in the dictionary. Writers stop using theirs when
// it is full.
func (c *parquetColumn) indexOf(word []byte) uint32 {
	if c.index == nil {
		old := c.dictionary
		c.index, c.dictionary = map[string]uint32{}, &plainValues{offsets: []uint32{0}}
		for i := 0; old != nil && i < old.len(); i++ {
			c.index[string(old.at(i))] = uint32(i)
			c.dictionary.add(old.at(i))
		}
	}
	i, ok := c.index[string(word)]
	if !ok {
		i = uint32(c.dictionary.len())
		c.index[string(word)] = i
		c.dictionary.add(word)
	}
	return i
}
