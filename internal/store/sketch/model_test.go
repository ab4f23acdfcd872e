package sketch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

const modelKeys = 24

var (
	url, country, day = protocol.KeyColumn{Name: "url", Type: "string"}, protocol.KeyColumn{Name: "country", Type: "binary"}, protocol.KeyColumn{Name: "day", Type: "date32"}

	keyShapes = [][]protocol.KeyColumn{nil, nil, {url, country, day}, {day, url, country}, {country, day, url}}
	urls      = []string{"", "a", "a\x00", "a\x01b"}
	countries = []string{"\x00\xff", "\xff"}

	// conditions have what they say of the key that a number stands for.
	conditions = map[string]func(n int64) bool{
		"":                                      func(int64) bool { return true },
		"url = 'a'":                             func(n int64) bool { return n%4 == 1 },
		"url LIKE 'a%' AND day >= '1970-01-01'": func(n int64) bool { return n%4 > 0 && n/8 > 0 },
		"url = '' OR day = '1969-12-31'":        func(n int64) bool { return n%4 == 0 || n/8 == 0 },
		"day IN ('1969-12-31', '1970-01-02')":   func(n int64) bool { return n/8 != 1 },
		"country < :last AND url NOT IN ('', 'a')": func(n int64) bool { return n/4%2 == 0 && n%4 > 1 },
		"country >= :last AND day < '1960-01-01'":  func(int64) bool { return false },
	}
	intConditions = map[string]func(n int64) bool{
		"":                                func(int64) bool { return true },
		"key % 2 = 0":                     func(n int64) bool { return n%2 == 0 },
		"key IN (3, 9, 10) OR key >= 20":  func(n int64) bool { return n == 3 || n == 9 || n == 10 || n >= 20 },
		"key BETWEEN 4 AND 15 AND key<>7": func(n int64) bool { return n >= 4 && n <= 15 && n != 7 },
	}
)

// encodedOf returns some columns of the key that a number stands for.
func encodedOf(columns Columns, n int64) (key []byte) {
	for _, f := range columns {
		switch f.Name {
		case url.Name:
			key = appendString(key, []byte(urls[n%4]))
		case country.Name:
			key = appendString(key, []byte(countries[n/4%2]))
		case day.Name:
			key = appendNumber(key, 4, n/8-1)
		default:
			key = appendNumber(key, 8, n)
		}
	}
	return key
}

func keysOf(spec *Spec, numbers ...int64) *Keys {
	if spec.KeyColumns == nil {
		return &Keys{Ints: numbers}
	}
	keys := new(Keys)
	for _, n := range numbers {
		keys.Append(Key{Encoded: encodedOf(spec.Columns, n)})
	}
	return keys
}

// model is what a shard should hold.
type model struct {
	lgK      int
	sketches map[int64]*hllcore.Sketch
}

func (m model) of(key int64) *hllcore.Sketch {
	if m.sketches[key] == nil {
		m.sketches[key] = sketchOf(m.lgK, 0, 0)
	}
	return m.sketches[key]
}

func (m model) compareLookups(t *rapid.T, n *node, keys []int64) {
	union := sketchOf(m.lgK, 0, 0)
	for i, got := range n.estimates(keys...) {
		want := cmp.Or(m.sketches[keys[i]], sketchOf(m.lgK, 0, 0))
		if union.Merge(want); got != want.Estimate() {
			t.Fatalf("key %d has the estimate %v, want %v", keys[i], got, want.Estimate())
		}
	}
	check(n.Unions(ctx, n.keysOf(keys...), []int32{0, int32(len(keys))}, func(_ int, got *hllcore.Sketch) {
		if got.Estimate() != union.Estimate() {
			t.Fatalf("the union is %v, want %v", got.Estimate(), union.Estimate())
		}
	}))
}

