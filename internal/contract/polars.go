package contract

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/flightd/flightd/internal/arrowipc"
)

// enumKeys are the field metadata in which releases of Polars list an Enum's categories,
// each as its length in bytes, ";" and its text.
var enumKeys = []string{"_PL_ENUM_VALUES2", "_PL_ENUM_VALUES"}

// IsEnumKey reports whether a key of field metadata marks a Polars Enum.
func IsEnumKey(key string) bool { return slices.Contains(enumKeys, key) }

// parseEnum returns the categories of a Polars Enum in the type of f's values, and their
// metadata key. If f is not one, it returns nil and "".
func parseEnum(f *arrowipc.Field) (*arrowipc.Array, string) {
	if f.Dictionary == nil || !f.Dictionary.IsString() {
		return nil, ""
	}
	i := slices.IndexFunc(f.Metadata, func(pair [2]string) bool { return IsEnumKey(pair[0]) })
	if i < 0 {
		return nil, ""
	}
	var names []string
	for text := f.Metadata[i][1]; text != ""; {
		digits, rest, _ := strings.Cut(text, ";")
		length, err := strconv.Atoi(digits)
		if err != nil || length < 0 || length > len(rest) || !utf8.ValidString(rest[:length]) {
			return nil, ""
		}
		names, text = append(names, rest[:length]), rest[length:]
	}
	values, err := convertBytes(arrowipc.Strings(names...), nil, f.Dictionary)
	if err != nil {
		return nil, ""
	}
	return values, f.Metadata[i][0]
}

func formatEnum(values *arrowipc.Array) string {
	var text []byte
	for i := range values.Len {
		if !values.IsNull(i) {
			text = fmt.Appendf(text, "%d;%s", len(values.Bytes(i)), values.Bytes(i))
		}
	}
	return string(text)
}
