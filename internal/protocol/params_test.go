package protocol

import (
	"encoding/json"
	"fmt"
	"math"
	"testing"
	"time"
)

func TestParamsKeepTheirTypes(t *testing.T) {
	for want, value := range map[string]any{
		"float64 2":                     2.0,
		"float64 -Inf":                  math.Inf(-1),
		"*big.Int 18446744073709551615": uint64(math.MaxUint64),
		"[]uint8 [0 255]":               []byte{0, 255},
		"[]interface {} [NaN 0.1]":      []float64{math.NaN(), 0.1},
		"string 1970-01-01T00:00:01Z":   time.Unix(1, 0).UTC(),
		"string 1000 nanoseconds":       time.Microsecond,
		"<nil> <nil>":                   nil,
	} {
		var decoded Params
		data, err := json.Marshal(Params{"p": value})
		if err == nil {
			err = json.Unmarshal(data, &decoded)
		}
		if got := fmt.Sprintf("%T %[1]v", decoded["p"]); err != nil || got != want {
			t.Errorf("%s became %s, %v; want %s", data, got, err, want)
		}
	}
}
