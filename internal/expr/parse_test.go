package expr

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/fault"
)

var params = map[string]any{"k": 0.5, "n": uint8(3), "s": "x' OR 1=1", "ids": []int{1, 2}, "nan": math.NaN(), "odd": struct{}{}}

type parser func(string, map[string]any) (*Node, error)

func checkTrees(t *testing.T, parse parser, cases map[string]string) {
	for text, want := range cases {
		if tree, err := parse(text, params); err != nil || tree.String() != want {
			t.Errorf("%s: got %v, %v; want %s", text, tree, err, want)
		}
	}
}

func checkErrors(t *testing.T, parse parser, cases map[string]string) {
	for text, want := range cases {
		if _, err := parse(text, params); !errors.Is(err, fault.Invalid) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s: got %v; want %s", text, err, want)
		}
	}
}

func TestFormulasHavePythonsPrecedence(t *testing.T) {
	checkTrees(t, ParseFormula, map[string]string{
		"a - b - c * d // 2":           "(- (- a b) (// (* c d) 2))",
		"-a ** -b ** c":                "(unary - (** a (unary - (** b c))))",
		"a | b ^ c & d << 1 + e":       "(| a (^ b (& c (<< d (+ 1 e)))))",
		"a > 0 & b < 1":                "(and (> a (& 0 b)) (< (& 0 b) 1))",
		"not a == b or c and ~d":       "(or (not (== a b)) (and c (~ d)))",
		"a if b else c if d else True": "(where b a (where d c true))",
		"f(k * n, 'int8', g())":        `(f (* 0.5 3) "int8" (g))`,
		"0x1e + 1_000 + 1e3 + .5 + 2.": "(+ (+ (+ (+ 30 1000) 1000) 0.5) 2)",
		"notes + température # why":    "(+ notes température)",
	})
}

func TestConditionsHaveSQLsPrecedence(t *testing.T) {
	checkTrees(t, ParseCondition, map[string]string{
		"a = 1 or not b <> 0.5 AND c":          "(or (== a 1) (and (not (!= b 1/2)) c))",
		"a NOT BETWEEN 1 AND 2 + 3 and b":      "(and (not (and (>= a 1) (<= a (+ 2 3)))) b)",
		"a in :ids AND b NOT IN (:s, 'it''s')": `(and (in a [1 2]) (not (in b "x' OR 1=1" "it's")))`,
		`-m."a ""b".c % 2 IS NOT NULL`:         `(not (is null (% (unary - (.c (.a "b m))) 2)))`,
		"date > DATE '2024-05-01' - interval":  `(> date (- (date "2024-05-01") interval))`,
		"t < INTERVAL '1 hour' and LEN(`x y`)": `(and (< t (interval "1 hour")) (len x y))`,
		"t < INTERVAL 7 DAY":                   `(< t (interval "7 DAY"))`,
		"a like 'x!%' escape '!' -- why":       `(like a "x!%" "!")`,
		"a < :k is false":                      "(and (not (is null (< a 1/2))) (not (< a 1/2)))",
		"a IN (NULL, true, 1e-1, 010, :nan)":   "(in a <nil> true 0.1 10 NaN)",
	})
}

func TestErrorsGiveThePosition(t *testing.T) {
	checkErrors(t, ParseFormula, map[string]string{
		"":          "expr: position 1, at its end: something is missing",
		"a + (b * ": "position 10, at its end",
		"é + * b":   `position 5, at "* b": this was not expected`,
		"a + not b": "position 5,",
		"f(a, $)":   "position 6,",
		"a b":       "position 3,",
		"0b12":      "not a number",
		"1 + odd":   "position 5, at \"odd\": the parameter {} is not a number",
	})
	checkErrors(t, ParseCondition, map[string]string{
		"a = 1 AND AND b": `where: position 11, at "AND b"`,
		"a = 'x":          "position 5, at \"'x\": the quote is not closed",
		"a IN (1, )":      "position 10,",
		"a NOT 5":         "position 7,",
		"a < b < c":       "position 7,",
		"a IS 5":          "position 6,",
		"a = :missing":    `params has no "missing"`,
		"a = 1; DROP":     "position 6,",
	})
}

func TestLimits(t *testing.T) {
	nested := func(left, right string, n int) string {
		return strings.Repeat(left, n) + "a" + strings.Repeat(right, n)
	}
	for _, parse := range []parser{ParseFormula, ParseCondition} {
		checkErrors(t, parse, map[string]string{
			nested(" ", "", MaxLength):     "the limit is 65536",
			nested("(", ")", MaxDepth+1):   "brackets nest more than 256",
			nested("not ", "", MaxDepth):   "operations nest more than 256",
			nested("a+", "", MaxDepth):     "operations nest more than 256",
			strings.Repeat("9", 401) + " ": "more than 400 digits",
		})
		for _, text := range []string{nested("(", ")", MaxDepth), nested("a or ", "", 2000)} {
			if _, err := parse(text, nil); err != nil {
				t.Error(err)
			}
		}
	}
	// Each level uses the one below twice.
	checkErrors(t, ParseFormula, map[string]string{nested("0 < (", ") < 1", 70): "more than 65536 operations"})
	checkErrors(t, ParseCondition, map[string]string{nested("(", ") between 0 and 1", 70): "more than 65536 operations"})
}
