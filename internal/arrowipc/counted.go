package arrowipc

import (
	"sync/atomic"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// CountedRecord is Record with Arrow Go's reference counts in force: release is
// called once the record, and every array or slice retained from it, has been
// released.
func (b *Batch) CountedRecord(schema *arrow.Schema, release func()) arrow.Record {
	o := &owner{release: release}
	o.buffers.Store(1)
	defer o.Free(nil)
	columns := make([]arrow.Array, len(b.Columns))
	for i, column := range b.Columns {
		data := o.adopt(column.rebased().data(schema.Field(i).Type))
		columns[i] = array.MakeFromData(data)
		defer columns[i].Release()
		data.Release()
	}
	return array.NewRecord(schema, columns, int64(b.Rows))
}

// owner poses as the allocator of a record's buffers, which is the only way
// that Arrow Go v15 tells anyone that a buffer is no longer used.
type owner struct {
	memory.Allocator // nil: nobody resizes the buffers of an array
	buffers          atomic.Int64
	release          func()
}

func (o *owner) Free([]byte) {
	if o.buffers.Add(-1) == 0 {
		o.release()
	}
}

// adopt returns a copy of a view, over the same bytes, whose buffers are o's.
func (o *owner) adopt(view arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(view.Buffers()))
	for i, buffer := range view.Buffers() {
		if buffer != nil {
			o.buffers.Add(1)
			buffers[i] = memory.NewResizableBuffer(o)
			buffers[i].Reset(buffer.Bytes())
			defer buffers[i].Release()
		}
	}
	if values, _ := view.Dictionary().(*array.Data); values != nil {
		dictionary := o.adopt(values)
		defer dictionary.Release()
		return array.NewDataWithDictionary(view.DataType(), view.Len(), buffers, view.NullN(), view.Offset(), dictionary)
	}
	children := make([]arrow.ArrayData, len(view.Children()))
	for i, child := range view.Children() {
		children[i] = o.adopt(child)
		defer children[i].Release()
	}
	return array.NewData(view.DataType(), view.Len(), buffers, children, view.NullN(), view.Offset())
}
