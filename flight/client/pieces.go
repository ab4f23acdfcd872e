package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/cells"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	// maxPiece is the most bytes of a block that one message carries. It holds
	// any chunk of a sensible size whole.
	maxPiece = 8 << 20
	// maxBlock is the most bytes that Pieces.Block will try to allocate.
	maxBlock = 1 << 40
)

// Pieces is a stream of blocks that cover a box exactly once, in any order. It
// can be read once, by one goroutine: use All or Block, or Close it.
type Pieces struct {
	Type   transform.Type
	Box    layout.Box
	Chunks []int64

	source source
	closed bool
}

func newPieces(schema *arrowipc.Schema, from source) (*Pieces, error) {
	p := &Pieces{source: from}
	lists := map[string]*[]int64{"start": &p.Box.Start, "shape": &p.Box.Shape, "chunks": &p.Chunks}
	var err error
	for _, pair := range schema.Metadata {
		if list, ok := lists[pair[0]]; ok {
			err = errors.Join(err, json.Unmarshal([]byte(pair[1]), list))
		}
	}
	if i, err := schema.Index("values"); err == nil && schema.Fields[i].IsList() {
		p.Type = cells.TypeOf(schema.Fields[i].Children[0].Type)
	}
	if _, ok := byteSize(p.Box, 1); err != nil || p.Type == 0 || !ok {
		from.close()
		return nil, badReply("its schema is not that of pieces")
	}
	return p, nil
}

// byteSize returns the size of a box's cells, if it is a box and that fits.
func byteSize(box layout.Box, cell int) (size int64, ok bool) {
	size, ok = int64(cell), len(box.Start) == len(box.Shape) && len(box.Shape) > 0
	for _, length := range box.Shape {
		ok = ok && length >= 0 && (length == 0 || size <= math.MaxInt64/length)
		size *= length
	}
	return size, ok
}

// All yields the pieces, or a last pair with an error, and closes p when the
// loop ends. A piece is valid until the next iteration.
func (p *Pieces) All() iter.Seq2[transform.Block, error] {
	return func(yield func(transform.Block, error) bool) {
		defer p.Close()
		for !p.closed {
			b, release, err := p.source.next()
			for row := 0; err == nil && row < b.Rows; row++ {
				var piece transform.Block
				if piece, err = p.piece(b, row); err == nil && !yield(piece, nil) {
					return
				}
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(transform.Block{}, err)
				}
				return
			}
			release()
		}
		yield(transform.Block{}, errClosed)
	}
}

func (p *Pieces) piece(b *arrowipc.Batch, row int) (transform.Block, error) {
	index := arrowipc.NumberType[int64]()
	start, shape, values := listAt(b, "start", index, row), listAt(b, "shape", index, row), listAt(b, "values", cells.ArrowType(p.Type), row)
	if start != nil && shape != nil && values != nil {
		box := layout.Box{Start: arrowipc.Values[int64](start), Shape: arrowipc.Values[int64](shape)}
		if n, ok := byteSize(box, 1); ok && n == int64(values.Len) && box.Rank() == p.Box.Rank() && p.Box.Contains(box) {
			return transform.Block{Type: p.Type, Box: box.Clone(), Data: cells.FromArrow(values)}, nil
		}
	}
	return transform.Block{}, badReply("a row is not a piece of the box")
}

// listAt returns one list of a column, or nil if it has no lists of that type.
func listAt(b *arrowipc.Batch, name string, item arrowipc.Type, row int) *arrowipc.Array {
	lists, err := b.Column(name)
	if err != nil || !lists.Field.IsList() || lists.Field.Children[0].Type != item {
		return nil
	}
	return lists.Children[0].Slice(lists.Range(row))
}

// Block reads all the pieces into one block.
func (p *Pieces) Block() (transform.Block, error) {
	size, ok := byteSize(p.Box, p.Type.Size())
	if !ok || size > maxBlock {
		p.Close()
		return transform.Block{}, invalidf("the box %v is too large for one block; read its pieces", p.Box)
	}
	whole := transform.Block{Type: p.Type, Box: p.Box, Data: make([]byte, size)}
	missing := p.Box.Cells()
	for piece, err := range p.All() {
		if err != nil {
			return transform.Block{}, err
		}
		missing -= whole.CopyFrom(piece)
	}
	if missing != 0 {
		return transform.Block{}, badReply("its pieces do not cover the box")
	}
	return whole, nil
}

// Close abandons what has not been read. It may be called again.
func (p *Pieces) Close() {
	if !p.closed {
		p.closed = true
		p.source.close()
	}
}

func pieceSchema(t transform.Type) *arrowipc.Schema {
	index := arrowipc.NumberType[int64]()
	return arrowipc.SchemaOf(nil, arrowipc.ListField("start", index), arrowipc.ListField("shape", index), arrowipc.ListField("values", cells.ArrowType(t)))
}

func feedBlocks(blocks iter.Seq2[transform.Block, error]) func(*stream) error {
	return func(s *stream) error {
		var first transform.Type
		var schema *arrowipc.Schema
		for block, err := range blocks {
			if err != nil {
				return err
			}
			if cells.ArrowType(block.Type) == (arrowipc.Type{}) {
				return invalidf("the block at %v has no type", block.Box.Start)
			}
			if schema == nil {
				first, schema = block.Type, pieceSchema(block.Type)
			}
			if block.Type != first {
				return invalidf("the block at %v is of %v, and the first of this write was of %v", block.Box.Start, block.Type, first)
			}
			if err := sendBlock(s, schema, block); err != nil {
				return err
			}
		}
		if s.encoder == nil { // any type will do for no cells
			return s.sendSchema(pieceSchema(transform.Uint8))
		}
		return nil
	}
}

func sendBlock(s *stream, schema *arrowipc.Schema, block transform.Block) error {
	cell := block.Type.Size()
	size, ok := byteSize(block.Box, cell)
	uniform := len(block.Data) == cell
	if !ok || size != int64(len(block.Data)) && !uniform {
		return invalidf("the block with start %v and shape %v has %d bytes of %v, which is neither all its cells nor one",
			block.Box.Start, block.Box.Shape, len(block.Data), block.Type)
	}
	if size == 0 {
		return nil
	}
	data := block.Data
	if uniform {
		data = bytes.Repeat(data, int(min(size, maxPiece))/cell)
	}
	list := func(items *arrowipc.Array) *arrowipc.Array {
		return arrowipc.Lists([]int32{0, int32(items.Len)}, items)
	}
	for slab := range block.Box.Slabs(maxPiece / int64(cell)) { // in C order
		values := data[:slab.Cells()*int64(cell)]
		if !uniform {
			data = data[len(values):]
		}
		err := s.send(arrowipc.NewBatch(schema,
			list(arrowipc.Numbers(slab.Start)), list(arrowipc.Numbers(slab.Shape)), list(cells.ToArrow(block.Type, values))))
		if err != nil {
			return err
		}
	}
	return nil
}
