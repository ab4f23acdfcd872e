package formats

import (
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/parquet-go/parquet-go"
)

// A shredder takes an Arrow column apart into the values and levels of its
// leaves, each of which is a Parquet column.
type shredder struct {
	first, leaves int               // the leaves of the column in hand
	values        [][]parquet.Value // by leaf, from the first
}

// A shred adds one slot of an array, which starts at the repetition level rep.
type shred func(slot, rep int)

func (s *shredder) write(a arrow.Array, optional bool, writers []*parquet.ColumnWriter) error {
	add, err := s.field(a, optional, levels{})
	if err != nil {
		return err
	}
	for row := range a.Len() {
		add(row, 0)
		if len(s.values[0]) < 4096 && row+1 < a.Len() {
			continue
		}
		for leaf, values := range s.values[:s.leaves] {
			if _, err := writers[leaf].WriteRowValues(values); err != nil {
				return err
			}
			s.values[leaf] = values[:0]
		}
	}
	return nil
}

// absent returns what ends the leaves from first on at the definition level def.
func (s *shredder) absent(first int, def byte) func(rep int) {
	end := s.leaves
	return func(rep int) {
		for leaf := first; leaf < end; leaf++ {
			s.values[leaf] = append(s.values[leaf], parquet.Value{}.Level(rep, int(def), s.first+leaf))
		}
	}
}

func (s *shredder) field(a arrow.Array, optional bool, at levels) (shred, error) {
	a, err := conform(a, storedType(valueType(a.DataType())))
	if err != nil {
		return nil, err
	}
	if !optional {
		return s.value(a, at)
	}
	first, untyped := s.leaves, a.DataType().ID() == arrow.NULL
	at.present++
	add, err := s.value(a, at)
	addNull := s.absent(first, at.present-1)
	return func(slot, rep int) {
		if untyped || a.IsNull(slot) {
			addNull(rep)
		} else {
			add(slot, rep)
		}
	}, err
}

func (s *shredder) value(a arrow.Array, at levels) (shred, error) {
	switch a := a.(type) {
	case *array.Struct:
		fields := make([]shred, a.NumField())
		for i, f := range a.DataType().(*arrow.StructType).Fields() {
			var err error
			if fields[i], err = s.field(a.Field(i), isOptional(f), at); err != nil {
				return nil, err
			}
		}
		return func(slot, rep int) {
			for _, add := range fields {
				add(slot, rep)
			}
		}, nil
	case array.ListLike:
		first, inner := s.leaves, at.items()
		if m, ok := a.DataType().(*arrow.MapType); ok && isOptional(m.KeyField()) {
			return nil, errors.New("the keys of a map cannot be a dictionary")
		}
		add, err := s.field(a.ListValues(), isOptional(a.DataType().(arrow.ListLikeType).ElemField()), inner)
		addEmpty := s.absent(first, at.present)
		return func(slot, rep int) {
			start, end := listRange(a, slot)
			if start == end {
				addEmpty(rep)
			}
			for item := start; item < end; item, rep = item+1, int(inner.starts) {
				add(item, rep)
			}
		}, err
	}
	leaf, value := s.leaves, leafValues(a)
	if s.leaves++; len(s.values) < s.leaves {
		s.values = append(s.values, nil)
	}
	return func(slot, rep int) {
		s.values[leaf] = append(s.values[leaf], value(slot).Level(rep, int(at.present), s.first+leaf))
	}, nil
}

// leafValues returns what converts a slot of a flat array.
func leafValues(a arrow.Array) func(int) parquet.Value {
	switch a := a.(type) {
	case *array.Null:
		return nil
	case *array.Boolean:
		return func(i int) parquet.Value { return parquet.BooleanValue(a.Value(i)) }
	case *array.Int8:
		return func(i int) parquet.Value { return parquet.Int32Value(int32(a.Value(i))) }
	case *array.Uint8:
		return func(i int) parquet.Value { return parquet.Int32Value(int32(a.Value(i))) }
	case *array.Int16:
		return func(i int) parquet.Value { return parquet.Int32Value(int32(a.Value(i))) }
	case *array.Uint16:
		return func(i int) parquet.Value { return parquet.Int32Value(int32(a.Value(i))) }
	case interface{ Value(int) string }:
		return func(i int) parquet.Value { return parquet.ByteArrayValue([]byte(a.Value(i))) }
	}
	t, fixed := a.DataType().(arrow.FixedWidthDataType)
	if !fixed {
		return func(i int) parquet.Value { return parquet.ByteArrayValue(a.(interface{ Value(int) []byte }).Value(i)) }
	}
	values, kind := plainValues{width: t.Bytes()}, leafNode(t).Type().Kind()
	if a.Len() > 0 {
		values.data = a.Data().Buffers()[1].Bytes()[a.Data().Offset()*t.Bytes():]
	}
	if d, ok := t.(arrow.DecimalType); ok {
		width := decimalBytes(d)
		return func(i int) parquet.Value {
			bigEndian := slices.Clone(values.at(i)[:width])
			slices.Reverse(bigEndian)
			return kind.Value(bigEndian)
		}
	}
	return func(i int) parquet.Value { return kind.Value(values.at(i)) }
}

// decimalBytes is the width that holds a decimal's digits and sign.
func decimalBytes(t arrow.DecimalType) int {
	return int(math.Ceil((float64(t.GetPrecision())*math.Log2(10) + 1) / 8))
}
