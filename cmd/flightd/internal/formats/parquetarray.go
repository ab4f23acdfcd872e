package formats

import (
	"errors"
	"math"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/parquet-go/parquet-go"
)

// assemble makes an array of what the columns' batches hold of a field, which
// must come to length slots.
func assemble(f *parquetField, columns []parquetColumn, length int) (arrow.ArrayData, error) {
	c := &columns[f.column]
	if len(f.children) == 0 {
		return c.array(length)
	}
	valid, offsets, err := c.slots(f, length)
	if err != nil {
		return nil, err
	}
	buffers, inner := [][]byte{valid}, length
	if offsets != nil {
		buffers, inner = append(buffers, arrow.Int32Traits.CastToBytes(offsets)), int(offsets[length])
	}
	children := make([]arrow.ArrayData, len(f.children))
	for i, child := range f.children {
		if children[i], err = assemble(child, columns, inner); err != nil {
			return nil, err
		}
	}
	return newData(f.Type, f.Nullable, length, buffers, children...), nil
}

// newData wraps buffers, of which the first is the validity or nil.
func newData(t arrow.DataType, nullable bool, length int, buffers [][]byte, children ...arrow.ArrayData) *array.Data {
	wrapped, missing := make([]*memory.Buffer, len(buffers)), 0
	if nullable && buffers[0] != nil {
		missing = length - bitutil.CountSetBits(buffers[0], 0, length)
	}
	for i, b := range buffers {
		if i > 0 || missing > 0 {
			wrapped[i] = memory.NewBufferBytes(b)
		}
	}
	return array.NewData(t, length, wrapped, children, missing, 0)
}

// slots reads from the batch's levels which slots of f are present and, if f is
// a list or a map, where their items start.
func (c *parquetColumn) slots(f *parquetField, length int) (valid []byte, offsets []int32, err error) {
	if c.leaf.present == 0 {
		return nil, nil, nil // nothing on the way is optional or repeated
	}
	if len(c.def) > math.MaxInt32 {
		return nil, nil, errors.New("a few of its rows hold more than 2^31 values")
	}
	valid = make([]byte, bitutil.BytesForBits(int64(length)))
	_, isList := f.Type.(arrow.ListLikeType)
	if isList {
		offsets = make([]int32, length+1)
	}
	item := f.items()
	if isList && c.leaf.starts == 1 { // a row is one list, so only its first entry matters
		for row, start := range c.starts {
			bitutil.SetBitTo(valid, row, c.def[start] >= f.present)
			if offsets[row+1] = offsets[row]; c.def[start] < item.exists {
				continue
			}
			end := len(c.def)
			if row+1 < length {
				end = c.starts[row+1]
			}
			offsets[row+1] += int32(end - start)
		}
		return valid, offsets, nil
	}
	slot := 0
	for i, def := range c.def {
		var rep byte
		if c.leaf.starts > 0 {
			rep = c.rep[i]
		}
		if rep <= f.starts && def >= f.exists {
			if slot == length {
				return nil, nil, errUneven
			}
			bitutil.SetBitTo(valid, slot, def >= f.present)
			if slot++; isList {
				offsets[slot] = offsets[slot-1]
			}
		}
		if isList && rep <= item.starts && def >= item.exists {
			offsets[slot]++
		}
	}
	if slot != length {
		return nil, nil, errUneven
	}
	return valid, offsets, nil
}

// array returns the batch's values, with room for the nulls among them.
func (c *parquetColumn) array(length int) (arrow.ArrayData, error) {
	f := c.leaf
	if f.Type.ID() == arrow.NULL {
		return array.NewNull(length).Data(), nil
	}
	values, err := logicalValues(f, c.values)
	if err != nil {
		return nil, err
	}
	var valid []byte
	if values.len() != length {
		if valid, _, err = c.slots(f, length); err != nil {
			return nil, err
		}
		if bitutil.CountSetBits(valid, 0, length) != values.len() {
			return nil, errUneven
		}
		values = spread(values, valid, length)
	}
	if !f.words {
		return flatData(f.Type, f.Nullable, valid, values), nil
	}
	if c.dictionary == nil {
		c.dictionary = &plainValues{offsets: []uint32{0}}
	}
	if c.words == nil || c.words.Len() != c.dictionary.len() {
		c.words = array.MakeFromData(flatData(f.Type, false, nil, *c.dictionary))
	}
	t := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: f.Type}
	return array.NewDictionaryArray(t, array.MakeFromData(flatData(t.IndexType, f.Nullable, valid, values)), c.words).Data(), nil
}

