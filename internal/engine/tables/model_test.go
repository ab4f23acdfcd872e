package tables

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEngine(t testing.TB) *Engine {
	dir := pmem.Volatile()
	st := must(store.Open(dir, store.Options{Retention: time.Nanosecond, ManualSweep: true}))
	core := engine.New(st, engine.Options{Inline: true})
	t.Cleanup(func() {
		core.Close()
		_, _ = st.Close(), dir.Close()
	})
	return New(core)
}

// input is an upload. meanwhile, if set, runs just before it ends.
type input struct {
	batches   []*arrowipc.Batch
	next      int
	meanwhile func()
}

func (in *input) InputSchema() (*arrowipc.Schema, error) { return in.batches[0].Schema, nil }
func (in *input) Detach() ([]byte, func())               { return nil, func() {} }
func (in *input) Recycle()                               {}

func (in *input) Recv() (*arrowipc.Batch, error) {
	if in.next < len(in.batches) && in.batches[in.next].Rows > 0 {
		in.next++
		return in.batches[in.next-1], nil
	}
	if in.meanwhile != nil {
		in.meanwhile()
	}
	return nil, io.EOF
}

// kind is a type of column. The model holds each cell as the number that it is made
// from.
type kind int

const (
	numbers kind = iota
	texts
	lists
	categories
	kinds
)

const null = -1

func text(v int64) string { return fmt.Sprintf("<%d>", v) }

func listOf(v int64) []int64 { return slices.Repeat([]int64{v}, int(1+v%61)) }

func (k kind) array(values []int64) *arrowipc.Array {
	a := arrowipc.Numbers(values)
	switch k {
	case texts:
		words := make([]string, len(values))
		for i, v := range values {
			words[i] = text(v)
		}
		a = arrowipc.Strings(words...)
	case lists:
		offsets, items := []int32{0}, []int64{}
		for _, v := range values {
			items = append(items, listOf(v)...)
			offsets = append(offsets, int32(len(items)))
		}
		a = arrowipc.Lists(offsets, arrowipc.Numbers(items))
	case categories:
		distinct, indices := slices.Compact(slices.Sorted(slices.Values(values))), make([]int32, len(values))
		for i, v := range values {
			place, _ := slices.BinarySearch(distinct, v)
			indices[i] = int32(place)
		}
		a = arrowipc.Numbers(indices)
		a.Dictionary = texts.array(distinct)
		a.Field.Dictionary = a.Dictionary.Field
	}
	if slices.Contains(values, null) {
		valid := make([]byte, (len(values)+7)/8)
		for i, v := range values {
			if v != null {
				valid[i/8] |= 1 << (i % 8)
			}
		}
		a.WithValidity(valid)
	}
	return a
}

// decode is the inverse of array.
func decode(a *arrowipc.Array) (values []int64) {
	a = must(a.Plain())
	for i := range a.Len {
		switch {
		case a.IsNull(i):
			values = append(values, null)
		case a.Field.IsString():
			values = append(values, must(strconv.ParseInt(strings.Trim(string(a.Bytes(i)), "<>"), 10, 64)))
		case a.Field.IsList():
			start, stop := a.Range(i)
			items := arrowipc.Values[int64](a.Children[0])[start:stop]
			if !slices.Equal(items, listOf(items[0])) {
				panic(fmt.Sprint("a list is garbled: ", items))
			}
			values = append(values, items[0])
		default:
			values = append(values, arrowipc.Values[int64](a)[i])
		}
	}
	return values
}

type column struct {
	name   string
	kind   kind
	values []int64
}

// upload cuts columns into two batches.
func upload(columns ...column) *input {
	var fields []*arrowipc.Field
	var arrays []*arrowipc.Array
	for i, c := range columns {
		a := c.kind.array(c.values)
		a.Field.Name, a.Field.DictionaryID = c.name, int64(i)
		fields, arrays = append(fields, a.Field), append(arrays, a)
	}
	b := arrowipc.NewBatch(arrowipc.SchemaOf(nil, fields...), arrays...)
	return &input{batches: []*arrowipc.Batch{b.Slice(0, (b.Rows+1)/2), b.Slice((b.Rows+1)/2, b.Rows)}}
}

// collect returns an Emit that decodes each column onto the end of its values.
func collect(columns [][]int64) func(*arrowipc.Batch) error {
	return func(b *arrowipc.Batch) error {
		for i, a := range b.Columns {
			columns[i] = append(columns[i], decode(a)...)
		}
		return nil
	}
}

func open(t testing.TB, e *Engine, r protocol.TableTake) *Table {
	r.Name = "t"
	return must(e.OpenTable(t.Context(), r))
}
