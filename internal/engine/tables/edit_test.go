package tables

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

// run is a table, and a model of it. Columns 0 and 1 are keys, and no value but a
// category is ever used twice.
type run struct {
	*testing.T
	*rand.Rand
	e     *Engine
	model []column
	last  int64
}

func newRun(t *testing.T, seed uint64, rows int) *run {
	r := &run{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), e: newEngine(t), last: 1000}
	r.model = []column{{"id", numbers, nil}, {"url", texts, nil}, {"tokens", lists, nil}, {"label", categories, nil}}
	r.append(rows)
	return r
}

func (r *run) rows() int { return len(r.model[0].values) }

// fresh returns new values for column c of the model, or for a new one.
func (r *run) fresh(c int, like column, n int) column {
	like.values = make([]int64, n)
	for i := range like.values {
		switch r.last++; {
		case c > 1 && r.IntN(20) == 0:
			like.values[i] = null
		case like.kind == categories && r.IntN(n+1) > 0:
			like.values[i] = r.Int64N(5)
		default:
			like.values[i] = r.last
		}
	}
	return like
}

// size returns a number up to most, of any magnitude.
func (r *run) size(most int) int { return min(most, 1+r.IntN(1<<r.IntN(15))) }

func (r *run) append(n int) {
	var columns []column
	for c, old := range r.model {
		columns = append(columns, r.fresh(c, old, n))
		r.model[c].values = append(old.values, columns[c].values...)
	}
	must(r.e.Put(r.Context(), protocol.TablePut{Name: "t", Mode: protocol.ModeAppend}, upload(columns...)))
}

func (r *run) delete() {
	first, every := r.model[0].values[r.IntN(r.rows())], int64(1+r.IntN(4))
	last := first + int64(r.size(r.rows()))
	where := fmt.Sprintf("id BETWEEN %d AND %d AND (id - %d) %% %d = 0", first, last, first, every)
	result := must(r.e.Delete(r.Context(), protocol.TableDelete{Name: "t", Where: where}))
	ids, before := slices.Clone(r.model[0].values), r.rows()
	for c, old := range r.model {
		r.model[c].values = nil
		for i, id := range ids {
			if id < first || id > last || (id-first)%every != 0 {
				r.model[c].values = append(r.model[c].values, old.values[i])
			}
		}
	}
	if result.Rows != int64(before-r.rows()) {
		r.Fatalf("%s deleted %d rows, and reported %d", where, before-r.rows(), result.Rows)
	}
}

// guard pins the newest version.
func (r *run) guard() protocol.Write {
	d := must(r.e.Engine.Describe(r.Context(), protocol.Dataset{Name: "t"}))
	return protocol.Write{IfID: d.ID, IfVersion: &d.Version}
}

func (r *run) compact() { must(r.e.Compact(r.Context(), protocol.TableCompact{Name: "t"})) }

// perhapsCompact is what can come between the start and the commit of any edit.
func (r *run) perhapsCompact() {
	if r.IntN(4) == 0 {
		r.compact()
	}
}

func (r *run) updateByRow() {
	rows := r.Perm(r.rows())[:r.size(r.rows())]
	columns := []column{{"row", numbers, nil}}
	for _, row := range rows {
		columns[0].values = append(columns[0].values, int64(row))
	}
	for _, c := range r.Perm(len(r.model))[:1+r.IntN(2)] {
		columns = append(columns, r.fresh(c, r.model[c], len(rows)))
		for i, row := range rows {
			r.model[c].values[row] = columns[len(columns)-1].values[i]
		}
	}
	in := upload(columns...)
	in.meanwhile = r.perhapsCompact
	must(r.e.Update(r.Context(), protocol.TableUpdate{Name: "t", Write: r.guard()}, in))
}

// upsert has other edits commit while it is under way, and takes effect after them.
func (r *run) upsert() {
	key, known := r.IntN(2), r.Perm(r.rows())[:r.size(r.rows())]
	var columns []column
	for c, old := range r.model {
		columns = append(columns, r.fresh(c, old, len(known)+2))
	}
	for i, row := range known {
		columns[key].values[i] = r.model[key].values[row]
	}
	in := upload(columns...)
	in.meanwhile = []func(){nil, r.delete, r.updateByRow, r.compact, func() { r.append(3) }}[r.IntN(5)]
	must(r.e.Update(r.Context(), protocol.TableUpdate{Name: "t", Key: r.model[key].name, Insert: true}, in))
	rows := map[int64]int{}
	for row, v := range r.model[key].values {
		rows[v] = row
	}
	for i, v := range columns[key].values {
		for c := range r.model {
			if row, has := rows[v]; has {
				r.model[c].values[row] = columns[c].values[i]
			} else {
				r.model[c].values = append(r.model[c].values, columns[c].values[i])
			}
		}
	}
}

