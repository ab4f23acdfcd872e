package arrowipc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/fault"
)

// Decoder validates the messages of one stream. Its errors are fault.Invalid.
type Decoder struct {
	// Admit, if set, may refuse a batch or a dictionary before memory is spent on it. It
	// is told the bytes to be decompressed, and the length of the longest array.
	Admit func(bytes, values int64) error

	limits       Limits
	schema       *Schema
	stream       *schemaReader
	dictionaries Dictionaries
	sizes        map[int64]int64 // of each dictionary
	held         int64           // their sum
	// credit is the bytes that deltas may yet cause to be copied.
	credit int64
}

// NewDecoder returns a decoder that expects a schema first.
func NewDecoder(limits Limits) *Decoder {
	return &Decoder{limits: limits.withDefaults(), dictionaries: Dictionaries{}, sizes: map[int64]int64{}, credit: 1 << 30}
}

// Schema is nil until the stream's first message.
func (d *Decoder) Schema() *Schema { return d.schema }

// Held is the size of the dictionaries.
func (d *Decoder) Held() int64 { return d.held }

// Decode takes the next message, and returns its batch, or nil for a schema or
// a dictionary. Batches view body, and the bodies of their dictionaries.
func (d *Decoder) Decode(header, body []byte) (batch *Batch, err error) {
	if d.schema == nil {
		d.schema, d.stream, err = parseSchema(header, d.limits)
		return nil, err
	}
	err = parse(func() error {
		e, err := readEnvelope(header)
		switch {
		case err != nil:
			return err
		case e.kind == SchemaMessage:
			return errors.New("the stream has a second schema")
		case e.bodyLength > int64(len(body)):
			return fmt.Errorf("the message declares a body of %d bytes, and has %d", e.bodyLength, len(body))
		case e.kind == DictionaryMessage:
			return d.decodeDictionary(e.header, body)
		}
		batch, err = d.decodeBatch(d.schema, e.header, body)
		return err
	})
	if err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	return batch, nil
}

func (d *Decoder) tooLarge(what string) error {
	return fmt.Errorf("%s more than %d bytes once decoded, which is the limit; send smaller batches", what, d.limits.MaxDecoded)
}

func (d *Decoder) decodeBatch(schema *Schema, t table, bytes []byte) (*Batch, error) {
	b, err := readBody(t, bytes, d.dictionaries)
	if err != nil {
		return nil, err
	}
	room, unclaimed := d.limits.MaxDecoded, len(bytes)
	for i := range len(b.spans) / 16 {
		if unclaimed -= len(b.span(i)); unclaimed < 0 {
			return nil, errors.New("the batch's buffers overlap")
		}
		size := b.compression.decodedSize(b.span(i))
		if size > room {
			return nil, d.tooLarge("the batch declares")
		}
		room -= size
	}
	if d.Admit != nil {
		var inflated, longest int64
		if b.compression != Uncompressed {
			inflated = d.limits.MaxDecoded - room
		}
		for i := range len(b.nodes) / 16 {
			longest = max(longest, min(intAt(b.nodes, 8, 2*i), maxLength))
		}
		if err := d.Admit(inflated, longest); err != nil {
			return nil, err
		}
	}
	b.decoder = d
	batch := &Batch{Schema: schema, Rows: int(b.rows)}
	if batch.Columns, err = b.columns(schema.Fields, nil); err != nil {
		return nil, err
	}
	if afterViews(batch.Columns, d.limits.MaxDecoded) < 0 || batch.size(0, batch.Rows, d.limits.MaxDecoded) > d.limits.MaxDecoded {
		return nil, d.tooLarge("the batch takes")
	}
	for _, column := range batch.Columns {
		if err := column.validateViewText(); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// afterViews returns what is left of room after all views, even those that no
// row refers to: their text is validated too.
func afterViews(arrays []*Array, room int64) int64 {
	for _, a := range arrays {
		if a.Field.Layout == View {
			room -= a.size(0, a.Len, room)
		}
		room = afterViews(a.Children, room)
	}
	return room
}

func (d *Decoder) decodeDictionary(t table, body []byte) error {
	data, ok := t.child(1)
	ids := d.stream.ids[t.int(0, 8, 0)]
	if !ok || len(ids) == 0 {
		return fmt.Errorf("dictionary %d has no values, or belongs to no field", t.int(0, 8, 0))
	}
	for _, id := range ids {
		batch, err := d.decodeBatch(SchemaOf(nil, d.schema.dictionaries[id]), data, body)
		if err != nil {
			return err
		}
		values, size := batch.Columns[0], max(batch.Size(), batch.Columns[0].held())
		old := d.dictionaries[id]
		if delta := t.int(2, 1, 0) != 0; !delta {
			old, d.held, d.sizes[id] = nil, d.held-d.sizes[id], 0
		}
		if d.held, d.sizes[id] = d.held+size, d.sizes[id]+size; d.held > d.limits.MaxDecoded {
			return d.tooLarge("the dictionaries take")
		}
		if old != nil {
			if d.credit += 64 * size; !old.growsInPlace() {
				d.credit -= d.sizes[id]
			}
			if d.credit < 0 {
				return fmt.Errorf("the dictionary of field %.64q has too many deltas for its type; send fewer and larger ones", old.Field.Name)
			}
			if values, err = old.grow(values); err != nil {
				return err
			}
		}
		d.dictionaries[id] = values
	}
	return nil
}

// held is the bytes of a's buffers, used or not.
func (a *Array) held() (bytes int64) {
	for _, buffer := range a.Buffers {
		bytes += int64(len(buffer))
	}
	for _, child := range a.Children {
		bytes += child.held()
	}
	return bytes
}

// unpack returns a buffer decompressed, aligned and little-endian.
func (d *Decoder) unpack(data []byte, c Compression, f *Field, buffer int) ([]byte, error) {
	data, err := c.decompress(data)
	if err != nil {
		return nil, fmt.Errorf("field %.64q: %w", f.Name, err)
	}
	swap := d.stream.bigEndian && buffer > 0 && f.Layout != Bits && f.Type.ID != TypeFixedBinary && (f.Layout != Binary || buffer == 1)
	if !swap && aligned(data) {
		return data, nil
	}
	data = append(allocate(len(data))[:0], data...)
	words := []int{f.Width}
	if f.Type.ID == TypeInterval {
		words = [][]int{{4}, {4, 4}, {4, 4, 8}}[f.Type.Params[0]]
	}
	for rest := data; swap && len(rest) >= f.Width; {
		for _, word := range words {
			slices.Reverse(rest[:word])
			rest = rest[word:]
		}
	}
	return data, nil
}
