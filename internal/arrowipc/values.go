package arrowipc

// This file is the access to single values and raw buffers that type conversions need.

// Allocate returns n zeroed bytes that are aligned for any number.
func Allocate(n int) []byte { return allocate(n) }

// PutInt sets entry i of a buffer of integers of width bytes.
func PutInt(buffer []byte, width, i int, value int64) { putInt(buffer, width, i, value) }

// GatherArray is Gather for arrays of one type.
func GatherArray(sources []*Array, runs []Run) (*Array, error) { return gather(sources, runs) }

// AppendRun adds r to runs, extending the last run if r is adjacent to it.
func AppendRun(runs []Run, r Run) []Run { return extend(runs, r) }

// Identical reports whether two arrays of one type would be encoded as the same bytes.
func Identical(a, b *Array) bool { return identical(a, b) }

// SameType reports whether two fields have the same type, extensions and nullability of
// children. It ignores other metadata, and the names of list and map children.
func SameType(a, b *Field) bool { return sameType(a, b, true) }

// Index returns dictionary index i, which must not be null.
func (a *Array) Index(i int) int { return a.index(i) }

// AppendKey appends bytes that distinguish value i from all other values of its type.
func (a *Array) AppendKey(key []byte, i int) []byte { return a.appendKey(key, i) }

// Validity returns the validity bitmap with value 0 at bit 0, or nil if no value is null.
// Do not modify it.
func (a *Array) Validity() []byte {
	if len(a.validity()) == 0 || a.Nulls() == 0 {
		return nil
	}
	return sliceBits(a.validity(), a.Offset, a.Len)
}

// HoldsIndex reports whether f's integer type can represent index.
func (f *Field) HoldsIndex(index int) bool { return f.holds(index) }

// SameExtension reports whether two fields have the same extension type, or none.
func SameExtension(a, b *Field) bool {
	return a.metadata(extensionName) == b.metadata(extensionName) && a.metadata(extensionMetadata) == b.metadata(extensionMetadata)
}
