package expr

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/flightd/flightd/internal/fault"
)

// Limits of an expression. A list in a parameter is one node.
const (
	MaxLength = 64 << 10 // bytes of text
	MaxDepth  = 256      // of brackets, and of the tree
	MaxNodes  = 64 << 10
)

// Op is what a node does with its arguments.
type Op string

// The leaves, and the operators that take a name.
const (
	Literal Op = "literal" // Value
	Name    Op = "name"    // an input or a column
	Call    Op = "call"    // the function Name of Args
	Field   Op = "."       // the field Name of a struct
)

// The operators of one argument.
const (
	Negate Op = "unary -"
	Plus   Op = "unary +"
	Invert Op = "~"
	Not    Op = "not"
	IsNull Op = "is null"
)

// The operators of two arguments.
const (
	Add          Op = "+"
	Subtract     Op = "-"
	Multiply     Op = "*"
	Divide       Op = "/"
	FloorDivide  Op = "//"
	Remainder    Op = "%"
	Power        Op = "**"
	BitAnd       Op = "&"
	BitOr        Op = "|"
	BitXor       Op = "^"
	ShiftLeft    Op = "<<"
	ShiftRight   Op = ">>"
	Equal        Op = "=="
	NotEqual     Op = "!="
	Less         Op = "<"
	LessEqual    Op = "<="
	Greater      Op = ">"
	GreaterEqual Op = ">="
)

// The operators of two or more arguments.
const (
	And   Op = "and"
	Or    Op = "or"
	In    Op = "in"   // whether the first is among the rest, if there are any
	Like  Op = "like" // text, pattern, and perhaps an escape character
	ILike Op = "ilike"
)

// Node is an expression. It is immutable, and may be the argument of several.
type Node struct {
	Op   Op
	Name string
	// Value is a bool, *big.Int, float64 or string. In a condition it may also be
	// nil, a *big.Rat (a decimal, or a finite float in a parameter), a []byte, or
	// a []any of these.
	Value any
	Args  []*Node

	source      *source
	at          int // in bytes
	depth, size int
}

// Walk visits n and then its arguments, from left to right.
func (n *Node) Walk(visit func(*Node)) {
	visit(n)
	for _, arg := range n.Args {
		arg.Walk(visit)
	}
}

// Errorf returns a fault.Invalid that gives the position of n.
func (n *Node) Errorf(format string, args ...any) error {
	return n.source.errorf(n.at, format, args...)
}

// String is n with every operator before its arguments, as in (+ a 1).
func (n *Node) String() string {
	switch n.Op {
	case Literal:
		if text, ok := n.Value.(string); ok {
			return fmt.Sprintf("%q", text)
		}
		return fmt.Sprint(n.Value)
	case Name:
		return n.Name
	}
	parts := []string{strings.TrimPrefix(string(n.Op), string(Call)) + n.Name}
	for _, arg := range n.Args {
		parts = append(parts, arg.String())
	}
	return "(" + strings.Join(parts, " ") + ")"
}

// source is a text that is being made into a tree.
type source struct {
	field  string // of the request
	text   string
	params map[string]any
	values map[string]any // of the params that a condition has used
	err    error          // the first, after which the tree is of no use
}

func (s *source) errorf(at int, format string, args ...any) error {
	near := "its end"
	if at < len(s.text) {
		near = fmt.Sprintf("%.24q", s.text[at:])
	}
	position := utf8.RuneCountInString(s.text[:at]) + 1
	return fault.Invalid.Errorf("%s: position %d, at %s: %s", s.field, position, near, fmt.Sprintf(format, args...))
}

func (s *source) fail(at int, format string, args ...any) {
	if s.err == nil {
		s.err = s.errorf(at, format, args...)
	}
}

func (s *source) node(at int, op Op, args ...*Node) *Node {
	n := &Node{Op: op, Args: args, source: s, at: at, depth: 1, size: 1}
	for _, arg := range args {
		n.depth, n.size = max(n.depth, arg.depth+1), min(n.size+arg.size, MaxNodes+1)
	}
	if n.depth > MaxDepth {
		s.fail(at, "operations nest more than %d deep, which is the limit", MaxDepth)
	}
	if n.size > MaxNodes {
		s.fail(at, "there are more than %d operations and values, which is the limit", MaxNodes)
	}
	return n
}

func (s *source) named(at int, op Op, name string, args ...*Node) *Node {
	n := s.node(at, op, args...)
	n.Name = name
	return n
}

func (s *source) literal(at int, value any) *Node {
	n := s.node(at, Literal)
	n.Value = value
	return n
}

// join applies And or Or, unless there is only one argument.
func (s *source) join(op Op, args []*Node) *Node {
	if len(args) == 1 {
		return args[0]
	}
	return s.node(args[0].at, op, args...)
}
