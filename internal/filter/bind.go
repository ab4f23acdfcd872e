package filter

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/expr"
	"github.com/flightd/flightd/internal/fault"
)

// A parameter can be used many times, and each use counts towards these.
const (
	maxValues       = 1 << 20
	maxValueBytes   = 16 << 20
	maxPatternBytes = 64 << 10
)

// A binder gives a tree the types of a schema.
type binder struct {
	schema  *arrowipc.Schema
	columns []int
	places  map[string]int // in columns, by the name that was written

	values, valueBytes, patternBytes int
}

// at gives an error the position of n, unless it has one.
func at(n *expr.Node, err error) error {
	if err == nil || fault.Of(err) != "" {
		return err
	}
	return n.Errorf("%v", err)
}

func each[T any](nodes []*expr.Node, bind func(*expr.Node) (T, error)) (results []T, err error) {
	results = make([]T, len(nodes))
	for i := 0; i < len(nodes) && err == nil; i++ {
		results[i], err = bind(nodes[i])
	}
	return results, err
}

func (b *binder) test(n *expr.Node) (t test, err error) {
	defer func() { err = at(n, err) }()
	switch n.Op {
	case expr.And, expr.Or:
		tests, err := each(n.Args, b.test)
		return junction{truthOf(n.Op == expr.Or), tests}, err
	case expr.Not:
		t, err := b.test(n.Args[0])
		return not{t}, err
	case expr.In:
		return b.in(n)
	case expr.IsNull, expr.Like, expr.ILike, expr.Equal, expr.NotEqual, expr.Less, expr.LessEqual, expr.Greater, expr.GreaterEqual:
		args, err := each(n.Args, b.operand)
		if err != nil {
			return nil, err
		}
		return b.predicate(n.Op, args)
	}
	switch o, err := b.operand(n); {
	case err != nil:
		return nil, err
	case o.kind != boolean && o.kind != null:
		return nil, fmt.Errorf("this is %s, where a condition is needed", o.kind)
	case o.constant != nil:
		return always(truthOf(o.constant.(*big.Rat).Sign() != 0)), nil
	default:
		return compare(expr.Equal, o, exactConstant(boolean, one))
	}
}

func (b *binder) predicate(op expr.Op, args []*operand) (test, error) {
	switch hasNull := slices.ContainsFunc(args, func(o *operand) bool { return o.kind == null }); {
	case op == expr.IsNull && hasNull:
		return always(yes), nil
	case op == expr.IsNull:
		return isNull{of: args[0]}, nil
	case hasNull:
		return always(unknown), nil
	case op != expr.Like && op != expr.ILike:
		return compare(op, args[0], args[1])
	case args[0].kind != text:
		return nil, fmt.Errorf("LIKE needs a string, and has %s", args[0].kind)
	}
	var given [2]string
	for i, arg := range args[1:] {
		var ok bool
		if given[i], ok = arg.quoted(); !ok {
			return nil, errors.New("a pattern and its escape must be strings in quotes, or parameters")
		}
	}
	if b.patternBytes += len(given[0]); b.patternBytes > maxPatternBytes {
		return nil, fmt.Errorf("the patterns have more than %d bytes, which is the limit", maxPatternBytes)
	}
	p, err := parsePattern(given[0], given[1], op == expr.ILike)
	if err != nil {
		return nil, err
	}
	return p.bind(args[0]), nil
}

func (b *binder) in(n *expr.Node) (test, error) {
	of, err := b.operand(n.Args[0])
	if err != nil {
		return nil, err
	}
	list := inList{of: of}
	add := func(item *operand, err error) error {
		if err != nil {
			return err
		}
		return list.add(item)
	}
	for _, arg := range n.Args[1:] {
		values, many := arg.Value.([]any)
		if !many {
			err = add(b.operand(arg))
		}
		for i := 0; i < len(values) && err == nil; i++ {
			err = add(b.literal(values[i]))
		}
		if err != nil {
			return nil, at(arg, err)
		}
	}
	return list.test(), nil
}

