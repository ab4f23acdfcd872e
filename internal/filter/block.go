package filter

import (
	"context"
	"math"
	"math/big"
	"sync"

	"github.com/flightd/flightd/internal/arrowipc"
)

// blockRows keeps the vectors of an ordinary condition in the first-level cache.
const blockRows = 1024

// A block is the rows that are being evaluated, and a stack of vectors for them.
type block struct {
	ctx context.Context
	// cancelled is the error with which checkCancelled has panicked.
	cancelled error

	columns     []*arrowipc.Array
	start, rows int

	vectors []*vector
	used    int
	folded  []byte // the result of foldCase
}

var blocks = sync.Pool{New: func() any { return new(block) }}

func newBlock(ctx context.Context, columns []*arrowipc.Array) *block {
	b := blocks.Get().(*block)
	b.ctx, b.cancelled, b.columns, b.start, b.used = ctx, nil, columns, 0, 0
	return b
}

// release forgets all views of the columns, which may be unmapped next.
func (b *block) release() {
	for _, v := range b.vectors {
		clear(v.room.texts)
		v.ints, v.floats, v.room.texts = nil, nil, v.room.texts[:0]
	}
	b.ctx, b.columns, b.folded = nil, nil, nil
	blocks.Put(b)
}

// push returns an empty vector, which lasts until the matching pop.
func (b *block) push() *vector {
	if b.used == len(b.vectors) {
		b.vectors = append(b.vectors, new(vector))
	}
	v := b.vectors[b.used]
	v.ints, v.bigs, v.floats, v.texts, v.picks, v.nulls = nil, nil, nil, nil, nil, nil
	b.used++
	return v
}

func (b *block) pop() { b.used-- }

// checkCancelled unwinds the evaluation to Select once the context is cancelled. A panic
// avoids giving every kernel an error result that nothing else needs.
func (b *block) checkCancelled() {
	if b.cancelled = b.ctx.Err(); b.cancelled != nil {
		panic(b.cancelled)
	}
}

// eval pushes the values of an operand.
func (b *block) eval(o *operand) *vector {
	b.checkCancelled()
	v := b.push()
	o.eval(b, v)
	return v
}

// A vector is a value for each row of a block, in one of ints, bigs, floats and
// texts. It may view a column. Where a row is null, its value is arbitrary.
type vector struct {
	ints   []int64
	bigs   []big.Int
	floats []float64
	texts  [][]byte
	// picks, if not nil, has each row's place in texts, which is a dictionary.
	picks []int
	// nulls is nil if there are none.
	nulls []bool

	room struct {
		ints   [blockRows]int64
		floats [blockRows]float64
		picks  [blockRows]int
		nulls  [blockRows]bool
		truths [blockRows]truth
		bigs   []big.Int
		texts  [][]byte
	}
}

func (v *vector) makeInts(n int) []int64 {
	v.ints = v.room.ints[:n]
	return v.ints
}

func (v *vector) makeFloats(n int) []float64 {
	v.floats = v.room.floats[:n]
	return v.floats
}

func (v *vector) makeBigs(n int) []big.Int {
	if v.room.bigs == nil {
		v.room.bigs = make([]big.Int, blockRows)
	}
	v.ints, v.bigs = nil, v.room.bigs[:n]
	return v.bigs
}

func (v *vector) makeTexts(n int) [][]byte {
	if v.room.texts == nil {
		v.room.texts = make([][]byte, 0, blockRows)
	}
	v.room.texts = v.room.texts[:max(n, len(v.room.texts))]
	v.texts = v.room.texts[:n]
	return v.texts
}

// makeNulls keeps the nulls that v has.
func (v *vector) makeNulls(n int) []bool {
	if v.nulls == nil {
		v.nulls = v.room.nulls[:n]
		clear(v.nulls)
	}
	return v.nulls
}

func (v *vector) addNulls(nulls []bool) {
	if nulls == nil {
		return
	}
	mine := v.makeNulls(len(nulls))
	for i, null := range nulls {
		mine[i] = mine[i] || null
	}
}

func (v *vector) isNull(i int) bool { return v.nulls != nil && v.nulls[i] }

func (v *vector) text(i int) []byte {
	if v.picks != nil {
		i = v.picks[i]
	}
	return v.texts[i]
}

// widen turns an exact vector into bigs.
func (v *vector) widen() []big.Int {
	if ints := v.ints; ints != nil {
		bigs := v.makeBigs(len(ints))
		for i, x := range ints {
			bigs[i].SetInt64(x)
		}
	}
	return v.bigs
}

// keyed gives a vector of floats their keys as its ints.
func (v *vector) keyed() *vector {
	if v.floats != nil {
		keys := v.makeInts(len(v.floats))
		for i, x := range v.floats {
			keys[i] = floatKey(x)
		}
	}
	return v
}

const (
	infinityKey = 0x7ff << 52
	nanKey      = infinityKey + 1
)

// floatKey is in the order of SQL's floats: both zeros are equal, and every NaN
// is one value, above infinity.
func floatKey(x float64) int64 {
	bits := int64(math.Float64bits(x))
	sign, magnitude := bits>>63, bits&math.MaxInt64
	key := (magnitude ^ sign) - sign
	if magnitude >= nanKey {
		key = nanKey
	}
	return key
}

// floatOf returns the number whose key is nearest to a given one.
func floatOf(key int64) float64 {
	key = min(max(key, -infinityKey), infinityKey)
	return math.Copysign(math.Float64frombits(uint64(max(key, -key))), float64(key))
}

func fill[T any](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}
