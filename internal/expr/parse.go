package expr

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/flightd/flightd/internal/fault"
)

const (
	namePattern = `[\pL_][\pL\pM\pN_]*`
	// maxDigits bounds a number, whose conversion takes quadratic time.
	maxDigits = 400
)

// A rule is a part of a grammar, which participle fills in.
type rule interface{ tree(*source) *Node }

func trees[R rule](s *source, rules []R) []*Node {
	nodes := make([]*Node, len(rules))
	for i, r := range rules {
		nodes[i] = r.tree(s)
	}
	return nodes
}

// A disjunction is tests that are joined by "and" and "or".
type disjunction[Test rule] struct {
	Args []conjunction[Test] `parser:"@@ ('or' @@)*"`
}

func (r disjunction[Test]) tree(s *source) *Node { return s.join(Or, trees(s, r.Args)) }

type conjunction[Test rule] struct {
	Args []Test `parser:"@@ ('and' @@)*"`
}

func (r conjunction[Test]) tree(s *source) *Node { return s.join(And, trees(s, r.Args)) }

func parse[R rule](parser *participle.Parser[R], s *source) (*Node, error) {
	if len(s.text) > MaxLength {
		return nil, fault.Invalid.Errorf("%s has %d bytes, and the limit is %d; pass long values in params", s.field, len(s.text), MaxLength)
	}
	tokens, err := parser.Lex("", strings.NewReader(s.text))
	if err != nil {
		return nil, s.syntaxError(err)
	}
	// The grammars recurse only into brackets.
	depth := 0
	for _, token := range tokens {
		switch token.Value {
		case "(":
			depth++
		case ")":
			depth--
		}
		if depth > MaxDepth {
			return nil, s.errorf(token.Pos.Offset, "brackets nest more than %d deep, which is the limit", MaxDepth)
		}
	}
	root, err := parser.ParseString("", s.text)
	if err != nil {
		return nil, s.syntaxError(err)
	}
	if tree := (*root).tree(s); s.err == nil {
		return tree, nil
	}
	return nil, s.err
}

func (s *source) syntaxError(err error) error {
	located, ok := errors.AsType[participle.Error](err)
	if !ok {
		return fault.Invalid.Wrap(err)
	}
	switch at := located.Position().Offset; {
	case at >= len(s.text):
		return s.errorf(len(s.text), "something is missing")
	case errors.As(err, new(*lexer.Error)) && strings.ContainsRune("'\"`", rune(s.text[at])):
		return s.errorf(at, "the quote is not closed")
	default:
		return s.errorf(at, "this was not expected")
	}
}

// precedence orders the operators that both grammars leave in a flat list.
var precedence = map[Op]int{
	BitOr: 1, BitXor: 2, BitAnd: 3, ShiftLeft: 4, ShiftRight: 4,
	Add: 5, Subtract: 5, Multiply: 6, Divide: 6, FloorDivide: 6, Remainder: 6,
}

// A step is an operator and its right operand.
type step struct {
	at      int
	op      Op
	operand *Node
}

// arithmetic applies the leading steps that bind at least as tightly as least,
// and returns the rest.
func (s *source) arithmetic(left *Node, steps []step, least int) (*Node, []step) {
	for len(steps) > 0 && precedence[steps[0].op] >= least {
		next := steps[0]
		next.operand, steps = s.arithmetic(next.operand, steps[1:], precedence[next.op]+1)
		left = s.node(next.at, next.op, left, next.operand)
	}
	return left, steps
}

var prefixes = map[string]Op{"-": Negate, "+": Plus, "~": Invert, "not": Not}

func (s *source) prefixed(at int, operators []string, operand *Node) *Node {
	for _, operator := range slices.Backward(operators) {
		operand = s.node(at, prefixes[strings.ToLower(operator)], operand)
	}
	return operand
}

// number reads an integer in any base that Python has, or else a float.
func (s *source) number(at int, text string) *Node {
	if len(text) > maxDigits {
		s.fail(at, "the number has more than %d digits, which is the limit", maxDigits)
		return s.literal(at, nil)
	}
	base := 10 // Go reads 010 as 8
	if strings.ContainsAny(text, "xXoObB") {
		base = 0
	}
	text = strings.ReplaceAll(text, "_", "")
	if integer, ok := new(big.Int).SetString(text, base); ok {
		return s.literal(at, integer)
	}
	float, err := strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		s.fail(at, "this is not a number")
	}
	return s.literal(at, float)
}

// scalar gives a Go value the type that a literal would have.
func scalar(value any) (any, error) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return big.NewInt(v.Int()), nil
	case v.CanUint():
		return new(big.Int).SetUint64(v.Uint()), nil
	case v.CanFloat():
		return v.Float(), nil
	case v.Kind() == reflect.Bool:
		return v.Bool(), nil
	case v.Kind() == reflect.String:
		return v.String(), nil
	}
	if integer, ok := value.(*big.Int); ok && integer != nil {
		return integer, nil
	}
	return nil, fmt.Errorf("%.40s is not a number, a boolean or a string", fmt.Sprint(value))
}
