package array

import (
	"math/bits"
	"slices"

	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
)

// Carry adds to an edit what makes the chunks of one spec those of another, which may
// differ in its shape and in its place among the layouts. It returns the patches that must
// be merged too: they rewrite the chunks that the new edge cuts, so that their lost cells
// cannot return when the array grows.
func Carry(snap *store.Snapshot, old, spec Spec, edit *store.Edit) (cut Change) {
	// If only the first axis changes, chunks keep their numbers, and only those
	// from the new edge on need a look. Appending a day then costs nothing.
	var from int64
	was, shape := old.Grid.Shape(), spec.Grid.Shape()
	if slices.Equal(shape[1:], was[1:]) && old.layout == spec.layout {
		if from = old.Grid.Len(); shape[0] < was[0] && from > 0 {
			edge := make([]int64, len(shape))
			edge[0] = shape[0]
			from = old.Grid.Locate(edge)
		}
	}
	cut = newChange(spec)
	for number, part := range old.Stored(snap, from) {
		box := old.Grid.Box(number)
		kept := box.Intersect(layout.Whole(shape))
		switch chunk := spec.Grid.Locate(box.Start); {
		case kept.Equal(box) && spec.key(chunk) == part.Key:
		case kept.Equal(box):
			edit.Delete = append(edit.Delete, part.Key)
			part.Key = spec.key(chunk)
			edit.Put = append(edit.Put, part)
		case kept.Cells() > 0:
			cut.Patches = append(cut.Patches, entry{Chunk: chunk, File: unchanged})
			fallthrough
		default:
			edit.Delete = append(edit.Delete, part.Key)
		}
	}
	return cut
}

const (
	// minWaste is more than the framing of a segment of a few rows.
	minWaste = 32 << 10
	// Segments under smallSegment bytes are joined once a slot has fanIn of one
	// order of size, so a chunk is rewritten only a few times on its way up.
	smallSegment = 16 << 20
	fanIn        = 16
)

// Wasteful returns the segments that are a third dead, or small and many. There are
// usually none.
func Wasteful(snap *store.Snapshot) map[store.File]bool {
	type class struct{ slot, order int }
	chosen, small := map[store.File]bool{}, map[class][]store.File{}
	for u := range snap.Segments() {
		if u.Size-u.Live > max(u.Live/2, minWaste) {
			chosen[u.File] = true
		} else if u.Size < smallSegment {
			c := class{int(u.File.Slot), bits.Len64(uint64(u.Size)) / 3}
			small[c] = append(small[c], u.File)
		}
	}
	for _, files := range small {
		for i := 0; len(files) >= fanIn && i < len(files); i++ {
			chosen[files[i]] = true
		}
	}
	return chosen
}

// Rewrite returns the patches that move the chunks of a spec out of some segments.
func Rewrite(snap *store.Snapshot, spec Spec, segments map[store.File]bool) Change {
	c := newChange(spec)
	for chunk, part := range spec.Stored(snap, 0) {
		if segments[part.File] {
			c.Patches = append(c.Patches, entry{Chunk: chunk, File: unchanged})
		}
	}
	return c
}

// StillCurrent returns c, which rewrote chunks of from, without those that have
// been written again by the version now.
func (c Change) StillCurrent(from, now *store.Snapshot) Change {
	c.Chunks = slices.DeleteFunc(slices.Clone(c.Chunks), func(e entry) bool {
		before, _ := from.Part(c.Spec.key(e.Chunk))
		after, _ := now.Part(c.Spec.key(e.Chunk))
		return !before.Equal(after)
	})
	return c
}