func (m model) compareSizes(t *rapid.T, n *node) {
	want := Size{Keys: int64(len(m.sketches))}
	for _, s := range m.sketches {
		want.Greatest = max(want.Greatest, s.Estimate())
	}
	if got := n.sizes(); got.Keys != want.Keys || got.Greatest != want.Greatest {
		t.Fatalf("sizes %+v, want %+v", got, want)
	}
	var accounted int64
	for i := range n.partitions {
		for _, o := range n.partitions[i].overlays {
			accounted += int64(o.accounted)
		}
	}
	if n.bytes() != accounted || n.shards.heapBytes.Load() != accounted {
		t.Fatalf("overlays of %d bytes count as %d and %d", accounted, n.bytes(), n.shards.heapBytes.Load())
	}
}

// drawSelection returns a selection, and the model's keys that it has, in order.
func (m model) drawSelection(t *rapid.T, n *node) (*Selection, []int64) {
	choices := conditions
	if n.spec.KeyColumns == nil {
		choices = intConditions
	}
	where := rapid.SampledFrom(slices.Sorted(maps.Keys(choices))).Draw(t, "where")
	condition := protocol.Condition{Where: where}
	if strings.Contains(where, ":last") {
		condition.Params = protocol.Params{"last": []byte(countries[1])}
	}
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(m.sketches)), func(key int64) bool { return !choices[where](key) })
	slices.SortFunc(keys, func(a, b int64) int { return n.keysOf(a).At(0).compare(n.keysOf(b).At(0)) })
	return must(n.spec.Columns.Select(AllKeys, condition)), keys
}

func (m model) compareScan(t *rapid.T, n *node) {
	sel, want := m.drawSelection(t, n)
	v := must(n.View(ctx))
	defer v.Release()
	for _, sel.Keys = range must(v.Split(sel, 3)) {
		check(v.Scan(ctx, sel, true, func(key Key, estimate float64, s *hllcore.Sketch) error {
			if len(want) == 0 || !key.equal(n.keysOf(want[0]).At(0)) {
				t.Fatalf("the scan has %v where %v are due", key, want)
			}
			if !bytes.Equal(s.AppendSerial(nil), m.of(want[0]).AppendSerial(nil)) || estimate != s.Estimate() {
				t.Fatalf("the scan has the wrong sketch or estimate for key %d", want[0])
			}
			want = want[1:]
			return nil
		}))
	}
	if len(want) > 0 {
		t.Fatalf("the scan lacks %v", want)
	}
}

type group struct {
	key      string
	estimate float64
	stored   string
}

