package formats

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

const (
	npyMagic   = "\x93NUMPY"
	npyMaxRank = 64 // NumPy's own limit
)

var npyTypes = map[string]string{
	"i1": "int8", "i2": "int16", "i4": "int32", "i8": "int64",
	"u1": "uint8", "u2": "uint16", "u4": "uint32", "u8": "uint64",
	"b1": "bool", "f2": "float16", "f4": "float32", "f8": "float64",
}

// A Grid describes the array in a .npy file. Its boxes travel as little-endian
// cells in C order.
type Grid struct {
	DType    string // bool, int8 to uint64, or float16 to float64
	Shape    []int64
	CellSize int
	offset   int64 // of the first cell
}

// An ArrayReader reads any box of a .npy file.
type ArrayReader struct {
	Grid
	source             *Source
	file               io.ReaderAt
	bigEndian, fortran bool
}

var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([0-9L,\s]*)\)`)
)

// Array starts reading a .npy file.
func (s *Source) Array() (*ArrayReader, error) {
	f, err := s.randomAccess()
	if err != nil {
		return nil, err
	}
	r := &ArrayReader{source: s, file: f}
	var prefix [12]byte
	if _, err := f.ReadAt(prefix[:], 0); err != nil {
		return nil, fault.Invalid.Errorf("the .npy header is cut short")
	}
	start, length := int64(12), int64(binary.LittleEndian.Uint32(prefix[8:]))
	switch major := prefix[6]; {
	case major == 1:
		start, length = 10, length&0xffff
	case major != 2 && major != 3:
		return nil, fault.Invalid.Errorf(".npy version %d is not known; 1 to 3 are", major)
	}
	if r.offset = start + length; r.offset > f.Size() || length > 1<<20 {
		return nil, fault.Invalid.Errorf("the .npy header is cut short or too long: it declares %d bytes", length)
	}
	header := make([]byte, length)
	if _, err := f.ReadAt(header, start); err != nil && length > 0 {
		return nil, err
	}
	if err := r.parseHeader(string(header)); err != nil {
		return nil, err
	}
	size, ok := r.size()
	if have := f.Size() - r.offset; !ok || size != have {
		problem := "is cut short"
		if ok && have > size {
			problem = "holds more than one array"
		}
		return nil, fault.Invalid.Errorf("the file %s: %d bytes of cells do not make %s of shape %v", problem, have, r.DType, r.Shape)
	}
	s.advance(r.offset)
	return r, nil
}

func (r *ArrayReader) parseHeader(header string) error {
	descr, order, shape := npyDescr.FindStringSubmatch(header), npyOrder.FindStringSubmatch(header), npyShape.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return fault.Invalid.Errorf("the .npy header lacks a valid descr, fortran_order or shape: %s", excerpt(header))
	}
	if r.DType = npyTypes[descr[2]]; r.DType == "" {
		name := "a structured dtype"
		if descr[2] != "" {
			name = "the dtype " + excerpt(descr[1]+descr[2])
		}
		return fault.Invalid.Errorf("%s cannot be stored; convert it with astype to bool, an integer type, or a float of at most 64 bits", name)
	}
	r.CellSize, r.bigEndian, r.fortran = int(descr[2][1]-'0'), descr[1] == ">", order[1] == "True"
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.ParseInt(strings.TrimSuffix(field, "L"), 10, 64) // Python 2 wrote 3L
		if err != nil || len(r.Shape) == npyMaxRank {
			return fault.Invalid.Errorf("the .npy header has the impossible shape %s", excerpt(shape[1]))
		}
		r.Shape = append(r.Shape, n)
	}
	if len(r.Shape) == 0 {
		return fault.Invalid.Errorf("the file holds a scalar; an array needs at least one axis")
	}
	return nil
}

// size returns the bytes of all cells, unless that overflows.
func (g *Grid) size() (int64, bool) {
	if slices.Contains(g.Shape, 0) {
		return 0, true
	}
	size := int64(g.CellSize)
	for _, n := range g.Shape {
		if size > math.MaxInt64/n {
			return 0, false
		}
		size *= n
	}
	return size, true
}

// transfer moves the cells of a box between memory and a C-order file, one
// contiguous run at a time.
func (g *Grid) transfer(start, shape []int64, cells []byte, move func([]byte, int64) (int, error)) error {
	if len(cells) == 0 {
		return nil
	}
	last := len(shape) - 1 // axes from here on lie within one run
	run := int64(g.CellSize) * shape[last]
	for last > 0 && shape[last] == g.Shape[last] {
		last--
		run *= shape[last]
	}
	at := slices.Clone(start)
	for ; len(cells) > 0; cells = cells[run:] {
		var index int64
		for axis, n := range g.Shape {
			index = index*n + at[axis]
		}
		if _, err := move(cells[:run], g.offset+index*int64(g.CellSize)); err != nil {
			return err
		}
		for axis := last - 1; axis >= 0; axis-- {
			if at[axis]++; at[axis] < start[axis]+shape[axis] {
				break
			}
			at[axis] = start[axis]
		}
	}
	return nil
}

// ReadBox returns the cells of a box that lies within the array.
func (r *ArrayReader) ReadBox(start, shape []int64) ([]byte, error) {
	size, _ := (&Grid{Shape: shape, CellSize: r.CellSize}).size()
	cells, g := make([]byte, size), r.Grid
	if r.fortran { // such a file is the transposed array in C order
		g.Shape, start, shape = reversed(g.Shape), reversed(start), reversed(shape)
	}
	if err := g.transfer(start, shape, cells, r.file.ReadAt); err != nil {
		return nil, err
	}
	if r.fortran {
		cells = transpose(cells, shape, r.CellSize)
	}
	if r.bigEndian {
		for cell := range slices.Chunk(cells, r.CellSize) {
			slices.Reverse(cell)
		}
	}
	r.source.advance(size)
	return cells, r.source.ctx.Err()
}

func reversed(s []int64) []int64 {
	s = slices.Clone(s)
	slices.Reverse(s)
	return s
}

// transpose reverses the axes of C-order cells of the given shape.
func transpose(cells []byte, shape []int64, cellSize int) []byte {
	out := make([]byte, len(cells))
	strides, at := make([]int64, len(shape)), make([]int64, len(shape))
	stride, to := int64(cellSize), int64(0)
	for axis, n := range shape {
		strides[axis], stride = stride, stride*n
	}
	for cell := range slices.Chunk(cells, cellSize) {
		copy(out[to:], cell)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if at[axis], to = at[axis]+1, to+strides[axis]; at[axis] < shape[axis] {
				break
			}
			at[axis], to = 0, to-shape[axis]*strides[axis]
		}
	}
	return out
}

// An ArrayWriter writes a .npy file box by box, in any order.
type ArrayWriter struct {
	Grid
	file    io.WriterAt
	missing int64 // bytes
}

// Array starts writing a .npy file.
func (s *Sink) Array(dtype string, shape []int64) (*ArrayWriter, error) {
	if s.opts.Format != NPY {
		return nil, fault.Invalid.Errorf("%s holds a table, not an array; write .npy instead", s.opts.Format)
	}
	w := &ArrayWriter{DType: dtype, Shape: shape}
	var descr, axes string
	for code, name := range npyTypes {
		if name == dtype {
			descr, w.CellSize = "<"+code, int(code[1]-'0')
		}
	}
	var ok bool
	if w.missing, ok = w.size(); !ok || descr == "" {
		return nil, fault.Invalid.Errorf("a .npy file cannot hold %s of shape %v", dtype, shape)
	}
	for _, n := range shape {
		axes += fmt.Sprintf("%d, ", n)
	}
	dict := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, axes)
	dict += strings.Repeat(" ", 63-(10+len(dict))%64) + "\n" // cells start at a multiple of 64
	header := append(binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(dict))), dict...)
	f, err := s.randomAccess()
	if err != nil {
		return nil, err
	}
	w.file, w.offset = f, int64(len(header))
	_, err = f.WriteAt(header, 0)
	return w, err
}

// WriteBox stores the cells of a box that no other call covers.
func (w *ArrayWriter) WriteBox(start, shape []int64, cells []byte) error {
	size, ok := (&Grid{Shape: shape, CellSize: w.CellSize}).size()
	ok = ok && size == int64(len(cells)) && len(start) == len(w.Shape) && len(shape) == len(w.Shape)
	for axis := 0; ok && axis < len(shape); axis++ {
		ok = start[axis] >= 0 && shape[axis] >= 0 && shape[axis] <= w.Shape[axis]-start[axis]
	}
	if !ok {
		return fmt.Errorf("%d bytes at %v of shape %v are no box of an array of shape %v", len(cells), start, shape, w.Shape)
	}
	w.missing -= size
	return w.transfer(start, shape, cells, w.file.WriteAt)
}

// Close fails unless the boxes add up to the array.
func (w *ArrayWriter) Close() error {
	if w.missing != 0 {
		return fmt.Errorf("the array is incomplete: %d bytes are missing", w.missing)
	}
	return nil
}
