package arrowipc

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/ipc"
)

func (g *generator) slice(b *Batch) *Batch {
	start := g.IntN(b.Rows + 1)
	return b.Slice(start, start+g.IntN(b.Rows-start+1))
}

func (g *generator) batches() []*Batch {
	s := g.schema()
	first := g.batch(s)
	return []*Batch{first, g.slice(first), g.batch(s), g.slice(g.batch(s))}
}

func TestStreamsRoundTrip(t *testing.T) {
	eachSeed(t, 600, func(t *testing.T, g *generator) {
		batches := g.batches()
		e := NewEncoder(batches[0].Schema, oneOf(g, Uncompressed, Uncompressed, LZ4, Zstd))
		e.MaxDictionary = oneOf[int64](g, 0, 8)
		got := must(decodeAll(encodeAll(e, batches...), Limits{}))
		assertRows(t, got, rowsOf(batches...))
		if !bytes.Equal(got[0].Schema.Header(), batches[0].Schema.Header()) {
			t.Error("the schema changed")
		}
	})
}

func TestBodiesAreAlignedBoundedAndViewable(t *testing.T) {
	eachSeed(t, 400, func(t *testing.T, g *generator) {
		s := g.schema()
		b, columns := g.slice(g.batch(s)), g.Perm(len(s.Fields))[:1+g.IntN(len(s.Fields))]
		dictionaries := Dictionaries{}
		must(0, NewEncoder(s, Uncompressed).Encode(b, func(m Message) error {
			body := bytes.Join(m.Body, nil)
			aligned := func(_ int, data []byte) error {
				if len(data) > 0 && !slices.ContainsFunc(slices.Collect(slices.Chunk(body, Alignment)), func(c []byte) bool { return &c[0] == &data[0] }) {
					return errors.New("a buffer is not aligned")
				}
				return nil
			}
			if m.Kind == DictionaryMessage {
				_, arrays, err := s.View(m.Header, body, dictionaries, nil, false, aligned)
				dictionaries[m.DictionaryID] = must(arrays, err)[0]
				return nil
			}
			if bound := b.Size() + s.Overhead(); int64(len(body)) > bound {
				t.Errorf("%v: the body has %d bytes, and was promised to have at most %d", s.Fields, len(body), bound)
			}
			rows, arrays, err := s.View(m.Header, body, dictionaries, columns, false, aligned)
			assertRows(t, []*Batch{{Schema: s, Rows: must(rows, err), Columns: arrays}}, rowsOf(b.Project(columns)))
			return nil
		}))
	})
}

func TestGather(t *testing.T) {
	reused := Gatherer{Pooled: true}
	eachSeed(t, 600, func(t *testing.T, g *generator) {
		sources := g.batches()
		var runs []Run
		var want []string
		for range g.IntN(20) {
			r := Run{Source: g.IntN(len(sources))}
			r.Start = g.IntN(sources[r.Source].Rows + 1)
			r.Len = min(oneOf(g, 0, 1, 1, 70), sources[r.Source].Rows-r.Start)
			runs, want = append(runs, r), append(want, rowsOf(sources[r.Source].Slice(r.Start, r.Start+r.Len))...)
		}
		reused.MaxDictionary = oneOf[int64](g, 0, 1)
		got := must(reused.Gather(sources, runs))
		must(0, got.OwnDictionaries())
		assertRows(t, resend(got), want)
		if got.Recycle != nil {
			got.Recycle()
		}
	})
}

func TestFitIsTheLongestPrefix(t *testing.T) {
	eachSeed(t, 200, func(t *testing.T, g *generator) {
		b, limit := g.batch(g.schema()), g.Int64N(500)
		for start := 0; start < b.Rows; {
			stop := start + b.Fit(start, limit)
			if stop > start+1 && b.Slice(start, stop).Size() > limit || stop < b.Rows && b.Slice(start, stop+1).Size() <= limit {
				t.Fatalf("rows [%d, %d) of %v are not the most that fit in %d bytes", start, stop, b.Schema.Fields, limit)
			}
			start = stop
		}
	})
}

// The generator's shapes include all that v15's writer garbles or refuses when
// given them as they are.
func TestArrowGoWritesOurRecordsAndReadsOurStreams(t *testing.T) {
	eachSeed(t, 600, func(t *testing.T, g *generator) {
		g.plain = true
		b := g.slice(g.batch(g.schema()))
		schema := must(b.Schema.Arrow())
		var stream bytes.Buffer
		w := ipc.NewWriter(&stream, ipc.WithSchema(schema))
		if err := errors.Join(w.Write(b.Record(schema)), w.Close()); err != nil {
			t.Fatalf("%v: %v", b.Schema.Fields, err)
		}
		written, err := decodeAll(stream.Bytes(), Limits{})
		if err != nil {
			t.Fatalf("%v: %v", b.Schema.Fields, err)
		}
		assertRows(t, written, rowsOf(b))

		r := must(ipc.NewReader(bytes.NewReader(encodeAll(NewEncoder(b.Schema, Uncompressed), b))))
		record, err := r.Read()
		if err != nil {
			t.Fatalf("%v: %v", b.Schema.Fields, err)
		}
		assertRows(t, resend(must(must(NewImporter(r.Schema())).Batch(record))), rowsOf(b))
	})
}

func TestEncodingASliceCopiesNoValues(t *testing.T) {
	values := []float32{1, 2, 3, 4, 5, 6}
	b := NewBatch(SchemaOf(nil, ListField("x", NumberType[float32]())), Lists([]int32{0, 1, 4, 6}, Numbers(values)))
	must(0, NewEncoder(b.Schema, Uncompressed).Encode(b.Slice(1, 2), func(m Message) error {
		if sent := cast[float32](m.Buffers[3]); len(sent) != 3 || &sent[0] != &values[1] {
			t.Errorf("sent %v, which is not values[1:4] in place", sent)
		}
		return nil
	}))
}

func TestGatherRefusesWhatDoesNotFit(t *testing.T) {
	nulls := &Array{Field: NewField("item", typeOf(TypeNull)), Len: math.MaxInt32}
	long := Lists([]int32{0, math.MaxInt32}, nulls)
	ordered := func(value string) *Array {
		a := Numbers([]int8{0})
		a.Dictionary = Strings(value)
		a.Field.Dictionary, a.Field.Ordered = a.Dictionary.Field, true
		return a
	}
	for name, c := range map[string]struct {
		a, b     *Array
		maxBytes int
	}{
		"32-bit offsets":       {long, long, 0},
		"ordered dictionaries": {ordered("low"), ordered("high"), 0},
		"MaxBytes":             {Strings(string(make([]byte, 600))), Strings(string(make([]byte, 600))), 500},
	} {
		s, m := SchemaOf(nil, c.a.Field), Gatherer{MaxBytes: c.maxBytes}
		sources, runs := []*Batch{NewBatch(s, c.a), NewBatch(s, c.b)}, []Run{{0, 0, 1}, {1, 0, 1}}
		if _, err := m.Gather(sources, runs); !errors.Is(err, ErrOverflow) {
			t.Errorf("%s: two rows gave %v", name, err)
		}
		if _, err := m.Gather(sources, runs[1:]); err != nil {
			t.Errorf("%s: one row gave %v", name, err)
		}
	}
}
