package array

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	// maxChunkBytes keeps the offsets in a chunk's row within 32 bits.
	maxChunkBytes = 1 << 30
	maxAttrsBytes = 1 << 20
	maxDimBytes   = 255
)

// Spec is all of an array but its cells.
type Spec struct {
	Type  transform.Type
	Grid  layout.Grid
	fill  []byte
	dims  []string
	attrs json.RawMessage
	zstd  bool
	// layouts are the grids of further copies. In the spec of one of those, there are
	// none, and layout says which it is, from 1.
	layouts []layout.Grid
	layout  int
}

// NewSpec checks what a client says of an array.
func NewSpec(f protocol.ArrayFacts) (s Spec, err error) {
	if s.Type, err = transform.ParseType(f.DType); err != nil {
		return s, fault.Invalid.Wrap(err)
	}
	if s.Grid, err = newGrid(f.Shape, f.Chunks, s.Type); err != nil {
		return s, err
	}
	if s.layouts, err = newLayouts(f, s.Type); err != nil {
		return s, err
	}
	if s.fill, err = parseFill(f.Fill, s.Type); err != nil {
		return s, err
	}
	if s.zstd = f.Compression == "zstd"; !s.zstd && f.Compression != "" && f.Compression != "none" {
		return s, fault.Invalid.Errorf(`compression is %.64q, and must be "zstd" or "none"`, f.Compression)
	}
	if len(f.Dims) > 0 {
		s.dims = f.Dims
		if len(f.Dims) != len(f.Shape) || slices.ContainsFunc(f.Dims, func(dim string) bool { return len(dim) > maxDimBytes }) {
			return s, fault.Invalid.Errorf("dims has %d names, and must have %d, of at most %d bytes each", len(f.Dims), len(f.Shape), maxDimBytes)
		}
	}
	if given(f.Attrs) {
		s.attrs = f.Attrs
		if f.Attrs[0] != '{' || len(f.Attrs) > maxAttrsBytes {
			return s, fault.Invalid.Errorf("attrs is %.64s (%d bytes), and must be a JSON object of at most 1 MiB", f.Attrs, len(f.Attrs))
		}
	}
	return s, nil
}

func newGrid(shape, chunks []int64, t transform.Type) (layout.Grid, error) {
	grid, err := layout.NewGrid(shape, chunks)
	if err != nil {
		return grid, fault.Invalid.Wrap(err)
	}
	if cells := (Spec{Grid: grid}).ChunkCells(); cells > maxChunkBytes/int64(t.Size()) {
		return grid, fault.Invalid.Errorf("chunks %v hold %d cells of %v, and a chunk may take at most 1 GiB; a few MiB is best", chunks, cells, t)
	}
	return grid, nil
}

func given(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

// Facts is the inverse of NewSpec.
func (s Spec) Facts() protocol.ArrayFacts {
	f := protocol.ArrayFacts{
		DType: s.Type.String(), Shape: s.Grid.Shape(), Chunks: s.Grid.Chunks(),
		Fill: formatFill(s.filled(layout.Box{})), Dims: s.dims, Attrs: s.attrs,
	}
	if s.zstd {
		f.Compression = "zstd"
	}
	for _, grid := range s.layouts {
		f.Layouts = append(f.Layouts, grid.Chunks())
	}
	return f
}

// Changed returns s with the shape, dims and attrs that c gives.
func (s Spec) Changed(c protocol.ArrayChange) (Spec, error) {
	f := s.Facts()
	if c.Shape != nil {
		f.Shape = c.Shape
	}
	if c.Dims != nil {
		f.Dims = c.Dims
	}
	if given(c.Attrs) {
		f.Attrs = c.Attrs
	}
	return NewSpec(f)
}

// Dims returns the names of the axes, or nil.
func (s Spec) Dims() []string { return s.dims }

// Compressed reports whether chunks are stored with zstd.
func (s Spec) Compressed() bool { return s.zstd }

// ChunkCells returns the cells of the largest chunk.
func (s Spec) ChunkCells() int64 {
	return layout.Whole(s.Grid.Shape()).Intersect(layout.Whole(s.Grid.Chunks())).Cells()
}

// filled returns a box of unwritten cells.
func (s Spec) filled(box layout.Box) transform.Block {
	return transform.Block{Type: s.Type, Box: box, Data: s.fill}
}

func (s Spec) bytesOf(box layout.Box) int { return int(box.Cells()) * s.Type.Size() }

// sameCells reports whether rows written for s mean the same under o.
func (s Spec) sameCells(o Spec) bool {
	return s.Type == o.Type && slices.Equal(s.Grid.Chunks(), o.Grid.Chunks()) && bytes.Equal(s.fill, o.fill)
}

// specFormat is the version of storedSpec.
const specFormat = 2

type storedSpec struct {
	Format int `json:"format"`
	protocol.ArrayFacts
	Layout int `json:"layout,omitempty"` // only between nodes
}

// MarshalJSON gives the stored form.
func (s Spec) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSpec{specFormat, s.Facts(), s.layout})
}

// UnmarshalJSON reads the stored form.
func (s *Spec) UnmarshalJSON(data []byte) error {
	var stored storedSpec
	err := json.Unmarshal(data, &stored)
	if err != nil {
		return err
	}
	if stored.Format < 1 || stored.Format > specFormat {
		return fmt.Errorf("it has format %d, and this release reads up to %d", stored.Format, specFormat)
	}
	*s, err = NewSpec(stored.ArrayFacts)
	s.layout = stored.Layout
	return err
}

// SpecOf returns the spec of a stored array.
func SpecOf(snap *store.Snapshot) (s Spec, err error) {
	if err := s.UnmarshalJSON(snap.Spec); err != nil {
		return s, fault.Corrupt.Errorf("array %q cannot be read: %s", snap.Name, err.Error())
	}
	return s, nil
}
