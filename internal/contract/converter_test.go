package contract

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/flightd/flightd/internal/arrowipc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSchema(t arrow.DataType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "x", Type: t, Nullable: true}}, nil)
}

func parseArray(t arrow.DataType, text string) arrow.Array {
	values, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(text), array.WithUseNumber())
	return must(values, err)
}

func importBatch(values arrow.Array) *arrowipc.Batch {
	schema := newSchema(values.DataType())
	return must(must(arrowipc.NewImporter(schema)).Batch(array.NewRecord(schema, []arrow.Array{values}, -1)))
}

// validateBatch returns b after a round trip through the validating decoder.
func validateBatch(t *testing.T, b *arrowipc.Batch) (decoded *arrowipc.Batch) {
	decoder := arrowipc.NewDecoder(arrowipc.Limits{})
	must(decoder.Decode(b.Schema.Header(), nil))
	err := arrowipc.NewEncoder(b.Schema, arrowipc.Uncompressed).Encode(b, func(m arrowipc.Message) (err error) {
		decoded, err = decoder.Decode(slices.Clone(m.Header), slices.Concat(m.Body...))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestConversionIsExactOrRefused(t *testing.T) {
	types, text := arrow.PrimitiveTypes, arrow.BinaryTypes.String
	timestamp := func(unit arrow.TimeUnit, zone string) arrow.DataType {
		return &arrow.TimestampType{Unit: unit, TimeZone: zone}
	}
	decimal := func(precision, scale int32) arrow.DataType {
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	dictionary := func(indices, values arrow.DataType) arrow.DataType {
		return &arrow.DictionaryType{IndexType: indices, ValueType: values}
	}
	field := func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	pair := arrow.StructOf(field("a", types.Int8), field("b", text))
	for _, c := range []struct {
		from, to arrow.DataType
		// expected is the input if it is empty, and a part of the error unless it is an array.
		input, expected string
	}{
		{types.Int64, types.Int8, `[1, -128, null, 127]`, ""},
		{types.Int64, types.Int8, `[1, 128]`, "value 128"},
		{types.Int8, types.Uint64, `[1, -1]`, "value -1"},
		{types.Uint64, types.Int64, `[1, 9223372036854775808]`, "value 9223372036854775808"},
		{types.Int64, types.Float64, `[1, 9007199254740993]`, "value 9007199254740993"},
		{types.Int64, types.Float64, `[1, 9223372036854775807]`, "value 9223372036854775807"},
		{types.Float64, types.Int64, `[1, null, -8]`, ""},
		{types.Float64, types.Int64, `[1, 9223372036854775808]`, "cannot hold exactly"},
		{types.Float64, types.Int64, `[1, "NaN"]`, "value NaN"},
		{types.Float64, types.Float32, `[1, 0.5, "Inf"]`, ""},
		{types.Float64, types.Float32, `[1, 0.1]`, "cast the input to float32"},
		{types.Float64, arrow.FixedWidthTypes.Float16, `[1, -0.25, 65504]`, ""},
		{types.Int32, arrow.FixedWidthTypes.Float16, `[1, 2049]`, "value 2049"},
		{types.Int64, decimal(5, 2), `[1, -999, null]`, `["1", "-999", null]`},
		{types.Int64, decimal(5, 2), `[1, 1000]`, "value 1000"},
		{decimal(5, 3), decimal(9, 1), `["1", "-2.5"]`, ""},
		{decimal(5, 3), types.Int8, `["1", "-2.5"]`, "value -2500e-3"},
		{timestamp(arrow.Second, "UTC"), timestamp(arrow.Nanosecond, "Asia/Tokyo"), `[0, -2, null]`, `[0, -2000000000, null]`},
		{timestamp(arrow.Second, ""), timestamp(arrow.Nanosecond, ""), `[0, 10000000000]`, "cannot hold exactly"},
		{timestamp(arrow.Millisecond, ""), timestamp(arrow.Second, ""), `[0, 1500]`, "value 1500"},
		{timestamp(arrow.Second, ""), timestamp(arrow.Second, "UTC"), `[0, 1]`, "needs timestamp[s, UTC]"},
		{types.Date64, types.Date32, `[0, -86400000]`, `[0, -1]`},
		{types.Int64, types.Date32, `[0, 1]`, "has the type int64"},
		{text, types.Int64, `["1", "2"]`, "has the type string"},
		{text, arrow.BinaryTypes.LargeString, `["a", "", null, "é"]`, ""},
		{arrow.BinaryTypes.StringView, text, `["a", "longer than twelve bytes", null]`, ""},
		{text, arrow.BinaryTypes.StringView, `["a", "longer than twelve bytes", null, "b"]`, ""},
		{types.Float64, pair, `[null, null]`, ""},
		{arrow.Null, arrow.FixedSizeListOf(2, dictionary(types.Int8, text)), `[null, null]`, ""},
		{dictionary(types.Int8, text), text, `["a", "b", null, "a"]`, ""},
		{text, dictionary(types.Int8, text), `["a", "a", null, "b"]`, ""},
		{dictionary(types.Int32, types.Int64), dictionary(types.Uint8, types.Int8), `[7, 7, null, 9]`, ""},
		{arrow.ListOf(arrow.Null), arrow.LargeListOf(text), `[[], [null], [], null]`, ""},
		{arrow.ListOf(types.Int64), arrow.FixedSizeListOf(2, types.Int8), `[[300], null, [1, 2], null]`, ""},
		{arrow.ListOf(types.Int64), arrow.FixedSizeListOf(2, types.Int8), `[[1, 2], [3]]`, "list of 1 items"},
		{arrow.FixedSizeListOf(1, types.Int8), arrow.ListOf(types.Int64), `[[1], [2], [3]]`, ""},
		{arrow.ListViewOf(types.Int64), arrow.ListOf(types.Int8), `[[1], null, [2, 3], []]`, ""},
		{arrow.ListOf(types.Int64), arrow.ListViewOf(types.Int8), `[[1], [2, 3], []]`, ""},
		{arrow.ListOf(types.Int64), arrow.ListOfNonNullable(types.Int64), `[[1], [null]]`, "cannot hold nulls"},
		{arrow.MapOf(text, types.Int64), arrow.MapOf(text, types.Int8), `[[], [{"key": "a", "value": 1}], null]`, ""},
		{arrow.StructOf(field("b", text), field("a", types.Int64)), pair, `[{"a": 300}, {"a": 1, "b": "c"}, null]`, ""},
		{arrow.StructOf(field("a", types.Int64)), pair, `[null, {"a": 1}]`, ""},
		{arrow.StructOf(field("a", types.Int64)), pair, `[null, {"a": 300}]`, `field "a" of column "x" has the value 300`},
		{arrow.StructOf(field("c", text)), pair, `[null, {"c": ""}]`, "has the type struct<c: string>"},
	} {
		t.Run(c.from.String()+" to "+c.to.String(), func(t *testing.T) {
			// The first row is sliced off, so it must neither appear nor cause a refusal.
			input := importBatch(parseArray(c.from, c.input))
			converter := NewConverter(New(must(arrowipc.NewSchema(newSchema(c.to)))), Options{})
			output, err := must(converter.GetPlan(input.Schema)).Convert(input.Slice(1, input.Rows))
			if c.expected != "" && c.expected[0] != '[' {
				if err == nil || !strings.Contains(err.Error(), c.expected) || !strings.Contains(err.Error(), `column "x"`) {
					t.Fatalf("the error is %v, expected %q", err, c.expected)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if c.expected == "" {
				c.expected = "[null," + strings.SplitN(c.input, ",", 2)[1]
			}
			expected := importBatch(parseArray(c.to, c.expected)).Slice(1, input.Rows).Columns[0]
			actual := validateBatch(t, output).Columns[0]
			for i := range expected.Len {
				if !slices.Equal(actual.AppendKey(nil, i), expected.AppendKey(nil, i)) {
					t.Fatalf("got %v, expected %v", actual.Arrow(c.to), expected.Arrow(c.to))
				}
			}
		})
	}
}

func TestValuesUnderNullsCauseNoRefusal(t *testing.T) {
	values := parseArray(arrow.StructOf(arrow.Field{Name: "a", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64), Nullable: true}), `[{"a": [1]}, {"a": [300, null]}]`)
	input := importBatch(values)
	input.Columns[0].WithValidity([]byte{0b01})
	target := newSchema(arrow.StructOf(arrow.Field{Name: "a", Type: arrow.ListOfNonNullable(arrow.PrimitiveTypes.Int8)}))
	output := must(must(NewConverter(New(must(arrowipc.NewSchema(target))), Options{}).GetPlan(input.Schema)).Convert(input))
	if column := validateBatch(t, output).Columns[0]; column.IsNull(0) || !column.IsNull(1) {
		t.Fatalf("got %v", column.Arrow(target.Field(0).Type))
	}
}

func TestSameTypesAreNotCopied(t *testing.T) {
	input := importBatch(parseArray(arrow.ListOf(arrow.BinaryTypes.String), `[["a"], null]`))
	target := New(must(arrowipc.NewSchema(newSchema(arrow.ListOf(arrow.BinaryTypes.String)))))
	converter := NewConverter(target, Options{})
	plan := must(converter.GetPlan(input.Schema))
	if plan.Rewrites || plan.Checks || must(plan.Convert(input)).Columns[0] != input.Columns[0] || converter.Schema() != target {
		t.Fatalf("the plan is %+v", plan)
	}
}

func TestEveryFloat16SurvivesRounding(t *testing.T) {
	halves := arrowipc.FixedOf(arrowipc.Type{ID: arrowipc.TypeFloat}, arrowipc.Allocate(2<<16))
	for i := range halves.Len {
		arrowipc.PutInt(halves.Raw(), 2, i, int64(i))
		value := halves.Half(i)
		for _, nearby := range []float64{value, value * (1 + 1e-5)} {
			if bits, rounded := roundToFloat16(nearby); !math.IsNaN(value) && (int(bits) != i || rounded != value) {
				t.Fatalf("%v became %v with the bits %#x, expected %#x", nearby, rounded, bits, i)
			}
		}
	}
}
