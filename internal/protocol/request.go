package protocol

import (
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/fault"
)

// MaxRequest bounds the JSON of a descriptor, a ticket or an action.
const MaxRequest = 4 << 20

// Request is a JSON object whose type is not known yet.
type Request map[string]jsontext.Value

// encodeOptions keep an absent value apart from an empty one, such as "attrs": {}, and
// make equal requests equal tickets.
var encodeOptions = json.JoinOptions(json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true),
	jsonv1.OmitEmptyWithLegacySemantics(true))

// Parse splits a request into its fields. An empty one has none. Text that is not
// UTF-8, a lone surrogate and a repeated key are refused at any depth.
func Parse(data []byte) (Request, error) {
	request := Request{}
	switch {
	case len(data) > MaxRequest:
		return nil, fault.Invalid.Errorf("the request has %d bytes, and the limit is %d", len(data), MaxRequest)
	case len(data) == 0:
		return request, nil
	}
	if err := json.Unmarshal(data, &request); err != nil || request == nil {
		return nil, fault.Invalid.Errorf(`the request %.64q is not a JSON object such as {"op": "table.scan", "name": "t"}%s`, data, describeSyntaxError(err))
	}
	return request, nil
}

// describeSyntaxError returns a suffix that names the cause and the field, or "" if err
// is no syntax error.
func describeSyntaxError(err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return ""
	case syntax.JSONPointer == "":
		return fmt.Sprintf(": %v", syntax.Err)
	}
	return fmt.Sprintf(": field %.100q: %v", fieldPath(syntax.JSONPointer), syntax.Err)
}

// Marshal returns the JSON of op with the fields of each struct or map. An empty op is
// left out, as in the body of an action. Text that is not UTF-8 is fault.Invalid.
func Marshal(op string, parts ...any) ([]byte, error) {
	if op != "" {
		parts = append(slices.Clip(parts), map[string]string{"op": op})
	}
	request := Request{}
	for _, part := range parts {
		var fields Request
		data, err := json.Marshal(part, encodeOptions)
		if err == nil {
			err = json.Unmarshal(data, &fields)
		}
		if err != nil {
			return nil, fault.Invalid.Errorf("the request cannot be sent as JSON%s", cmp.Or(describeSyntaxError(err), ": "+err.Error()))
		}
		maps.Copy(request, fields)
	}
	return json.Marshal(request, encodeOptions)
}

// Take decodes one field, if it is there, and removes it.
func (r Request) Take(field string, value any) error {
	data, ok := r[field]
	if !ok {
		return nil
	}
	delete(r, field)
	if err := json.Unmarshal(data, value); err != nil {
		return fault.Invalid.Errorf("field %q is %.64s, and must be %s", field, data, expected(reflect.TypeOf(value)))
	}
	return nil
}

// Decode fills the struct that into points to, and refuses unknown fields.
func (r Request) Decode(op string, into any) error {
	if known, closed := fieldNames(reflect.TypeOf(into).Elem()); closed {
		for _, field := range slices.Sorted(maps.Keys(r)) {
			if !slices.Contains(known, field) {
				return fault.Invalid.Errorf("%s has no field %.64q; it takes [%s]", op, field, strings.Join(known, ", "))
			}
		}
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, into, json.RejectUnknownMembers(true))
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldPath(mismatch.JSONPointer)
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fault.Invalid.Errorf("%s: unknown field %.100q", op, field)
	case mismatch.Err != nil && mismatch.JSONValue == nil: // from the type's own method
		return fault.Invalid.Errorf("%s: field %.100q: %.300s", op, field, mismatch.Err.Error())
	}
	found := strings.TrimSpace(fmt.Sprintf("%s %.64s", kindNames[mismatch.JSONKind], string(mismatch.JSONValue)))
	return fault.Invalid.Errorf("%s: field %.100q has %s where it needs %s", op, field, found, expected(mismatch.GoType))
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "a bool", 'f': "a bool", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
}

// fieldNames lists a struct's JSON fields. Other types take any field.
func fieldNames(t reflect.Type) (names []string, closed bool) {
	if t.Kind() != reflect.Struct {
		return nil, false
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names = append(names, name)
		}
	}
	return names, true
}

// fieldPath spells a JSON pointer as names and indices joined by dots.
func fieldPath(pointer jsontext.Pointer) string {
	return strings.Join(slices.Collect(pointer.Tokens()), ".")
}

// expected describes a Go type as JSON.
func expected(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return expected(t.Elem())
	case kind == reflect.Bool:
		return "true or false"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return fmt.Sprintf("an integer that fits %s", kind)
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	case kind == reflect.Slice:
		return "a list, each item " + expected(t.Elem())
	case kind == reflect.Struct || kind == reflect.Map:
		return "an object"
	}
	return "a string"
}
