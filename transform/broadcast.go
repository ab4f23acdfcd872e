package transform

import (
	"fmt"
	"slices"

	"github.com/flightd/flightd/layout"
)

// broadcastChunk is the most cells that a default chunk grows to along the axes that
// the largest input lacks.
const broadcastChunk = 1 << 20

// frame is the axes of a formula, and its inputs laid along them.
type frame struct {
	dims          []string // nil if they meet by position
	shape, chunks []int64
	sides         []side
}

// member is an input on its way into a frame.
type member struct {
	selected
	name  string
	dims  []string
	along []int
}

// weight is about how many stored cells a member reads.
func (m member) weight() (cells float64) {
	cells = 1
	for _, n := range m.shape {
		cells *= float64(n)
	}
	return min(cells, float64(layout.Whole(m.source.Grid().Shape()).Cells()))
}

func (f Formula) broadcast(names []string) (frame frame, err error) {
	members := make([]member, len(names))
	for i, name := range names {
		in := f.Inputs[name]
		m := member{name: name, dims: in.Dims}
		if m.selected, err = in.of(in.Source); err != nil {
			return frame, fmt.Errorf("%s: %w", name, err)
		}
		if len(m.dims) > 0 && len(m.dims) != len(m.shape) {
			return frame, fmt.Errorf("%s: %w: dims has %d names for the shape %v", name, layout.ErrGeometry, len(m.dims), m.shape)
		}
		members[i] = m
	}
	rank := len(f.Shape)
	if frame.dims, err = f.align(members); err != nil {
		return frame, err
	}
	for _, m := range members {
		rank = max(rank, len(m.shape))
	}
	if frame.dims != nil {
		rank = len(frame.dims)
	}
	if f.Shape != nil && len(f.Shape) != rank {
		return frame, fmt.Errorf("%w: shape has rank %d, but the formula has rank %d", layout.ErrGeometry, len(f.Shape), rank)
	}
	if frame.shape = slices.Clone(f.Shape); f.Shape == nil {
		frame.shape = filled(nil, rank, int64(1))
	}
	for i := range members {
		if err := f.place(&frame, &members[i]); err != nil {
			return frame, err
		}
	}
	first := 0
	for i, m := range members {
		if m.weight() > members[first].weight() {
			first = i
		}
	}
	members[0], members[first] = members[first], members[0]
	for _, m := range members {
		side := m.side(m.along)
		side.name = m.name
		frame.sides = append(frame.sides, side)
	}
	frame.chunks = chunksFor(members, frame.shape)
	return frame, nil
}

func distinct(dims []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(dims)))) == len(dims)
}

// align returns the names of the formula's axes, or nil if they meet by position.
func (f Formula) align(members []member) ([]string, error) {
	unnamed := slices.IndexFunc(members, func(m member) bool { return len(m.dims) == 0 || !distinct(m.dims) })
	switch {
	case f.Dims != nil && (len(f.Dims) > layout.MaxRank || !distinct(f.Dims)):
		return nil, fmt.Errorf("%w: dims must be at most %d different names", layout.ErrGeometry, layout.MaxRank)
	case f.Dims != nil && unnamed >= 0:
		return nil, fmt.Errorf("%w: the formula has dims, so %s needs a different name for each axis", layout.ErrGeometry, members[unnamed].name)
	case f.Dims != nil:
		return f.Dims, nil
	case unnamed >= 0:
		return nil, checkPositions(members, members[unnamed].name)
	}
	dims := slices.Clone(slices.MaxFunc(members, func(a, b member) int { return len(a.dims) - len(b.dims) }).dims)
	for _, m := range members {
		for _, dim := range m.dims {
			if !slices.Contains(dims, dim) {
				dims = append(dims, dim)
			}
		}
	}
	return dims, nil
}

// checkPositions refuses to go by position if that would part two axes of one name.
func checkPositions(members []member, unnamed string) error {
	for i, a := range members {
		for _, b := range members[:i] {
			for k, dim := range a.dims {
				if j := slices.Index(b.dims, dim); j >= 0 && len(a.dims)-k != len(b.dims)-j && distinct(a.dims) && distinct(b.dims) {
					return fmt.Errorf("%w: %s has the dims %q and %s has %q, which disagree by position; give %s dims too",
						layout.ErrGeometry, b.name, b.dims, a.name, a.dims, unnamed)
				}
			}
		}
	}
	return nil
}

// place finds the frame's axis for each of a member's, and checks their lengths.
func (f Formula) place(frame *frame, m *member) error {
	for k, n := range m.shape {
		d := len(frame.shape) - len(m.shape) + k
		if frame.dims != nil {
			d = slices.Index(frame.dims, m.dims[k])
		}
		listed := slices.ContainsFunc(m.axes, func(x index) bool { return x.along == k && x.picks != nil })
		switch m.along = append(m.along, d); {
		case n == 1:
		case d < 0:
			return fmt.Errorf("%w: %s has %d cells along %.64q, which dims leaves out", layout.ErrGeometry, m.name, n, m.dims[k])
		case f.Shape == nil && frame.shape[d] == 1:
			frame.shape[d] = n
		case n == frame.shape[d]:
		case n < frame.shape[d] || f.Shape == nil || f.Inputs[m.name].Shape != nil || listed:
			axis := fmt.Sprint("axis ", d)
			if frame.dims != nil {
				axis = fmt.Sprintf("%.64q", frame.dims[d])
			}
			return fmt.Errorf("%w: %s has the shape %v, and its %d cells along %s do not broadcast with %d",
				layout.ErrGeometry, m.name, m.shape, n, axis, frame.shape[d])
		}
	}
	return nil
}

// chunksFor returns the first member's chunks, and the others' on the axes that it lacks.
func chunksFor(members []member, shape []int64) []int64 {
	chunks, cells := make([]int64, len(shape)), int64(1)
	for i, m := range members {
		for k, d := range slices.Backward(m.along) {
			if d < 0 || chunks[d] > 0 || m.shape[k] == 1 && shape[d] != 1 {
				continue
			}
			if chunks[d] = m.chunks[k]; i > 0 {
				chunks[d] = min(chunks[d], max(broadcastChunk/cells, 1))
			}
			cells = min(cells*min(chunks[d], max(shape[d], 1), broadcastChunk), broadcastChunk)
		}
	}
	for d := len(chunks) - 1; d >= 0; d-- {
		if chunks[d] == 0 {
			chunks[d] = max(min(shape[d], broadcastChunk/cells), 1)
			cells *= chunks[d]
		}
	}
	return chunks
}
