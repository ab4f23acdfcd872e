package filter

import (
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
)

var textSchema = arrowipc.SchemaOf(nil, arrowipc.NewField("s", arrowipc.Type{ID: arrowipc.TypeString}))

func bindPattern(operator, pattern string) (*Filter, error) {
	return New(protocol.Condition{Where: "s " + operator + " :pattern", Params: protocol.Params{"pattern": pattern}}, textSchema)
}

func generateText(rng *rand.Rand, alphabet string, length int) string {
	letters, text := []rune(alphabet), make([]rune, length)
	for i := range text {
		text[i] = letters[rng.IntN(len(letters))]
	}
	return string(text)
}

func checkAgainstRegexp(t *testing.T, pattern string, texts []string) {
	t.Helper()
	for operator, flags := range map[string]string{"LIKE": "(?s)", "ILIKE": "(?si)"} {
		oracle := regexp.MustCompile(flags + "^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		var expected []int
		for i, text := range texts {
			if oracle.MatchString(text) {
				expected = append(expected, i)
			}
		}
		f, err := bindPattern(operator, pattern)
		if err != nil {
			t.Fatal(err)
		}
		if actual := selected(f, arrowipc.NewBatch(textSchema, arrowipc.Strings(texts...))); !slices.Equal(actual, expected) {
			t.Fatalf("%s %q selects rows %v of %q, expected %v", operator, pattern, actual, texts, expected)
		}
	}
}

func TestLikeMatchesAsARegexpDoes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, 200)
	for i := range texts {
		texts[i] = generateText(rng, "kkkK\u212aéÉ\n", rng.IntN(9))
	}
	for range 1000 {
		checkAgainstRegexp(t, generateText(rng, "kkKé%%__", rng.IntN(9)), texts)
	}
	for _, length := range []int{63, 64, 65, 128, 129, maxSearchRunes} {
		core := "k" + generateText(rng, "kÉ_", length-2) + "k"
		match := strings.ReplaceAll(core, "_", "é")
		checkAgainstRegexp(t, "%"+core+"%", []string{match, "kk" + match + "É", match[1:], match[:len(match)-1], strings.ToLower(match)})
	}
}

func TestLongPatternsAreMatchedOrRefused(t *testing.T) {
	long, batch := strings.Repeat("a_", 5000), arrowipc.NewBatch(textSchema, arrowipc.Strings(strings.Repeat("a", 40_000)+"b", "b"))
	for _, operator := range []string{"LIKE", "ILIKE"} {
		for _, pattern := range []string{"%" + long + "b", long + "%", "%" + strings.Repeat("_", 10_000) + "b%", strings.Repeat("%a_a", 2500) + "%"} {
			if f, err := bindPattern(operator, pattern); err != nil || !slices.Equal(selected(f, batch), []int{0}) {
				t.Errorf("%s %.20q does not select row 0; error %v", operator, pattern, err)
			}
		}
		if _, err := bindPattern(operator, "%"+long+"b%"); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "limit is 1024") {
			t.Errorf("%s gave the error %v", operator, err)
		}
	}
}

// countdownContext is cancelled from a given call of Err on.
type countdownContext struct {
	context.Context
	remaining int
}

func (c *countdownContext) Err() error {
	if c.remaining--; c.remaining < 0 {
		return context.Canceled
	}
	return nil
}

func TestSelectIsCancelledWithinOneValue(t *testing.T) {
	batch := arrowipc.NewBatch(textSchema, arrowipc.Strings(strings.Repeat("a", 16*checkEveryRunes)))
	for _, where := range []string{"s LIKE '%a_b%'", "s ILIKE 'b'", strings.Repeat("len(s) % 7 = 9 OR ", 20) + "s = ''"} {
		f, ctx := bound(t, where, textSchema), &countdownContext{t.Context(), 10}
		if _, err := f.Select(ctx, batch); !errors.Is(err, context.Canceled) || ctx.remaining != -1 {
			t.Errorf("%.20s: error %v, after %d further checks", where, err, -1-ctx.remaining)
		}
	}
}
