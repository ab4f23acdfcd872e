//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

const (
	cells = 64
	// A block of keys, which spans the slots, gets items one at a time from one client.
	blockKeys, blockItems = 16, 20
)

// call is an operation on one object: the table, the array, or a block of keys.
type call struct {
	object, verb string
	value        int64
}

// state is a digest of the table's rows, or the array's value. For a block it is the items
// that were acknowledged and those that were sent, since a batch may show in part.
type state struct{ value, sent int64 }

func digest(before, row int64) int64 { return before*1_000_003 + row }

var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byObject := map[string][]porcupine.Operation{}
		for _, op := range history {
			object := op.Input.(call).object
			byObject[object] = append(byObject[object], op)
		}
		return slices.Collect(maps.Values(byObject))
	},
	Init: func() any { return state{} },
	Step: func(before, input, _ any) (bool, any) {
		s, c := before.(state), input.(call)
		switch c.verb {
		case "append":
			s.value = digest(s.value, c.value)
		case "write":
			s.value = c.value
		case "send":
			s.sent = c.value
		case "read":
			return s.value == c.value, s
		case "estimate":
			return s.value <= c.value && c.value <= s.sent, s
		}
		return true, s
	},
}

// workload records what its clients do and see.
type workload struct {
	*rig
	began  time.Time
	values atomic.Int64
	blocks atomic.Int64
	// recoveries is odd during one.
	recoveries atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
}

func (w *workload) record(since time.Time, c call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, porcupine.Operation{Input: c, Call: int64(since.Sub(w.began)), Return: int64(time.Since(w.began))})
}

func (w *workload) calls() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.history)
}

// try makes a call on some node, and reports whether it succeeded. A fault may delay it
// or make it unavailable, but nothing else; except that a recovery does not bring back a
// replaced version, which a call in progress may have pinned.
func (w *workload) try(n *node, do func(context.Context, *client.Client) error) bool {
	ctx, cancel := context.WithTimeout(w.Context(), 2*lease)
	defer cancel()
	before := w.recoveries.Load()
	err := do(ctx, n.client)
	if errors.Is(err, client.ErrNotFound) && strings.Contains(err.Error(), "has expired") && (before%2 == 1 || w.recoveries.Load() != before) {
		return false
	}
	if err != nil && !errors.Is(err, client.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		w.Errorf("%s answered: %v", n.name, err)
	}
	return err == nil
}

// insist repeats a write, on any node, until it is acknowledged.
func (w *workload) insist(rng *rand.Rand, c call, do func(context.Context, *client.Client) error) {
	since := time.Now()
	for i := rng.IntN(len(w.nodes)); !w.try(w.nodes[i%len(w.nodes)], do); i++ {
		time.Sleep(50 * time.Millisecond)
		if w.Failed() {
			return
		}
	}
	w.record(since, c)
}

var rowSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("value"))

func (w *workload) append(rng *rand.Rand) {
	value := w.values.Add(1)
	row := arrowipc.NewBatch(rowSchema, arrowipc.Numbers([]int64{value})).Record(must(rowSchema.Arrow()))
	w.insist(rng, call{"table", "append", value}, func(ctx context.Context, c *client.Client) error {
		_, err := c.Table("table").Put(ctx, nil, client.Seq[arrow.Record](row), client.PutOptions{Token: fmt.Sprint(value)})
		return err
	})
}

func (w *workload) scan(ctx context.Context, c *client.Client) error {
	since := time.Now()
	reader, err := c.Table("table").Scan(ctx, client.ScanOptions{})
	if err != nil {
		return err
	}
	defer reader.Close()
	var sum int64
	for record, err := range reader.All() {
		if err != nil {
			return err
		}
		for _, row := range record.Column(0).(*array.Int64).Int64Values() {
			sum = digest(sum, row)
		}
	}
	w.record(since, call{"table", "read", sum})
	return nil
}

