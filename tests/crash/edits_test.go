package crash

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// row is src, dst, len(payload), payload...
type row []int64

func rowsOf(d dataset) (rows []row) {
	for rest := d.contents; len(rest) > 0; rest = rest[3+rest[2]:] {
		rows = append(rows, row(rest[:3+rest[2]]))
	}
	return rows
}

func tableOf(rows []row) (d dataset) {
	for _, r := range rows {
		d.contents, d.nodes = append(d.contents, r...), append(d.nodes, r[:2]...)
	}
	d.nodes = slices.Compact(slices.Sorted(slices.Values(d.nodes)))
	return d
}

func (a *actor) row(src int64) row {
	payload := a.numbers(a.rand.Int64N(20), math.MaxInt64)
	return append(row{src, a.rand.Int64N(20), int64(len(payload))}, payload...)
}

// edit is a step that is safe to repeat. It is an upload if it has batches.
func (a *actor) edit(op string, r request, after dataset, batches ...*arrowipc.Batch) *step {
	r["token"] = a.token()
	return &step{fmt.Sprint(op, " ", r), a.model.with(r["name"].(string), after), func(c *client) error {
		if len(batches) == 0 {
			return c.action(op, r, nil)
		}
		guarded := maps.Clone(r)
		if r["key"] == nil {
			var d protocol.Description
			if err := c.action("describe", request{"name": r["name"]}, &d); err != nil {
				return err
			}
			guarded["if_id"], guarded["if_version"] = d.ID, d.Version
		}
		_, err := c.put(op, guarded, batches...)
		return err
	}, true}
}

var patchSchema = arrowipc.SchemaOf(nil, number("row"), number("dst"), list("payload"))

func (a *actor) editRows(name string, m move) *step {
	rows, r := rowsOf(a.model[name]), request{"name": name}
	if len(rows) == 0 {
		return nil
	}
	at := a.rand.IntN(len(rows))
	src := rows[at][0]
	batch := func(schema *arrowipc.Schema, first int64, r row) *arrowipc.Batch {
		return arrowipc.NewBatch(schema, arrowipc.Numbers([]int64{first}), arrowipc.Numbers(r[1:2]), lists(r[3:]))
	}
	switch m {
	case deleteRows:
		if rows = slices.DeleteFunc(rows, func(r row) bool { return r[0] == src }); len(rows) == 0 {
			return nil // a graph needs an edge
		}
		r["where"] = fmt.Sprint("src = ", src)
		return a.edit("table.delete", r, tableOf(rows))
	case updateRows:
		rows[at] = a.row(src)
		return a.edit("table.update", r, tableOf(rows), batch(patchSchema, int64(at), rows[at]))
	case upsertRows:
		// No append has these keys.
		var batches []*arrowipc.Batch
		for _, key := range a.rand.Perm(4)[:2] {
			fresh := a.row(20 + int64(key))
			if at := slices.IndexFunc(rows, func(r row) bool { return r[0] == fresh[0] }); at >= 0 {
				rows[at] = fresh
			} else {
				rows = append(rows, fresh)
			}
			batches = append(batches, batch(tableSchema, fresh[0], fresh))
		}
		r["key"], r["insert"] = "src", true
		return a.edit("table.update", r, tableOf(rows), batches...)
	case indexRows:
		r["column"] = "src"
		return a.edit("table.index", r, a.model[name])
	}
	return action([]string{"table.compact", "purge"}[a.rand.IntN(2)], r, a.model)
}

// A table whose name has alteredName has alteredRows rows of numbers, in columns that
// are named by numbers. Its contents are the name and then the values of each.
const (
	alteredName = "altered"
	alteredRows = 5
)

func readAltered(batches []*arrowipc.Batch) (all contents) {
	for c := 0; len(batches) > 0 && c < len(batches[0].Columns); c++ {
		all = append(all, must(strconv.ParseInt(batches[0].Schema.Fields[c].Name, 10, 64)))
		for _, b := range batches {
			all = append(all, arrowipc.Values[int64](b.Columns[c])...)
		}
	}
	return all
}

func (a *actor) editColumns(name string) *step {
	const size = 1 + alteredRows
	old, r := slices.Clone(a.model[name].contents), request{"name": name}
	added := a.numbers(size, math.MaxInt64)
	batch := arrowipc.NewBatch(arrowipc.SchemaOf(nil, number(fmt.Sprint(added[0]))), arrowipc.Numbers(added[1:]))
	if !a.has(name) {
		r["mode"], r["token"] = "create", a.token()
		return &step{"create " + name, a.model.with(name, dataset{contents: added}), commit("table", "put", r, false, batch), true}
	}
	if len(old) < 2*size || a.rand.IntN(2) == 0 {
		return a.edit("table.add_columns", r, dataset{contents: append(old, added...)}, batch)
	}
	order := a.rand.Perm(len(old) / size)
	renamed, dropped := size*order[0], size*order[1]
	r["rename"], r["drop"] = map[string]string{fmt.Sprint(old[renamed]): fmt.Sprint(added[0])}, []string{fmt.Sprint(old[dropped])}
	old[renamed] = added[0]
	return a.edit("table.alter", r, dataset{contents: slices.Delete(old, dropped, dropped+size)})
}
