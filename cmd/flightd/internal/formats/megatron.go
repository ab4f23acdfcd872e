package formats

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/internal/fault"
)

// Megatron keeps sequences of tokens end to end in NAME.bin. NAME.idx has a
// megatronHeader, each sequence's length as int32, each one's offset in bytes as
// int64, the sequences at which documents start as int64, and for multimodal
// data each sequence's mode as int8.
const megatron Format = "megatron"

const megatronMagic = "MMIDIDX\x00\x00"

type megatronHeader struct {
	Magic                [len(megatronMagic)]byte
	Version              uint64
	Type                 uint8
	Sequences, Documents int64
}

// Megatron's forks disagree on which of the codes 6 and 7 is float32.
var megatronTypes = map[uint8]string{1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16", 9: "uint32", 10: "uint64"}

type megatronReader struct {
	source *Source
	schema *arrow.Schema
	tokens *io.SectionReader
	width  int64

	lengths, offsets, documents, modes *io.SectionReader // the unread parts of the index
	row, rows, document, read          int64             // document is the next row that starts one
}

func (s *Source) readMegatron() (TableReader, error) {
	prefix, ok := strings.CutSuffix(s.path, ".idx")
	if !ok {
		return nil, fault.Invalid.Errorf("this is a Megatron index; give its path, which must end with .idx, so that its .bin can be found")
	}
	index, err := s.randomAccess()
	if err != nil {
		return nil, err
	}
	var h megatronHeader
	if err := binary.Read(index, binary.LittleEndian, &h); err != nil || h.Version != 1 {
		return nil, fault.Invalid.Errorf("the Megatron index is cut short, or is not of version 1")
	}
	item, n, at := Types[megatronTypes[h.Type]], h.Sequences, int64(binary.Size(h))
	if item == nil {
		return nil, fault.Invalid.Errorf("the Megatron index has the type code %d, which is not one of integers", h.Type)
	}
	rest := index.Size() - at - 12*n - 8*h.Documents
	if min(n, h.Documents) < 0 || max(n, h.Documents) > index.Size() || rest != 0 && rest != n {
		return nil, fault.Invalid.Errorf("the Megatron index has %d bytes, which do not make %d sequences and %d documents", index.Size(), n, h.Documents)
	}
	bin, err := os.Open(prefix + ".bin")
	if err != nil {
		return nil, fault.Invalid.Errorf("the tokens of this Megatron index: %w", err)
	}
	s.closers = append(s.closers, func() { _ = bin.Close() })
	if s.total, err = bin.Seek(0, io.SeekEnd); err != nil {
		return nil, err
	}
	r := &megatronReader{
		source: s, tokens: io.NewSectionReader(bin, 0, s.total), width: int64(item.(arrow.FixedWidthDataType).Bytes()), rows: n, document: -1,
		lengths: io.NewSectionReader(index, at, 4*n), offsets: io.NewSectionReader(index, at+4*n, 8*n),
	}
	fields := []arrow.Field{{Name: "tokens", Type: arrow.ListOf(item), Nullable: true}}
	if h.Documents > 1 && h.Documents != n+1 { // some document is not one sequence
		r.documents = io.NewSectionReader(index, at+12*n, 8*h.Documents)
		fields = append(fields, arrow.Field{Name: "starts_document", Type: Types["bool"], Nullable: true})
	}
	if rest > 0 {
		r.modes = io.NewSectionReader(index, index.Size()-n, n)
		fields = append(fields, arrow.Field{Name: "mode", Type: Types["int8"], Nullable: true})
	}
	r.schema = arrow.NewSchema(fields, nil)
	return r, nil
}

func (r *megatronReader) Schema() *arrow.Schema { return r.schema }

func (r *megatronReader) Read() (arrow.Record, error) {
	if r.row == r.rows {
		if r.read != r.tokens.Size() {
			return nil, fault.Invalid.Errorf("the index describes %d bytes, but its .bin has %d; are they of one pair?", r.read, r.tokens.Size())
		}
		return nil, io.EOF
	}
	tokens, err := r.readTokens()
	if err != nil {
		return nil, err
	}
	rows := tokens.Len()
	columns := []arrow.Array{array.MakeFromData(tokens)}
	if r.documents != nil {
		starts := plainValues{data: make([]byte, rows), width: 1}
		for err == nil && r.document < r.row+int64(rows) {
			if r.document >= r.row {
				starts.data[r.document-r.row] = 1
			}
			err = binary.Read(r.documents, binary.LittleEndian, &r.document)
		}
		if err != nil { // not wrapped, since it may be io.EOF
			return nil, fault.Invalid.Errorf("the index's documents end before its sequences: %v", err.Error())
		}
		columns = append(columns, array.MakeFromData(flatData(Types["bool"], false, nil, starts)))
	}
	if r.modes != nil {
		modes := plainValues{data: make([]byte, rows), width: 1}
		if _, err := r.modes.ReadAt(modes.data, r.row); err != nil {
			return nil, err
		}
		columns = append(columns, array.MakeFromData(flatData(Types["int8"], false, nil, modes)))
	}
	r.row += int64(rows)
	return array.NewRecord(r.schema, columns, int64(rows)), r.source.ctx.Err()
}

// readTokens reads the sequences from row on that fill a batch.
func (r *megatronReader) readTokens() (arrow.ArrayData, error) {
	most := min(r.rows-r.row, 1<<14)
	lengths, offsets := make([]int32, most), make([]int64, most)
	if _, err := r.lengths.ReadAt(arrow.Int32Traits.CastToBytes(lengths), 4*r.row); err != nil {
		return nil, err
	}
	if _, err := r.offsets.ReadAt(arrow.Int64Traits.CastToBytes(offsets), 8*r.row); err != nil {
		return nil, err
	}
	ends, size := []int32{0}, int64(0)
	for i := 0; i < len(lengths) && size < batchBytes; i++ {
		end := size + r.width*int64(lengths[i])
		if offsets[i] != r.read+size || end < size || r.read+end > r.tokens.Size() || end/r.width > math.MaxInt32 {
			return nil, fault.Invalid.Errorf("sequence %d, of %d tokens at byte %d, does not follow the one before it within the %d bytes of the .bin",
				r.row+int64(i), lengths[i], offsets[i], r.tokens.Size())
		}
		ends, size = append(ends, int32(end/r.width)), end
	}
	values := plainValues{data: make([]byte, size), width: int(r.width)}
	if _, err := r.tokens.ReadAt(values.data, r.read); err != nil && size > 0 {
		return nil, fmt.Errorf("reading the .bin: %s", err.Error())
	}
	r.read += size
	r.source.advance(size)
	t := r.schema.Field(0).Type.(*arrow.ListType)
	return newData(t, false, len(ends)-1, [][]byte{nil, arrow.Int32Traits.CastToBytes(ends)}, flatData(t.Elem(), false, nil, values)), nil
}
