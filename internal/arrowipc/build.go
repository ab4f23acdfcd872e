package arrowipc

// NewField returns a nullable field. It panics if Arrow does not allow it.
func NewField(name string, t Type, children ...*Field) *Field {
	f := &Field{Name: name, Nullable: true, Type: t, Children: children}
	if err := f.resolve(); err != nil {
		panic(err)
	}
	return f
}

// NumberType returns the Arrow type of T.
func NumberType[T Number]() Type {
	if T(1)/2 != 0 {
		return Type{ID: TypeFloat, Params: [3]int32{int32(sizeOf[T]() / 4)}}
	}
	t := Type{ID: TypeInt, Params: [3]int32{int32(8 * sizeOf[T]())}}
	if zero := T(0); zero-1 < 0 {
		t.Params[1] = 1
	}
	return t
}

// NumberField returns a field of T.
func NumberField[T Number](name string) *Field { return NewField(name, NumberType[T]()) }

// ListField returns a field of lists with 32-bit offsets.
func ListField(name string, item Type) *Field {
	return NewField(name, Type{ID: TypeList}, NewField("item", item))
}

// Numbers returns a view of values.
func Numbers[T Number](values []T) *Array { return FixedOf(NumberType[T](), bytesOf(values)) }

// FixedOf returns a view of the bytes of values of a fixed width.
func FixedOf(t Type, values []byte) *Array {
	f := NewField("item", t)
	return &Array{Field: f, Len: len(values) / f.Width, Buffers: [][]byte{nil, values}}
}

// Binaries returns a view of data cut at offsets: binary, or large binary if
// they are 64-bit.
func Binaries[O int32 | int64](offsets []O, data []byte) *Array {
	t := Type{ID: TypeBinary}
	if sizeOf[O]() == 8 {
		t.ID = TypeLargeBinary
	}
	return &Array{Field: NewField("item", t), Len: len(offsets) - 1, Buffers: [][]byte{nil, bytesOf(offsets), data}}
}

// Strings returns a copy of values.
func Strings(values ...string) *Array {
	offsets, data := []int32{0}, []byte(nil)
	for _, value := range values {
		data = append(data, value...)
		offsets = append(offsets, int32(len(data)))
	}
	a := Binaries(offsets, data)
	a.Field.Type.ID = TypeString
	return a
}

// Lists returns a view of items cut at offsets: lists, or large lists if they
// are 64-bit.
func Lists[O int32 | int64](offsets []O, items *Array) *Array {
	t := Type{ID: TypeList}
	if sizeOf[O]() == 8 {
		t.ID = TypeLargeList
	}
	return &Array{Field: NewField("item", t, items.Field), Len: len(offsets) - 1, Buffers: [][]byte{nil, bytesOf(offsets)}, Children: []*Array{items}}
}

// WithValidity gives a new array its bitmap of values that are not null.
func (a *Array) WithValidity(bits []byte) *Array {
	a.Buffers[0] = bits
	return a
}
