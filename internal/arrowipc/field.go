package arrowipc

import (
	"fmt"
	"slices"
	"strings"
)

// TypeID is a logical type, numbered as in Arrow's Schema.fbs.
type TypeID uint8

// The logical types.
const (
	TypeNull TypeID = iota + 1
	TypeInt
	TypeFloat
	TypeBinary
	TypeString
	TypeBool
	TypeDecimal
	TypeDate
	TypeTime
	TypeTimestamp
	TypeInterval
	TypeList
	TypeStruct
	TypeUnion
	TypeFixedBinary
	TypeFixedList
	TypeMap
	TypeDuration
	TypeLargeBinary
	TypeLargeString
	TypeLargeList
	TypeRunEnd
	TypeBinaryView
	TypeStringView
	TypeListView
	TypeLargeListView
)

// Layout is how an array's values lie in its buffers.
type Layout uint8

// The layouts, each with its buffers.
const (
	Null        Layout = iota // none
	Bits                      // validity, bits
	Fixed                     // validity, values; also a dictionary's indices
	Binary                    // validity, offsets, bytes
	View                      // validity, views, any number of data buffers
	List                      // validity, offsets
	ListView                  // validity, offsets, sizes
	FixedList                 // validity
	Struct                    // validity
	SparseUnion               // type ids
	DenseUnion                // type ids, offsets
	RunEnd                    // none
)

func (l Layout) hasValidity() bool { return l >= Bits && l <= Struct }

var bufferCounts = [...]int{Bits: 2, Fixed: 2, Binary: 3, View: 2, List: 2, ListView: 3, FixedList: 1, Struct: 1, SparseUnion: 1, DenseUnion: 2, RunEnd: 0}

// Type is a logical type without its children. It can be compared with ==.
type Type struct {
	ID TypeID
	// Params are the type's scalar fields in Schema.fbs, in order: bit width
	// and signedness for TypeInt, for example.
	Params [3]int32
	// Extra is a timestamp's zone, or a union's type ids, a byte each.
	Extra string
}

// Field describes a column or a child. It must not change once in a Schema.
type Field struct {
	Name     string
	Nullable bool
	// Type is that of the indices if the field has a Dictionary.
	Type     Type
	Children []*Field
	Metadata [][2]string

	Dictionary   *Field
	DictionaryID int64
	Ordered      bool

	Layout Layout
	// Width is the bytes of a Fixed value or of an offset, or a FixedList's size.
	Width int
}

// typeInfo describes a type's table in Schema.fbs, and its usual layout.
type typeInfo struct {
	name     string
	layout   Layout
	width    int
	children int // -1 for any number
	params   []param
}

type param struct {
	bytes    int
	fallback int32
}

var typeInfos = [...]typeInfo{
	TypeNull:          {name: "null"},
	TypeInt:           {"int", Fixed, 0, 0, []param{{4, 0}, {1, 0}}},
	TypeFloat:         {"float", Fixed, 0, 0, []param{{2, 0}}},
	TypeBinary:        {"binary", Binary, 4, 0, nil},
	TypeString:        {"string", Binary, 4, 0, nil},
	TypeBool:          {"bool", Bits, 0, 0, nil},
	TypeDecimal:       {"decimal", Fixed, 0, 0, []param{{4, 0}, {4, 0}, {4, 128}}},
	TypeDate:          {"date", Fixed, 0, 0, []param{{2, 1}}},
	TypeTime:          {"time", Fixed, 0, 0, []param{{2, 1}, {4, 32}}},
	TypeTimestamp:     {"timestamp", Fixed, 8, 0, []param{{2, 0}}},
	TypeInterval:      {"interval", Fixed, 0, 0, []param{{2, 0}}},
	TypeList:          {"list", List, 4, 1, nil},
	TypeStruct:        {"struct", Struct, 0, -1, nil},
	TypeUnion:         {"union", SparseUnion, 4, -1, []param{{2, 0}}},
	TypeFixedBinary:   {"fixed_size_binary", Fixed, 0, 0, []param{{4, 0}}},
	TypeFixedList:     {"fixed_size_list", FixedList, 0, 1, []param{{4, 0}}},
	TypeMap:           {"map", List, 4, 1, []param{{1, 0}}},
	TypeDuration:      {"duration", Fixed, 8, 0, []param{{2, 1}}},
	TypeLargeBinary:   {"large_binary", Binary, 8, 0, nil},
	TypeLargeString:   {"large_string", Binary, 8, 0, nil},
	TypeLargeList:     {"large_list", List, 8, 1, nil},
	TypeRunEnd:        {"run_end_encoded", RunEnd, 0, 2, nil},
	TypeBinaryView:    {"binary_view", View, 16, 0, nil},
	TypeStringView:    {"string_view", View, 16, 0, nil},
	TypeListView:      {"list_view", ListView, 4, 1, nil},
	TypeLargeListView: {"large_list_view", ListView, 8, 1, nil},
}

