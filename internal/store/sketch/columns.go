package sketch

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

const (
	maxColumns    = 16
	maxColumnName = 255
	// MaxKeyBytes bounds the strings and binaries of one key together.
	MaxKeyBytes = 16 << 10
	// MaxBatchBytes bounds the keys of a batch, and its sketches.
	MaxBatchBytes = 1 << 30
)

// An encoded key is its columns in turn. A number is big-endian with its top bit
// flipped. A string has the bytes 0 and 1 as 1 1 and 1 2, and ends with a 0. So
// keys sort as their columns do, and none begins with another.
const (
	endOfString = 0
	escape      = 1
)

var (
	dateType      = arrowipc.Type{ID: arrowipc.TypeDate}
	timestampType = arrowipc.Type{ID: arrowipc.TypeTimestamp, Params: [3]int32{2}, Extra: "UTC"}

	columnTypes = map[string]arrowipc.Type{
		"string": {ID: arrowipc.TypeString}, "binary": {ID: arrowipc.TypeBinary},
		"int64": arrowipc.NumberType[int64](), "date32": dateType, "timestamp": timestampType,
	}
	// intColumns are those of a set that was created without any.
	intColumns = Columns{arrowipc.NumberField[int64]("key")}
)

// Columns are the columns of a key.
type Columns []*arrowipc.Field

// ColumnsOf checks the key columns of a set. Nil stands for int64 keys.
func ColumnsOf(declared []protocol.KeyColumn) (columns Columns, err error) {
	if declared == nil {
		return intColumns, nil
	}
	if len(declared) < 1 || len(declared) > maxColumns {
		return nil, fault.Invalid.Errorf("key_columns has %d columns, and must have 1 to %d", len(declared), maxColumns)
	}
	for _, c := range declared {
		t, known := columnTypes[c.Type]
		switch {
		case c.Name == "" || len(c.Name) > maxColumnName:
			return nil, fault.Invalid.Errorf("the name of a key column must have 1 to %d bytes, and %.64q has %d", maxColumnName, c.Name, len(c.Name))
		case c.Name == "item" || c.Name == "sketch" || c.Name == "estimate":
			return nil, fault.Invalid.Errorf("a key column cannot be named %q, since calls have another column of that name", c.Name)
		case columns.Index(c.Name) >= 0:
			return nil, fault.Invalid.Errorf("key_columns has %q twice", c.Name)
		case !known:
			return nil, fault.Invalid.Errorf("key column %q has the type %.64q, and needs string, binary, int64, date32 or timestamp", c.Name, c.Type)
		}
		columns = append(columns, arrowipc.NewField(c.Name, t))
	}
	return columns, nil
}

// Index returns the position of a column, or -1.
func (c Columns) Index(name string) int {
	return slices.IndexFunc(c, func(f *arrowipc.Field) bool { return f.Name == name })
}

// Names returns the columns' names.
func (c Columns) Names() (names []string) {
	for _, f := range c {
		names = append(names, f.Name)
	}
	return names
}

// Pick returns the columns at some positions.
func (c Columns) Pick(positions []int) (picked Columns) {
	for _, i := range positions {
		picked = append(picked, c[i])
	}
	return picked
}

func isTime(f *arrowipc.Field) bool { return f.Type == dateType || f.Type == timestampType }

// end returns where the value of column f ends, given where in key it starts.
func end(f *arrowipc.Field, key []byte, start int) int {
	if f.Layout == arrowipc.Fixed {
		return start + f.Width
	}
	return start + bytes.IndexByte(key[start:], endOfString) + 1
}

// prefix returns the part of a key that has the columns c, which are its first.
func (c Columns) prefix(key []byte) []byte {
	at := 0
	for _, f := range c {
		at = end(f, key, at)
	}
	return key[:at]
}

func appendNumber(dst []byte, width int, v int64) []byte {
	if width == 4 {
		return binary.BigEndian.AppendUint32(dst, uint32(v)^1<<31)
	}
	return binary.BigEndian.AppendUint64(dst, uint64(v)^1<<63)
}

func numberOf(encoded []byte) int64 {
	if len(encoded) == 4 {
		return int64(int32(binary.BigEndian.Uint32(encoded) ^ 1<<31))
	}
	return int64(binary.BigEndian.Uint64(encoded) ^ 1<<63)
}

func appendString(dst, value []byte) []byte { return append(appendEscaped(dst, value), endOfString) }

func needsEscapes(value []byte) bool {
	return bytes.IndexByte(value, endOfString) >= 0 || bytes.IndexByte(value, escape) >= 0
}

func appendEscaped(dst, value []byte) []byte {
	if !needsEscapes(value) {
		return append(dst, value...)
	}
	for _, b := range value {
		if b <= escape {
			dst, b = append(dst, escape), b+1
		}
		dst = append(dst, b)
	}
	return dst
}

func appendUnescaped(dst, encoded []byte) []byte {
	for {
		at := bytes.IndexByte(encoded, escape)
		if at < 0 {
			return append(dst, encoded[:len(encoded)-1]...)
		}
		dst, encoded = append(append(dst, encoded[:at]...), encoded[at+1]-1), encoded[at+2:]
	}
}

// Decode returns a copy of keys as the columns at some ascending positions; nil
// means all.
func (c Columns) Decode(keys *Keys, positions []int) (arrays []*arrowipc.Array) {
	if len(keys.Ints) > 0 {
		return []*arrowipc.Array{arrowipc.Numbers(slices.Clone(keys.Ints))}
	}
	data, n := keys.Encoded.Values, keys.Len()
	starts := slices.Clone(keys.Encoded.Offsets[:n])
	for i, f := range c {
		wanted := positions == nil || slices.Contains(positions, i)
		var values Blobs
		if wanted && f.Layout == arrowipc.Fixed {
			values.Values = make([]byte, 0, n*f.Width+8)
		} else if wanted && n > 0 {
			values = blobs(make([]int32, 1, n+1), make([]byte, 0, len(data)-int(starts[0])))
		}
		for row, start := range starts {
			stop := end(f, data, int(start))
			if starts[row] = int32(stop); wanted && f.Layout == arrowipc.Fixed {
				values.Values = binary.LittleEndian.AppendUint64(values.Values, uint64(numberOf(data[start:stop])))[:(row+1)*f.Width]
			} else if wanted {
				values.Extend(appendUnescaped(values.Values, data[start:stop]))
			}
		}
		if wanted && f.Layout == arrowipc.Fixed {
			arrays = append(arrays, arrowipc.FixedOf(f.Type, values.Values))
		} else if wanted {
			a := values.Array()
			a.Field = f
			arrays = append(arrays, a)
		}
	}
	return arrays
}
