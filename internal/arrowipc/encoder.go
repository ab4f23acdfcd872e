package arrowipc

import (
	"slices"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
	flatbuffers "github.com/google/flatbuffers/go"
)

// Encoder turns batches into the messages of one stream, after its schema.
type Encoder struct {
	// MaxDictionary, if not 0, is the size above which a dictionary of strings or
	// fixed-width values goes out in parts, as deltas. Schema.View reads none.
	MaxDictionary int64

	schema      *Schema
	compression Compression
	sent        Dictionaries

	builder *flatbuffers.Builder
	layout  layout
	spans   []int64
	body    [][]byte
}

// NewEncoder returns an encoder of batches that have the types of s.
func NewEncoder(s *Schema, c Compression) *Encoder {
	return &Encoder{schema: s, compression: c, sent: Dictionaries{}, builder: flatbuffers.NewBuilder(256)}
}

// Encode emits the dictionaries that are not the arrays last sent, then the
// batch. A message's slices are reused once emit returns, but never the bytes
// of its body: those are the batch's own wherever the format allows.
func (e *Encoder) Encode(b *Batch, emit func(Message) error) error {
	if b.Encoded != nil {
		return emit(*b.Encoded)
	}
	if e.schema.HasDictionaries() {
		if err := e.encodeDictionaries(e.schema.Fields, b.Columns, emit); err != nil {
			return err
		}
	}
	return e.encode(Message{Kind: BatchMessage}, b.Rows, b.Columns, emit)
}

func (e *Encoder) encodeDictionaries(fields []*Field, arrays []*Array, emit func(Message) error) error {
	for i, f := range fields {
		if err := e.encodeDictionaries(f.Children, arrays[i].Children, emit); err != nil {
			return err
		}
		values := arrays[i].Dictionary
		if f.Dictionary == nil || values == e.sent[f.DictionaryID] {
			continue
		}
		if err := e.encodeDictionaries(f.Dictionary.Children, values.Children, emit); err != nil {
			return err
		}
		if err := e.encodeDictionary(f.DictionaryID, values, emit); err != nil {
			return err
		}
		e.sent[f.DictionaryID] = values
	}
	return nil
}

func (e *Encoder) encodeDictionary(id int64, values *Array, emit func(Message) error) error {
	whole := &Batch{Rows: values.Len, Columns: []*Array{values}}
	for start := 0; ; {
		rows := whole.Rows - start
		if e.MaxDictionary > 0 && values.growsInPlace() {
			rows = min(rows, whole.Fit(start, e.MaxDictionary))
		}
		m := Message{Kind: DictionaryMessage, DictionaryID: id, delta: start > 0}
		err := e.encode(m, rows, whole.Slice(start, start+rows).Columns, emit)
		if start += rows; err != nil || start == whole.Rows {
			return err
		}
	}
}

func (e *Encoder) encode(m Message, rows int, columns []*Array, emit func(Message) error) error {
	l := &e.layout
	l.nodes, l.buffers, l.variadic = l.nodes[:0], l.buffers[:0], l.variadic[:0]
	for _, column := range columns {
		if err := l.add(column, 0, rows); err != nil {
			return err
		}
	}
	e.spans, e.body = e.spans[:0], e.body[:0]
	var length int64
	for i, buffer := range l.buffers {
		buffer, err := e.compression.compress(buffer)
		if err != nil {
			return err
		}
		l.buffers[i], e.spans = buffer, append(e.spans, length, int64(len(buffer)))
		for _, piece := range [][]byte{buffer, padding[:-len(buffer)&(Alignment-1)]} {
			if len(piece) > 0 {
				e.body, length = append(e.body, piece), length+int64(len(piece))
			}
		}
	}
	m.Header, m.Body, m.Buffers = e.header(m, rows, length), e.body, l.buffers
	return emit(m)
}

func (e *Encoder) header(m Message, rows int, bodyLength int64) []byte {
	b := e.builder
	b.Reset()
	vector := func(values []int64, perItem int) reference {
		b.StartVector(8, len(values), 8)
		for _, v := range slices.Backward(values) {
			b.PrependInt64(v)
		}
		return b.EndVector(len(values) / perItem)
	}
	nodes, spans := vector(e.layout.nodes, 2), vector(e.spans, 2)
	var variadic, compression reference
	if len(e.layout.variadic) > 0 {
		variadic = vector(e.layout.variadic, 1)
	}
	if e.compression != Uncompressed {
		b.StartObject(2)
		b.PrependByteSlot(0, byte(e.compression-1), 0)
		compression = b.EndObject()
	}
	b.StartObject(5)
	b.PrependInt64Slot(0, int64(rows), 0)
	b.PrependUOffsetTSlot(1, nodes, 0)
	b.PrependUOffsetTSlot(2, spans, 0)
	b.PrependUOffsetTSlot(3, compression, 0)
	b.PrependUOffsetTSlot(4, variadic, 0)
	header := b.EndObject()
	if m.Kind == DictionaryMessage {
		b.StartObject(3)
		b.PrependInt64Slot(0, m.DictionaryID, 0)
		b.PrependUOffsetTSlot(1, header, 0)
		b.PrependBoolSlot(2, m.delta, false)
		header = b.EndObject()
	}
	return finishMessage(b, m.Kind, header, bodyLength)
}

