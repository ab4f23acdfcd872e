package contract

import (
	"slices"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/arrowipc"
)

// splitLetters returns an array of the letters of text.
func splitLetters(text string) *arrowipc.Array { return arrowipc.Strings(strings.Split(text, "")...) }

func joinValues(values *arrowipc.Array) (text string) {
	for i := range values.Len {
		text += string(values.Bytes(i))
	}
	return text
}

func TestCategoriesMergeOnlyIntoAnUnambiguousOrder(t *testing.T) {
	for _, c := range [][3]string{
		{"", "bab", "ba"}, {"abc", "ac", "abc"}, {"abc", "", "abc"}, {"ab", "bc", "abc"}, {"bd", "abcde", "abcde"},
		{"ab", "ba", `"b" before "a"`}, {"ab", "c", `"c", whose order relative to "a"`},
		{"abd", "acd", `"c", whose order relative to "b"`}, {"bc", "ac", `"a", whose order relative to "b"`},
	} {
		merged, err := newCategories(splitLetters(c[0])).merge(splitLetters(c[1]))
		if err != nil {
			if !strings.Contains(c[2], `"`) || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%q: %v", c, err)
			}
		} else if actual := joinValues(must(DecodeCategories(must(merged.Encode()))).Values); actual != c[2] {
			t.Errorf("%q: got %q", c, actual)
		}
	}
}

func TestColumnIDsAreStable(t *testing.T) {
	newColumns := func(names ...string) *Schema {
		var fields []*arrowipc.Field
		for _, name := range names {
			fields = append(fields, arrowipc.NumberField[int64](name))
		}
		return New(arrowipc.SchemaOf(nil, fields...))
	}
	altered := newColumns("a", "b", "c").Alter([]string{"c"}, map[string]string{"a": "b", "b": "a"})
	added := must(altered.AddColumns(newColumns("c")))
	overwritten := newColumns("new", "a", "c").InheritIDs(added)
	if altered.HasDefaultIDs() || !slices.Equal(added.IDs, []int{1, 2, 4}) || !slices.Equal(overwritten.IDs, []int{5, 2, 4}) {
		t.Fatalf("the ids are %v, %v and %v", altered.IDs, added.IDs, overwritten.IDs)
	}
}

func TestClassNamesAreFoundInEveryFormOfList(t *testing.T) {
	const label = `{"names":["a","b"],"_type":"ClassLabel"}`
	for _, feature := range []string{
		`{"k":` + label + `}`,
		`[{"k":` + label + `}]`,
		`{"feature":{"k":` + label + `},"_type":"Sequence"}`,
		`{"_type":{"dtype":"int8","_type":"Value"},"k":{"feature":` + label + `,"_type":"List"}}`,
	} {
		if names := getClassNames(findFeature([]byte(feature), []string{"k"})); !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("%s has the names %q", feature, names)
		}
	}
}
