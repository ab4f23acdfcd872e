package crash

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
)

const (
	graphName = "graph"
	lgK       = 6
)

func (a *actor) has(name string) bool {
	_, exists := a.model[name]
	return exists
}

func (a *actor) token() string { return fmt.Sprint(a.rand.Uint64()) }

func (a *actor) numbers(n, below int64) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = a.rand.Int64N(below)
	}
	return values
}

func lists(rows ...[]int64) *arrowipc.Array {
	offsets := []int32{0}
	for _, row := range rows {
		offsets = append(offsets, offsets[len(offsets)-1]+int32(len(row)))
	}
	return arrowipc.Lists(offsets, arrowipc.Numbers(slices.Concat(rows...)))
}

var (
	number = arrowipc.NumberField[int64]
	list   = func(name string) *arrowipc.Field { return arrowipc.ListField(name, arrowipc.NumberType[int64]()) }

	tableSchema = arrowipc.SchemaOf(nil, number("src"), number("dst"), list("payload"))
	pieceSchema = arrowipc.SchemaOf(nil, list("start"), list("shape"), list("values"))
)

// rows returns a random batch, and d with it appended.
func (a *actor) rows(d dataset) (*arrowipc.Batch, dataset) {
	n := 1 + a.rand.Int64N(8)
	src, dst, payloads := a.numbers(n, 20), a.numbers(n, 20), make([][]int64, n)
	d.contents = slices.Clip(d.contents)
	for i := range payloads {
		payloads[i] = a.numbers(a.rand.Int64N(1<<a.rand.IntN(10)), math.MaxInt64)
		d.contents = append(append(d.contents, src[i], dst[i], int64(len(payloads[i]))), payloads[i]...)
	}
	d.nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.nodes, src, dst))))
	return arrowipc.NewBatch(tableSchema, arrowipc.Numbers(src), arrowipc.Numbers(dst), lists(payloads...)), d
}

// commit writes batches in one DoPut, or stages each and then commits them.
func commit(family, put string, r request, staged bool, batches ...*arrowipc.Batch) func(*client) error {
	return func(c *client) error {
		if !staged {
			_, err := c.put(family+"."+put, r, batches...)
			return err
		}
		var stages []string
		for _, b := range batches {
			result, err := c.put(family+"."+put, request{"name": r["name"], "commit": "stage"}, b)
			if err != nil {
				return err
			}
			stages = append(stages, result.Stage)
		}
		all := request{"stages": stages}
		maps.Copy(all, r)
		return c.action(family+".commit", all, nil)
	}
}

func (a *actor) putTable(name, mode string, staged bool) *step {
	var d dataset
	if mode == "append" {
		d = a.model[name]
	}
	first, d := a.rows(d)
	second, d := a.rows(d)
	run := commit("table", "put", request{"name": name, "mode": mode, "token": a.token()}, staged, first, second)
	return &step{fmt.Sprintf("%s %s, staged %v", mode, name, staged), a.model.with(name, d), run, true}
}

func (a *actor) putVolatile() *step {
	b, _ := a.rows(dataset{})
	r := request{"name": a.prefix + "volatile", "mode": "append", "memory": "volatile"}
	return &step{"append to a volatile table", a.model, commit("table", "put", r, false, b), true}
}

func action(op string, r request, after model) *step {
	return &step{fmt.Sprint(op, " ", r), after, func(c *client) error { return c.action(op, r, nil) }, false}
}

func exchange(op string, r request, after model, batches ...*arrowipc.Batch) *step {
	return &step{fmt.Sprint(op, " ", r), after, func(c *client) error { return c.exchange(op, r, batches...) }, true}
}

func (a *actor) rename(from, to string) *step {
	if !a.has(from) {
		return nil
	}
	return action("rename", request{"name": from, "to": to, "overwrite": true}, a.model.without(from).with(to, a.model[from]))
}

func (a *actor) drop() *step {
	if len(a.model) == 0 {
		return nil
	}
	name := slices.Sorted(maps.Keys(a.model))[a.rand.IntN(len(a.model))]
	return action("drop", request{"name": name}, a.model.without(name))
}