func flatData(t arrow.DataType, nullable bool, valid []byte, v plainValues) arrow.ArrayData {
	buffers := [][]byte{valid, v.data}
	if v.width == 0 {
		buffers = [][]byte{valid, arrow.Uint32Traits.CastToBytes(v.offsets), v.data}
	} else if t.ID() == arrow.BOOL {
		buffers[1] = make([]byte, bitutil.BytesForBits(int64(len(v.data))))
		for i, b := range v.data {
			bitutil.SetBitTo(buffers[1], i, b != 0)
		}
	}
	return newData(t, nullable, v.len(), buffers)
}

// spread puts values into the valid slots, and leaves the others empty.
func spread(v plainValues, valid []byte, length int) plainValues {
	out, next := plainValues{data: v.data, width: v.width}, 0
	if v.width == 0 {
		out.offsets = make([]uint32, length+1)
		for i := range length {
			if bitutil.BitIsSet(valid, i) {
				next++
			}
			out.offsets[i+1] = v.offsets[next]
		}
		return out
	}
	out.data = make([]byte, length*v.width)
	for i := range length {
		if bitutil.BitIsSet(valid, i) {
			copy(out.at(i), v.at(next))
			next++
		}
	}
	return out
}

// logicalValues lays values out as the leaf's Arrow type does.
func logicalValues(f *parquetField, v plainValues) (_ plainValues, err error) {
	switch t := f.Type.(type) {
	case *arrow.Int8Type, *arrow.Uint8Type:
		return plainValues{data: narrow[uint8](v.data), width: 1}, nil
	case *arrow.Int16Type, *arrow.Uint16Type:
		return plainValues{data: arrow.Uint16Traits.CastToBytes(narrow[uint16](v.data)), width: 2}, nil
	case arrow.DecimalType:
		return decimals(v, f.Type.(arrow.FixedWidthDataType).Bytes(), f.physical.Kind() >= parquet.ByteArray)
	case *arrow.Date32Type:
		if f.calendar != gregorian {
			err = rebase(arrow.Int32Traits.CastFromBytes(v.data), 1, f.calendar)
		}
	case *arrow.TimestampType:
		times := arrow.Int64Traits.CastFromBytes(v.data)
		if f.physical.Kind() == parquet.Int96 {
			times, err = int96Times(v.data, t.Unit, f.mayTruncate)
		}
		if err == nil && f.calendar != gregorian {
			err = rebase(times, 86400e9/int64(t.Unit.Multiplier()), f.calendar)
		}
		v = plainValues{data: arrow.Int64Traits.CastToBytes(times), width: 8}
	}
	return v, err
}

func narrow[T uint8 | uint16](data []byte) []T {
	wide := arrow.Int32Traits.CastFromBytes(data)
	out := make([]T, len(wide))
	for i, n := range wide {
		out[i] = T(n)
	}
	return out
}

// decimals turns two's complement integers into little-endian ones of one width.
func decimals(v plainValues, width int, bigEndian bool) (plainValues, error) {
	out := plainValues{data: make([]byte, v.len()*width), width: width}
	for i := range v.len() {
		from, to := v.at(i), out.at(i)
		var sign byte
		for j := range max(len(from), width) {
			b := sign
			switch {
			case j >= len(from):
			case bigEndian:
				b = from[len(from)-1-j]
			default:
				b = from[j]
			}
			if j < width {
				to[j], sign = b, byte(int8(b)>>7)
			} else if b != sign {
				return out, errors.New("a decimal has more digits than its type allows")
			}
		}
	}
	return out, nil
}
