package table

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/store"
)

// maxTakenDictionary keeps the cost of a take in proportion to its rows: of a
// larger dictionary, a reply carries only the values that it uses.
const maxTakenDictionary = 256 << 10

// Take emits copies of rows[i] of parts[which[i]], in order. The dictionaries
// of a batch are views, valid until emit returns, and so is a large row.
func Take(ctx context.Context, st *store.Store, parts []store.Part, which []int32, rows []int64, s Selection, emit func(*arrowipc.Batch) error) error {
	p := NewPicker(emit)
	p.gatherer.Outline = s.Lengths
	p.sources, p.rows = slices.Grow(p.sources, len(rows))[:len(rows)], append(p.rows, rows...)
	places := make([][]int32, len(parts))
	for i, part := range which {
		if places[part] == nil {
			places[part] = make([]int32, 0, len(rows)/len(parts)+1)
		}
		places[part] = append(places[part], int32(i))
	}
	for i, part := range parts {
		if err := ctx.Err(); err != nil {
			return err
		}
		src, err := Open(ctx, st, part)
		if err != nil {
			return err
		}
		defer src.Release()
		if err := src.Pick(p.sources, p.rows, places[i], s); err != nil {
			return err
		}
	}
	return p.Finish()
}

// Picker gathers single rows into batches of the size that sends fastest.
type Picker struct {
	emit     func(*arrowipc.Batch) error
	sources  []*arrowipc.Batch
	rows     []int64
	runs     []arrowipc.Run
	gatherer arrowipc.Gatherer
}

var pickers = sync.Pool{New: func() any {
	return &Picker{gatherer: arrowipc.Gatherer{MaxBytes: maxBatchBytes * 3 / 2, MaxDictionary: maxTakenDictionary, Pooled: true}}
}}

// NewPicker returns a picker that passes its batches to emit.
func NewPicker(emit func(*arrowipc.Batch) error) *Picker {
	p := pickers.Get().(*Picker)
	p.emit, p.gatherer.Outline = emit, false
	return p
}

// Pick adds a row of b, which must stay valid until Finish returns.
func (p *Picker) Pick(b *arrowipc.Batch, row int) {
	p.sources, p.rows = append(p.sources, b), append(p.rows, int64(row))
}

// Finish emits the rows. The picker must not be used again.
func (p *Picker) Finish() error {
	// Measuring each row would cost as much as copying a short one. So the rows
	// of a batch are counted off by an average, and halved where that misleads.
	count := len(p.rows)
	if count > 0 && !p.gatherer.Outline {
		count = rowsToFill(p.sources[0])
	}
	for done := 0; done < len(p.rows); {
		left := len(p.rows) - done
		if count > left-left/4 {
			count = left
		}
		b, err := p.gather(done, done+count)
		if errors.Is(err, arrowipc.ErrOverflow) && count > 1 {
			count /= 2
			continue
		}
		if err != nil {
			return err
		}
		done, count = done+count, min(2*count, rowsToFill(b))
		if err := p.emit(b); err != nil {
			return err
		}
	}
	clear(p.sources)
	p.emit, p.sources, p.rows = nil, p.sources[:0], p.rows[:0]
	pickers.Put(p)
	return nil
}

// IsLargeRow reports whether a batch is one row that is sent from where it lies. A copy
// would let every take hold as much heap as the largest row has bytes.
func IsLargeRow(b *arrowipc.Batch) bool {
	return b.Rows == 1 && !b.Schema.HasDictionaries() && b.Size() > maxBatchBytes
}

// rowsToFill returns how many rows like b's fill a batch.
func rowsToFill(b *arrowipc.Batch) int {
	return int(max(1, int64(b.Rows)*targetBytes(b.Schema)/max(b.Size(), 1)))
}

func (p *Picker) gather(start, stop int) (*arrowipc.Batch, error) {
	if stop == start+1 && !p.gatherer.Outline {
		if row := p.sources[start].Slice(int(p.rows[start]), int(p.rows[start])+1); IsLargeRow(row) {
			return row, nil
		}
	}
	p.runs = p.runs[:0]
	for i, row := range p.rows[start:stop] {
		p.runs = append(p.runs, arrowipc.Run{Source: i, Start: int(row), Len: 1})
	}
	b, err := p.gatherer.Gather(p.sources[start:stop], p.runs)
	if err == nil && p.gatherer.Outline {
		b = b.Lengths()
	}
	return b, err
}
