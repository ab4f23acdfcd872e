package formats

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/flightd/flightd/internal/fault"
)

const arrowMagic = "ARROW1"

// A footer ends an Arrow file and says where its messages are (File.fbs).
type footer struct {
	schema                []byte // as a Schema message
	dictionaries, batches []block
}

type block struct{ offset, header, body int64 }

const (
	blockSize  = 24
	metadataV5 = 4
)

func (s *Source) readArrowFile() (TableReader, error) {
	content, err := s.randomAccess()
	if err != nil {
		return nil, err
	}
	var tail [4 + len(arrowMagic)]byte
	end := content.Size() - int64(len(tail))
	_, err = content.ReadAt(tail[:], end)
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if err != nil || string(tail[4:]) != arrowMagic || length > end {
		return nil, errArrowCut
	}
	encoded, err := readDeclared(io.NewSectionReader(content, end-length, length), length)
	if err != nil {
		return nil, err
	}
	f, err := decodeFooter(encoded)
	if err != nil {
		return nil, err
	}
	blocks := slices.Concat(f.dictionaries, f.batches)
	var described int64
	for _, b := range blocks {
		described = max(described, b.offset+b.header+b.body)
	}
	if err := checkNotJoined(content, arrowMagic, described); err != nil {
		return nil, err
	}
	return newArrowReader(f.schema, func() (header, body []byte, err error) {
		if len(blocks) == 0 {
			return nil, nil, io.EOF
		}
		b := blocks[0]
		blocks = blocks[1:]
		if header, body, err = readMessage(io.NewSectionReader(content, b.offset, end-b.offset)); errors.Is(err, io.EOF) {
			err = errArrowCut
		}
		s.advance(b.header + b.body)
		return header, body, err
	})
}

func decodeFooter(encoded []byte) (f footer, err error) {
	defer func() {
		if recover() != nil { // how the FlatBuffers library checks bounds
			err = fault.Invalid.Errorf("the Arrow file's footer is malformed")
		}
	}()
	root := rootTable(encoded)
	blocks := func(field int) (list []block) {
		at := fieldOffset(root, field)
		for i := 0; at != 0 && i < root.VectorLen(at); i++ {
			item := encoded[root.Vector(at):][i*blockSize:]
			list = append(list, block{flatbuffers.GetInt64(item), int64(flatbuffers.GetInt32(item[8:])), flatbuffers.GetInt64(item[16:])})
		}
		return list
	}
	b := flatbuffers.NewBuilder(len(encoded) + 64)
	schema := embed(b, root, 1)
	b.StartObject(3) // a Message
	b.PrependUOffsetTSlot(2, schema, 0)
	b.PrependInt16Slot(0, max(root.GetInt16Slot(4, 0), metadataV5-1), 0) // old writers left it out
	b.PrependByteSlot(1, 1, 0)
	b.Finish(b.EndObject())
	return footer{b.FinishedBytes(), blocks(2), blocks(3)}, nil
}

// encode returns the footer with its length and the closing magic.
func (f *footer) encode() []byte {
	b := flatbuffers.NewBuilder(len(f.schema) + 256)
	blocks := func(list []block) flatbuffers.UOffsetT {
		b.StartVector(blockSize, len(list), 8)
		for _, item := range slices.Backward(list) {
			b.PrependInt64(item.body)
			b.PrependInt64(item.header) // 32 bits and their padding
			b.PrependInt64(item.offset)
		}
		return b.EndVector(len(list))
	}
	schema, dictionaries, batches := embed(b, rootTable(f.schema), 2), blocks(f.dictionaries), blocks(f.batches)
	b.StartObject(4)
	b.PrependUOffsetTSlot(1, schema, 0)
	b.PrependUOffsetTSlot(2, dictionaries, 0)
	b.PrependUOffsetTSlot(3, batches, 0)
	b.PrependInt16Slot(0, metadataV5, 0)
	b.Finish(b.EndObject())
	out := b.FinishedBytes()
	return append(binary.LittleEndian.AppendUint32(out, uint32(len(out))), arrowMagic...)
}

func rootTable(buf []byte) flatbuffers.Table {
	return flatbuffers.Table{Bytes: buf, Pos: flatbuffers.GetUOffsetT(buf)}
}

func fieldOffset(t flatbuffers.Table, field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(flatbuffers.VOffsetT(4 + 2*field)))
}

// embed copies the whole buffer of t into b, and returns where the table in
// one of t's fields now is. FlatBuffers offsets are relative, so the schema
// moves between a message and a footer without being taken apart.
func embed(b *flatbuffers.Builder, t flatbuffers.Table, field int) flatbuffers.UOffsetT {
	child := t.Indirect(t.Pos + fieldOffset(t, field))
	b.Prep(8, len(t.Bytes))
	return b.CreateByteVector(t.Bytes) - flatbuffers.SizeUOffsetT - child
}
