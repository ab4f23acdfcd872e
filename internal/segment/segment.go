package segment

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/varlen"
)

// noLimits lets a stored schema be read whatever the server's limits are now.
var noLimits = arrowipc.Limits{MaxDepth: 10_000, MaxFields: math.MaxInt32}

// Segment is a mapped segment. It is safe for concurrent use. Its errors are
// fault.Corrupt, and name the file.
type Segment struct {
	// Index says which batch has a row. It is on the heap, so that it cannot fault.
	varlen.Index
	// OnDamage, if set before the segment is shared, is called when a read finds damage.
	OnDamage func()
	// Statistics, if set before the segment is shared, caches the results of Bounds.
	Statistics *StatisticsCache

	path    string
	mapping *pmem.Mapping
	refs    atomic.Int64
	index   index
	schema  *arrowipc.Schema

	verified      []atomic.Uint64                  // a bit for each buffer
	verifiedWhole []atomic.Bool                    // for each batch
	dictionaries  []atomic.Pointer[arrowipc.Array] // by number in the index

	projecting  sync.Mutex
	projections atomic.Pointer[[]*projection] // newest first

	measured atomic.Pointer[[]*measured] // oldest first; replaced under Statistics.mu
}

// Open maps a segment and reads its index and schema. A missing file is
// fault.NotFound. The caller releases the segment.
func Open(d *pmem.Dir, name string) (*Segment, error) {
	m, err := d.Map(name)
	if err != nil {
		return nil, err
	}
	s := &Segment{path: d.Path(name), mapping: m}
	if err := s.guard(s.load); err != nil {
		m.Release()
		return nil, err
	}
	s.refs.Store(1)
	s.projections.Store(new([]*projection))
	return s, nil
}

func (s *Segment) load() (err error) {
	if s.index, err = readIndex(s.mapping.Bytes()); err != nil {
		return err
	}
	header, _, err := s.index.message(s.index.entry(0))
	if err != nil {
		return err
	}
	if s.schema, err = arrowipc.ParseSchema(header, noLimits); err != nil {
		return fault.Corrupt.Errorf("%v", err)
	}
	s.Index = make([]int64, s.index.batches+1)
	for i := range s.index.batches {
		s.Index[i+1] = s.index.batch(i).key
	}
	if !slices.IsSorted(s.Index) {
		return errors.New("the rows of its index are out of order")
	}
	s.verified = make([]atomic.Uint64, len(s.index.sums)/sumSize/64+1)
	s.verifiedWhole = make([]atomic.Bool, s.index.batches)
	s.dictionaries = make([]atomic.Pointer[arrowipc.Array], s.index.dictionaries)
	return nil
}

// guard runs a read of the mapping, unless the file has been truncated. That
// also protects the caller's reads of the result, in all but a narrow race.
func (s *Segment) guard(read func() error) error {
	err := pmem.Guard(func() error {
		if !endsWell(s.mapping.Bytes()) {
			return errTruncated
		}
		return read()
	})
	switch {
	case err == nil:
		return nil
	case fault.Of(err) == fault.Invalid:
		return fmt.Errorf("segment %s: %w", s.path, err)
	}
	if s.OnDamage != nil {
		s.OnDamage()
	}
	return fault.Corrupt.Errorf("segment %s is damaged: %w", s.path, err)
}

// Retain adds a reference. The caller must hold one already.
func (s *Segment) Retain() { s.refs.Add(1) }

// Release drops a reference. With the last, the segment's batches become
// invalid, apart from bytes under a pmem.Lease.
func (s *Segment) Release() {
	if s.refs.Add(-1) > 0 {
		return
	}
	for _, p := range *s.projections.Load() {
		p.forget()
	}
	s.releaseStatistics()
	s.mapping.Release()
}

// Schema returns the schema of the batches.
func (s *Segment) Schema() *arrowipc.Schema { return s.schema }

// Size returns the size of the file.
func (s *Segment) Size() int64 { return int64(len(s.mapping.Bytes())) }

// Bytes views the whole file, for as long as s is retained.
func (s *Segment) Bytes() []byte { return s.mapping.Bytes() }

// NumBatches returns the number of batches.
func (s *Segment) NumBatches() int { return s.index.batches }

// FirstRow returns the first row of batch i, or Rows if i is NumBatches.
func (s *Segment) FirstRow(i int) int64 { return s.Index[i] }

// Identity lets another process be sure that it has opened the same file.
type Identity struct {
	// Path is absolute, except in volatile memory.
	Path string
	pmem.FileID
	Size int64
	// Tag is random, and is what the file holds at TagOffset.
	Tag       [16]byte
	TagOffset int64
}

// Identity describes the file.
func (s *Segment) Identity() Identity {
	return Identity{s.path, s.mapping.FileID(), s.Size(), s.index.id, s.Size() - trailerSize}
}

// Span is the bytes of a whole IPC message in the file.
type Span struct{ Offset, Size int64 }

func (e entry) span() Span { return Span{e.offset, int64(e.frameSize) + e.bodySize} }

// Spans verifies batch i, and tells another process how to read it: after the
// schema at byte 0, the dictionaries in the order given, and then the batch.
func (s *Segment) Spans(i int) (dictionaries []Span, batch Span, err error) {
	if _, err := s.Batch(i, nil); err != nil {
		return nil, Span{}, err
	}
	err = s.guard(func() error {
		batch = s.index.batch(i).span()
		dictionaries, err = s.dictionarySpans(nil, s.schema.Fields, batch.Offset)
		return err
	})
	return dictionaries, batch, err
}

func (s *Segment) dictionarySpans(spans []Span, fields []*arrowipc.Field, before int64) ([]Span, error) {
	err := s.eachDictionary(fields, before, func(f *arrowipc.Field, n int) (err error) {
		span := s.index.dictionary(n).span()
		spans, err = s.dictionarySpans(spans, f.Dictionary.Children, span.Offset)
		spans = append(spans, span)
		return err
	})
	return spans, err
}

// Check reads every byte of a file anew. A missing one is fault.NotFound.
func Check(d *pmem.Dir, name string) error {
	s, err := Open(d, name)
	if err != nil {
		return err
	}
	defer s.Release()
	return s.Verify()
}
