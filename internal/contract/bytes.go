package contract

import (
	"fmt"
	"math"

	"github.com/flightd/flightd/internal/arrowipc"
)

// maxInlineBytes is the longest value that a view holds itself.
const maxInlineBytes = 12

func isBytes(f *arrowipc.Field) bool {
	return f.Layout == arrowipc.Binary || f.Layout == arrowipc.View || f.Type.ID == arrowipc.TypeFixedBinary
}

// convertBytes changes the layout of strings or binaries.
func convertBytes(a *arrowipc.Array, masked mask, to *arrowipc.Field) (*arrowipc.Array, error) {
	switch {
	case a.Len == 0:
		return arrowipc.Empty(to), nil
	case to.Layout == arrowipc.Fixed:
		return convertToFixedBytes(a, masked, to)
	case to.Layout == arrowipc.Binary && a.Field.Layout == arrowipc.Binary:
		start, _ := a.Range(0)
		offsets, stop, err := rebaseOffsets(a, to.Width)
		return &arrowipc.Array{Field: to, Len: a.Len, Buffers: [][]byte{a.Validity(), offsets, a.Buffers[2][start:stop]}}, err
	}
	size := 0
	for i := range a.Len {
		if !masked.skips(a, i) {
			size += len(a.Bytes(i))
		}
	}
	if size > math.MaxInt32 {
		return nil, errTooLarge
	}
	data := arrowipc.Allocate(size)[:0]
	entries := arrowipc.Allocate((a.Len + 1) * to.Width) // offsets or views
	for i := range a.Len {
		var value []byte
		if !masked.skips(a, i) {
			value = a.Bytes(i)
		}
		if to.Layout == arrowipc.Binary {
			data = append(data, value...)
			arrowipc.PutInt(entries, to.Width, i+1, int64(len(data)))
			continue
		}
		view := entries[i*to.Width:][:to.Width]
		arrowipc.PutInt(view, 4, 0, int64(len(value)))
		if copy(view[4:], value); len(value) > maxInlineBytes {
			arrowipc.PutInt(view, 4, 2, 0) // the data buffer
			arrowipc.PutInt(view, 4, 3, int64(len(data)))
			data = append(data, value...)
		}
	}
	result := &arrowipc.Array{Field: to, Len: a.Len, Buffers: [][]byte{a.Validity(), entries, data}}
	if to.Layout == arrowipc.View && len(data) == 0 {
		result.Buffers = result.Buffers[:2]
	}
	return result, nil
}

func convertToFixedBytes(a *arrowipc.Array, masked mask, to *arrowipc.Field) (*arrowipc.Array, error) {
	if a.Len*to.Width > arrowipc.DefaultMaxDecoded {
		return nil, errTooLarge
	}
	values := arrowipc.Allocate(a.Len * to.Width)
	for i := range a.Len {
		if masked.skips(a, i) {
			continue
		}
		if len(a.Bytes(i)) != to.Width {
			return nil, fmt.Errorf("has a value of %d bytes, and needs %d", len(a.Bytes(i)), to.Width)
		}
		copy(values[i*to.Width:], a.Bytes(i))
	}
	return newFixed(to, a, values), nil
}

// rebaseOffsets returns offsets of width bytes from 0 for the contiguous ranges of a, which
// is not empty, and the end of its last range.
func rebaseOffsets(a *arrowipc.Array, width int) (offsets []byte, stop int, err error) {
	start, _ := a.Range(0)
	offsets = arrowipc.Allocate((a.Len + 1) * width)
	for i := range a.Len {
		_, stop = a.Range(i)
		arrowipc.PutInt(offsets, width, i+1, int64(stop-start))
	}
	if width == 4 && stop-start > math.MaxInt32 {
		err = errTooLarge
	}
	return offsets, stop, err
}