// anf commits two datasets at once.
func (a *actor) anf(edges string) *step {
	if !a.has(edges) {
		return nil
	}
	set, out, d := a.prefix+graphName, a.prefix+graphName+" table", dataset{contents: a.model[edges].nodes}
	r := request{"name": set, "out": out, "edges": edges, "lg_k": 4, "overwrite": true}
	return exchange("hll.anf", r, a.model.with(set, d).with(out, d))
}

func (a *actor) createArray(name string, rows int) *step {
	r := request{"name": name, "dtype": "int64", "shape": []int{rows, width}, "chunks": []int{7, 10}, "overwrite": true}
	r["compression"] = []string{"none", "zstd"}[rows%2]
	return action("array.create", r, a.model.with(name, dataset{contents: make(contents, rows*width)}))
}

func (a *actor) changeArray(name string, m move) *step {
	cells, rows := slices.Clone(a.model[name].contents), 8+a.rand.IntN(100)
	switch {
	case !a.has(name) || m == createArray:
		return a.createArray(name, rows)
	case m == resizeArray:
		cells = append(cells, make(contents, rows*width)...)[:rows*width]
		return action("array.resize", request{"name": name, "shape": []int{rows, width}}, a.model.with(name, dataset{contents: cells}))
	case m == setLayouts:
		return action("array.layouts", request{"name": name, "chunks": [][]int{{128, layoutWidth}}[:min(rows%4, 1)]}, a.model)
	case m == commitArrays:
		return a.commitArrays(name, cells)
	case m == joinArrays:
		for i := range cells {
			cells[i] *= 2
		}
		side, out := request{"name": name}, name+" doubled"
		r := request{"left": side, "right": side, "fn": "add", "chunks": []int{16, 16}, "out": request{"name": out}, "overwrite": true}
		return exchange("array.join", r, a.model.with(out, dataset{contents: cells}))
	}
	var batches []*arrowipc.Batch
	for range 2 {
		height := int64(len(cells) / width)
		p := piece{start: []int64{a.rand.Int64N(height), a.rand.Int64N(width)}}
		p.shape = []int64{1 + a.rand.Int64N(height-p.start[0]), 1 + a.rand.Int64N(width-p.start[1])}
		if m == writeCells { // small segments that stay in use
			p.shape = []int64{1, 1}
		}
		p.values = a.numbers(p.shape[0]*p.shape[1], math.MaxInt64)
		cells = paint(cells, p)
		batches = append(batches, arrowipc.NewBatch(pieceSchema, lists(p.start), lists(p.shape), lists(p.values)))
	}
	staged := m == writeStaged
	run := commit("array", "write", request{"name": name, "token": a.token()}, staged, batches...)
	return &step{fmt.Sprintf("write %s, staged %v", name, staged), a.model.with(name, dataset{contents: cells}), run, true}
}

// commitArrays adds a row to an array, and makes another of that row, in one commit.
func (a *actor) commitArrays(name string, cells contents) *step {
	height, row, other := int64(len(cells)/width), a.numbers(width, math.MaxInt64), name+" last row"
	grown := request{"name": name, "shape": []int64{height + 1, width}}
	made := request{"name": other, "create": request{"dtype": "int64", "shape": []int{1, width}, "chunks": []int{7, 10}}}
	after := a.model.with(name, dataset{contents: append(cells, row...)}).with(other, dataset{contents: row})
	token := a.token()
	return &step{"commit " + name + " and " + other, after, func(c *client) error {
		changes := []request{maps.Clone(grown), maps.Clone(made)}
		for i, first := range []int64{height, 0} {
			write := maps.Clone(changes[i])
			write["commit"] = "stage"
			result, err := c.put("array.write", write, arrowipc.NewBatch(pieceSchema, lists([]int64{first, 0}), lists([]int64{1, width}), lists(row)))
			if err != nil {
				return err
			}
			changes[i]["stages"] = []string{result.Stage}
		}
		changes[1]["overwrite"] = true
		return c.action("array.commit", request{"arrays": changes, "token": token}, nil)
	}, true}
}
