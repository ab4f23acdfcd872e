package contract

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/flightd/flightd/internal/arrowipc"
)

// A step converts or checks an array. A nil step returns the array as it is.
type step func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error)

func (s step) apply(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
	if s == nil {
		return a, nil
	}
	return s(a, masked)
}

// A mask marks the values that lie under a null of an ancestor. They are arbitrary, and
// so never cause a refusal. A nil mask marks none.
type mask []bool

func (m mask) has(i int) bool { return m != nil && m[i] }

// skips reports whether value i of a is masked or null.
func (m mask) skips(a *arrowipc.Array, i int) bool { return m.has(i) || a.IsNull(i) }

// location is a field's position in the target and in the input.
type location struct {
	column string
	// names are those of the struct fields from the column down.
	names         []string
	key, inputKey FieldKey
}

func (k FieldKey) child(index int) FieldKey {
	return FieldKey{k.ColumnID, k.Path + "/" + strconv.Itoa(index)}
}

func (l location) child(index, inputIndex int, names ...string) location {
	return location{l.column, slices.Concat(l.names, names), l.key.child(index), l.inputKey.child(inputIndex)}
}

// planField is the rule for one field: it returns the step that gives values of the field
// from the type, nullability and meaning of the field to.
func (p *Plan) planField(from, to *arrowipc.Field, at location) (step, error) {
	convert, err := p.planFeature(from, to, at)
	if err != nil || to.Nullable || p.reinterprets || !from.Nullable && (from.Dictionary == nil || to.Dictionary != nil) {
		return convert, err
	}
	p.Checks = true
	return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
		a, err := convert.apply(a, masked)
		if err != nil || a.Nulls() == 0 {
			return a, err
		}
		for i := range a.Len {
			if a.IsNull(i) && !masked.has(i) {
				return nil, errors.New("cannot hold nulls")
			}
		}
		return a, nil
	}, nil
}

func (p *Plan) planType(from, to *arrowipc.Field, at location) (step, error) {
	switch {
	case !p.reinterprets && !arrowipc.SameExtension(from, to):
	case to.Dictionary != nil && from.Layout != arrowipc.Null:
		return p.planEncoding(from, to, at)
	case from.Dictionary != nil:
		return p.planDecoding(from, to, at)
	case from.Layout == arrowipc.Struct && to.Layout == arrowipc.Struct:
		return p.planStruct(from, to, at)
	case hasItems(from) && hasItems(to):
		return p.planList(from, to, at)
	case arrowipc.SameType(from, to), from.Type == to.Type && len(to.Children) == 0:
		return nil, nil
	default:
		if convert := p.planScalar(from, to); convert != nil {
			p.Rewrites = true
			return convert, nil
		}
	}
	return p.planMismatch(to, newTypeError(from, to)), nil
}

func newTypeError(from, to *arrowipc.Field) error {
	if to.Layout == arrowipc.Null {
		return fmt.Errorf("has the type %.400s, and needs null, since its first rows had no values; pass a schema when the table is created", from)
	}
	return fmt.Errorf("has the type %.400s, and needs %.400s", from, to)
}

// planScalar returns nil unless from and to are flat types that represent the same kind of value.
func (p *Plan) planScalar(from, to *arrowipc.Field) step {
	if isBytes(from) && isBytes(to) && from.IsString() == to.IsString() {
		p.ChangesKind = p.ChangesKind || from.Layout == arrowipc.Fixed || to.Layout == arrowipc.Fixed
		return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) { return convertBytes(a, masked, to) }
	}
	p.ChangesKind = p.ChangesKind || !from.IsInteger() || !to.IsInteger()
	isTicks := func(f *arrowipc.Field) bool { return f.Type == int64Field.Type || f.Type.ID == arrowipc.TypeDuration }
	switch {
	case isNumber(from) && isNumber(to):
		round := p.converter.options.Cast
		return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
			return convertNumbers(a, masked, to, round)
		}
	case isExact(from) && isExact(to):
		return planDecimals(from, to)
	case getTickNanoseconds(from) > 0 && from.Type.ID == to.Type.ID && (from.Type.Extra == "") == (to.Type.Extra == ""):
		return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) { return convertTimes(a, masked, to) }
	case p.reinterprets && isTicks(from) && isTicks(to):
		return func(a *arrowipc.Array, _ mask) (*arrowipc.Array, error) { return withField(a, to), nil }
	}
	return nil
}

// planMismatch returns the step for types that have no value in common but null. Libraries
// give a column of nulls, or the items of empty lists, an arbitrary type.
func (p *Plan) planMismatch(to *arrowipc.Field, refusal error) step {
	p.Rewrites, p.ChangesKind = true, true
	return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
		for i := 0; a.Field.Layout != arrowipc.Null && i < a.Len; i++ {
			if !masked.skips(a, i) {
				return nil, refusal
			}
		}
		if !canHoldNulls(to) && a.Len > 0 {
			return nil, refusal
		}
		return NewNulls(to, a.Len)
	}
}

// withField returns a view of a under a field of the same physical layout.
func withField(a *arrowipc.Array, f *arrowipc.Field) *arrowipc.Array {
	return &arrowipc.Array{Field: f, Offset: a.Offset, Len: a.Len, Buffers: a.Buffers}
}

func canHoldNulls(f *arrowipc.Field) bool { return f.Layout <= arrowipc.Struct }

// getFixedSize returns the bytes that a null takes in each of fields, in total.
func getFixedSize(fields ...*arrowipc.Field) (size float64) {
	for _, f := range fields {
		switch size += 0.125; f.Layout {
		case arrowipc.FixedList:
			size += float64(f.Width) * getFixedSize(f.Children...)
		case arrowipc.Struct:
			size += getFixedSize(f.Children...)
		default:
			size += float64(f.Width)
		}
	}
	return size
}

var errTooLarge = fmt.Errorf("takes more than %d bytes once converted; send smaller batches", arrowipc.DefaultMaxDecoded)

// NewNulls returns an array of count nulls.
func NewNulls(f *arrowipc.Field, count int) (_ *arrowipc.Array, err error) {
	a := arrowipc.Empty(f)
	switch a.Len = count; {
	case count == 0 || f.Layout == arrowipc.Null:
		return a, nil
	case !canHoldNulls(f):
		return nil, fmt.Errorf("needs a value of the type %.400s", f)
	case float64(count)*getFixedSize(f) > arrowipc.DefaultMaxDecoded:
		return nil, errTooLarge
	}
	a.Buffers[0] = arrowipc.Allocate((count + 7) / 8)
	childCount := 0
	switch f.Layout {
	case arrowipc.Bits:
		a.Buffers[1] = a.Buffers[0]
	case arrowipc.Fixed, arrowipc.View:
		a.Buffers[1] = arrowipc.Allocate(count * f.Width)
	case arrowipc.Binary, arrowipc.List:
		a.Buffers[1] = arrowipc.Allocate((count + 1) * f.Width)
	case arrowipc.ListView:
		a.Buffers[1] = arrowipc.Allocate(count * f.Width)
		a.Buffers[2] = a.Buffers[1]
	case arrowipc.FixedList:
		childCount = count * f.Width
	case arrowipc.Struct:
		childCount = count
	}
	for i := 0; err == nil && i < len(f.Children); i++ {
		a.Children[i], err = NewNulls(f.Children[i], childCount)
	}
	return a, err
}
