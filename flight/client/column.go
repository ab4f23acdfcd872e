package client

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/varlen"
)

// ColumnOptions configure OpenColumn.
type ColumnOptions struct {
	// MayCopy reads the whole column into this process's memory if it cannot be
	// mapped, as on another host. Without it, that fails with ErrInvalid.
	MayCopy bool
}

// OpenColumn maps one version of a column of a table on this host. The column is
// lists of T, plain, large or of a fixed size; for byte, it may also be strings or
// binaries. It must have no nulls. The view stays valid until it is closed,
// whatever happens to the table or to the client.
func OpenColumn[T varlen.Element](ctx context.Context, t Table, name string, o ColumnOptions) (*varlen.View[T], error) {
	p, err := t.plan(ctx, ScanOptions{Columns: []string{name}}, nil)
	if err != nil {
		return nil, err
	}
	if f := p.schema.Fields[0]; !holds[T](f) {
		return nil, invalidf("column %q has the type %s, which is not lists of %T", name, f, T(0))
	}
	var from source = &endpoints{ctx: ctx, client: t.client, left: p.Endpoint, resumable: true}
	mapped := &mappedScan{ctx: ctx, client: t.client, request: protocol.TableMap{Dataset: p.pinned}, socket: from}
	defer mapped.close()
	err = unmappable(t.ref.Name, "its server is on another host")
	if p.sameHost {
		err = mapped.start()
	}
	position := 0
	if err == nil {
		from = mapped
		position, err = t.position(ctx, p, name)
	} else if o.MayCopy {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	return gatherColumn[T](from, position, name)
}

// position returns the place of a column among all those of a planned version.
func (t Table) position(ctx context.Context, p *plan, name string) (int, error) {
	t.ref = p.pinned
	all, err := t.plan(ctx, ScanOptions{}, nil)
	if err != nil {
		return 0, err
	}
	positions, err := all.schema.Indices([]string{name})
	if err != nil {
		return 0, badReply(err)
	}
	return positions[0], nil
}

func holds[T varlen.Element](f *arrowipc.Field) bool {
	switch f.Layout {
	case arrowipc.Binary:
		return arrowipc.NumberType[T]() == arrowipc.NumberType[byte]()
	case arrowipc.List, arrowipc.FixedList:
		return f.Children[0].Type == arrowipc.NumberType[T]() && f.Children[0].Dictionary == nil
	}
	return false
}

// gatherColumn keeps every batch of a source, as a chunk.
func gatherColumn[T varlen.Element](from source, position int, name string) (*varlen.View[T], error) {
	var chunks []varlen.Chunk[T]
	var releases []func()
	var multiples []int64 // the offsets of lists of a fixed size
	index := varlen.Index{0}
	release := func() {
		for _, release := range releases {
			release()
		}
	}
	for {
		b, done, err := from.next()
		if errors.Is(err, io.EOF) {
			return varlen.NewView(index, func(i int) (*varlen.Chunk[T], error) { return &chunks[i], nil }, release), nil
		}
		if err == nil {
			releases = append(releases, done)
			if hasNulls(b.Columns[position]) {
				err = invalidf("column %q has nulls, which a row of %T cannot show; scan it instead", name, T(0))
			}
		}
		if err != nil {
			release()
			return nil, err
		}
		chunks, index = append(chunks, chunkOf[T](b.Columns[position], &multiples)), append(index, index.Rows()+int64(b.Rows))
	}
}

func hasNulls(a *arrowipc.Array) bool {
	return a.Nulls() > 0 || a.Field.IsList() && a.Children[0].Nulls() > 0
}

func chunkOf[T varlen.Element](a *arrowipc.Array, multiples *[]int64) (c varlen.Chunk[T]) {
	if a.Field.IsList() {
		c.Values = arrowipc.Values[T](a.Children[0])
	} else {
		c.Values = arrow.GetData[T](a.Buffers[2])
	}
	from, to := a.Offset, a.Offset+a.Len+1
	switch {
	case a.Field.Layout == arrowipc.FixedList:
		for len(*multiples) < to {
			*multiples = append(*multiples, int64(len(*multiples)*a.Field.Width))
		}
		c.LargeOffsets = (*multiples)[from:to]
	case a.Field.Width == 8:
		c.LargeOffsets = arrow.GetData[int64](a.Buffers[1])[from:to]
	default:
		c.Offsets = arrow.GetData[int32](a.Buffers[1])[from:to]
	}
	return c
}