func (w *workload) write(rng *rand.Rand) {
	value := w.values.Add(1)
	block := transform.NewBlock(layout.Box{Start: []int64{0}, Shape: []int64{cells}}, slices.Repeat([]int64{value}, cells))
	w.insist(rng, call{"array", "write", value}, func(ctx context.Context, c *client.Client) error {
		_, err := c.Array("array").Write(ctx, client.Seq(block), client.Guard{Token: fmt.Sprint(value)})
		return err
	})
}

func (w *workload) read(ctx context.Context, c *client.Client) error {
	since := time.Now()
	block, err := c.Array("array").Read(ctx, layout.Box{})
	if err != nil {
		return err
	}
	values := slices.Compact(slices.Clone(transform.Cells[int64](block)))
	if len(values) != 1 {
		return fmt.Errorf("the array mixes the writes %v", values)
	}
	w.record(since, call{"array", "read", values[0]})
	return nil
}

func keysOf(block int64) (keys []int64) {
	for i := range int64(blockKeys) {
		keys = append(keys, block*blockKeys+i)
	}
	return keys
}

func (w *workload) add(rng *rand.Rand, block, item int64) {
	object := fmt.Sprint("block ", block)
	w.record(time.Now(), call{object, "send", item})
	w.insist(rng, call{object, "write", item}, func(ctx context.Context, c *client.Client) error {
		_, err := c.Sketches("sketches").AddInt64s(ctx, keysOf(block), slices.Repeat([]int64{item}, blockKeys))
		return err
	})
}

func (w *workload) estimate(block int64) func(context.Context, *client.Client) error {
	return func(ctx context.Context, c *client.Client) error {
		since := time.Now()
		estimates, err := c.Sketches("sketches").Estimates(ctx, keysOf(block))
		slices.Sort(estimates)
		for _, estimate := range slices.Compact(estimates) {
			w.record(since, call{fmt.Sprint("block ", block), "estimate", int64(math.Round(estimate))})
		}
		return err
	}
}

// run is one client. Each has one kind of call, so that reads go on while writes wait.
func (w *workload) run(ctx context.Context, kind int, rng *rand.Rand) {
	block, item := int64(0), int64(blockItems)
	for ; ctx.Err() == nil && !w.Failed(); time.Sleep(time.Duration(rng.IntN(80)) * time.Millisecond) {
		switch n := w.nodes[rng.IntN(len(w.nodes))]; kind {
		case 0:
			w.append(rng)
		case 1:
			w.write(rng)
		case 2:
			if item++; item > blockItems {
				block, item = w.blocks.Add(1), 1
			}
			w.add(rng, block, item)
		default:
			last := w.blocks.Load()
			reads := []func(context.Context, *client.Client) error{w.scan, w.read, w.estimate(last), w.estimate(last - 1), w.estimate(rng.Int64N(last + 1))}
			w.try(n, reads[rng.IntN(len(reads))])
		}
	}
}

func (w *workload) create() {
	c, ctx := w.nodes[0].client, w.Context()
	must(c.Table("table").Put(ctx, must(rowSchema.Arrow()), client.Seq[arrow.Record](), client.PutOptions{}))
	must(c.Array("array").Create(ctx, client.ArrayFacts{DType: "int64", Shape: []int64{cells}, Chunks: []int64{cells / 4}}, false))
	must(c.Sketches("sketches").Create(ctx, client.SketchOptions{}))
}

// readAll reads every object through one node.
func (w *workload) readAll(n *node) {
	reads := []func(context.Context, *client.Client) error{w.scan, w.read}
	for block := range w.blocks.Load() + 1 {
		reads = append(reads, w.estimate(block))
	}
	for _, read := range reads {
		w.eventually("a read through "+n.name, func(ctx context.Context) error { return read(ctx, n.client) })
	}
}

func (w *workload) check() {
	for _, ops := range model.Partition(w.history) {
		if result := porcupine.CheckOperationsTimeout(model, ops, 5*time.Minute); result != porcupine.Ok {
			w.Errorf("the %d calls on the %s are %s; the last are %v", len(ops), ops[0].Input.(call).object, result, ops[max(0, len(ops)-80):])
		}
	}
}