// resolve checks f's type and children, and sets its layout and width.
func (f *Field) resolve() error {
	info, p := typeInfos[f.Type.ID], f.Type.Params
	f.Layout, f.Width = info.layout, info.width
	among := func(value int32, allowed ...int32) bool {
		return slices.Contains(allowed, value)
	}
	valid := true
	switch f.Type.ID {
	case TypeInt:
		f.Width, valid = int(p[0]/8), among(p[0], 8, 16, 32, 64)
	case TypeFloat:
		f.Width, valid = 2<<(p[0]&3), among(p[0], 0, 1, 2)
	case TypeDecimal:
		digits := map[int32]int32{32: 9, 64: 18, 128: 38, 256: 76}[p[2]]
		f.Width, valid = int(p[2]/8), p[0] >= 1 && p[0] <= digits
	case TypeDate:
		f.Width, valid = 4<<(p[0]&1), among(p[0], 0, 1)
	case TypeTime:
		f.Width, valid = int(p[1]/8), p[1] == 32 && among(p[0], 0, 1) || p[1] == 64 && among(p[0], 2, 3)
	case TypeTimestamp, TypeDuration:
		valid = among(p[0], 0, 1, 2, 3)
	case TypeInterval:
		f.Width, valid = 4<<(p[0]&3), among(p[0], 0, 1, 2)
	case TypeFixedBinary, TypeFixedList:
		f.Width, valid = int(p[0]), p[0] >= 0
	case TypeUnion:
		if p[0] == 1 {
			f.Layout = DenseUnion
		}
		valid = among(p[0], 0, 1) && len(f.Type.Extra) == len(f.Children)
		for i := range len(f.Type.Extra) {
			valid = valid && f.Type.Extra[i] < 128 && strings.IndexByte(f.Type.Extra, f.Type.Extra[i]) == i
		}
	case TypeMap:
		valid = len(f.Children) == 1 && f.Children[0].Layout == Struct && len(f.Children[0].Children) == 2
	case TypeRunEnd:
		valid = len(f.Children) == 2 && f.Children[0].IsInteger() && f.Children[0].signed() && f.Children[0].Width > 1
	}
	if !valid || info.children >= 0 && len(f.Children) != info.children {
		return fmt.Errorf("field %.64q has the type %s with parameters %v and %d children, which Arrow does not allow", f.Name, info.name, p, len(f.Children))
	}
	return nil
}

// IsInteger reports whether f holds plain integers.
func (f *Field) IsInteger() bool { return f.Type.ID == TypeInt && f.Dictionary == nil }

// IsList reports whether f is a list of any form. A map is not.
func (f *Field) IsList() bool {
	return f.Layout == FixedList || f.Layout == ListView || f.Layout == List && f.Type.ID != TypeMap
}

// IsString reports whether f holds text in any form but a dictionary.
func (f *Field) IsString() bool {
	return f.Type.ID == TypeString || f.Type.ID == TypeLargeString || f.Type.ID == TypeStringView
}

func (f *Field) signed() bool { return f.Type.Params[1] != 0 }

func (f *Field) metadata(key string) string {
	for _, pair := range f.Metadata {
		if pair[0] == key {
			return pair[1]
		}
	}
	return ""
}

const (
	extensionName     = "ARROW:extension:name"
	extensionMetadata = "ARROW:extension:metadata"
)

// String describes f's type, for messages.
func (f *Field) String() string {
	info, p := typeInfos[f.Type.ID], f.Type.Params
	text := info.name
	switch f.Type.ID {
	case TypeInt, TypeFloat:
		if f.Type.ID == TypeInt && !f.signed() {
			text = "uint"
		}
		text += fmt.Sprint(8 * f.Width)
	case TypeTime, TypeDuration, TypeTimestamp:
		text += "[" + strings.TrimSuffix([]string{"s", "ms", "us", "ns"}[p[0]]+", "+f.Type.Extra, ", ") + "]"
	case TypeMap:
		if p[0] != 0 {
			text = "sorted map"
		}
	default:
		if len(info.params) > 0 {
			text += fmt.Sprint(p[:len(info.params)])
		}
	}
	var children []string
	for _, child := range f.Children {
		described := child.String()
		if f.Layout == Struct {
			described = child.Name + ": " + described
		}
		if !child.Nullable {
			described += " not null"
		}
		children = append(children, described)
	}
	if len(children) > 0 {
		text += "<" + strings.Join(children, ", ") + ">"
	}
	if f.Dictionary != nil {
		text = fmt.Sprintf("dictionary<values=%s, indices=%s, ordered=%t>", f.Dictionary, text, f.Ordered)
	}
	if name := f.metadata(extensionName); name != "" {
		text = fmt.Sprintf("extension<%s%s, %s>", name, f.metadata(extensionMetadata), text)
	}
	return text
}

// sameType ignores plain metadata, and the names of list and map children.
func sameType(a, b *Field, namesCount bool) bool {
	if a.Type != b.Type || a.Ordered != b.Ordered || len(a.Children) != len(b.Children) || (a.Dictionary == nil) != (b.Dictionary == nil) || !SameExtension(a, b) {
		return false
	}
	named := namesCount && (a.Layout == Struct || a.Type.ID == TypeUnion)
	for i, x := range a.Children {
		y := b.Children[i]
		if named && x.Name != y.Name || x.Nullable != y.Nullable || !sameType(x, y, a.Type.ID != TypeMap) {
			return false
		}
	}
	return a.Dictionary == nil || sameType(a.Dictionary, b.Dictionary, true)
}
