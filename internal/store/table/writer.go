package table

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

const (
	// batchBytes is the size that sends fastest: it stays in the receiver's
	// cache, and is large enough to hide the cost of a message.
	batchBytes = 256 << 10
	// columnBytes raises that for wide tables, where padding would dominate.
	columnBytes   = 2 << 10
	maxBatchBytes = 2 << 20

	// maxPending bounds the small batches, each with its dictionaries, held apart.
	maxPending = 16

	// maxLoan bounds a message that is kept until its bytes are written.
	maxLoan = 2 << 20

	segmentBytes = 1 << 30
	// sharedSegmentBytes lets a cluster spread tables of modest size.
	sharedSegmentBytes = 32 << 20
)

// Writer cuts rows into batches and segments.
type Writer struct {
	tx       *store.Tx
	schema   *arrowipc.Schema
	volatile bool
	slots    int // 0 for one segment, in slot
	slot     int
	target   int64

	pending      []*arrowipc.Batch
	pendingBytes int64
	segment      *store.Writer
	parts        []store.Part

	// lent is the message that is being appended, and loans are those that the segment still needs.
	lent  []byte
	loans []loan

	// whole is the last batch that had its whole dictionaries, and trimmed the bytes written since.
	whole   *arrowipc.Batch
	trimmed int64
}

type loan struct {
	memory []byte
	free   func()
}

// NewWriter returns a writer whose segments go round the slots.
func NewWriter(tx *store.Tx, slots int, volatile bool, schema *arrowipc.Schema) *Writer {
	return &Writer{
		tx: tx, schema: schema, volatile: volatile, slots: slots, slot: rand.IntN(slots),
		target: targetBytes(schema),
	}
}

func targetBytes(schema *arrowipc.Schema) int64 {
	return min(max(batchBytes, columnBytes*int64(len(schema.Fields))), maxBatchBytes)
}

// Append adds rows. Only b's dictionaries must stay valid afterwards, until Finish.
func (w *Writer) Append(b *arrowipc.Batch) error {
	size := b.Size()
	if b.Rows == 0 {
		return nil
	}
	small := size < w.target/2
	if len(w.pending) > 0 && (!small || !w.pending[len(w.pending)-1].KeepsDictionaries(b)) {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if small {
		return w.keep(b, size)
	}
	// Pieces of equal size leave no small one at the end to be copied.
	for start := 0; start < b.Rows; {
		rows := b.Rows - start
		if pieces := (size + w.target/2) / w.target; pieces > 1 {
			rows = b.Fit(start, size/pieces)
		}
		piece := b.Slice(start, start+rows)
		if err := w.write(piece); err != nil {
			return err
		}
		start, size = start+rows, size-piece.Size()
	}
	return nil
}

// AppendLent is Append for a batch that views memory, which stays as it is until free
// is called. That saves a copy. After Finish or a failure, free may never be called.
func (w *Writer) AppendLent(b *arrowipc.Batch, memory []byte, free func()) error {
	w.lent = memory
	err := w.Append(b)
	w.lent = nil
	if err != nil {
		return err
	}
	if w.segment != nil {
		w.segment.Appender().Lend(nil)
		if len(memory) > maxLoan || b.Size() < int64(len(memory)/2) {
			w.segment.Appender().GiveBack()
		}
	}
	w.loans = slices.DeleteFunc(append(w.loans, loan{memory, free}), func(l loan) bool {
		held := w.segment != nil && w.segment.Appender().Holds(l.memory)
		if !held {
			l.free()
		}
		return !held
	})
	return nil
}

// keep saves a small batch until enough have come to fill one. It keeps a copy,
// because a few rows can hold on to a large message: pyarrow sends a slice of
// views with all the data of the whole array.
func (w *Writer) keep(b *arrowipc.Batch, size int64) error {
	b, err := arrowipc.Concat([]*arrowipc.Batch{b})
	if err != nil {
		return err
	}
	if w.pending, w.pendingBytes = append(w.pending, b), w.pendingBytes+size; w.pendingBytes >= w.target {
		return w.flush()
	}
	if len(w.pending) < maxPending {
		return nil
	}
	if b, err = arrowipc.Concat(w.pending); err != nil {
		return w.flush() // which joins as many as fit
	}
	w.pending = []*arrowipc.Batch{b}
	return nil
}

func (w *Writer) flush() error {
	pending := w.pending
	w.pending, w.pendingBytes = nil, 0
	return w.writeJoined(pending)
}

func (w *Writer) writeJoined(batches []*arrowipc.Batch) error {
	switch len(batches) {
	case 0:
		return nil
	case 1:
		return w.write(batches[0])
	}
	joined, err := arrowipc.Concat(batches)
	if errors.Is(err, arrowipc.ErrOverflow) {
		if err := w.writeJoined(batches[:len(batches)/2]); err != nil {
			return err
		}
		return w.writeJoined(batches[len(batches)/2:])
	}
	if err != nil {
		return err
	}
	return w.write(joined)
}

func (w *Writer) write(b *arrowipc.Batch) (err error) {
	if w.segment == nil {
		if w.slots > 0 {
			w.slot = (w.slot + 1) % w.slots
		}
		if w.segment, err = w.tx.Create(w.slot, w.volatile, w.schema); err != nil {
			return err
		}
	}
	if b, err = w.trimDictionaries(b); err != nil {
		return err
	}
	w.segment.Appender().Lend(w.lent)
	if err := w.segment.Append(b); err != nil {
		return err
	}
	if size := w.segment.Size(); w.slots > 0 && size >= segmentBytes || w.slots > 1 && size >= sharedSegmentBytes {
		// The next segment would have to repeat the dictionaries.
		if dictionaries, _ := b.DictionarySize(); size >= 4*dictionaries {
			return w.finishSegment()
		}
	}
	return nil
}

// trimDictionaries keeps space linear under deltas. Segments hold no deltas, and
// a large dictionary cannot be written again after each. So batches get only the
// values that they use, until that has cost as much as the whole dictionary.
func (w *Writer) trimDictionaries(b *arrowipc.Batch) (*arrowipc.Batch, error) {
	if !w.schema.HasDictionaries() || w.whole != nil && arrowipc.SameDictionaries(w.whole, b) {
		return b, nil
	}
	if _, grown := b.DictionarySize(); grown <= max(w.target, w.trimmed) {
		w.whole, w.trimmed = b, 0
		return b, nil
	}
	trimmer := arrowipc.Gatherer{MaxDictionary: w.target}
	b, err := trimmer.Gather([]*arrowipc.Batch{b}, []arrowipc.Run{{Len: b.Rows}})
	if err != nil {
		return nil, err
	}
	dictionaries, _ := b.DictionarySize()
	w.whole, w.trimmed = nil, w.trimmed+b.Size()+dictionaries
	return b, nil
}

func (w *Writer) finishSegment() error {
	if w.segment == nil {
		return nil
	}
	part, err := w.segment.Finish()
	w.segment, w.parts = nil, append(w.parts, part)
	return err
}

// Finish returns the parts that hold all the rows, for Edit.
func (w *Writer) Finish() ([]store.Part, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	err := w.finishSegment()
	return w.parts, err
}