// layout is arrays flattened as a message lists them.
type layout struct {
	nodes    []int64 // length and nulls of each
	buffers  [][]byte
	variadic []int64
}

// add lists values [start, stop) of a, with offsets from zero.
func (l *layout) add(a *Array, start, stop int) (err error) {
	f, n := a.Field, stop-start
	if n == 0 {
		a, start, stop = Empty(f), 0, 0
	} else if !a.sendable(start, stop) {
		if a, err = gather([]*Array{a}, []Run{{0, start, n}}); err != nil {
			return err
		}
		start, stop = 0, n
	}
	nulls, first := a.nulls(start, stop), a.Offset+start
	l.nodes = append(l.nodes, int64(n), int64(nulls))
	if f.Layout.hasValidity() {
		l.buffers = append(l.buffers, sliceBits(a.Buffers[0], first, n*min(nulls, 1)))
	}
	fixed := func(buffer, width int) { l.buffers = append(l.buffers, a.Buffers[buffer][first*width:][:n*width]) }
	from, to := first, first+n // of the children
	switch f.Layout {
	case Bits:
		l.buffers = append(l.buffers, sliceBits(a.Buffers[1], first, n))
	case Fixed:
		fixed(1, f.Width)
	case Binary, List:
		offsets := padding[:f.Width]
		if n > 0 {
			from, to = a.offset(start), a.offset(stop)
			if offsets = a.Buffers[1][first*f.Width:][:(n+1)*f.Width]; from != 0 {
				offsets = shifted(allocate(len(offsets)), offsets, f.Width, -from)
			}
		}
		if l.buffers = append(l.buffers, offsets); f.Layout == Binary {
			l.buffers = append(l.buffers, a.Buffers[2][from:to])
		}
	case FixedList:
		from, to = from*f.Width, to*f.Width
	case View:
		fixed(1, viewSize)
		l.buffers, l.variadic = append(l.buffers, a.Buffers[2:]...), append(l.variadic, int64(len(a.Buffers)-2))
	case ListView:
		fixed(1, f.Width)
		fixed(2, f.Width)
	case SparseUnion, DenseUnion:
		if fixed(0, 1); f.Layout == DenseUnion {
			fixed(1, 4)
		}
	}
	for _, child := range a.Children {
		if f.Layout.scattered() {
			from, to = 0, child.Len
		}
		if err := l.add(child, from, to); err != nil {
			return err
		}
	}
	return nil
}

// next removes the first array from l, and returns it as it would be received.
// like is the array that was added, which has the dictionaries.
func (l *layout) next(like *Array) *Array {
	count := bufferCounts[like.Field.Layout]
	if like.Field.Layout == View {
		count, l.variadic = count+int(l.variadic[0]), l.variadic[1:]
	}
	a := &Array{Field: like.Field, Len: int(l.nodes[0]), Buffers: l.buffers[:count:count], Dictionary: like.Dictionary}
	l.nodes, l.buffers = l.nodes[2:], l.buffers[count:]
	for _, child := range like.Children {
		a.Children = append(a.Children, l.next(child))
	}
	return a
}

// scattered layouts point anywhere in their data, so a slice of them can only
// be sent with all of that data, or copied.
func (l Layout) scattered() bool { return l == View || l == ListView || l == DenseUnion || l == RunEnd }

// sendable reports whether a range can be sent without gathering it first:
// whether the data that would go with it is not much more than it uses.
func (a *Array) sendable(start, stop int) bool {
	if !a.Field.Layout.scattered() {
		return true
	}
	if a.Field.Layout == RunEnd {
		return a.Offset+start == 0 && a.Children[0].offset(a.Children[0].Len-1) == stop && a.Children[0].Len == a.Children[1].Len
	}
	const unbounded = 1 << 50
	var data int64
	for _, child := range a.Children {
		data += child.size(0, child.Len, unbounded)
	}
	for i := 2; a.Field.Layout == View && i < len(a.Buffers); i++ {
		data += int64(len(a.Buffers[i]))
	}
	return data <= a.size(start, stop, data)
}

func sliceBits(bits []byte, first, n int) []byte {
	switch {
	case n == 0:
		return nil
	case first%8 == 0:
		return bits[first/8 : (first+n+7)/8]
	}
	moved := allocate((n + 7) / 8)
	bitutil.CopyBitmap(bits, first, n, moved, 0)
	return moved
}

// shifted fills dst with offsets plus delta, and returns it.
func shifted(dst, offsets []byte, width, delta int) []byte {
	if width == 4 {
		shift(cast[int32](dst), cast[int32](offsets), int32(delta))
	} else {
		shift(cast[int64](dst), cast[int64](offsets), int64(delta))
	}
	return dst
}

func shift[T int32 | int64](dst, src []T, delta T) {
	dst = dst[:len(src)]
	for i, offset := range src {
		dst[i] = offset + delta
	}
}
