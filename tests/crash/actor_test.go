package crash

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// step is one transaction, and the model once it has committed.
type step struct {
	what  string
	after model
	run   func(*client) error
	// repeatable is set if running it again, committed or not, gives after.
	repeatable bool
}

// actor makes random requests to the datasets under its prefix.
type actor struct {
	prefix string
	rand   *rand.Rand
	// model has all that was acknowledged, and pending what may have happened since.
	model   model
	pending *step
	// Only a streak of one kind of write leads to compaction.
	streak     move
	streakLeft int
	// only, if not nil, is the moves to choose from.
	only []move
}

func newActors(seed uint64, n int) (actors []*actor) {
	for i := range n {
		actors = append(actors, &actor{prefix: fmt.Sprintf("actor%d/", i), rand: rand.New(rand.NewPCG(seed, uint64(i)))})
	}
	return actors
}

// settle checks what a server holds after a failure, and takes it as the model.
func (a *actor) settle(o observation) error {
	before, pending := o.differences(a.prefix, a.model), a.pending
	a.pending = nil
	switch {
	case len(before) == 0:
		return nil
	case pending == nil:
		return fmt.Errorf("acknowledged writes were lost: %q", before)
	}
	if after := o.differences(a.prefix, pending.after); len(after) > 0 {
		return fmt.Errorf("during %q, neither the state before (%q) nor after (%q)", pending.what, before, after)
	}
	a.model = pending.after
	return nil
}

func (a *actor) begin() *step {
	a.pending = a.choose()
	return a.pending
}

func (a *actor) acknowledge() { a.model, a.pending = a.pending.after, nil }

// act runs one step. If that fails, it stays pending.
func (a *actor) act(c *client) error {
	if err := a.begin().run(c); err != nil {
		return fmt.Errorf("%s: %w", a.pending.what, err)
	}
	a.acknowledge()
	return nil
}

// move is a kind of step.
type move int

const (
	appendRows move = iota
	appendStaged
	overwriteRows
	overwriteStaged
	appendVolatile
	deleteRows
	updateRows
	upsertRows
	indexRows
	rewriteRows
	changeColumns
	rename
	drop
	runANF
	createSketches
	addItems
	addMany
	mergeSketches
	deleteKeys
	createArray
	resizeArray
	joinArrays
	setLayouts
	commitArrays
	writeBoxes
	writeStaged
	writeCells
	// These are made only on request, since a tag prevents drops and renames.
	tagTable
	copyDataset
)

// moves has each move as often as it is to be made.
var moves = func() (all []move) {
	for m, weight := range []int{
		appendRows: 26, appendStaged: 4, overwriteRows: 2, overwriteStaged: 1, appendVolatile: 2, rename: 2, drop: 3, runANF: 2,
		deleteRows: 4, updateRows: 4, upsertRows: 3, indexRows: 2, rewriteRows: 3, changeColumns: 7,
		createSketches: 1, addItems: 16, addMany: 2, mergeSketches: 5, deleteKeys: 4,
		createArray: 1, resizeArray: 2, joinArrays: 2, setLayouts: 3, commitArrays: 2, writeBoxes: 19, writeStaged: 4, writeCells: 2,
	} {
		all = append(all, slices.Repeat([]move{move(m)}, weight)...)
	}
	return all
}()

func (a *actor) choose() *step {
	for a.only != nil {
		if s := a.plan(a.only[a.rand.IntN(len(a.only))]); s != nil {
			return s
		}
	}
	for {
		m := moves[a.rand.IntN(len(moves))]
		if a.streakLeft == 0 && a.rand.IntN(25) == 0 {
			a.streak, a.streakLeft = []move{appendRows, addMany, writeCells}[a.rand.IntN(3)], 20
		}
		if a.streakLeft > 0 {
			m, a.streakLeft = a.streak, a.streakLeft-1
		}
		if s := a.plan(m); s != nil {
			return s
		}
	}
}

// plan returns nil if there is nothing to make the move on.
func (a *actor) plan(m move) *step {
	table, other := a.prefix+"table", a.prefix+"other table"
	switch m {
	case appendRows, appendStaged:
		return a.putTable(table, "append", m == appendStaged)
	case overwriteRows, overwriteStaged:
		return a.putTable([]string{table, other}[a.rand.IntN(2)], "overwrite", m == overwriteStaged)
	case appendVolatile:
		return a.putVolatile()
	case deleteRows, updateRows, upsertRows, indexRows, rewriteRows:
		return a.editRows(table, m)
	case changeColumns:
		return a.editColumns(a.prefix + alteredName)
	case tagTable:
		return a.tagTable(table)
	case copyDataset:
		return a.copyDataset()
	case rename:
		return a.rename(table, other)
	case drop:
		return a.drop()
	case runANF:
		return a.anf(table)
	case createSketches, addItems, addMany, mergeSketches, deleteKeys:
		return a.changeSketches(a.prefix+[]string{"sketches", pagesName}[a.rand.IntN(2)], m)
	}
	return a.changeArray(a.prefix+"array", m)
}