func (r *run) addColumn() {
	added := r.fresh(2, column{name: fmt.Sprint("c", r.last), kind: kind(r.IntN(int(kinds)))}, r.rows())
	in := upload(added)
	in.meanwhile = r.perhapsCompact
	must(r.e.AddColumns(r.Context(), protocol.TableAddColumns{Name: "t", Write: r.guard()}, in))
	r.model = append(r.model, added)
}

// alter swaps the names of two columns, and may drop another.
func (r *run) alter() {
	if len(r.model) < 5 {
		return
	}
	order := r.Perm(len(r.model) - 2)
	a, b, c := &r.model[2+order[0]], &r.model[2+order[1]], 2+order[2]
	request := protocol.TableAlter{Name: "t", Rename: map[string]string{a.name: b.name, b.name: a.name}}
	if a.name, b.name = b.name, a.name; r.IntN(3) > 0 {
		request.Drop = []string{r.model[c].name}
		r.model = slices.Delete(r.model, c, c+1)
	}
	must(r.e.Alter(r.Context(), request))
}

func (r *run) index() {
	must(r.e.Index(r.Context(), protocol.TableIndex{Name: "t", Column: r.model[r.IntN(2)].name, Drop: r.IntN(5) == 0}))
}

// purge also looks for the texts of the past in every file.
func (r *run) purge() {
	if err := errors.Join(r.e.Purge(r.Context(), "t"), r.e.Store.Sweep(r.Context())); err != nil {
		r.Fatal(err)
	}
	shown := map[string]bool{}
	for _, c := range r.model {
		for _, v := range c.values {
			shown[text(v)] = true
		}
	}
	for _, name := range must(r.e.Store.Dir().List()) {
		if _, isSegment := store.ParseFile(name); !isSegment {
			continue
		}
		file := must(r.e.Store.Dir().Map(name))
		for piece := range bytes.SplitAfterSeq(file.Bytes(), []byte(">")) {
			word := string(piece[max(bytes.LastIndexByte(piece, '<'), 0):])
			if digits := strings.Trim(word, "<>"); len(digits) > 3 && word == "<"+digits+">" && strings.Trim(digits, "0123456789") == "" && !shown[word] {
				r.Fatalf("%s is still in %s", word, name)
			}
		}
		file.Release()
	}
}

// check reads some columns in every way.
func (r *run) check() {
	chosen, request := r.Perm(len(r.model)), protocol.TableTake{Name: "t", Lengths: r.IntN(4) == 0}
	if r.IntN(2) == 0 {
		slices.Sort(chosen)
	} else {
		chosen = chosen[:1+r.IntN(len(chosen))]
		for _, c := range chosen {
			request.Columns = append(request.Columns, r.model[c].name)
		}
	}
	t := open(r, r.e, request)
	defer t.Release()
	compare := func(what string, rows []int, read func(got [][]int64) error) {
		got := make([][]int64, len(chosen))
		if err := read(got); err != nil {
			r.Fatalf("%s: %v", what, err)
		}
		for i, c := range chosen {
			want := make([]int64, len(rows))
			for n, row := range rows {
				if want[n] = r.model[c].values[row]; request.Lengths && r.model[c].kind == lists && want[n] != null {
					want[n] = int64(len(listOf(want[n])))
				}
			}
			if !slices.Equal(got[i], want) || t.Schema.Fields[i].Name != r.model[c].name {
				r.Fatalf("%s: column %s differs", what, r.model[c].name)
			}
		}
	}
	all := make([]int, r.rows())
	for row := range all {
		all[row] = row
	}
	rows := all[r.IntN(2)*r.IntN(r.rows()):]
	compare("scan", rows, func(got [][]int64) error { return t.Scan(r.Context(), int64(rows[0]), t.Rows(), collect(got)) })

	// Neither statistics nor an index may hide a value that a patch has brought.
	one, other := r.IntN(r.rows()), r.IntN(r.rows())
	ids, urls := r.model[0].values, r.model[1].values
	for where, passes := range map[string]func(row int) bool{
		fmt.Sprintf("id BETWEEN %d AND %d", ids[one], ids[one]+50):          func(row int) bool { return ids[row] >= ids[one] && ids[row] <= ids[one]+50 },
		fmt.Sprintf("id IN (%d, %d) AND id %% 2 = 0", ids[one], ids[other]): func(row int) bool { return (row == one || row == other) && ids[row]%2 == 0 },
		fmt.Sprintf("url = '%s' OR url = ''", text(urls[one])):              func(row int) bool { return row == one },
		fmt.Sprintf("url = '%s' OR id = %d", text(urls[one]), ids[other]):   func(row int) bool { return row == one || row == other },
	} {
		scan := must(r.e.OpenScan(r.Context(), protocol.TableScan{TableTake: request, Where: where}))
		defer scan.Release()
		compare(where, slices.DeleteFunc(slices.Clone(all), func(row int) bool { return !passes(row) }), func(got [][]int64) error { return scan.Run(r.Context(), collect(got)) })
	}

	rows, key := r.Perm(r.rows())[:r.size(r.rows())], r.model[r.IntN(2)]
	numbered, keys := column{"row", numbers, nil}, column{key.name, key.kind, nil}
	for _, row := range rows {
		numbered.values, keys.values = append(numbered.values, int64(row)), append(keys.values, key.values[row])
	}
	compare("take by key", rows, func(got [][]int64) error { return t.TakeByKey(r.Context(), key.name, upload(keys), collect(got)) })
	in := upload(numbered).batches[0]
	compare("take", rows[:in.Rows], func(got [][]int64) error { return t.Take(r.Context(), in, collect(got)) })
}

