package formats

import (
	"fmt"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/valyala/fastjson"
)

// A jsonColumn appends one JSON value to a builder. Nil is a missing key.
type jsonColumn func(*fastjson.Value) error

// jsonFields spreads an object over the columns of a table or a struct.
type jsonFields struct {
	index   map[string]int
	columns []jsonColumn
	values  []*fastjson.Value
}

func newJSONFields(keys []string, fields []arrow.Field, builder func(int) array.Builder, opts *ReadOptions) *jsonFields {
	f := &jsonFields{index: map[string]int{}, values: make([]*fastjson.Value, len(fields))}
	for i, field := range fields {
		f.index[keys[i]] = i
		f.columns = append(f.columns, newJSONColumn(field, builder(i), opts))
	}
	return f
}

func (f *jsonFields) add(object *fastjson.Value) (err error) {
	clear(f.values)
	object.GetObject().Visit(func(key []byte, v *fastjson.Value) {
		if i, ok := f.index[string(key)]; ok {
			f.values[i] = v
		} else {
			err = fmt.Errorf("the table has no place for the key %s", excerpt(string(key)))
		}
	})
	for i := 0; i < len(f.columns) && err == nil; i++ {
		err = f.columns[i](f.values[i])
	}
	return err
}

func newJSONColumn(field arrow.Field, b array.Builder, opts *ReadOptions) jsonColumn {
	misfit := func(v *fastjson.Value) error {
		return fmt.Errorf("%s does not fit %q, which is %s", excerpt(scalarText(v)), field.Name, field.Type)
	}
	add := misfit
	switch b := b.(type) {
	case *array.StructBuilder:
		fields := field.Type.(*arrow.StructType).Fields()
		object := newJSONFields(ColumnNames(arrow.NewSchema(fields, nil)), fields, b.FieldBuilder, opts)
		add = func(v *fastjson.Value) error {
			if v.Type() != fastjson.TypeObject {
				return misfit(v)
			}
			b.Append(true)
			return object.add(v)
		}
	case array.ListLikeBuilder:
		itemField := field.Type.(arrow.ListLikeType).ElemField()
		itemField.Name = field.Name + "[]"
		addItem := newJSONColumn(itemField, b.ValueBuilder(), opts)
		fixed, _ := field.Type.(*arrow.FixedSizeListType)
		add = func(v *fastjson.Value) error {
			items, err := v.Array()
			if err != nil || fixed != nil && int(fixed.Len()) != len(items) {
				return misfit(v)
			}
			if view, ok := b.(array.VarLenListLikeBuilder); ok {
				view.AppendWithSize(true, len(items))
			} else {
				b.Append(true)
			}
			for i := 0; i < len(items) && err == nil; i++ {
				err = addItem(items[i])
			}
			return err
		}
	default:
		convert := newAppender(b, conventions{dates: opts.Dates}.reading(field.Type))
		isDate := field.Type.ID() == arrow.DATE32 || field.Type.ID() == arrow.DATE64 || field.Type.ID() == arrow.TIMESTAMP
		add = func(v *fastjson.Value) error {
			s := scalarText(v)
			if isDate && opts.Dates == "" {
				if m, _ := parseMoment(s, true); m.ordered {
					return fmt.Errorf("the date %s in %q needs %s", excerpt(s), field.Name, opts.formatChoice("dates", "dmy", "mdy"))
				}
			}
			if convert == nil || !convert(s) {
				return misfit(v)
			}
			return nil
		}
	}
	return func(v *fastjson.Value) error {
		switch {
		case v != nil && v.Type() != fastjson.TypeNull:
			return add(v)
		case !field.Nullable:
			return fmt.Errorf("%q has no value, but the table requires one", field.Name)
		}
		b.AppendNull()
		return nil
	}
}

// scalarText returns the content of a string, and anything else as JSON.
func scalarText(v *fastjson.Value) string {
	switch v.Type() {
	case fastjson.TypeString:
		return string(v.GetStringBytes())
	case fastjson.TypeArray, fastjson.TypeObject:
		return string(appendJSONSource(nil, v))
	}
	return v.String()
}

// appendJSONSource stands in for MarshalTo, which escapes text as Go does.
func appendJSONSource(dst []byte, v *fastjson.Value) []byte {
	switch v.Type() {
	case fastjson.TypeString:
		return appendJSONString(dst, string(v.GetStringBytes()))
	case fastjson.TypeArray:
		dst = append(dst, '[')
		for _, item := range v.GetArray() {
			dst = append(appendJSONSource(dst, item), ',')
		}
		return closeWith(dst, ']')
	case fastjson.TypeObject:
		dst = append(dst, '{')
		v.GetObject().Visit(func(key []byte, field *fastjson.Value) {
			dst = append(appendJSONString(dst, string(key)), ':')
			dst = append(appendJSONSource(dst, field), ',')
		})
		return closeWith(dst, '}')
	}
	return v.MarshalTo(dst)
}
