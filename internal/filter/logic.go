package filter

import "bytes"

// A truth is such that AND and OR are those of its bits.
type truth = byte

const (
	no      truth = 0b00
	unknown truth = 0b01
	yes     truth = 0b11
)

func truthOf(condition bool) (t truth) {
	if condition {
		t = yes
	}
	return t
}

func opposite(t truth) truth { return (t>>1 | t&1<<1) ^ yes }

// outcomes has the bit 1<<t for each truth t that a test may give.
type outcomes uint8

const anyOutcome outcomes = 1<<no | 1<<unknown | 1<<yes

func (o outcomes) has(t truth) bool { return o&(1<<t) != 0 }

func (o outcomes) opposite() outcomes { return o&(1<<unknown) | o&1<<yes | o>>yes }

// and is what AND may give of two tests.
func (o outcomes) and(p outcomes) outcomes {
	result := (o|p)&(1<<no) | o&p&(1<<yes)
	if o>>unknown != 0 && p>>unknown != 0 && (o | p).has(unknown) {
		result |= 1 << unknown
	}
	return result
}

// A test is a condition, or a part of one.
type test interface {
	// eval sets a truth for each row of the block.
	eval(b *block, dst []truth)
	// outcomes may be more than the rows within some bounds give, but never fewer.
	outcomes(Statistics) outcomes
	// values has every value of a leaf with which the test can give want, which is
	// yes or no.
	values(l Leaf, want truth) set
}

// opaque is part of a test about which bounds tell nothing.
type opaque struct{}

func (opaque) outcomes(Statistics) outcomes { return anyOutcome }
func (opaque) values(Leaf, truth) set       { return set{lowest: true} }

type always truth

func (a always) eval(_ *block, dst []truth)    { fill(dst, truth(a)) }
func (a always) outcomes(Statistics) outcomes  { return 1 << a }
func (a always) values(_ Leaf, want truth) set { return set{lowest: truth(a) == want} }

type not struct{ of test }

func (n not) eval(b *block, dst []truth) {
	n.of.eval(b, dst)
	for i, t := range dst {
		dst[i] = opposite(t)
	}
}

func (n not) outcomes(s Statistics) outcomes { return n.of.outcomes(s).opposite() }

func (n not) values(l Leaf, want truth) set { return n.of.values(l, opposite(want)) }

// A junction is AND if one no decides it, and OR if one yes does.
type junction struct {
	decisive truth
	of       []test
}

func and(tests ...test) test { return junction{no, tests} }
func or(tests ...test) test  { return junction{yes, tests} }

func (j junction) eval(b *block, dst []truth) {
	j.of[0].eval(b, dst)
	next := b.push().room.truths[:len(dst)]
	defer b.pop()
	for _, t := range j.of[1:] {
		if bytes.Count(dst, []byte{j.decisive}) == len(dst) {
			return
		}
		t.eval(b, next)
		j.combine(dst, next)
	}
}

func (j junction) combine(dst, next []truth) {
	if next = next[:len(dst)]; j.decisive == no {
		for i := range dst {
			dst[i] &= next[i]
		}
		return
	}
	for i := range dst {
		dst[i] |= next[i]
	}
}

func (j junction) outcomes(s Statistics) outcomes {
	result := outcomes(1) << opposite(j.decisive)
	for i := 0; i < len(j.of) && result != 1<<j.decisive; i++ {
		if next := j.of[i].outcomes(s); j.decisive == no {
			result = result.and(next)
		} else {
			result = result.opposite().and(next.opposite()).opposite()
		}
	}
	return result
}

func (j junction) values(l Leaf, want truth) set {
	sets := make([]set, len(j.of))
	for i, t := range j.of {
		sets[i] = t.values(l, want)
	}
	if want == j.decisive {
		return inAtLeast(1, sets)
	}
	return inAtLeast(len(sets), sets)
}

type isNull struct {
	opaque
	of *operand
}

func (n isNull) eval(b *block, dst []truth) {
	clear(dst)
	for i, null := range b.eval(n.of).nulls {
		dst[i] = truthOf(null)
	}
	b.pop()
}

func (n isNull) outcomes(s Statistics) (result outcomes) {
	bounds, known := s.of(n.of)
	if !known || bounds.Nulls {
		result |= 1 << yes
	}
	if !known || !bounds.Empty {
		result |= 1 << no
	}
	return result
}

// asOperand lets a test be compared, as in (a > 0) = (b > 0).
func asOperand(t test) *operand {
	return &operand{kind: boolean, unit: one, bits: 1, eval: func(b *block, v *vector) {
		truths, ints, nulls := v.room.truths[:b.rows], v.makeInts(b.rows), v.makeNulls(b.rows)
		t.eval(b, truths)
		for i, t := range truths {
			ints[i], nulls[i] = int64(t>>1), t == unknown
		}
	}}
}

func markUnknown(dst []truth, nulls []bool) {
	for i, null := range nulls {
		t := dst[i]
		if null {
			t = unknown
		}
		dst[i] = t
	}
}
