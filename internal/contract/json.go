package contract

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
)

// Python's json module writes lone surrogates, and they must not invalidate a document.
var jsonOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// object is a JSON object that keeps its members in order, since Hugging Face derives
// the order of a struct's fields from it. Values are not parsed.
type object []member

type member struct {
	name  string
	value jsontext.Value
}

// parseObject returns nil unless data is a JSON object.
func parseObject(data []byte) object {
	if len(data) == 0 {
		return nil
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(data), jsonOptions)
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil
	}
	result := object{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		result = append(result, member{name, value.Clone()})
	}
	return result
}

// decodeJSON returns the zero value unless data is a valid T.
func decodeJSON[T any](data []byte) (value T) {
	if json.Unmarshal(data, &value, jsonOptions) != nil {
		var zero T
		return zero
	}
	return value
}

// encodeJSON takes strings, parsed values and slices of them, which cannot fail.
func encodeJSON(value any) jsontext.Value {
	data, _ := json.Marshal(value, jsonOptions)
	return data
}

func (o object) find(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

func (o object) get(name string) jsontext.Value {
	if i := o.find(name); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o object) getString(name string) string { return decodeJSON[string](o.get(name)) }

// with returns a copy of o in which a member is replaced or appended.
func (o object) with(name string, value jsontext.Value) object {
	o = slices.Clone(o)
	if i := o.find(name); i >= 0 {
		o[i].value = value
		return o
	}
	return append(o, member{name, value})
}

func (o object) encode() jsontext.Value {
	data := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(append(data, encodeJSON(m.name)...), ':'), m.value...)
	}
	return append(data, '}')
}
