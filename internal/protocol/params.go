package protocol

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// maxDigits bounds a number, whose conversion takes quadratic time.
const maxDigits = 400

// Params are the values that a condition or a formula names. Decoded, each is
// nil, a bool, a *big.Int, a float64, a string, a []byte, or a []any of those.
//
// In JSON a number with a point or an exponent is a float. What JSON lacks is
// {"float": "nan"} (or "inf", "-inf") and {"base64": "AAE="}. Dates, times and
// decimals are strings, as they may be in SQL.
type Params map[string]any

// MarshalJSON implements json.Marshaler.
func (p Params) MarshalJSON() ([]byte, error) {
	encoded := make(map[string]any, len(p))
	for name, value := range p {
		encoded[name] = encodeParam(value)
	}
	return json.Marshal(encoded, encodeOptions)
}

func encodeParam(value any) any {
	switch value := value.(type) {
	case []byte:
		return map[string]string{"base64": base64.StdEncoding.EncodeToString(value)}
	case time.Duration:
		return fmt.Sprintf("%d nanoseconds", value)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return map[string]string{"float": fmt.Sprint(v.Float())}
	case v.CanFloat():
		return jsontext.Value(strconv.FormatFloat(v.Float(), 'e', -1, 64))
	case v.Kind() == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = encodeParam(v.Index(i).Interface())
		}
		return items
	}
	return value
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (p *Params) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return json.UnmarshalDecode(decoder, (*map[string]any)(p), paramDecoding)
}

// paramDecoding decodes each value of type any as a parameter.
var paramDecoding = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, value *any) error {
	kind := decoder.PeekKind()
	if kind != '0' && kind != '{' {
		return errors.ErrUnsupported // the default decoding applies
	}
	data, err := decoder.ReadValue()
	switch {
	case err != nil:
	case kind == '0':
		*value, err = decodeNumber(string(data))
	default:
		*value, err = decodeTaggedParam(data)
	}
	return err
}))

func decodeNumber(text string) (any, error) {
	if len(text) > maxDigits {
		return nil, fmt.Errorf("the number has more than %d digits, which is the limit", maxDigits)
	}
	if strings.ContainsAny(text, ".eE") {
		return strconv.ParseFloat(text, 64)
	}
	integer, _ := new(big.Int).SetString(text, 10)
	return integer, nil
}

func decodeTaggedParam(data jsontext.Value) (any, error) {
	var fields map[string]string
	if json.Unmarshal(data, &fields) == nil && len(fields) == 1 {
		if text, ok := fields["float"]; ok {
			return strconv.ParseFloat(text, 64)
		}
		if text, ok := fields["base64"]; ok {
			return base64.StdEncoding.DecodeString(text)
		}
	}
	return nil, errors.New(`an object must be like {"float": "nan"} or {"base64": "AAE="}`)
}

// Condition is what follows WHERE in SQL, with its values.
type Condition struct {
	Where  string `json:"where,omitempty"`
	Params Params `json:"params,omitempty"`
}
