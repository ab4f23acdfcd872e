package arrowipc

// Lengths returns s with each list column as int64.
func (s *Schema) Lengths() *Schema {
	fields := make([]*Field, len(s.Fields))
	for i, f := range s.Fields {
		if fields[i] = f; f.IsList() {
			fields[i] = NumberField[int64](f.Name)
			fields[i].Nullable = f.Nullable
		}
	}
	return SchemaOf(nil, fields...)
}

// Lengths returns b with each list's length in place of its values. The lists
// need not have their children.
func (b *Batch) Lengths() *Batch {
	result := &Batch{Schema: b.Schema.Lengths(), Rows: b.Rows, Columns: make([]*Array, len(b.Columns))}
	for c, a := range b.Columns {
		if result.Columns[c] = a; !a.Field.IsList() {
			continue
		}
		lengths := make([]int64, a.Len)
		for i := range lengths {
			start, stop := a.Range(i)
			lengths[i] = int64(stop - start)
		}
		result.Columns[c] = Numbers(lengths)
		if len(a.validity()) > 0 {
			result.Columns[c].WithValidity(sliceBits(a.validity(), a.Offset, a.Len))
		}
	}
	return result
}