func TestEditsMatchAModel(t *testing.T) {
	for seed := range uint64(9) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := newRun(t, seed, []int{5, 300, 12_000}[seed%3])
			grow := func() { r.append(r.size(2000)) }
			steps := []func(){r.delete, r.delete, r.delete, r.updateByRow, r.updateByRow, r.updateByRow, r.upsert, r.addColumn, r.alter, r.index, grow}
			for n := range 40 {
				steps[r.IntN(len(steps))]()
				if r.rows() == 0 {
					grow()
				}
				if r.check(); n%20 == 19 {
					r.purge()
					r.check()
				}
			}
		})
	}
}

func TestAnUpsertFindsAKeyThatWasAppendedMeanwhile(t *testing.T) {
	r := newRun(t, 0, 10)
	in := upload(column{"id", numbers, []int64{r.last + 1}}, column{"url", texts, []int64{7}}, column{"tokens", lists, []int64{8}}, column{"label", categories, []int64{9}})
	in.meanwhile = func() { r.append(2) }
	must(r.e.Update(t.Context(), protocol.TableUpdate{Name: "t", Key: "id", Insert: true}, in))
	r.model[1].values[10], r.model[2].values[10], r.model[3].values[10] = 7, 8, 9
	for range 10 {
		r.check()
	}
}

func TestConflictingEditsFailAndChangeNothing(t *testing.T) {
	r := newRun(t, 0, 10)
	refused := func(class fault.Class, want string, err error) {
		t.Helper()
		if !errors.Is(err, class) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		r.check()
	}
	during := func(meanwhile func(), columns ...column) *input {
		in := upload(columns...)
		in.meanwhile = meanwhile
		return in
	}
	grow := func() { r.append(1) }

	_, err := r.e.AddColumns(t.Context(), protocol.TableAddColumns{Name: "t", Write: r.guard()}, during(grow, r.fresh(2, column{name: "new"}, 10)))
	refused(fault.Conflict, "if_version", err)
	_, err = r.e.Update(t.Context(), protocol.TableUpdate{Name: "t", Write: r.guard()}, during(r.delete, column{"row", numbers, []int64{0}}, column{"url", texts, []int64{1}}))
	refused(fault.Conflict, "if_version", err)
	_, err = r.e.Update(t.Context(), protocol.TableUpdate{Name: "t", Key: "id"}, during(r.addColumn, column{"id", numbers, r.model[0].values[:1]}, column{"url", texts, []int64{1}}))
	refused(fault.Conflict, "changed its columns", err)
	_, err = r.e.Put(t.Context(), protocol.TablePut{Name: "t", Mode: protocol.ModeAppend}, during(r.addColumn, slices.Clone(r.model)...))
	refused(fault.Invalid, "needs", err)
}

func TestAStreamOfSmallEditsLeavesFewLayers(t *testing.T) {
	r := newRun(t, 0, 20_000)
	for i := range int64(300) {
		must(r.e.Delete(t.Context(), protocol.TableDelete{Name: "t", Where: fmt.Sprint("id = ", r.model[0].values[50*i])}))
		set := r.fresh(2, r.model[2+i%2], 1)
		must(r.e.Update(t.Context(), protocol.TableUpdate{Name: "t", Key: "id"}, upload(column{"id", numbers, r.model[0].values[50*i+1:][:1]}, set)))
	}
	table := open(t, r.e, protocol.TableTake{})
	defer table.Release()
	for p := range table.Parts() {
		if len(p.Layers) > 6 || p.Rows != 19_700 {
			t.Errorf("a part of %d rows has %d layers", p.Rows, len(p.Layers))
		}
	}
}
