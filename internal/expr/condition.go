package expr

import (
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// ParseCondition parses what follows SQL's WHERE, with each :name replaced by
// its value in params. BETWEEN becomes two comparisons, NOT IN and its like a
// Not, and DATE '2024-05-01' the call date('2024-05-01'). The names of calls are
// in lower case.
func ParseCondition(text string, params map[string]any) (*Node, error) {
	return parse(conditionParser(), &source{field: "where", text: text, params: params, values: map[string]any{}})
}

var conditionParser = sync.OnceValue(func() *participle.Parser[sqlOr] {
	return participle.MustBuild[sqlOr](participle.UseLookahead(0), participle.CaseInsensitive("Name"), participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `[\s\pZ]+|--[^\n]*`},
		{Name: "Number", Pattern: `(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?`},
		{Name: "Name", Pattern: namePattern},
		{Name: "Symbol", Pattern: `<>|[<>=!]=|[-+*/%<>=(),.]`},
		{Name: "String", Pattern: `'(?:[^']|'')*'`},
		{Name: "Quoted", Pattern: `"(?:[^"]|"")*"` + "|`(?:[^`]|``)*`"},
		{Name: "Param", Pattern: `:` + namePattern},
	})))
})

type sqlOr = disjunction[sqlTest]

type sqlTest struct {
	Pos        lexer.Position
	Nots       []string       `parser:"@'NOT'*"`
	Left       sqlArithmetic  `parser:"@@"`
	Comparison *sqlComparison `parser:"(@@"`
	Match      *sqlMatch      `parser:"| @@)?"`
	Is         *sqlIs         `parser:"@@?"`
}

func (r sqlTest) tree(s *source) *Node {
	n := r.Left.tree(s)
	if r.Comparison != nil {
		n = r.Comparison.of(s, n)
	}
	if r.Match != nil {
		n = s.negated(r.Match.Not, r.Match.of(s, n))
	}
	if r.Is != nil {
		n = s.negated(r.Is.Not, r.Is.of(s, n))
	}
	return s.prefixed(r.Pos.Offset, r.Nots, n)
}

func (s *source) negated(not bool, n *Node) *Node {
	if not {
		return s.node(n.at, Not, n)
	}
	return n
}

type sqlComparison struct {
	Pos   lexer.Position
	Op    Op            `parser:"@('=' | '==' | '<>' | '!=' | '<' | '<=' | '>' | '>=')"`
	Right sqlArithmetic `parser:"@@"`
}

func (r sqlComparison) of(s *source, left *Node) *Node {
	switch r.Op {
	case "=":
		r.Op = Equal
	case "<>":
		r.Op = NotEqual
	}
	return s.node(r.Pos.Offset, r.Op, left, r.Right.tree(s))
}

type sqlMatch struct {
	Pos     lexer.Position
	Not     bool            `parser:"@'NOT'?"`
	List    *lexer.Token    `parser:"( 'IN' (@Param"`
	Items   []sqlArithmetic `parser:"       | '(' @@ (',' @@)* ')')"`
	Between []sqlArithmetic `parser:"| 'BETWEEN' @@ 'AND' @@"`
	Like    string          `parser:"| @('LIKE' | 'ILIKE')"`
	Pattern []sqlArithmetic `parser:"  @@ ('ESCAPE' @@)? )"`
}

func (r sqlMatch) of(s *source, left *Node) *Node {
	switch at := r.Pos.Offset; {
	case r.List != nil:
		return s.node(at, In, left, s.param(r.List.Pos.Offset, r.List.Value))
	case r.Items != nil:
		return s.node(at, In, append([]*Node{left}, trees(s, r.Items)...)...)
	case r.Between != nil:
		ends := trees(s, r.Between)
		return s.node(at, And, s.node(at, GreaterEqual, left, ends[0]), s.node(at, LessEqual, left, ends[1]))
	default:
		return s.node(at, Op(strings.ToLower(r.Like)), append([]*Node{left}, trees(s, r.Pattern)...)...)
	}
}

type sqlIs struct {
	Pos  lexer.Position
	Not  bool   `parser:"'IS' @'NOT'?"`
	What string `parser:"@('NULL' | 'TRUE' | 'FALSE')"`
}

func (r sqlIs) of(s *source, left *Node) *Node {
	null := s.node(r.Pos.Offset, IsNull, left)
	if strings.EqualFold(r.What, "null") {
		return null
	}
	return s.node(null.at, And, s.negated(true, null), s.negated(strings.EqualFold(r.What, "false"), left))
}

type sqlArithmetic struct {
	First sqlOperand `parser:"@@"`
	Rest  []struct {
		Pos     lexer.Position
		Op      Op         `parser:"@('+' | '-' | '*' | '/' | '%')"`
		Operand sqlOperand `parser:"@@"`
	} `parser:"@@*"`
}

