package arrowipc

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow/go/v15/arrow/bitutil"
)

// validate checks a fresh array, whose children are valid and whose Offset is 0.
func (a *Array) validate(nulls int) error {
	f := a.Field
	for i, buffer := range a.Buffers {
		if need := a.bytesNeeded(i, nulls); len(buffer) < need {
			return fmt.Errorf("buffer %d has %d bytes, and %d values need %d", i, len(buffer), a.Len, need)
		}
	}
	if f.Layout != Null && a.Nulls() != nulls {
		return fmt.Errorf("%d nulls are declared, and %d are there", nulls, a.Nulls())
	}
	if a.Len == 0 {
		return nil
	}
	switch f.Layout {
	case Fixed:
		return a.validateIndices()
	case Binary:
		if err := a.validateOffsets(len(a.Buffers[2])); err != nil || !f.IsString() {
			return err
		}
		return a.validateText()
	case View:
		return a.validateViews()
	case List:
		if entries := a.Children[0]; f.Type.ID == TypeMap && entries.Nulls()+entries.Children[0].Nulls() > 0 {
			return errors.New("a map has a null entry or key")
		}
		return a.validateOffsets(a.Children[0].Len)
	case ListView:
		for i := range a.Len {
			if start, stop := a.Range(i); start < 0 || stop < start || stop > a.Children[0].Len {
				return fmt.Errorf("list %d covers [%d, %d) of %d values", i, start, stop, a.Children[0].Len)
			}
		}
	case FixedList:
		if a.Children[0].Len/a.Len < f.Width {
			return fmt.Errorf("%d lists of size %d have only %d values", a.Len, f.Width, a.Children[0].Len)
		}
	case Struct:
		for _, child := range a.Children {
			if child.Len < a.Len {
				return fmt.Errorf("child %.64q has %d values, and needs %d", child.Field.Name, child.Len, a.Len)
			}
		}
	case SparseUnion, DenseUnion:
		return a.validateUnion()
	case RunEnd:
		return a.validateRuns()
	}
	return nil
}

func (a *Array) bytesNeeded(buffer, nulls int) int {
	layout, width := a.Field.Layout, a.Field.Width
	switch {
	case a.Len == 0, buffer == 0 && layout.hasValidity() && nulls == 0, buffer >= 2 && layout != ListView:
		return 0
	case buffer == 0 && !layout.hasValidity():
		return a.Len
	case buffer == 0, layout == Bits:
		return int(bitutil.BytesForBits(int64(a.Len)))
	case layout == Binary, layout == List:
		return (a.Len + 1) * width
	case width > math.MaxInt/a.Len:
		return math.MaxInt
	}
	return a.Len * width
}

func (a *Array) validateIndices() error {
	for i := 0; a.Dictionary != nil && i < a.Len; i++ {
		if index := a.index(i); (index < 0 || index >= a.Dictionary.Len) && !a.IsNull(i) {
			return fmt.Errorf("value %d is entry %d of a dictionary of %d", i, index, a.Dictionary.Len)
		}
	}
	return nil
}

func (a *Array) validateOffsets(limit int) error {
	if a.Field.Width == 4 {
		return ascending(cast[int32](a.Buffers[1])[:a.Len+1], limit)
	}
	return ascending(cast[int64](a.Buffers[1])[:a.Len+1], limit)
}

func ascending[T int32 | int64](offsets []T, limit int) error {
	var previous T
	for i, offset := range offsets {
		if offset < previous {
			return fmt.Errorf("offset %d is %d, which is less than %d", i, offset, previous)
		}
		previous = offset
	}
	if int(previous) > limit {
		return fmt.Errorf("the offsets end at %d, past the %d values", previous, limit)
	}
	return nil
}

// validateText checks all the strings in one pass if it can: valid text that is
// cut only where characters start is valid in every piece.
func (a *Array) validateText() error {
	data := a.Buffers[2][:a.offset(a.Len)]
	valid := utf8.Valid(data[a.offset(0):])
	for i := 1; valid && i < a.Len; i++ {
		start := a.offset(i)
		valid = start == len(data) || utf8.RuneStart(data[start])
	}
	for i := 0; !valid && i < a.Len; i++ {
		if !a.IsNull(i) && !utf8.Valid(a.Bytes(i)) {
			return notText(i)
		}
	}
	return nil
}

func notText(i int) error { return fmt.Errorf("string %d is not UTF-8; send such bytes as binary", i) }

func (a *Array) validateViews() error {
	for i := range a.Len {
		if a.IsNull(i) {
			continue
		}
		view := a.Buffers[1][i*viewSize:]
		n, buffer, start := intAt(view, 4, 0), intAt(view, 4, 2), intAt(view, 4, 3)
		if n < 0 || n > inlineSize && (buffer < 0 || buffer >= int64(len(a.Buffers)-2) || start < 0 ||
			start+n > int64(len(a.Buffers[2+buffer])) || !bytes.HasPrefix(a.Bytes(i), view[4:8])) {
			return fmt.Errorf("view %d does not match its data buffers", i)
		}
	}
	return nil
}

// validateViewText runs once a batch's size is known to be in bounds, since
// views can share their bytes any number of times.
func (a *Array) validateViewText() error {
	for i := 0; a.Field.Type.ID == TypeStringView && i < a.Len; i++ {
		if !a.IsNull(i) && !utf8.Valid(a.Bytes(i)) {
			return fmt.Errorf("field %.64q: %w", a.Field.Name, notText(i))
		}
	}
	for _, child := range a.Children {
		if err := child.validateViewText(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Array) validateUnion() error {
	for _, child := range a.Children {
		if a.Field.Layout == SparseUnion && child.Len < a.Len {
			return fmt.Errorf("child %.64q has %d values, and needs %d", child.Field.Name, child.Len, a.Len)
		}
	}
	for i := range a.Len {
		if child, place := a.member(i); child < 0 || place < 0 || place >= a.Children[child].Len {
			return fmt.Errorf("value %d has type id %d and offset %d, which the union lacks", i, a.Buffers[0][i], place)
		}
	}
	return nil
}

func (a *Array) validateRuns() error {
	ends, previous := a.Children[0], 0
	if ends.Nulls() > 0 || a.Children[1].Len < ends.Len {
		return errors.New("a run has no end or no value")
	}
	for i := range ends.Len {
		if ends.offset(i) <= previous {
			return fmt.Errorf("run %d ends at %d, not after %d", i, ends.offset(i), previous)
		}
		previous = ends.offset(i)
	}
	if previous < a.Len {
		return fmt.Errorf("the runs cover %d of %d values", previous, a.Len)
	}
	return nil
}
