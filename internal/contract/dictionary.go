package contract

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow/bitutil"

	"github.com/flightd/flightd/internal/arrowipc"
)

// withoutExtension returns the type of f for comparison with the values of a dictionary,
// whose extension is on the field of its indices.
func withoutExtension(f *arrowipc.Field) *arrowipc.Field {
	plain := *f
	plain.Metadata = nil
	return &plain
}

// planDecoding converts a dictionary to a type that is not one.
func (p *Plan) planDecoding(from, to *arrowipc.Field, at location) (step, error) {
	if !canHoldNulls(from.Dictionary) {
		return p.planMismatch(to, newTypeError(from, to)), nil
	}
	convert, err := p.planType(from.Dictionary, withoutExtension(to), at)
	p.Rewrites, p.ChangesKind = true, true
	return func(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
		if a.Dictionary.Len == 0 || from.Dictionary.Layout == arrowipc.Null {
			return NewNulls(to, a.Len)
		}
		values, err := a.Plain()
		if err != nil {
			return nil, errTooLarge
		}
		return convert.apply(values, masked)
	}, err
}

// planEncoding converts to a dictionary. If that is ordered, the input's categories are
// merged into the target's, and the Recoder then gives the result those.
func (p *Plan) planEncoding(from, to *arrowipc.Field, at location) (step, error) {
	// Fields below a dictionary have no recorded categories or features.
	inner := &Plan{converter: &Converter{options: p.converter.options}, reinterprets: p.reinterprets}
	values := withoutExtension(from)
	if from.Dictionary != nil {
		values = from.Dictionary
	}
	convertValues, err := inner.planType(values, to.Dictionary, location{})
	if err != nil {
		return nil, err
	}
	p.Rewrites = p.Rewrites || inner.Rewrites || from.Type != to.Type || from.Dictionary == nil || from.Ordered != to.Ordered
	p.ChangesKind = p.ChangesKind || inner.ChangesKind || from.Dictionary == nil || from.Ordered != to.Ordered
	e := &dictionaryEncoder{to: to, convertValues: convertValues}
	if p.converter.categories[at.key] != nil {
		if err := p.planCategories(e, from, at); err != nil {
			return nil, err
		}
	}
	if from.Dictionary == nil {
		return e.encodeValues, nil
	}
	if from.Type == to.Type && convertValues == nil && e.addCategories == nil {
		return nil, nil
	}
	p.Checks = true
	return e.convertDictionary, nil
}

// planCategories merges the categories that the input's schema has, and tells e to merge
// those that come with its batches.
func (p *Plan) planCategories(e *dictionaryEncoder, from *arrowipc.Field, at location) error {
	c := p.converter
	add := func(values *arrowipc.Array) error {
		merged, err := c.categories[at.key].merge(values)
		if err == nil && merged.Values.Len > 0 && !e.to.HoldsIndex(merged.Values.Len-1) {
			err = newCapacityError(e.to)
		}
		if err == nil {
			c.categories[at.key] = merged
		}
		return err
	}
	declared, enumKey := parseEnum(from)
	if _, targetKey := parseEnum(e.to); c.options.Cast && enumKey != "" && targetKey == "" && e.to.Dictionary.IsString() {
		c.enumKeys[at.key] = enumKey
	}
	recorded := p.input.Categories[at.inputKey]
	if recorded != nil {
		declared = recorded.Values
	}
	if declared != nil {
		values, err := e.convertValues.apply(declared, nil)
		if err == nil {
			err = add(values)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case recorded != nil:
	case declared != nil:
		// An enum's dictionary may be in any order, but it has meaning if it exceeds the enum.
		e.addCategories = func(values *arrowipc.Array) error {
			if c.categories[at.key].hasAll(values) {
				return nil
			}
			return add(values)
		}
	case from.Ordered:
		e.addCategories = add
	default:
		p.Rewrites = true
	}
	return nil
}

func newCapacityError(to *arrowipc.Field) error {
	return fmt.Errorf("has more categories than the indices of %.200s can number; overwrite the table with wider indices", to)
}

// dictionaryEncoder converts arrays to the dictionary type of the field to.
type dictionaryEncoder struct {
	to            *arrowipc.Field
	convertValues step
	addCategories func(*arrowipc.Array) error // nil unless the input's dictionaries are ordered

	// converted is the last input dictionary in the target's type, or nil if it is not used whole.
	lastInput, converted *arrowipc.Array
}

// convertDictionary keeps the input's dictionary, with its order and unused entries, if
// all of it converts. Otherwise it encodes the values in use.
func (e *dictionaryEncoder) convertDictionary(a *arrowipc.Array, masked mask) (_ *arrowipc.Array, err error) {
	if a.Field.Dictionary.Layout == arrowipc.Null {
		return NewNulls(e.to, a.Len)
	}
	if a.Dictionary != e.lastInput {
		// Converting a large dictionary again after each delta would take quadratic time.
		affordable := e.lastInput == nil || e.convertValues == nil || a.Dictionary.Len <= 4*a.Len+1024
		if e.lastInput, e.converted = a.Dictionary, nil; affordable || e.addCategories != nil {
			if e.converted, err = e.convertValues.apply(a.Dictionary, nil); err != nil {
				e.converted = nil
			}
		}
		if e.addCategories != nil && err == nil {
			err = e.addCategories(e.converted)
		}
		if e.addCategories != nil && err != nil {
			return nil, err
		}
	}
	switch {
	case e.converted == a.Dictionary && a.Field.Type == e.to.Type:
		return a, nil
	case e.converted != nil && e.to.HoldsIndex(e.converted.Len-1):
		indices, err := convertNumbers(a, masked, e.to, false)
		if err == nil {
			indices.Dictionary = e.converted
		}
		return indices, err
	case a.Dictionary.Len == 0:
		return NewNulls(e.to, a.Len)
	}
	values, err := a.Plain()
	if err != nil {
		return nil, errTooLarge
	}
	return e.encodeValues(values, masked)
}

// encodeValues makes a dictionary of the distinct values, in order of first appearance.
func (e *dictionaryEncoder) encodeValues(a *arrowipc.Array, masked mask) (*arrowipc.Array, error) {
	values, err := e.convertValues.apply(a, masked)
	if err != nil {
		return nil, err
	}
	validity, indices := arrowipc.Allocate((a.Len+7)/8), arrowipc.Allocate(a.Len*e.to.Width)
	indexByKey := map[string]int{}
	var distinct []arrowipc.Run
	var key []byte
	for i := range values.Len {
		if masked.skips(values, i) {
			continue
		}
		key = values.AppendKey(key[:0], i)
		index, known := indexByKey[string(key)]
		if !known {
			if index = len(indexByKey); !e.to.HoldsIndex(index) {
				return nil, newCapacityError(e.to)
			}
			indexByKey[string(key)], distinct = index, arrowipc.AppendRun(distinct, arrowipc.Run{Start: i, Len: 1})
		}
		bitutil.SetBit(validity, i)
		arrowipc.PutInt(indices, e.to.Width, i, int64(index))
	}
	dictionary, err := arrowipc.GatherArray([]*arrowipc.Array{values}, distinct)
	if err != nil {
		return nil, errTooLarge
	}
	return &arrowipc.Array{Field: e.to, Len: a.Len, Buffers: [][]byte{validity, indices}, Dictionary: dictionary}, nil
}
