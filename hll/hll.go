package hll

import (
	"errors"
	"fmt"

	"github.com/flightd/flightd/internal/hllcore"
)

// The precisions that a sketch can have, and that of the zero Sketch.
const (
	MinLgK     = 4
	MaxLgK     = 21
	DefaultLgK = 12
)

var (
	// ErrPrecision is returned for a precision out of range, and for merging a
	// dense sketch into a finer one.
	ErrPrecision = errors.New("hll: unusable precision")
	// ErrFormat is returned for bytes that are not exactly one serialized sketch.
	ErrFormat = errors.New("hll: not a DataSketches HLL sketch")
)

// Sketch estimates the number of distinct items added to it. The zero value is
// an empty sketch of precision [DefaultLgK]. To copy one, merge it into a new
// one: an assigned copy would share its memory.
type Sketch struct {
	state hllcore.Sketch
}

// New returns an empty sketch of 2^lgK registers.
func New(lgK int) (*Sketch, error) {
	if lgK < MinLgK || lgK > MaxLgK {
		return nil, fmt.Errorf("%w: lgK is %d; it must be %d to %d", ErrPrecision, lgK, MinLgK, MaxLgK)
	}
	s := new(Sketch)
	s.state.Reset(lgK)
	return s, nil
}

func (s *Sketch) core() *hllcore.Sketch {
	if s.state.LgK() == 0 {
		s.state.Reset(DefaultLgK)
	}
	return &s.state
}

// LgK returns the precision.
func (s *Sketch) LgK() int { return s.core().LgK() }

// AddInt64 adds an integer. Widen smaller integers with their sign.
func (s *Sketch) AddInt64(item int64) { s.add(hllcore.HashInt64(item, hllcore.Seed)) }

// AddFloat64 adds a float. Both zeros are one item, as are all NaNs.
func (s *Sketch) AddFloat64(item float64) { s.add(hllcore.HashFloat64(item)) }

// AddString adds a string, the same item as its bytes. It ignores "".
func (s *Sketch) AddString(item string) { s.add(hllcore.HashString(item)) }

// AddBytes adds a byte string, unless it is empty.
func (s *Sketch) AddBytes(item []byte) { s.add(hllcore.HashBytes(item)) }

func (s *Sketch) add(c hllcore.Coupon) {
	if c != 0 {
		s.core().Add(c)
	}
}

// Merge adds the items of other to s, which keeps its precision. If other is
// dense and coarser, Merge changes nothing and returns [ErrPrecision]: merge
// both into a new sketch of the coarser precision instead.
func (s *Sketch) Merge(other *Sketch) error {
	if !s.core().Merge(other.core()) {
		return fmt.Errorf("%w: a dense sketch of lgK %d cannot merge into one of lgK %d",
			ErrPrecision, other.LgK(), s.LgK())
	}
	return nil
}

// Estimate returns the estimated number of distinct items.
func (s *Sketch) Estimate() float64 { return s.core().Estimate() }

// MarshalBinary returns s in DataSketches' serial form: a compact LIST or SET
// while s is sparse, and HLL_8 once it is dense. It never fails.
func (s *Sketch) MarshalBinary() ([]byte, error) { return s.core().AppendSerial(nil), nil }

// UnmarshalBinary replaces s, precision included, with a sketch in any of
// DataSketches' serial forms: LIST, SET, HLL_4, HLL_6 or HLL_8, compact or
// not. It keeps no reference to data. On [ErrFormat], s is unchanged.
func (s *Sketch) UnmarshalBinary(data []byte) error {
	var parsed hllcore.Sketch
	if err := parsed.ParseSerial(data); err != nil {
		return fmt.Errorf("%w: %w", ErrFormat, err)
	}
	s.state = parsed
	return nil
}
