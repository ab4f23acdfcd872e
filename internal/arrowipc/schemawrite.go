package arrowipc

import (
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

type reference = flatbuffers.UOffsetT

// write builds the Schema message anew, so that whatever a client sent, others
// get a header that passes their verifiers.
func (s *Schema) write() []byte {
	b := flatbuffers.NewBuilder(512)
	fields, metadata := writeFields(b, s.Fields), writeMetadata(b, s.Metadata)
	b.StartObject(4)
	b.PrependUOffsetTSlot(1, fields, 0)
	b.PrependUOffsetTSlot(2, metadata, 0)
	return finishMessage(b, SchemaMessage, b.EndObject(), 0)
}

func writeTables[T any](b *flatbuffers.Builder, items []T, write func(T) reference) reference {
	tables := make([]reference, len(items))
	for i, item := range items {
		tables[i] = write(item)
	}
	b.StartVector(4, len(tables), 4)
	for _, t := range slices.Backward(tables) {
		b.PrependUOffsetT(t)
	}
	return b.EndVector(len(tables))
}

func writeMetadata(b *flatbuffers.Builder, metadata [][2]string) reference {
	if len(metadata) == 0 {
		return 0
	}
	return writeTables(b, metadata, func(pair [2]string) reference {
		key, value := b.CreateString(pair[0]), b.CreateString(pair[1])
		b.StartObject(2)
		b.PrependUOffsetTSlot(0, key, 0)
		b.PrependUOffsetTSlot(1, value, 0)
		return b.EndObject()
	})
}

func writeFields(b *flatbuffers.Builder, fields []*Field) reference {
	return writeTables(b, fields, func(f *Field) reference {
		values, encoding := f, reference(0)
		if f.Dictionary != nil {
			index := writeType(b, f.Type)
			b.StartObject(4)
			b.PrependInt64Slot(0, f.DictionaryID, 0)
			b.PrependUOffsetTSlot(1, index, 0)
			b.PrependBoolSlot(2, f.Ordered, false)
			values, encoding = f.Dictionary, b.EndObject()
		}
		name, params := b.CreateString(f.Name), writeType(b, values.Type)
		children, metadata := writeFields(b, values.Children), writeMetadata(b, f.Metadata)
		b.StartObject(7)
		b.PrependUOffsetTSlot(0, name, 0)
		b.PrependUOffsetTSlot(3, params, 0)
		b.PrependUOffsetTSlot(4, encoding, 0)
		b.PrependUOffsetTSlot(5, children, 0)
		b.PrependUOffsetTSlot(6, metadata, 0)
		b.PrependBoolSlot(1, f.Nullable, false)
		b.PrependByteSlot(2, byte(values.Type.ID), 0)
		return b.EndObject()
	})
}

func writeType(b *flatbuffers.Builder, t Type) reference {
	var extra reference
	if t.ID == TypeUnion {
		b.StartVector(4, len(t.Extra), 4)
		for _, code := range slices.Backward([]byte(t.Extra)) {
			b.PrependInt32(int32(code))
		}
		extra = b.EndVector(len(t.Extra))
	} else if t.Extra != "" {
		extra = b.CreateString(t.Extra)
	}
	b.StartObject(3)
	b.PrependUOffsetTSlot(1, extra, 0)
	for i, p := range typeInfos[t.ID].params {
		switch value := t.Params[i]; p.bytes {
		case 1:
			b.PrependBoolSlot(i, value != 0, false)
		case 2:
			b.PrependInt16Slot(i, int16(value), int16(p.fallback))
		default:
			b.PrependInt32Slot(i, value, p.fallback)
		}
	}
	return b.EndObject()
}
