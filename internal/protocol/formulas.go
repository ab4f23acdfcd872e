package protocol

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
)

// Indices is a list of integers. Unlike a plain slice, it does not take a null among
// them for 0.
type Indices []int64

// UnmarshalJSON implements json.Unmarshaler.
func (x *Indices) UnmarshalJSON(data []byte) error {
	if bytes.Contains(data[1:], []byte("null")) {
		return errors.New("a list of indices or groups has a null, and takes only integers")
	}
	return json.Unmarshal(data, (*[]int64)(x))
}

// Scalar is one value, written as those of Params are.
type Scalar struct{ Value any }

// MarshalJSON implements json.Marshaler.
func (s Scalar) MarshalJSON() ([]byte, error) { return json.Marshal(encodeParam(s.Value)) }

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (s *Scalar) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	s.Value = nil
	return json.UnmarshalDecode(decoder, &s.Value, paramDecoding)
}

// ArraySelection picks cells of an array, as transform.Selection does.
type ArraySelection struct {
	Start   []int64   `json:"start,omitzero"`
	Shape   []int64   `json:"shape,omitzero"`
	Step    []int64   `json:"step,omitzero"`
	Indices []Indices `json:"indices,omitzero"`
	Points  []Indices `json:"points,omitzero"`
}

// ArrayReduction says how to reduce an array or a formula.
type ArrayReduction struct {
	Fn         string  `json:"fn"`
	Axes       []int   `json:"axes,omitzero"`
	Stride     []int64 `json:"stride,omitzero"`
	SkipNaN    bool    `json:"skip_nan,omitempty"`
	Missing    Scalar  `json:"missing,omitzero"`
	DDof       float64 `json:"ddof,omitempty"`
	Groups     Indices `json:"groups,omitzero"`
	GroupCount int64   `json:"group_count,omitempty"`
}

// ArrayInput is an array in a formula: a stored one, or Data, or the result of Eval.
type ArrayInput struct {
	Dataset
	Data *ArrayData    `json:"data,omitempty"`
	Eval *ArrayFormula `json:"eval,omitempty"`
	ArraySelection
	// Dims, if not nil, replace the array's own. They name the axes of the selection.
	Dims   []string `json:"dims,omitzero"`
	Scale  *float64 `json:"scale,omitempty"`
	Offset *float64 `json:"offset,omitempty"`
}

// ArrayData is a small array that travels in a request.
type ArrayData struct {
	DType string  `json:"dtype"`
	Shape []int64 `json:"shape"`
	// Bytes are the cells in C order, little-endian, with a byte for each bool.
	Bytes []byte `json:"bytes"`
}

// ArrayFormula is what array.eval computes.
type ArrayFormula struct {
	Expr   string                 `json:"expr"`
	Inputs map[string]*ArrayInput `json:"inputs"`
	Params Params                 `json:"params,omitempty"`
	Dims   []string               `json:"dims,omitzero"`
	Shape  []int64                `json:"shape,omitzero"`
	Reduce *ArrayReduction        `json:"reduce,omitempty"`
	DType  string                 `json:"dtype,omitempty"`
}

// ArrayEval is the request of array.eval.
type ArrayEval struct {
	ArrayFormula
	ArrayResult
	ArraySplit
}
