package varlen

import (
	"fmt"
	"slices"
	"testing"
)

func TestViewOfChunks(t *testing.T) {
	chunks := []Chunk[int16]{
		{Offsets: []int32{1, 3, 3}, Values: []int16{9, 1, 2}},
		{Offsets: []int32{0}},
		{Offsets: []int32{0, 1, 4}, Values: []int16{3, 4, 5, 6}},
	}
	released := false
	v := NewView(Index{0, 2, 2, 4}, func(i int) (*Chunk[int16], error) { return &chunks[i], nil }, func() { released = true })
	for i, want := range [][]int16{{1, 2}, {}, {3}, {4, 5, 6}} {
		if row, err := v.Row(int64(i)); err != nil || !slices.Equal(row, want) {
			t.Errorf("row %d is %v, %v", i, row, err)
		}
	}
	if lengths, err := v.Lengths(1, 4); err != nil || !slices.Equal(lengths, []int64{0, 1, 3}) {
		t.Errorf("the lengths are %v, %v", lengths, err)
	}
	if c, err := v.Chunk(1, 4); err != nil || !slices.Equal(c.Offsets, []int32{3, 3}) {
		t.Errorf("the chunk is %v, %v", c, err)
	}
	for _, i := range []int64{-1, 4, 1<<63 - 1} {
		_, err := v.Row(i)
		is(t, err, ErrRange)
	}
	lists, err := v.Arrow(0, 3)
	ok(t, err)
	v.Close()
	_, err = v.Len(0)
	is(t, err, ErrClosed)
	if got := fmt.Sprint(lists.Chunks()); got != "[[[1 2] []] [[3]]]" || released {
		t.Errorf("got %s, and released is %t", got, released)
	}
	if lists.Release(); !released {
		t.Error("the memory was not released")
	}
}

func TestViewKeepsItsCommitPastClose(t *testing.T) {
	a := openAt[int32](t, t.TempDir(), Options{})
	commit(t, a, []int32{1, 2})
	v, err := a.View()
	ok(t, err)
	defer v.Close()
	commit(t, a, make([]int32, blockSize))
	ok(t, a.Close())
	if row, err := v.Row(0); err != nil || v.Rows() != 1 || !slices.Equal(row, []int32{1, 2}) {
		t.Errorf("got %v, %v of %d rows", row, err, v.Rows())
	}
	_, err = a.View()
	is(t, err, ErrClosed)
}
