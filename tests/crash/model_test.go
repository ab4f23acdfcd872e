package crash

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/protocol"
)

// contents is a dataset as a client reads it, flattened:
//
//	table     src, dst, len(payload), payload... for each row
//	sketches  key, thousandths of the estimate, in key order
//	array     its cells in C order
//	graph     only the keys, for both results of hll.anf
type contents []int64

// dataset is an actor's model of one dataset. It is never modified.
type dataset struct {
	contents
	nodes []int64           // of a table, as a graph
	items map[int64][]int64 // of sketches
}

// model has an actor's datasets by name.
type model map[string]dataset

func (m model) with(name string, d dataset) model {
	next := model{name: d}
	for other, d := range m {
		if other != name {
			next[other] = d
		}
	}
	return next
}

func (m model) without(name string) model {
	next := maps.Clone(m)
	delete(next, name)
	return next
}

// observation has what a server holds, by name.
type observation map[string]contents

// differences describes how the datasets under prefix differ from m.
func (o observation) differences(prefix string, m model) (all []string) {
	for name, got := range o {
		if want, exists := m[name]; !exists && strings.HasPrefix(name, prefix) {
			all = append(all, name+" should not exist")
		} else if exists && !slices.Equal(got, want.contents) {
			all = append(all, fmt.Sprintf("%s has %d numbers that are not the %d expected", name, len(got), len(want.contents)))
		}
	}
	for name := range m {
		if _, exists := o[name]; !exists {
			all = append(all, name+" is missing")
		}
	}
	return all
}

// scrap starts the names of datasets that no model has.
const scrap = "scrap/"

// observe reads every other durable dataset.
func observe(c *client) (observation, error) {
	var listing protocol.Listing
	if err := c.action("list", request{}, &listing); err != nil {
		return nil, err
	}
	o := observation{}
	for _, d := range listing.Datasets {
		if d.Error != "" {
			return nil, fmt.Errorf("%s: %s", d.Name, d.Error)
		}
		if d.TableFacts != nil && d.Memory == "volatile" || strings.HasPrefix(d.Name, scrap) {
			continue
		}
		var err error
		o[d.Name], err = read(c, d.Name, d.Kind, nil)
		if err == nil && d.TableFacts != nil {
			err = o.observeTag(c, d.Name)
		}
		if err == nil && d.ArrayFacts != nil && d.Layouts != nil {
			err = compareLayout(c, d.Name, o[d.Name])
		}
		if err != nil {
			return nil, err
		}
	}
	return o, nil
}

// layoutWidth is the width of the chunks of a further layout, which have all the rows.
const layoutWidth = 8

// compareLayout reads an array by columns, which its further layout serves.
func compareLayout(c *client, name string, want contents) error {
	for first := 0; first < width; first += layoutWidth {
		got, err := read(c, name, "array", request{"start": []int{0, first}, "shape": []int{len(want) / width, layoutWidth}})
		if err != nil {
			return err
		}
		for i, cell := range want {
			if column := i % width; column >= first && column < first+layoutWidth && got[i] != cell {
				return fmt.Errorf("the layouts of %s disagree in cell %d", name, i)
			}
		}
	}
	return nil
}

func read(c *client, name, kind string, part request) (all contents, _ error) {
	ops := map[string]string{"table": "table.scan", "sketches": "hll.scan", "array": "array.read"}
	r := request{"name": name}
	maps.Copy(r, part)
	batches, err := c.get(ops[kind], r)
	if strings.Contains(name, alteredName) {
		return readAltered(batches), err
	}
	for _, b := range batches {
		column := func(name string) *arrowipc.Array { return must(b.Column(name)) }
		for i := range b.Rows {
			number := func(name string) int64 { return arrowipc.Values[int64](column(name))[i] }
			list := func(name string) []int64 {
				start, stop := column(name).Range(i)
				return arrowipc.Values[int64](column(name).Children[0])[start:stop]
			}
			switch {
			case strings.Contains(name, graphName):
				all = append(all, number("key"))
			case kind == "table":
				all = append(append(all, number("src"), number("dst"), int64(len(list("payload")))), list("payload")...)
			case strings.HasSuffix(name, pagesName):
				key := 10*int64(len(column("page").Bytes(i))) + int64(arrowipc.Values[int32](column("day"))[i])
				all = append(all, key, thousandths(arrowipc.Values[float64](column("estimate"))[i]))
			case kind == "sketches":
				all = append(all, number("key"), thousandths(arrowipc.Values[float64](column("estimate"))[i]))
			default:
				all = paint(all, piece{list("start"), list("shape"), list("values")})
			}
		}
	}
	if strings.Contains(name, graphName) {
		slices.Sort(all)
	}
	return all, err
}

func thousandths(estimate float64) int64 { return int64(math.Round(1000 * estimate)) }

// Every array has this many columns.
const width = 48

type piece struct{ start, shape, values []int64 }

// paint writes p into cells, and adds rows if it needs them.
func paint(cells contents, p piece) contents {
	cells = append(cells, make(contents, max(0, int(p.start[0]+p.shape[0])*width-len(cells)))...)
	for row := range p.shape[0] {
		copy(cells[(p.start[0]+row)*width+p.start[1]:], p.values[row*p.shape[1]:][:p.shape[1]])
	}
	return cells
}
