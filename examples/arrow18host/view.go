package main

import (
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrow15 "github.com/apache/arrow/go/v15/arrow"
	array15 "github.com/apache/arrow/go/v15/arrow/array"
)

// viewInt32Lists returns a v15 array of large lists of int32 as a v18 array over the same
// buffers. The result is valid as long as column is: retain column to keep both.
func viewInt32Lists(column arrow15.Array) *array.LargeList {
	data := viewData(column.Data(), arrow.LargeListOf(arrow.PrimitiveTypes.Int32))
	defer data.Release()
	return array.NewLargeListData(data)
}

// viewData wraps the buffers of source, whose type in v18 is dataType, without copying them.
func viewData(source arrow15.ArrayData, dataType arrow.DataType) arrow.ArrayData {
	buffers := make([]*memory.Buffer, len(source.Buffers()))
	for i, buffer := range source.Buffers() {
		if buffer != nil {
			buffers[i] = memory.NewBufferBytes(buffer.Bytes())
		}
	}
	children := make([]arrow.ArrayData, len(source.Children()))
	for i, child := range source.Children() {
		children[i] = viewData(child, dataType.(arrow.NestedType).Fields()[i].Type)
		defer children[i].Release() // NewData retains it
	}
	return array.NewData(dataType, source.Len(), buffers, children, source.NullN(), source.Offset())
}

// isSameMemory reports whether the offsets and values of both arrays have the same addresses.
func isSameMemory(column arrow15.Array, view *array.LargeList) bool {
	source := column.(*array15.LargeList)
	sourceValues := source.ListValues().(*array15.Int32).Int32Values()
	viewValues := view.ListValues().(*array.Int32).Int32Values()
	return unsafe.SliceData(source.Offsets()) == unsafe.SliceData(view.Offsets()) &&
		unsafe.SliceData(sourceValues) == unsafe.SliceData(viewValues)
}
