package transform

import (
	"context"
	"fmt"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// Block is a box and its cells.
type Block struct {
	Type Type
	Box  layout.Box
	// Data holds the cells in C order, or a single cell that stands for them all.
	Data []byte
}

// NewBlock returns a block that shares the memory of cells.
func NewBlock[T Number](box layout.Box, cells []T) Block {
	return Block{Type: TypeOf[T](), Box: box, Data: kernel.Bytes(cells)}
}

// Cells returns the block's Data as numbers, sharing its memory. T must be the
// block's type: uint8 for Bool, and uint16 for the bits of Float16.
func Cells[T Number](b Block) []T { return kernel.Cast[T](b.Data) }

// Source is one version of an array. It is called from many goroutines at once.
type Source interface {
	Type() Type
	Grid() layout.Grid
	// Read calls visit, one call at a time, with blocks that together hold each
	// cell of box exactly once. They may reach beyond box, so a source can offer
	// whole chunks as they lie. A block need only last until visit returns, and
	// visit may call Read again.
	Read(ctx context.Context, box layout.Box, visit func(Block) error) error
}

// Sink receives a piece of a result, which has all its cells and lies inside the
// numbered chunk. Unless the run is ordered, it is called from many goroutines at
// once. It must not change the piece, or keep its Data after returning.
type Sink func(chunk int64, piece Block) error

// Chunked returns a Source that serves the cells of b, which starts at the
// origin, as an array with the given chunks.
func Chunked(b Block, chunks []int64) (Source, error) {
	grid, err := layout.NewGrid(b.Box.Shape, chunks)
	if err != nil {
		return nil, err
	}
	if !b.Box.Equal(layout.Whole(grid.Shape())) {
		return nil, fmt.Errorf("%w: an array starts at the origin, not at %v", layout.ErrGeometry, b.Box.Start)
	}
	if cells := len(b.Data) / b.Type.Size(); !b.uniform() && int64(cells) != b.Box.Cells() {
		return nil, fmt.Errorf("%w: shape %v needs %d cells, not %d", layout.ErrGeometry, b.Box.Shape, b.Box.Cells(), cells)
	}
	return chunked{b, grid}, nil
}

type chunked struct {
	block Block
	grid  layout.Grid
}

func (c chunked) Type() Type        { return c.block.Type }
func (c chunked) Grid() layout.Grid { return c.grid }

func (c chunked) Read(_ context.Context, _ layout.Box, visit func(Block) error) error {
	return visit(c.block)
}

func (b Block) uniform() bool { return len(b.Data) == b.Type.Size() }

// View returns the part of b that is box, sharing its memory, if those cells are
// one run of Data.
func (b Block) View(box layout.Box) (Block, bool) {
	first, cells, stride := int64(0), int64(1), int64(1)
	for d := box.Rank() - 1; d >= 0; d-- {
		if box.Shape[d] > 1 && (cells != stride || b.uniform()) {
			return Block{}, false
		}
		first += (box.Start[d] - b.Box.Start[d]) * stride
		cells *= box.Shape[d]
		stride *= b.Box.Shape[d]
	}
	if b.uniform() {
		first = 0
	}
	size := int64(b.Type.Size())
	return Block{b.Type, box, b.Data[first*size : (first+cells)*size]}, true
}

// CopyFrom copies the cells that both blocks hold from src, which has the same
// type, and returns how many there were. b must have all its cells.
func (b Block) CopyFrom(src Block) int64 { return b.copyFrom(src, b.Box) }

// copyFrom is CopyFrom for only those cells of b that are in box.
func (b Block) copyFrom(src Block, box layout.Box) int64 {
	var space [8]axis
	size := b.Type.Size()
	axes, cells := space[:0], int64(1)
	from, to, fromStride, toStride := 0, 0, size, size
	if src.uniform() {
		fromStride = 0
	}
	for d := b.Box.Rank() - 1; d >= 0; d-- {
		start := max(box.Start[d], src.Box.Start[d])
		n := min(box.End(d), src.Box.End(d)) - start
		if n <= 0 {
			return 0
		}
		axes = addAxis(axes, axis{n: int(n), from: fromStride, to: toStride})
		cells *= n
		from += int(start-src.Box.Start[d]) * fromStride
		to += int(start-b.Box.Start[d]) * toStride
		fromStride *= int(src.Box.Shape[d])
		toStride *= int(b.Box.Shape[d])
	}
	if len(axes) == 0 {
		axes = append(axes, axis{n: 1})
	}
	for run, more := axes[0], true; more; from, to, more = advance(axes[1:], from, to) {
		copyRun(b.Data[to:], run.to, src.Data, from, run.from, run.n, size)
	}
	return cells
}

// Convert returns b with cells of type t. It fails if any value would change.
func (b Block) Convert(t Type) (Block, error) {
	if b.Type == t {
		return b, nil
	}
	from, cells := b.as(b.Type.native()), len(b.Data)/b.Type.Size()
	near := Block{t.native(), b.Box, make([]byte, cells*t.native().Size())}
	same := loopsOf[from.Type].convertTo(near.Type).exact(near.Data, from.Data)
	to := near.as(t)
	if t != near.Type {
		want := Cells[float32](near.as(Float32))
		for i, x := range Cells[float32](to.as(Float32))[:same] {
			if x != want[i] && !kernel.IsNaN(x) {
				same = i
				break
			}
		}
	}
	if same < cells {
		return Block{}, fmt.Errorf("%w: the %v value %s does not convert to %v without loss",
			ErrInvalid, b.Type, loopsOf[from.Type].format(from.Data[same*from.Type.Size():]), t)
	}
	return to, nil
}

// as returns b with its cells cast to type t.
func (b Block) as(t Type) Block {
	if b.Type == t {
		return b
	}
	to := Block{t, b.Box, make([]byte, len(b.Data)/b.Type.Size()*t.Size())}
	caster(t, b.Type)(to.Data, b.Data)
	return to
}