func (r sqlArithmetic) tree(s *source) *Node {
	first, steps := r.First.tree(s), make([]step, len(r.Rest))
	for i, next := range r.Rest {
		steps[i] = step{next.Pos.Offset, next.Op, next.Operand.tree(s)}
	}
	n, _ := s.arithmetic(first, steps, 0)
	return n
}

type sqlOperand struct {
	Pos    lexer.Position
	Signs  []string `parser:"@('-' | '+')*"`
	Atom   sqlAtom  `parser:"@@"`
	Fields []struct {
		Pos  lexer.Position
		Name string `parser:"@(Name | Quoted)"`
	} `parser:"('.' @@)*"`
}

func (r sqlOperand) tree(s *source) *Node {
	n := r.Atom.tree(s)
	for _, field := range r.Fields {
		n = s.named(field.Pos.Offset, Field, unquote(field.Name), n)
	}
	return s.prefixed(r.Pos.Offset, r.Signs, n)
}

type sqlAtom struct {
	Pos      lexer.Position
	Number   string   `parser:"  @Number"`
	String   string   `parser:"| @String"`
	Param    string   `parser:"| @Param"`
	Quoted   string   `parser:"| @Quoted"`
	Inner    *sqlOr   `parser:"| '(' @@ ')'"`
	Interval []string `parser:"| (?= 'INTERVAL' (Number | String)) 'INTERVAL' @(Number | String) ((?! 'AND' | 'OR' | 'NOT' | 'IS' | 'IN' | 'BETWEEN') @Name)?"`
	Name     string   `parser:"| (?! 'AND' | 'OR' | 'NOT' | 'IS' | 'IN' | 'BETWEEN' | 'LIKE') @Name"`
	Typed    string   `parser:"  ( @String"`
	Call     bool     `parser:"  | @'('"`
	Args     []sqlOr  `parser:"    (@@ (',' @@)*)? ')')?"`
}

func (r sqlAtom) tree(s *source) *Node {
	switch at, word := r.Pos.Offset, strings.ToLower(r.Name); {
	case r.Number != "":
		n := s.number(at, r.Number)
		if _, float := n.Value.(float64); float && !strings.ContainsAny(r.Number, "eE") {
			n.Value, _ = new(big.Rat).SetString(strings.ReplaceAll(r.Number, "_", ""))
		}
		return n
	case r.String != "":
		return s.literal(at, unquote(r.String))
	case r.Param != "":
		return s.param(at, r.Param)
	case r.Quoted != "":
		return s.named(at, Name, unquote(r.Quoted))
	case r.Inner != nil:
		return r.Inner.tree(s)
	case r.Interval != nil:
		r.Interval[0] = unquote(r.Interval[0])
		return s.named(at, Call, "interval", s.literal(at, strings.Join(r.Interval, " ")))
	case r.Typed != "":
		return s.named(at, Call, word, s.literal(at, unquote(r.Typed)))
	case r.Call:
		return s.named(at, Call, word, trees(s, r.Args)...)
	case word == "null":
		return s.literal(at, nil)
	case word == "true" || word == "false":
		return s.literal(at, word == "true")
	default:
		return s.named(at, Name, r.Name)
	}
}

// unquote removes the quotes of a token that has some.
func unquote(token string) string {
	quote := token[:1]
	if !strings.Contains("'\"`", quote) {
		return token
	}
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func (s *source) param(at int, token string) *Node {
	name := token[1:]
	given, ok := s.params[name]
	if !ok {
		s.fail(at, "params has no %.64q", name)
	}
	if _, known := s.values[name]; !known {
		var err error
		if s.values[name], err = sqlValue(given, true); err != nil {
			s.fail(at, "the parameter %v", err)
		}
	}
	return s.literal(at, s.values[name])
}

// sqlValue makes a float the decimal that it prints as, so that a parameter of
// 0.1 means what the text 0.1 does, beside a float32 or a decimal too.
func sqlValue(given any, listAllowed bool) (value any, err error) {
	if _, binary := given.([]byte); binary || given == nil {
		return given, nil
	}
	if list := reflect.ValueOf(given); list.Kind() == reflect.Slice && listAllowed {
		items := make([]any, list.Len())
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = sqlValue(list.Index(i).Interface(), false)
		}
		return items, err
	}
	value, err = scalar(given)
	if float, ok := value.(float64); ok {
		if decimal, finite := new(big.Rat).SetString(strconv.FormatFloat(float, 'g', -1, 64)); finite {
			return decimal, nil
		}
	}
	return value, err
}
