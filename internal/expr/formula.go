package expr

import (
	"slices"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// ParseFormula parses an expression in Python's grammar. A name that is in
// params becomes its value. `a if c else b` becomes where(c, a, b), and
// `a < b < c` becomes `a < b and b < c`.
func ParseFormula(text string, params map[string]any) (*Node, error) {
	return parse(formulaParser(), &source{field: "expr", text: text, params: params})
}

var formulaParser = sync.OnceValue(func() *participle.Parser[pyChoice] {
	return participle.MustBuild[pyChoice](participle.UseLookahead(0), participle.Lexer(lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `[\s\pZ]+|#[^\n]*`},
		{Name: "Number", Pattern: `0[xXoObB][0-9a-fA-F_]+|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?`},
		{Name: "Name", Pattern: namePattern},
		{Name: "String", Pattern: `'[^'\\]*'|"[^"\\]*"`},
		{Name: "Symbol", Pattern: `\*\*|//|<<|>>|[<>=!]=|[-+*/%&|^~<>(),]`},
	})))
})

type pyChoice struct {
	First pyOr `parser:"@@"`
	Rest  []struct {
		Pos  lexer.Position
		If   pyOr `parser:"'if' @@"`
		Else pyOr `parser:"'else' @@"`
	} `parser:"@@*"`
}

func (r pyChoice) tree(s *source) *Node {
	values := []*Node{r.First.tree(s)}
	for _, next := range r.Rest {
		values = append(values, next.Else.tree(s))
	}
	for i := len(r.Rest) - 1; i >= 0; i-- {
		values[i] = s.named(r.Rest[i].Pos.Offset, Call, "where", r.Rest[i].If.tree(s), values[i], values[i+1])
	}
	return values[0]
}

type pyOr = disjunction[pyComparison]

type pyComparison struct {
	Pos   lexer.Position
	Nots  []string     `parser:"@'not'*"`
	First pyArithmetic `parser:"@@"`
	Rest  []struct {
		Pos     lexer.Position
		Op      Op           `parser:"@('==' | '!=' | '<' | '<=' | '>' | '>=')"`
		Operand pyArithmetic `parser:"@@"`
	} `parser:"@@*"`
}

func (r pyComparison) tree(s *source) *Node {
	left := r.First.tree(s)
	var links []*Node
	for _, next := range r.Rest {
		right := next.Operand.tree(s)
		links, left = append(links, s.node(next.Pos.Offset, next.Op, left, right)), right
	}
	if links != nil {
		left = s.join(And, links)
	}
	return s.prefixed(r.Pos.Offset, r.Nots, left)
}

type pyArithmetic struct {
	First pyPower `parser:"@@"`
	Rest  []struct {
		Pos     lexer.Position
		Op      Op      `parser:"@('|' | '^' | '&' | '<<' | '>>' | '+' | '-' | '*' | '/' | '//' | '%')"`
		Operand pyPower `parser:"@@"`
	} `parser:"@@*"`
}

func (r pyArithmetic) tree(s *source) *Node {
	first, steps := r.First.tree(s), make([]step, len(r.Rest))
	for i, next := range r.Rest {
		steps[i] = step{next.Pos.Offset, next.Op, next.Operand.tree(s)}
	}
	n, _ := s.arithmetic(first, steps, 0)
	return n
}

// A power binds more tightly than the signs on its left: -a ** -b is -(a ** (-b)).
type pyPower struct {
	Terms []struct {
		Pos   lexer.Position
		Signs []string `parser:"@('-' | '+' | '~')*"`
		Atom  pyAtom   `parser:"@@"`
	} `parser:"@@ ('**' @@)*"`
}

func (r pyPower) tree(s *source) (n *Node) {
	for _, term := range slices.Backward(r.Terms) {

		base := term.Atom.tree(s)
		if n != nil {
			base = s.node(base.at, Power, base, n)
		}
		n = s.prefixed(term.Pos.Offset, term.Signs, base)
	}
	return n
}

type pyAtom struct {
	Pos    lexer.Position
	Number string     `parser:"  @Number"`
	String string     `parser:"| @String"`
	Inner  *pyChoice  `parser:"| '(' @@ ')'"`
	Name   string     `parser:"| (?! 'and' | 'or' | 'not' | 'if' | 'else') @Name"`
	Call   bool       `parser:"  (@'('"`
	Args   []pyChoice `parser:"   (@@ (',' @@)*)? ')')?"`
}

func (r pyAtom) tree(s *source) *Node {
	at := r.Pos.Offset
	param, given := s.params[r.Name]
	switch {
	case r.Number != "":
		return s.number(at, r.Number)
	case r.String != "":
		return s.literal(at, r.String[1:len(r.String)-1])
	case r.Inner != nil:
		return r.Inner.tree(s)
	case r.Call:
		return s.named(at, Call, r.Name, trees(s, r.Args)...)
	case r.Name == "True" || r.Name == "False":
		return s.literal(at, r.Name == "True")
	case given:
		value, err := scalar(param)
		if err != nil {
			s.fail(at, "the parameter %v", err)
		}
		return s.literal(at, value)
	}
	return s.named(at, Name, r.Name)
}
