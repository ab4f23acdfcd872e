package array

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

var namedFills = map[string]float64{
	`"NaN"`:      math.Float64frombits(0x7ff8 << 48), // NumPy's, where Go's has a payload
	`"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1),
}

var truths = []string{"false", "true"}

// parseFill rounds a number to a float type, and needs an integer type to hold it.
func parseFill(field json.RawMessage, t transform.Type) ([]byte, error) {
	if !given(field) {
		return make([]byte, t.Size()), nil
	}
	text, bits := string(field), 64
	if t == transform.Float32 {
		bits = 32
	}
	var cell transform.Block
	if x, ok := namedFills[text]; ok {
		cell = one(x)
	} else if truth := slices.Index(truths, text); truth >= 0 && t == transform.Bool {
		cell = one(uint8(truth))
	} else if i, err := strconv.ParseInt(text, 10, 64); err == nil && !t.IsFloat() {
		cell = one(i)
	} else if u, err := strconv.ParseUint(text, 10, 64); err == nil && !t.IsFloat() {
		cell = one(u)
	} else if x, err := strconv.ParseFloat(text, bits); err == nil && (t.IsFloat() || math.Abs(x) < 1<<53) {
		if t == transform.Float16 { // which has 11 bits, none of them below 2^-24
			unit := math.Ldexp(1, max(math.Ilogb(x)-10, -24))
			x = math.RoundToEven(x/unit) * unit
		}
		cell = one(x)
	}
	if cell.Data != nil {
		if cell, err := cell.Convert(t); err == nil {
			return cell.Data, nil
		}
	}
	return nil, fault.Invalid.Errorf(`fill is %.64s, and must be a number that %v holds or, for floats, "NaN", "Infinity" or "-Infinity"`, text, t)
}

func one[T transform.Number](x T) transform.Block { return transform.NewBlock(layout.Box{}, []T{x}) }

func formatFill(cell transform.Block) json.RawMessage {
	if cell.Type == transform.Bool {
		return json.RawMessage(truths[cell.Data[0]])
	}
	if !cell.Type.IsFloat() {
		if signed, err := cell.Convert(transform.Int64); err == nil {
			return strconv.AppendInt(nil, transform.Cells[int64](signed)[0], 10)
		}
		return strconv.AppendUint(nil, transform.Cells[uint64](cell)[0], 10)
	}
	wide, _ := cell.Convert(transform.Float64) // loses nothing
	x := transform.Cells[float64](wide)[0]
	for name, named := range namedFills {
		if x == named || math.IsNaN(x) && math.IsNaN(named) {
			return json.RawMessage(name)
		}
	}
	text := strconv.FormatFloat(x, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0" // or else many parsers make -0 an integer, and lose its sign
	}
	return json.RawMessage(text)
}
