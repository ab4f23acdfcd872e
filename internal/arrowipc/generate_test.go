package arrowipc

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// generator makes valid arrays in awkward shapes: with an Offset, offsets that
// do not start at 0, unused values, and nulls that cover values.
type generator struct {
	*rand.Rand
	nextID int64
	// plain leaves out dictionaries that may hold views, which Arrow Go v15's
	// writer gets wrong in any shape.
	plain bool
}

// eachSeed runs a property on many generators. A failure names its seed.
func eachSeed(t *testing.T, seeds int, property func(t *testing.T, g *generator)) {
	for seed := range uint64(seeds) {
		if !t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { property(t, newGenerator(seed)) }) {
			return
		}
	}
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

func oneOf[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func typeOf(id TypeID, params ...int32) Type {
	t := Type{ID: id}
	copy(t.Params[:], params)
	return t
}

func (g *generator) schema() *Schema {
	fields := make([]*Field, 1+g.IntN(3))
	for i := range fields {
		fields[i] = g.field(fmt.Sprint("c", i), 3)
	}
	// Parsing numbers the dictionaries as a receiver will.
	return must(ParseSchema(SchemaOf([][2]string{{"key", "value"}}, fields...).Header(), Limits{}))
}

func (g *generator) field(name string, depth int) *Field {
	child := func(name string) *Field { return g.field(name, depth-1) }
	switch choice := g.IntN(10); {
	case depth == 0 || choice < 2:
		return NewField(name, oneOf(g, typeOf(TypeNull), typeOf(TypeBool), NumberType[uint8](), NumberType[float64](),
			typeOf(TypeFixedBinary, 3), typeOf(TypeInterval, 2), typeOf(TypeDecimal, 20, 2, 128), Type{ID: TypeTimestamp, Extra: "UTC"},
			typeOf(TypeString), typeOf(TypeBinary), typeOf(TypeLargeString), typeOf(TypeStringView), typeOf(TypeBinaryView)))
	case choice < 5:
		return NewField(name, oneOf(g, typeOf(TypeList), typeOf(TypeLargeList), typeOf(TypeListView), typeOf(TypeLargeListView), typeOf(TypeFixedList, 2)), child("item"))
	case choice == 5:
		return NewField(name, typeOf(TypeStruct), child("a"), child("b"))
	case choice == 6:
		key := NewField("key", typeOf(TypeString))
		entries := NewField("entries", typeOf(TypeStruct), key, child("value"))
		key.Nullable, entries.Nullable = false, false
		return NewField(name, typeOf(TypeMap), entries)
	case choice == 7:
		return NewField(name, Type{ID: TypeUnion, Params: [3]int32{g.Int32N(2)}, Extra: "\x07\x02"}, child("a"), child("b"))
	case choice == 8:
		ends := NewField("run_ends", oneOf(g, NumberType[int16](), NumberType[int64]()))
		ends.Nullable = false
		return NewField(name, typeOf(TypeRunEnd), ends, child("values"))
	}
	values := child(name)
	if values.Dictionary != nil || g.plain && (values.Layout == View || len(values.Children) > 0) {
		return values
	}
	f := NewField(name, oneOf(g, NumberType[int16](), NumberType[uint32]()))
	f.Dictionary, f.DictionaryID, g.nextID = values, g.nextID, g.nextID+1
	return f
}

func (g *generator) batch(s *Schema) *Batch {
	b := &Batch{Schema: s, Rows: oneOf(g, 0, 1, g.IntN(10), g.IntN(90))}
	for _, f := range s.Fields {
		b.Columns = append(b.Columns, g.array(f, b.Rows))
	}
	return b
}

func (g *generator) bytes(n int) []byte {
	b := allocate(n)
	for i := range b {
		b[i] = byte(g.Uint32())
	}
	return b
}

func (g *generator) text(n int) []byte {
	b := g.bytes(n)
	for i := range b {
		b[i] = 'a' + b[i]%26
	}
	return b
}

func ints(width, n int, value func(i int) int) []byte {
	b := allocate(n * width)
	for i := range n {
		putInt(b, width, i, int64(value(i)))
	}
	return b
}

func (g *generator) array(f *Field, rows int) *Array {
	a := &Array{Field: f, Offset: oneOf(g, 0, 0, 3, 8), Len: rows, Buffers: make([][]byte, bufferCounts[f.Layout])}
	n := a.Offset + rows
	if f.Layout.hasValidity() && f.Nullable && g.IntN(2) == 0 {
		a.Buffers[0] = g.bytes((n + 7) / 8)
	}
	childRows, end := n, g.IntN(3)
	switch f.Layout {
	case Bits:
		a.Buffers[1] = g.bytes((n + 7) / 8)
	case Fixed:
		if a.Buffers[1] = g.bytes(n * f.Width); f.Dictionary != nil {
			a.Dictionary = g.array(f.Dictionary, 1+g.IntN(6))
			a.Buffers[1] = ints(f.Width, n, func(int) int { return g.IntN(a.Dictionary.Len) })
		}
	case Binary, List:
		longest := g.IntN(4)
		a.Buffers[1] = ints(f.Width, n+1, func(int) int { end += g.IntN(longest + 1); return end })
		if childRows = end + g.IntN(2); f.Layout == Binary {
			a.Buffers[2] = g.text(childRows)
		}
	case View:
		g.views(a, n)
	case ListView:
		childRows = 3 + g.IntN(8)
		a.Buffers[1] = ints(f.Width, n, func(int) int { return g.IntN(childRows - 2) })
		a.Buffers[2] = ints(f.Width, n, func(int) int { return g.IntN(4) })
	case FixedList:
		childRows = n * f.Width
	case SparseUnion, DenseUnion:
		if a.Buffers[0] = ints(1, n, func(int) int { return oneOf(g, 7, 2) }); f.Layout == DenseUnion {
			a.Buffers[1], childRows = ints(4, n, func(i int) int { return i / 2 }), n/2+1
		}
	case RunEnd:
		runs := n/2 + 1
		ends := FixedOf(f.Children[0].Type, ints(f.Children[0].Width, runs, func(int) int { end += 2 + g.IntN(2); return end }))
		a.Children = []*Array{ends, g.array(f.Children[1], runs)}
		return a
	}
	for _, child := range f.Children {
		a.Children = append(a.Children, g.array(child, childRows))
	}
	return a
}

func (g *generator) views(a *Array, n int) {
	a.Buffers[1] = allocate(n * viewSize)
	a.Buffers = append(a.Buffers, g.text(40), g.text(40))
	for i := range n {
		view, size, buffer, start := a.Buffers[1][i*viewSize:][:viewSize], g.IntN(20), g.IntN(2), g.IntN(20)
		putInt(view, 4, 0, int64(size))
		if copy(view[4:], a.Buffers[2+buffer][start:][:size]); size > inlineSize {
			putInt(view, 4, 2, int64(buffer))
			putInt(view, 4, 3, int64(start))
		}
	}
}

// render spells out value i, whatever its encoding.
func render(a *Array, i int) string {
	var parts []string
	switch layout := a.Field.Layout; {
	case a.IsNull(i):
		return "null"
	case a.Dictionary != nil:
		return render(a.Dictionary, a.index(i))
	case layout == Bits:
		return fmt.Sprint(a.Buffers[1][(a.Offset+i)/8] >> ((a.Offset + i) % 8) & 1)
	case layout == Fixed, layout == Binary, layout == View:
		return fmt.Sprintf("%q", a.Bytes(i))
	case layout == Struct:
		for _, child := range a.Children {
			parts = append(parts, render(child, a.Offset+i))
		}
	case layout == SparseUnion, layout == DenseUnion:
		child, place := a.member(i)
		parts = []string{fmt.Sprint(child), render(a.Children[child], place)}
	case layout == RunEnd:
		run := 0
		for a.Children[0].offset(run) <= a.Offset+i {
			run++
		}
		return render(a.Children[1], run)
	default:
		for start, stop := a.Range(i); start < stop; start++ {
			parts = append(parts, render(a.Children[0], start))
		}
	}
	return "[" + strings.Join(parts, " ") + "]"
}

func rowsOf(batches ...*Batch) (rows []string) {
	for _, b := range batches {
		for i := range b.Rows {
			var row strings.Builder
			for _, column := range b.Columns {
				row.WriteString(render(column, i) + ";")
			}
			rows = append(rows, row.String())
		}
	}
	return rows
}

func assertRows(t *testing.T, got []*Batch, want []string) {
	t.Helper()
	rows := rowsOf(got...)
	if len(rows) != len(want) {
		t.Fatalf("got %d rows, want %d", len(rows), len(want))
	}
	for i := range rows {
		if rows[i] != want[i] {
			t.Fatalf("row %d of %v is\n%s, want\n%s", i, got[0].Schema.Fields, rows[i], want[i])
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// encodeAll returns a whole stream.
func encodeAll(e *Encoder, batches ...*Batch) []byte {
	stream := e.schema.Framed()
	for _, b := range batches {
		must(0, e.Encode(b, func(m Message) error {
			stream = append(append(stream, Frame(m.Header)...), bytes.Join(m.Body, nil)...)
			return nil
		}))
	}
	return append(stream, EndOfStream...)
}

func decodeAll(stream []byte, limits Limits) (batches []*Batch, err error) {
	d := NewDecoder(limits)
	for {
		header, body, rest, err := Unframe(stream)
		if header == nil {
			return batches, err
		}
		b, err := d.Decode(header, body)
		if err != nil {
			return batches, err
		}
		if stream = rest; b != nil {
			batches = append(batches, b)
		}
	}
}

// resend passes batches through an encoder and a decoder, which validates them.
func resend(batches ...*Batch) []*Batch {
	return must(decodeAll(encodeAll(NewEncoder(batches[0].Schema, Uncompressed), batches...), Limits{}))
}
