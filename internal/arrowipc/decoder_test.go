package arrowipc

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/fault"
)

// forged is a stream of one batch whose header and buffers say anything.
type forged struct {
	field       *Field
	nodes       []int64 // the length and nulls of each array
	buffers     [][]byte
	variadic    []int64
	compression Compression
	spans       []int64 // in place of the true ones
}

func (f forged) stream() []byte {
	e := NewEncoder(SchemaOf(nil, f.field), f.compression)
	var body []byte
	for _, buffer := range f.buffers {
		e.spans = append(e.spans, int64(len(body)), int64(len(buffer)))
		body = append(append(body, buffer...), padding[:-len(buffer)&7]...)
	}
	if e.layout = (layout{nodes: f.nodes, variadic: f.variadic}); f.spans != nil {
		e.spans = f.spans
	}
	return slices.Concat(e.schema.Framed(), Frame(e.header(Message{Kind: BatchMessage}, int(f.nodes[0]), int64(len(body)))), body)
}

func int32s(values ...int32) []byte { return bytesOf(values) }

func TestBadMessagesAreRefusedCheaply(t *testing.T) {
	number, text, null := NumberField[int32]("x"), NewField("x", typeOf(TypeString)), NewField("x", typeOf(TypeNull))
	view, list := NewField("x", typeOf(TypeStringView)), NewField("x", typeOf(TypeList), null)
	union := NewField("x", Type{ID: TypeUnion, Params: [3]int32{1}, Extra: "\x05"}, null)
	words := NumberField[int32]("x")
	words.Dictionary = text
	deep := null
	for range DefaultMaxDepth {
		deep = NewField("x", typeOf(TypeList), deep)
	}
	declaring := func(size int64) []byte { return bytesOf([]int64{size, 0}) }
	type buffers = [][]byte
	for want, f := range map[string]forged{
		"3 values need 12":    {field: number, nodes: []int64{3, 0}, buffers: buffers{nil, int32s(1, 2)}},
		"1 nulls are":         {field: number, nodes: []int64{2, 1}, buffers: buffers{{0b11}, int32s(1, 2)}},
		"declares -1 rows":    {field: null, nodes: []int64{-1, 0}},
		"fewer arrays":        {field: number, nodes: []int64{1, 0}, buffers: buffers{nil}},
		"more arrays":         {field: null, nodes: []int64{1, 1, 1, 1}},
		"outside a body":      {field: number, nodes: []int64{1, 0}, spans: []int64{0, 0, 8, math.MaxInt64}},
		"overlap":             {field: number, nodes: []int64{1, 0}, buffers: buffers{int32s(1, 2)}, spans: []int64{0, 8, 0, 8}},
		"less than 2":         {field: text, nodes: []int64{2, 0}, buffers: buffers{nil, int32s(0, 2, 1), []byte("ab")}},
		"less than 0":         {field: list, nodes: []int64{1, 0, 0, 0}, buffers: buffers{nil, int32s(-1, 0)}},
		"past the 2 values":   {field: list, nodes: []int64{1, 0, 2, 2}, buffers: buffers{nil, int32s(0, 3)}},
		"0 is not UTF-8":      {field: text, nodes: []int64{2, 0}, buffers: buffers{nil, int32s(0, 1, 2), []byte("é")}},
		"view 0":              {field: view, nodes: []int64{1, 0}, variadic: []int64{1}, buffers: buffers{nil, int32s(13, 0, 0, 4), make([]byte, 16)}},
		"covers [1, 3)":       {field: NewField("x", typeOf(TypeListView), null), nodes: []int64{1, 0, 2, 2}, buffers: buffers{nil, int32s(1), int32s(2)}},
		"only 3 values":       {field: NewField("x", typeOf(TypeFixedList, 2), null), nodes: []int64{2, 0, 3, 3}, buffers: buffers{nil}},
		"and needs 2":         {field: NewField("x", typeOf(TypeStruct), null), nodes: []int64{2, 0, 1, 1}, buffers: buffers{nil}},
		"type id 4":           {field: union, nodes: []int64{1, 0, 1, 1}, buffers: buffers{{4}, int32s(0)}},
		"offset 1":            {field: union, nodes: []int64{1, 0, 1, 1}, buffers: buffers{{5}, int32s(1)}},
		"cover 2 of 3":        {field: NewField("x", typeOf(TypeRunEnd), number, null), nodes: []int64{3, 0, 1, 0, 1, 1}, buffers: buffers{nil, int32s(2)}},
		"a dictionary of 0":   {field: words, nodes: []int64{1, 0}, buffers: buffers{nil, int32s(0)}},
		"deep":                {field: deep, nodes: []int64{0, 0}},
		"the batch takes":     {field: null, nodes: []int64{1 << 40, 0}},
		"the batch declares":  {field: number, nodes: []int64{1, 0}, compression: Zstd, buffers: buffers{nil, declaring(1 << 40)}},
		"declares 1073741824": {field: number, nodes: []int64{1, 0}, compression: Zstd, buffers: buffers{nil, declaring(1 << 30)}},
		"does not hold the 4": {field: number, nodes: []int64{1, 0}, compression: LZ4, buffers: buffers{nil, declaring(4)}},
	} {
		stream := f.stream()
		var err error
		if spent := allocated(func() { _, err = decodeAll(stream, Limits{}) }); spent > 1<<20 {
			t.Errorf("%q: allocated %d bytes", want, spent)
		}
		if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestNestedListViewsCannotExpandWithoutBound(t *testing.T) {
	// Each level has two lists of both values below it: 2^30 values in all.
	f := forged{field: NumberField[int32]("x")}
	for range 30 {
		f.field = NewField("x", typeOf(TypeListView), f.field)
		f.nodes, f.buffers = append(f.nodes, 2, 0), append(f.buffers, nil, int32s(0, 0), int32s(2, 2))
	}
	f.nodes, f.buffers = append(f.nodes, 2, 0), append(f.buffers, nil, int32s(1, 2))
	if _, err := decodeAll(f.stream(), Limits{MaxDecoded: 1 << 20}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestManyDeltasTakeLinearMemory(t *testing.T) {
	values := make([]string, 2000)
	for i := range values {
		values[i] = strings.Repeat(string(rune('a'+i%26)), 1000)
	}
	a := Numbers([]int16{1999, 0, 1000})
	a.Dictionary = Strings(values...)
	a.Field.Dictionary = a.Dictionary.Field
	b := NewBatch(SchemaOf(nil, a.Field), a)
	e := NewEncoder(b.Schema, Uncompressed)
	e.MaxDictionary = 1
	stream := encodeAll(e, b)
	var got []*Batch
	if spent := allocated(func() { got = must(decodeAll(stream, Limits{})) }); spent > 10*uint64(len(stream)) {
		t.Errorf("allocated %d bytes for a stream of %d", spent, len(stream))
	}
	assertRows(t, got, rowsOf(b))
}

// checkStream asserts that whatever the decoder accepts is safe to use: it can
// be sliced, gathered and sent again, and keeps its values.
func checkStream(t *testing.T, stream []byte) {
	batches, err := decodeAll(stream, Limits{MaxDecoded: 1 << 14})
	if err != nil && !errors.Is(err, fault.Invalid) {
		t.Fatalf("%v is not fault.Invalid", err)
	}
	for _, b := range batches {
		if dictionaries, _ := b.DictionarySize(); dictionaries*b.Size() > 1<<24 {
			continue // too long to spell out
		}
		want, half := rowsOf(b), b.Rows/2
		assertRows(t, resend(b.Slice(0, half), b.Slice(half, b.Rows)), want)
		assertRows(t, resend(must(Gather([]*Batch{b}, []Run{{0, half, b.Rows - half}}))), want[half:])
		resend(b.Lengths())
		for _, column := range b.Columns {
			if plain, err := column.Plain(); err == nil && plain.Len != b.Rows {
				t.Fatalf("%d plain values for %d rows", plain.Len, b.Rows)
			}
		}
	}
}

func (g *generator) stream() []byte {
	batches := g.batches()
	e := NewEncoder(batches[0].Schema, oneOf(g, Uncompressed, Uncompressed, Uncompressed, LZ4, Zstd))
	e.MaxDictionary = oneOf[int64](g, 0, 8)
	return encodeAll(e, batches[1], batches[3])
}

func TestDamagedStreams(t *testing.T) {
	eachSeed(t, 150, func(t *testing.T, g *generator) {
		stream := g.stream()
		for range 60 {
			damaged := bytes.Clone(stream)
			damaged[g.IntN(len(damaged))&^oneOf(g, 0, 3, 7)] += oneOf[byte](g, 1, 2, 8, 128, 255)
			checkStream(t, damaged)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(40) {
		f.Add(newGenerator(seed).stream())
	}
	f.Fuzz(checkStream)
}
