package layout_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/layout"
)

func drawWindow(t *rapid.T) (layout.Grid, layout.Box) {
	rank := rapid.IntRange(1, 4).Draw(t, "rank")
	shape := rapid.SliceOfN(rapid.Int64Range(1, 9), rank, rank).Draw(t, "shape")
	grid, err := layout.NewGrid(shape, rapid.SliceOfN(rapid.Int64Range(1, 10), rank, rank).Draw(t, "chunks"))
	if err != nil {
		t.Fatal(err)
	}
	return grid, drawBox(t, shape)
}

func drawBox(t *rapid.T, shape []int64) layout.Box {
	box := layout.Whole(shape).Clone()
	for d, n := range shape {
		box.Start[d] = rapid.Int64Range(0, n-1).Draw(t, "start")
		box.Shape[d] = n - box.Start[d] - rapid.Int64Range(0, n-box.Start[d]).Draw(t, "margin")
	}
	return box
}

// cellsOf lists the cells of the boxes in C order, as numbers in base 100.
func cellsOf(boxes ...layout.Box) (all []int64) {
	for _, b := range boxes {
		for i := range b.Cells() {
			cell, weight := int64(0), int64(1)
			for d := b.Rank() - 1; d >= 0; d-- {
				cell += (b.Start[d] + i%b.Shape[d]) * weight
				i, weight = i/b.Shape[d], weight*100
			}
			all = append(all, cell)
		}
	}
	return all
}

func mustCover(t *rapid.T, box layout.Box, parts []layout.Box) {
	t.Helper()
	if got := slices.Sorted(slices.Values(cellsOf(parts...))); !slices.Equal(got, cellsOf(box)) {
		t.Fatalf("%v do not cover %v exactly once", parts, box)
	}
}

func TestChunksAndTilesCoverABox(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grid, box := drawWindow(t)
		var parts []layout.Box
		for chunk := range grid.Overlapping(box) {
			part := grid.Box(chunk).Intersect(box)
			if part.Cells() == 0 || grid.Locate(part.Start) != chunk {
				t.Fatalf("chunk %d gives %v of %v", chunk, part, box)
			}
			parts = append(parts, part)
		}
		mustCover(t, box, parts)
		tiles := slices.Collect(box.Tiles(grid.Chunks(), grid.Chunks()))
		if grid.Count(box) != int64(len(parts)) || !slices.EqualFunc(tiles, parts, layout.Box.Equal) {
			t.Fatalf("count %d, tiles %v, chunks %v", grid.Count(box), tiles, parts)
		}
	})
}

func TestSlabsAreRunsInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, box := drawWindow(t)
		limit := rapid.Int64Range(1, 50).Draw(t, "limit")
		slabs := slices.Collect(box.Slabs(limit))
		tooLarge := slices.ContainsFunc(slabs, func(b layout.Box) bool { return b.Cells() > limit })
		if tooLarge || !slices.Equal(cellsOf(slabs...), cellsOf(box)) {
			t.Fatalf("slabs of %v: %v", box, slabs)
		}
	})
}

func TestWithout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grid, box := drawWindow(t)
		hole := drawBox(t, grid.Shape())
		mustCover(t, box, append(box.Without(hole), box.Intersect(hole)))
	})
}

func TestSplitSharesNoChunk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grid, box := drawWindow(t)
		n := rapid.IntRange(1, 40).Draw(t, "n")
		parts := grid.Split(box, n)
		mustCover(t, box, parts)
		var chunks int64
		for _, part := range parts {
			chunks += grid.Count(part)
		}
		if total := grid.Count(box); chunks != total || int64(len(parts)) != min(int64(n), total) {
			t.Fatalf("%d parts touch %d chunks of %d", len(parts), chunks, total)
		}
	})
}

func TestPlaceIsEvenAndOutlastsGrowth(t *testing.T) {
	for _, shape := range [][]int64{{600}, {600, 1}, {1, 600}, {20, 30}, {10, 60, 1}} {
		ones, grown := slices.Repeat([]int64{1}, len(shape)), slices.Repeat([]int64{777}, len(shape))
		before, _ := layout.NewGrid(shape, ones)
		after, _ := layout.NewGrid(grown, ones)
		var held [3]int
		for chunk := range before.Len() {
			place := before.Place(chunk, 3)
			held[place]++
			if after.Place(after.Locate(before.Box(chunk).Start), 3) != place {
				t.Fatalf("chunk %d of %v moved", chunk, shape)
			}
		}
		if slices.Min(held[:]) < 170 {
			t.Errorf("shape %v is placed %v", shape, held)
		}
	}
}

func TestHugeGrid(t *testing.T) {
	grid, err := layout.NewGrid([]int64{math.MaxInt64}, []int64{10})
	if err != nil {
		t.Fatal(err)
	}
	end, _ := grid.Window([]int64{math.MaxInt64 - 8}, nil)
	if got := slices.Collect(grid.Overlapping(end)); !slices.Equal(got, []int64{grid.Len() - 2, grid.Len() - 1}) {
		t.Errorf("the last cells are in chunks %v", got)
	}
	if parts := grid.Split(layout.Whole(grid.Shape()), 7); len(parts) != 7 || parts[6].End(0) != math.MaxInt64 {
		t.Errorf("split into %v", parts)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range [][2][]int64{{{}, {}}, {{2}, {1, 1}}, {{-1}, {1}}, {{2}, {0}}, {{0, 1 << 32, 1 << 31}, {1, 1, 1}}} {
		if _, err := layout.NewGrid(c[0], c[1]); !errors.Is(err, layout.ErrGeometry) {
			t.Errorf("shape %v, chunks %v: %v", c[0], c[1], err)
		}
	}
	grid, _ := layout.NewGrid([]int64{4}, []int64{3})
	for _, c := range [][2][]int64{{{5}, nil}, {{-1}, nil}, {{1}, {4}}, {{1}, {math.MaxInt64}}, {nil, {-1}}, {{0, 0}, nil}, {nil, {}}} {
		if _, err := grid.Window(c[0], c[1]); !errors.Is(err, layout.ErrGeometry) {
			t.Errorf("start %v, shape %v: %v", c[0], c[1], err)
		}
	}
}

func ExampleGrid() {
	grid, err := layout.NewGrid([]int64{4, 5}, []int64{3, 2})
	if err != nil {
		panic(err)
	}
	window, err := grid.Window([]int64{2, 3}, nil)
	if err != nil {
		panic(err)
	}
	for chunk := range grid.Overlapping(window) {
		fmt.Println("chunk", chunk, "holds", grid.Box(chunk).Intersect(window))
	}
	// Output:
	// chunk 1 holds [2:3, 3:4]
	// chunk 2 holds [2:3, 4:5]
	// chunk 4 holds [3:4, 3:4]
	// chunk 5 holds [3:4, 4:5]
}