func (b *binder) operand(n *expr.Node) (o *operand, err error) {
	defer func() { err = at(n, err) }()
	switch n.Op {
	case expr.Literal:
		return b.literal(n.Value)
	case expr.Name:
		return b.column(n.Name)
	case expr.Field, expr.Call, expr.Negate, expr.Plus, expr.Add, expr.Subtract, expr.Multiply, expr.Divide, expr.Remainder:
		args, err := each(n.Args, b.operand)
		if err != nil {
			return nil, err
		}
		return apply(n, args)
	}
	t, err := b.test(n)
	return asOperand(t), err
}

func (b *binder) literal(value any) (*operand, error) {
	o, err := literal(value)
	if err != nil {
		return nil, err
	}
	data, _ := o.constant.([]byte)
	if b.values, b.valueBytes = b.values+1, b.valueBytes+len(data); b.values > maxValues || b.valueBytes > maxValueBytes {
		return nil, fmt.Errorf("there are more than %d values, or %d bytes of them, which is the limit", maxValues, maxValueBytes)
	}
	return o, nil
}

func apply(n *expr.Node, args []*operand) (*operand, error) {
	switch n.Op {
	case expr.Field:
		return field(args[0], n.Name)
	case expr.Call:
		return call(n.Name, args)
	case expr.Negate:
		return arithmetic(expr.Multiply, args[0], exactConstant(number, big.NewRat(-1, 1)))
	case expr.Plus:
		return arithmetic(expr.Multiply, args[0], exactConstant(number, one))
	}
	return arithmetic(n.Op, args[0], args[1])
}

func (b *binder) column(name string) (*operand, error) {
	place, known := b.places[name]
	if !known {
		column, err := find(b.schema.Fields, "column", name)
		if err != nil {
			return nil, err
		}
		if place = slices.Index(b.columns, column); place < 0 {
			place, b.columns = len(b.columns), append(b.columns, column)
		}
		b.places[name] = place
	}
	return leafOperand(Leaf{Column: b.columns[place]}, place, b.schema.Fields[b.columns[place]])
}

// find ignores case, as SQL does, unless a name matches exactly.
func find(fields []*arrowipc.Field, what, name string) (int, error) {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		named := func(f *arrowipc.Field) bool { return same(f.Name, name) }
		if i := slices.IndexFunc(fields, named); i >= 0 {
			if slices.ContainsFunc(fields[i+1:], named) {
				return 0, fmt.Errorf("more than one %s is named %.64q", what, name)
			}
			return i, nil
		}
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return 0, fmt.Errorf("there is no %s %.64q among [%.400s]; a string goes in single quotes", what, name, strings.Join(names, ", "))
}

func field(of *operand, name string) (*operand, error) {
	if of.kind != nested || valuesOf(of.field).Layout != arrowipc.Struct {
		return nil, errors.New("only a struct has fields; a name with a dot in it goes in double quotes")
	}
	fields := valuesOf(of.field).Children
	i, err := find(fields, "field", name)
	if err != nil {
		return nil, err
	}
	return leafOperand(of.leaf.field(i), of.place, fields[i])
}

func call(name string, args []*operand) (*operand, error) {
	switch {
	case !slices.Contains([]string{"len", "length", "date", "time", "timestamp", "timestamptz", "interval"}, name):
		return nil, fmt.Errorf("there is no function %.64q; a condition has only len", name)
	case len(args) != 1:
		return nil, fmt.Errorf("%s takes one argument", name)
	case args[0].kind == null:
		return nullOperand, nil
	case name == "len" || name == "length":
		return length(args[0])
	}
	value, ok := args[0].quoted()
	if !ok {
		return nil, fmt.Errorf("%s takes a string in quotes, or a parameter", name)
	}
	return typed(name, value)
}

func length(of *operand) (*operand, error) {
	if of.leaf == nil || of.leaf.length || !of.kind.isBytes() && !valuesOf(of.field).IsList() && valuesOf(of.field).Type.ID != arrowipc.TypeMap {
		return nil, errors.New("len takes a column of lists, maps, strings or binaries")
	}
	l := *of.leaf
	l.length = true
	return leafOperand(l, of.place, of.field)
}
