package transform

// term is a value in a formula: an input, a constant, or a loop over other terms.
// It is immutable.
type term struct {
	typ Type
	// scalar is a Python number, which has no type until it meets another term.
	scalar any
	cell   []byte // of a constant
	input  int
	args   []*term
	run    loop
	// guarded marks a power whose third argument tells where its exponent is negative.
	guarded bool
}

// loop computes a batch from up to three others.
type loop func(dst, a, b, c []byte)

func inputTerm(i int, t Type) *term { return &term{typ: t, input: i} }

// program is terms in the order in which a batch goes through them. Each batch lies
// in a slot; the first slots are those of the inputs.
type program struct {
	code    []instruction
	outputs []operand
	slots   [][]byte // those of constants are filled in, and shared by all workers
	spare   []int    // the slots that each worker needs memory for
}

type instruction struct {
	run     loop
	guarded bool
	dst     operand
	args    [3]operand
}

type operand struct{ slot, size int }

// compile orders the terms that some outputs need. A term that several use is
// computed once, and its slot is used again after the last of them.
func compile(inputs int, outputs ...*term) *program {
	c := compiler{program: &program{slots: make([][]byte, inputs)}, uses: map[*term]int{}, places: map[*term]operand{}}
	for _, t := range outputs {
		c.count(t)
	}
	for _, t := range outputs {
		c.outputs = append(c.outputs, c.place(t, true))
	}
	return c.program
}

type compiler struct {
	*program
	uses   map[*term]int
	places map[*term]operand
	free   []int
}

func (c *compiler) count(t *term) {
	if c.uses[t]++; c.uses[t] == 1 {
		for _, arg := range t.args {
			c.count(arg)
		}
	}
}

// place returns where t is once the code so far has run. An output has a slot to
// itself, so that a worker can point that at a piece.
func (c *compiler) place(t *term, output bool) operand {
	if known, ok := c.places[t]; ok {
		return known
	}
	to := operand{t.input, t.typ.Size()}
	switch {
	case t.cell != nil:
		batch := make([]byte, batchCells*to.size)
		repeat(batch, t.cell)
		to.slot, c.slots = len(c.slots), append(c.slots, batch)
	case t.run != nil:
		in := instruction{run: t.run, guarded: t.guarded}
		for i, arg := range t.args {
			in.args[i] = c.place(arg, false)
		}
		if last := len(c.free) - 1; last >= 0 && !output {
			to.slot, c.free = c.free[last], c.free[:last]
		} else {
			to.slot = len(c.slots)
			c.slots, c.spare = append(c.slots, nil), append(c.spare, to.slot)
		}
		for i, arg := range t.args {
			if c.uses[arg]--; c.uses[arg] == 0 && arg.run != nil {
				c.free = append(c.free, in.args[i].slot)
			}
		}
		in.dst = to
		c.code = append(c.code, in)
	}
	c.places[t] = to
	return to
}

func (p *program) newSlots() [][]byte {
	slots := append([][]byte(nil), p.slots...)
	for _, slot := range p.spare {
		slots[slot] = new(batchBuffer).bytes()
	}
	return slots
}
