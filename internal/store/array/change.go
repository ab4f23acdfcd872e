package array

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
)

// Change is written cells that no version holds yet. It travels as JSON.
type Change struct {
	// Spec is that of the array as it was when they were written.
	Spec  Spec   `json:"spec"`
	Files []file `json:"files"`
	// Chunks replace what was there, and Patches then apply, each in order.
	Chunks  []entry `json:"chunks"`
	Patches []entry `json:"patches"`
	// Reach is the least shape that holds every written cell.
	Reach  []int64 `json:"reach"`
	Pieces int64   `json:"pieces"`
}

type file struct {
	File store.File `json:"file"`
	Size int64      `json:"size"`
}

// entry says where a chunk's row is. A change may have millions, so its JSON is terse.
type entry struct {
	Chunk int64 `json:"c"`
	Row   int64 `json:"r"`
	Bytes int64 `json:"b"`
	File  int32 `json:"f"` // an index of Files, or one of the constants below
	whole bool  // during Combine
	held  *row  // for inMemory
}

const (
	allFill   = -1 - iota // every cell of the chunk is the fill value
	unchanged             // a patch of nothing, which has the chunk written afresh
	inMemory              // a patch that its Writer still holds
)

func newChange(spec Spec) Change {
	spec.dims, spec.attrs, spec.layouts = nil, nil, nil
	return Change{Spec: spec, Reach: make([]int64, spec.Grid.Rank())}
}

// Combine returns one change, for an array that now has the given spec, with the
// effect of the others in order. The array may have been resized since each. In
// the result, a chunk has one entry in Chunks or some adjacent ones in Patches.
func Combine(spec Spec, changes ...Change) (Change, error) {
	all := newChange(spec)
	var entries []entry
	for _, c := range changes {
		if !c.Spec.sameCells(spec) {
			return all, fault.Conflict.Errorf("it was replaced, during the write, by an array of another dtype, fill or chunks; nothing was committed")
		}
		if !layout.Whole(spec.Grid.Shape()).Contains(layout.Whole(c.Reach)) {
			return all, fault.Conflict.Errorf("it was resized to %v during a write that needs the shape %v; nothing was committed", spec.Grid.Shape(), c.Reach)
		}
		resized, first := !slices.Equal(c.Spec.Grid.Shape(), spec.Grid.Shape()), len(entries)
		entries = append(append(entries, c.Chunks...), c.Patches...)
		for i := range entries[first:] {
			e := &entries[first+i]
			if e.whole = i < len(c.Chunks); e.File >= 0 {
				e.File += int32(len(all.Files))
			}
			if resized {
				box := c.Spec.Grid.Box(e.Chunk)
				e.Chunk = spec.Grid.Locate(box.Start)
				e.whole = e.whole && box.Equal(spec.Grid.Box(e.Chunk))
			}
		}
		all.Files = append(all.Files, c.Files...)
		all.Pieces += c.Pieces
		for d, n := range c.Reach {
			all.Reach[d] = max(all.Reach[d], n)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Chunk, b.Chunk) })
	all.Chunks = entries[:0] // which stays behind the entries still to be read
	for len(entries) > 0 {
		// What came before a chunk's last whole entry does not matter.
		from, to := 0, 0
		for ; to < len(entries) && entries[to].Chunk == entries[0].Chunk; to++ {
			if entries[to].whole {
				from = to
			}
		}
		if entries[to-1].whole {
			all.Chunks = append(all.Chunks, entries[from])
		} else {
			all.Patches = append(all.Patches, entries[from:to]...)
		}
		entries = entries[to:]
	}
	return all, nil
}

// PatchesOf returns a change with only the patches of the chosen chunks.
func (c Change) PatchesOf(chosen func(chunk int64) bool) Change {
	c.Chunks, c.Pieces = nil, 0
	c.Patches = slices.DeleteFunc(slices.Clone(c.Patches), func(e entry) bool { return !chosen(e.Chunk) })
	return c
}

// AddTo adds the whole chunks of a combined or merged change to an edit, in place of
// any that the edit has.
func (c Change) AddTo(edit *store.Edit) {
	blank := map[int64]bool{}
	edit.Put = slices.Grow(edit.Put, len(c.Chunks))
	for _, e := range c.Chunks {
		if key := c.Spec.key(e.Chunk); e.File == allFill {
			edit.Delete, blank[key] = append(edit.Delete, key), true
		} else {
			edit.Put = append(edit.Put, c.part(e))
		}
	}
	if len(blank) > 0 {
		edit.Put = slices.DeleteFunc(edit.Put, func(p store.Part) bool { return blank[p.Key] })
	}
}

func (c Change) part(e entry) store.Part {
	f := c.Files[e.File]
	return store.Part{Key: c.Spec.key(e.Chunk), File: f.File, FileSize: f.Size, Row: e.Row, Rows: 1, Bytes: e.Bytes}
}

// stage is a change as it waits for its commit.
type stage struct {
	Array  store.ID `json:"array"`
	Change Change   `json:"change"`
}

// Stage returns the contents of a stage that holds c for one array. The id of one that
// its commit will create is zero.
func (c Change) Stage(array store.ID) (edit store.Edit, err error) {
	for i, f := range c.Files {
		edit.Put = append(edit.Put, store.Part{Key: int64(i), File: f.File, FileSize: f.Size, Rows: 1, Bytes: f.Size})
	}
	edit.Spec, err = json.Marshal(stage{array, c})
	return edit, err
}

// Staged is the inverse of Change.Stage.
func Staged(snap *store.Snapshot, array store.ID) (Change, error) {
	var s stage
	if err := json.Unmarshal(snap.Spec, &s); err != nil {
		return Change{}, fault.Corrupt.Errorf("%s cannot be read: %s", snap.Name, err.Error())
	}
	if s.Array != array {
		return Change{}, fault.Invalid.Errorf("%s was written for another array", snap.Name)
	}
	return s.Change, nil
}
