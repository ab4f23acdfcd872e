package transform

import (
	"fmt"
	"slices"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform/internal/kernel"
)

// builder makes terms. Equal ones are made once, and those of constants are
// computed at once. After an error its terms are of no use, but safe to build on.
type builder struct {
	known map[termKey]*term
	err   error
}

type termKey struct {
	op   any
	typ  Type
	args [3]*term
}

func newBuilder() *builder { return &builder{known: map[termKey]*term{}} }

func (b *builder) fail(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

// make returns the term that runs a loop, which op identifies, over typed terms.
func (b *builder) make(op any, t Type, run loop, args ...*term) *term {
	key := termKey{op: op, typ: t}
	copy(key.args[:], args)
	if b.known[key] != nil {
		return b.known[key]
	}
	made := &term{typ: t, args: args, run: run}
	_, hosts := op.(hostName) // which may panic, and so must run in a worker
	if !hosts && !slices.ContainsFunc(args, func(arg *term) bool { return arg.cell == nil }) {
		var cells [3][]byte
		for i, arg := range args {
			cells[i] = arg.cell
		}
		cell := newCell(t)
		run(cell, cells[0], cells[1], cells[2])
		made = b.constant(t, cell)
	}
	b.known[key] = made
	return made
}

func newCell(t Type) []byte { return kernel.Bytes(make([]uint64, 1))[:t.Size()] }

func (b *builder) constant(t Type, cell []byte) *term {
	key := termKey{op: string(cell), typ: t}
	if b.known[key] == nil {
		b.known[key] = &term{typ: t, cell: cell}
	}
	return b.known[key]
}

// number returns the constant of type t that is nearest to x.
func (b *builder) number(t Type, x float64) *term {
	return b.constant(t, NewBlock(layout.Box{}, []float64{x}).as(t).Data)
}

// bits returns the constant whose bytes are the low ones of x.
func (b *builder) bits(t Type, x uint64) *term {
	return b.constant(t, NewBlock(layout.Box{}, []uint64{x}).as(unsignedOf(t)).Data)
}

func unsignedOf(t Type) Type {
	return map[int]Type{1: Uint8, 2: Uint16, 4: Uint32, 8: Uint64}[t.Size()]
}

// cast is NumPy's astype. A Python number must fit the type.
func (b *builder) cast(t Type, x *term) *term {
	switch {
	case x.scalar != nil:
		return b.typed(t, x.scalar)
	case x.typ == t:
		return x
	}
	run := caster(t, x.typ)
	return b.make(Type(0), t, func(dst, src, _, _ []byte) { run(dst, src) }, x)
}

// convert is cast for a conversion that no formula spells out.
func (b *builder) convert(t Type, x *term, why string) *term {
	if from := common(x); from.IsFloat() && !t.IsFloat() {
		b.fail("%s would turn %v into %v; floats convert only to other floats", why, from, t)
	}
	return b.cast(t, x)
}

// pair applies the loop that loopFor gives for cells of type t. Float16 goes
// through float32 and back, as in NumPy.
func (b *builder) pair(op any, t Type, x, y *term, loopFor func(loops) func(dst, a, b []byte)) *term {
	in := t
	if t == Float16 {
		in = Float32
	}
	out := in
	if _, compares := op.(kernel.Relation); compares {
		t, out, x, y = Bool, Bool, b.cast(t, x), b.cast(t, y)
	} else {
		x, y = b.cast(t, x), b.cast(t, y)
	}
	run := loopFor(loopsOf[in])
	return b.cast(t, b.make(op, out, func(dst, a, b, _ []byte) { run(dst, a, b) }, b.cast(in, x), b.cast(in, y)))
}

func (b *builder) binary(op kernel.Op, t Type, x, y *term) *term {
	return b.pair(op, t, x, y, func(l loops) func(dst, a, b []byte) { return l.binary(op) })
}

func (b *builder) relate(r kernel.Relation, t Type, x, y *term) *term {
	return b.pair(r, t, x, y, func(l loops) func(dst, a, b []byte) { return l.compare(r) })
}

// bitwise applies And, Or or Xor to the bits of two terms of any one type.
func (b *builder) bitwise(op kernel.Op, x, y *term) *term {
	run := loopsOf[Uint8].binary(op)
	return b.make(op, x.typ, func(dst, a, b, _ []byte) { run(dst, a, b) }, x, y)
}

func (b *builder) where(choice, x, y *term) *term {
	t := common(x, y)
	return b.make(termKey{}, t, kernel.Where(t.Size()), b.cast(Bool, choice), b.cast(t, x), b.cast(t, y))
}

func (b *builder) isNaN(x *term) *term { return b.relate(kernel.NotEqual, common(x), x, x) }
func (b *builder) not(x *term) *term   { return b.bitwise(kernel.Xor, b.cast(Bool, x), b.bits(Bool, 1)) }

// scaled returns x*scale + offset as float64, without the steps that are nil.
func (b *builder) scaled(x *term, scale, offset *float64) *term {
	if scale != nil {
		x = b.binary(kernel.Multiply, Float64, x, b.number(Float64, *scale))
	}
	if offset != nil {
		x = b.binary(kernel.Add, Float64, x, b.number(Float64, *offset))
	}
	return x
}
