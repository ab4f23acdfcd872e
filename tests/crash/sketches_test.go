package crash

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/flightd/flightd/hll"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// pagesName ends the names of sets with key columns. The model's key k is the page
// of k/10 slashes, on day k%10.
const pagesName = "pages"

var pageColumns = []protocol.KeyColumn{{Name: "page", Type: "string"}, {Name: "day", Type: "date32"}}

// keyed returns a batch of a set's keys and one more column.
func keyed(name string, keys []int64, field *arrowipc.Field, column *arrowipc.Array) *arrowipc.Batch {
	if !strings.HasSuffix(name, pagesName) {
		return arrowipc.NewBatch(arrowipc.SchemaOf(nil, number("key"), field), arrowipc.Numbers(keys), column)
	}
	var pages []string
	var days []int32
	for _, key := range keys {
		pages, days = append(pages, strings.Repeat("/", int(key/10))), append(days, int32(key%10))
	}
	date := arrowipc.Type{ID: arrowipc.TypeDate}
	schema := arrowipc.SchemaOf(nil, arrowipc.NewField("page", arrowipc.Type{ID: arrowipc.TypeString}), arrowipc.NewField("day", date), field)
	return arrowipc.NewBatch(schema, arrowipc.Strings(pages...), arrowipc.FixedOf(date, arrow.GetBytes(days)), column)
}

func (a *actor) changeSketches(name string, m move) *step {
	const keys = 30
	pages := strings.HasSuffix(name, pagesName)
	if !a.has(name) || m == createSketches {
		r := request{"name": name, "lg_k": lgK, "bounds": []int{0, keys / 2, keys}, "overwrite": true}
		if pages {
			r["key_columns"], r["bounds"] = pageColumns, nil
		}
		return action("hll.create", r, a.model.with(name, dataset{items: map[int64][]int64{}}))
	}
	op, items := "hll.add", maps.Clone(a.model[name].items)
	if m == deleteKeys && pages && a.rand.IntN(2) == 0 {
		maps.DeleteFunc(items, func(key int64, _ []int64) bool { return key%10 < 3 })
		return action("hll.prune", request{"name": name, "where": "day < '1970-01-04'"}, a.model.with(name, sketchesOf(items)))
	}
	chosen := a.numbers(1+a.rand.Int64N(1<<a.rand.IntN(10)), keys)
	if m == addMany { // so that checkpoints come often
		chosen = a.numbers(sketchMemory/12, keys)
	}
	values := a.numbers(int64(len(chosen)), math.MaxInt64)
	if m == deleteKeys {
		op, chosen, values = "hll.delete", chosen[:min(len(chosen), 6)], values[:min(len(chosen), 6)]
	}
	batch := keyed(name, chosen, number("item"), arrowipc.Numbers(values))
	if m == mergeSketches {
		offsets, data := []int32{0}, []byte{}
		for _, item := range values {
			data = append(data, must(sketchOf(item).MarshalBinary())...)
			offsets = append(offsets, int32(len(data)))
		}
		op, batch = "hll.merge", keyed(name, chosen, arrowipc.NewField("sketch", arrowipc.Type{ID: arrowipc.TypeBinary}), arrowipc.Binaries(offsets, data))
	}
	for i, key := range chosen {
		if items[key] = append(slices.Clip(items[key]), values[i]); m == deleteKeys {
			delete(items, key)
		}
	}
	return exchange(op, request{"name": name}, a.model.with(name, sketchesOf(items)), batch)
}

func sketchesOf(items map[int64][]int64) dataset {
	d := dataset{items: items}
	for _, key := range slices.Sorted(maps.Keys(items)) {
		d.contents = append(d.contents, key, thousandths(sketchOf(items[key]...).Estimate()))
	}
	return d
}

func sketchOf(items ...int64) *hll.Sketch {
	sketch := must(hll.New(lgK))
	for _, item := range items {
		sketch.AddInt64(item)
	}
	return sketch
}
