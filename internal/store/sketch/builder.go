package sketch

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

// builder writes a run, row by row in key order.
type builder struct {
	summary
	period
	spec      *Spec
	timeWidth int // of the last column, if it has a period
	bytes     int64

	tx     *store.Tx // nil for a run in memory
	slot   int
	writer *store.Writer
	// measuring drops the rows, for a caller that wants only the summary.
	measuring bool

	rows   *block // under way; a seed appends to distanceSums before each add
	states Blobs
	starts Keys
	kept   []*block // in memory
}

func newMemoryBuilder(spec *Spec) *builder {
	b := &builder{Salt: rand.Uint64(), period: period{math.MaxInt64, math.MinInt64}, spec: spec, rows: new(block)}
	if last := spec.Columns[len(spec.Columns)-1]; isTime(last) {
		b.timeWidth = last.Width
	}
	return b
}

// newBuilder starts a segment in the memory of w's last, which must be finished.
func (w *worker) newBuilder(spec *Spec, tx *store.Tx, slot int) *builder {
	b, fresh := &w.builder, newMemoryBuilder(spec)
	if b.rows != nil {
		fresh.rows, fresh.states, b.rows.distanceSums = b.rows, b.states, nil
	}
	*b = *fresh
	b.tx, b.slot = tx, slot
	b.reset()
	return b
}

func (b *builder) reset() {
	b.rows.estimates, b.rows.distanceSums = b.rows.estimates[:0], b.rows.distanceSums[:0]
	b.rows.keys.Reset()
	b.states.Reset()
}

func (b *builder) add(key Key, estimate float64, state []byte) error {
	if b.bytes += int64(rowOverhead + len(key.Encoded) + len(state)); b.measuring {
		return nil
	}
	if b.timeWidth > 0 {
		t := numberOf(key.Encoded[len(key.Encoded)-b.timeWidth:])
		b.period = period{min(b.Earliest, t), max(b.Latest, t)}
	}
	rows := b.rows
	rows.keys.Append(key)
	rows.estimates = append(rows.estimates, estimate)
	if values := b.states.Values; cap(values)-len(values) < len(state) {
		b.states.Values = slices.Grow(values, len(values)+len(state)) // append grows large slices too slowly
	}
	b.states.Append(state)
	if len(rows.estimates) < maxBlockRows && len(b.states.Values)+len(rows.keys.Encoded.Values) < maxBlockBytes {
		return nil
	}
	return b.endBlock()
}

func (b *builder) endBlock() (err error) {
	if len(b.rows.estimates) == 0 {
		return nil
	}
	b.rows.buildIndex(b.Salt)
	b.starts.Append(b.rows.keys.At(0))
	if b.tx == nil {
		b.rows.states.Store(new(b.states.Chunk))
		b.kept, b.rows, b.states = append(b.kept, b.rows), new(block), Blobs{}
		return nil
	}
	if b.writer == nil {
		if b.writer, err = b.tx.Create(b.slot, false, b.schema()); err != nil {
			return err
		}
	}
	defer b.reset()
	return b.write(b.rows, &b.states)
}

func (b *builder) schema() *arrowipc.Schema {
	return runSchema(b.starts.encoded(), b.settled(), b.rows.distanceSums != nil)
}

func (b *builder) write(rows *block, states *Blobs) error {
	schema, columns := b.schema(), []*arrowipc.Array{
		rows.keys.Array(), arrowipc.Numbers(rows.estimates), arrowipc.Numbers(arrow.GetData[uint64](arrow.GetBytes(rows.index))),
		states.Array(), arrowipc.Numbers(rows.distanceSums),
	}
	return b.writer.Append(arrowipc.NewBatch(schema, columns[:len(schema.Fields)]...))
}

// finish completes the segment, and returns its part under key. If there were
// no rows, there is no segment and the part is zero.
func (b *builder) finish(key int64) (store.Part, error) {
	if err := b.endBlock(); err != nil || b.writer == nil {
		return store.Part{}, err
	}
	data, err := binary.Append(nil, binary.LittleEndian, b.summary)
	if err == nil && b.starts.encoded() {
		data, err = binary.Append(data, binary.LittleEndian, b.period)
	}
	if err != nil {
		return store.Part{}, err
	}
	var states Blobs
	n := b.starts.Len()
	for range n {
		states.Extend(data)
	}
	zeros := make([]float64, n)
	if err := b.write(&block{keys: b.starts, estimates: zeros, index: make([]uint32, 2*n), distanceSums: zeros}, &states); err != nil {
		return store.Part{}, err
	}
	part, err := b.writer.Finish()
	part.Key = key
	return part, err
}

// open finishes the run and maps it. The stack is empty if there were no rows.
func (b *builder) open(ctx context.Context, st *store.Store, key int64) (stack, error) {
	part, err := b.finish(key)
	if err != nil || part.Rows == 0 {
		return nil, err
	}
	r, err := openRun(ctx, st, part)
	if err != nil {
		return nil, err
	}
	return stack{r}, nil
}

// inMemory is open for a builder without a transaction.
func (b *builder) inMemory() stack {
	if _ = b.endBlock(); len(b.kept) == 0 { // only writing can fail
		return nil
	}
	r := &run{summary: b.summary, period: b.period, part: store.Part{Bytes: b.bytes}, starts: b.starts}
	r.blocks = make([]atomic.Pointer[block], len(b.kept))
	for i, kept := range b.kept {
		kept.run, kept.number = r, i
		r.blocks[i].Store(kept)
	}
	return stack{r}
}