func (m model) compareRollup(t *rapid.T, n *node) {
	sel, keys := m.drawSelection(t, n)
	r := Rollup{Top: rapid.IntRange(0, 3).Draw(t, "top"), Sketches: rapid.Bool().Draw(t, "sketches")}
	for i := range n.spec.Columns {
		if rapid.Bool().Draw(t, "by") {
			r.By = append(r.By, i)
		}
	}
	unions := map[string]*hllcore.Sketch{}
	if len(r.By) == 0 {
		unions[string(everything)] = sketchOf(m.lgK, 0, 0)
	}
	for _, key := range keys {
		name := cmp.Or(string(encodedOf(n.spec.Columns.Pick(r.By), key)), string(everything))
		unions[name] = cmp.Or(unions[name], sketchOf(m.lgK, 0, 0))
		unions[name].Merge(m.sketches[key])
	}
	var want, got []group
	for name, union := range unions {
		if want = append(want, group{name, union.Estimate(), ""}); r.Sketches && !union.Empty() {
			want[len(want)-1].stored = string(union.AppendStored(nil))
		}
	}

	totals := n.shards.NewTotals(&n.spec, r, rapid.SampledFrom([]int64{1, 1 << 20}).Draw(t, "memory"), func(g *Groups) error {
		for i, estimate := range g.Estimates {
			got = append(got, group{string(g.Keys.Encoded.At(i)), estimate, string(g.Stored.At(i))})
		}
		return nil
	})
	defer totals.Close()
	v := must(n.View(ctx))
	defer v.Release()
	check(v.Rollup(ctx, sel, r, func(g *Groups) error { return totals.Take(ctx, g) }))
	check(totals.Finish(ctx))

	greatestFirst := func(a, b group) int { return cmp.Or(cmp.Compare(b.estimate, a.estimate), cmp.Compare(a.key, b.key)) }
	if slices.SortFunc(want, greatestFirst); r.Top == 0 {
		slices.SortFunc(got, greatestFirst)
	} else {
		want = want[:min(len(want), r.Top)]
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the roll-up %+v has\n%.20q, want\n%.20q", r, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestShardAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := model{rapid.SampledFrom([]int{4, 8, 11, 13}).Draw(t, "lgK"), map[int64]*hllcore.Sketch{}}
		columns, bounds := rapid.SampledFrom(keyShapes).Draw(t, "columns"), []int64(nil)
		if columns == nil {
			bounds = rapid.SampledFrom([][]int64{nil, {0, modelKeys}, {0, 5, modelKeys}}).Draw(t, "bounds")
		}
		spec := must(NewSpec(m.lgK, columns, bounds, 1))
		if bounds == nil {
			spec.Partitions = 3
			check(spec.complete())
		}
		var seed func(*store.Tx) (store.Edit, error)
		if rapid.Bool().Draw(t, "seeded") {
			m.sketches[3] = sketchOf(m.lgK, 0, 1000)
			_, regs := m.sketches[3].Contents()
			seed = func(tx *store.Tx) (store.Edit, error) {
				return Seed(ctx, tx, &spec, keysOf(&spec, 3), func(int) ([]byte, float64) { return regs, 7 })
			}
		}
		limits := rapid.SampledFrom([]int64{1 << 10, 16 << 10, 1 << 20})
		n := newNode(spec, Options{Inline: true, TotalBytes: 1, OverlayBytes: limits.Draw(t, "limit")}, seed)
		defer n.close()

		someKeys := rapid.SliceOfN(rapid.Int64Range(0, modelKeys-1), 1, 12)
		first, count := rapid.Int64Range(0, 2000), rapid.OneOf(rapid.Int64Range(1, 9), rapid.Int64Range(1, 700))
		add := func(t *rapid.T) {
			keys, first, count := someKeys.Draw(t, "keys"), first.Draw(t, "first"), count.Draw(t, "count")
			n.addRange(keys, first, count)
			for _, key := range keys {
				m.of(key).Merge(sketchOf(m.lgK, first, count))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add,
			"add and checkpoint": func(t *rapid.T) {
				add(t)
				check(n.checkpoint(ctx, rapid.Bool().Draw(t, "settle")))
			},
			"merge": func(t *rapid.T) {
				keys, stored := someKeys.Draw(t, "keys"), Blobs{}
				for _, key := range keys {
					s := sketchOf(m.lgK, first.Draw(t, "first"), count.Draw(t, "count"))
					m.of(key).Merge(s)
					stored.Append(s.AppendStored(nil))
				}
				check(n.Merge(ctx, *n.keysOf(keys...), stored))
			},
			"delete": func(t *rapid.T) {
				keys := someKeys.Draw(t, "keys")
				check(n.Delete(ctx, *n.keysOf(keys...)))
				for _, key := range keys {
					delete(m.sketches, key)
				}
			},
			"freeze": func(*rapid.T) {
				if n.hasLog() {
					check(n.freeze(ctx))
				}
			},
			"compact": func(t *rapid.T) {
				check(errors.Join(n.compact(ctx, effort(rapid.IntRange(0, int(purging)).Draw(t, "effort"))), n.store.Sweep(ctx)))
			},
			"restart": func(t *rapid.T) {
				n.stop()
				n.opts.OverlayBytes = limits.Draw(t, "limit")
				check(n.start())
			},
			"forget lookups": func(*rapid.T) { n.lastChained.Store(0) },
			"look up":        func(t *rapid.T) { m.compareLookups(t, n, someKeys.Draw(t, "keys")) },
			"scan":           func(t *rapid.T) { m.compareScan(t, n) },
			"roll up":        func(t *rapid.T) { m.compareRollup(t, n) },
			"":               func(t *rapid.T) { m.compareSizes(t, n) },
		})
		m.compareLookups(t, n, upTo(modelKeys))
		m.compareScan(t, n)
	})
}
