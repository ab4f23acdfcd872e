package arrays

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/array"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// arrayNodes is one of several engines over a single store, each of which owns some
// of its slots. Tasks pass between them as JSON, as they would between processes.
type arrayNodes struct {
	self    int
	engines []*Engine
}

func (n arrayNodes) Local(slot int) bool { return slot%len(n.engines) == n.self }
func (n arrayNodes) Locations(slot int) []string {
	return []string{fmt.Sprint("node", slot%len(n.engines))}
}

func (n arrayNodes) Write(ctx context.Context, slot int, call task.Call) error {
	return n.Read(ctx, slot, call, nil)
}

func (n arrayNodes) Read(ctx context.Context, slot int, call task.Call, emit task.Emit) error {
	if n.Local(slot) {
		return call.Run(ctx, emit)
	}
	request, err := call.Request()
	if err != nil {
		return err
	}
	remote, err := n.engines[slot%len(n.engines)].Tasks.Parse(request)
	if err != nil {
		return err
	}
	if err := remote.Run(ctx, emit); err != nil {
		return err
	}
	result, err := json.Marshal(remote.Result())
	return errors.Join(err, json.Unmarshal(result, call.Result()))
}

// oneDirectory is the Peers of nodes that share their files.
type oneDirectory struct{}

func (oneDirectory) Slots() int                                { return 6 }
func (oneDirectory) Fetch(context.Context, store.File) error   { return nil }
func (oneDirectory) Replace(context.Context, store.File) error { return nil }

func (oneDirectory) SaveCatalog(context.Context) error                              { return nil }
func (oneDirectory) Release(_ context.Context, unused, _ []store.File) []store.File { return unused }

func (oneDirectory) Keeps(store.File) bool { return true }
func (oneDirectory) Replicate(context.Context, []store.File) ([]catalog.Change, error) {
	return nil, nil
}

// arrayRig has arrays of float64 on the first of some nodes.
type arrayRig struct {
	*testing.T
	*Engine
}

func (r arrayRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newArrayRig(t *testing.T, nodes int, funcs ...transform.Func) arrayRig {
	r, dir, options := arrayRig{T: t}, pmem.Volatile(), store.Options{}
	t.Cleanup(func() { r.must(dir.Close()) })
	if nodes > 1 {
		shared, err := catalog.OpenLocal(dir)
		r.must(err)
		options.Shared = &store.Shared{Name: "test", Catalog: shared, Peers: oneDirectory{}, Grace: time.Minute}
	}
	st, err := store.Open(dir, options)
	r.must(err)
	t.Cleanup(func() { r.must(st.Close()) })
	engines := make([]*Engine, nodes)
	for i := range engines {
		var o engine.Options
		if nodes > 1 {
			o.Nodes = arrayNodes{i, engines}
		}
		engines[i] = New(engine.New(st, o), funcs)
		t.Cleanup(engines[i].Close)
	}
	r.Engine = engines[0]
	return r
}

type pieceInput struct{ batches []*arrowipc.Batch }

func (in *pieceInput) InputSchema() (*arrowipc.Schema, error) { return in.batches[0].Schema, nil }
func (in *pieceInput) Detach() ([]byte, func())               { return nil, func() {} }
func (in *pieceInput) Recycle()                               {}
func (in *pieceInput) RequireCommitMark()                     {}
func (in *pieceInput) Recv() (batch *arrowipc.Batch, err error) {
	if len(in.batches) == 0 {
		return nil, io.EOF
	}
	batch, in.batches = in.batches[0], in.batches[1:]
	return batch, nil
}

func (r arrayRig) write(name string, piece transform.Block) error {
	grid, err := layout.NewGrid(piece.Box.Shape, piece.Box.Shape)
	if err != nil {
		return err
	}
	in := &pieceInput{}
	sender := array.NewSender(piece.Type, grid, piece.Box, func(b *arrowipc.Batch) error { in.batches = append(in.batches, b); return nil })
	if err := errors.Join(sender.Send(0, piece), sender.Flush()); err != nil {
		return err
	}
	_, err = r.Write(r.Context(), protocol.ArrayWrite{Name: name}, in)
	return err
}

var rigShape = []int64{128, 192}

func ramp(step float64) []float64 {
	cells := make([]float64, layout.Whole(rigShape).Cells())
	for i := range cells {
		cells[i] = step * float64(i+1)
	}
	return cells
}

func (r arrayRig) create(name, compression string, cells []float64, chunks ...int64) {
	facts := protocol.ArrayFacts{DType: "float64", Shape: rigShape, Chunks: chunks, Compression: compression}
	_, err := r.Create(r.Context(), protocol.ArrayCreate{Name: name, ArrayFacts: facts})
	r.must(err)
	r.must(r.write(name, transform.NewBlock(layout.Whole(rigShape), cells)))
}

func (r arrayRig) run(job Job, emit task.Emit) error {
	plan, err := r.Plan(r.Context(), job)
	if err != nil {
		return err
	}
	defer plan.Close()
	return plan.Run(r.Context(), emit)
}

// expect compares the pieces that some jobs give, together, with want.
func (r arrayRig) expect(want []float64, jobs ...Job) {
	r.Helper()
	spec, err := array.NewSpec(protocol.ArrayFacts{DType: "float64", Shape: rigShape, Chunks: rigShape})
	r.must(err)
	got, cells := make([]float64, len(want)), int64(0)
	for _, job := range jobs {
		r.must(r.run(job, func(batch *arrowipc.Batch) error {
			return array.EachPiece(batch, spec, func(piece transform.Block) error {
				cells += transform.NewBlock(layout.Whole(rigShape), got).CopyFrom(piece)
				return nil
			})
		}))
	}
	if cells != int64(len(want)) || !slices.Equal(got, want) {
		r.Errorf("%d cells arrived for %d, or their values differ", cells, len(want))
	}
}

func readJob(name string) Job {
	return Job{Read: &protocol.ArrayRead{Name: name}}
}

func joinJob(left, right, fn string, result protocol.ArrayResult) Job {
	j := &protocol.ArrayJoin{Fn: fn, ArrayResult: result}
	j.Left.Name, j.Right.Name = left, right
	return Job{Join: j}
}

func TestArrayJoinsFetchOnlyWhatTheirNodeLacks(t *testing.T) {
	r := newArrayRig(t, 3)
	r.create("left", "", ramp(1), 16, 32)
	r.create("alike", "", ramp(2), 16, 32)
	r.create("other", "zstd", ramp(2), 30, 21)
	left, _ := layout.NewGrid(rigShape, []int64{16, 32})
	other, _ := layout.NewGrid(rigShape, []int64{30, 21})
	cells, apart := layout.Whole(rigShape).Cells(), int64(0)
	for i := range cells {
		cell := []int64{i / rigShape[1], i % rigShape[1]}
		if left.Place(left.Locate(cell), 6)%3 != other.Place(other.Locate(cell), 6)%3 {
			apart++
		}
	}
	for right, remote := range map[string]int64{"alike": 0, "other": apart} {
		r.expect(ramp(3), joinJob("left", right, "add", protocol.ArrayResult{}))
		for _, chunks := range [][]int64{nil, {50, 7}} {
			var last protocol.ArrayProgress
			result := protocol.ArrayResult{Out: &protocol.ArrayOut{Name: "out"}, Overwrite: true, Chunks: chunks}
			r.must(r.run(joinJob("left", right, "add", result), func(b *arrowipc.Batch) error { last = progressOf(b); return nil }))
			if last.RemoteCells != remote || last.LocalCells != 2*cells-remote || last.WrittenCells != cells {
				t.Errorf("with %s: %+v, want %d remote", right, last, remote)
			}
			r.expect(ramp(3), readJob("out"))
		}
		job := joinJob("left", right, "add", protocol.ArrayResult{})
		job.Join.Reduce = []string{"sum"}
		r.must(r.run(job, func(b *arrowipc.Batch) error {
			if sum := arrowipc.Values[float64](b.Columns[0])[0]; sum != float64(3*cells*(cells+1)/2) {
				t.Errorf("with %s, the sum is %v", right, sum)
			}
			return nil
		}))
	}
}

func TestArrayEndpointsFollowTheNodes(t *testing.T) {
	r := newArrayRig(t, 3)
	r.create("a", "", ramp(1), 16, 32)
	for splits, want := range map[int]int{0: 3, 2: 2, 7: 6} {
		job := readJob("a")
		job.Read.Splits = splits
		plan, err := r.Plan(t.Context(), job)
		r.must(err)
		parts, err := plan.Parts()
		plan.Close()
		if err != nil || len(parts) != want {
			t.Fatalf("%d parts for %d splits: %v", len(parts), splits, err)
		}
		var jobs []Job
		for _, part := range parts {
			jobs = append(jobs, readJob("a"))
			jobs[len(jobs)-1].Read.Part = part
		}
		r.expect(ramp(1), jobs...)
	}
}

func TestArrayWritersThatShareChunksLoseNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		r, want := newArrayRig(t, nodes), ramp(1)
		r.create("a", "", ramp(-1), 128, 50)
		var writers sync.WaitGroup
		for band := range layout.Whole(rigShape).Slabs(4 * rigShape[1]) {
			piece, _ := transform.NewBlock(layout.Whole(rigShape), want).View(band)
			writers.Go(func() {
				if err := r.write("a", piece); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		r.expect(want, readJob("a"))

		for _, shape := range [][]int64{{128, 70}, rigShape} {
			_, err := r.Resize(t.Context(), protocol.ArrayResize{Name: "a", Shape: shape})
			r.must(err)
		}
		for row := range slices.Chunk(want, int(rigShape[1])) {
			clear(row[70:])
		}
		r.expect(want, readJob("a"))
	}
}

func TestWholeChunksAreSentFromTheMapping(t *testing.T) {
	r := newArrayRig(t, 1)
	r.create("a", "", ramp(1), 64, 96)
	sent := 0
	r.must(r.run(readJob("a"), func(b *arrowipc.Batch) error {
		if mapping := pmem.Lease(b.Columns[2].Children[0].Raw()); mapping != nil {
			mapping.Release()
			sent++
		}
		return nil
	}))
	if sent != 4 {
		t.Errorf("%d of 4 chunks were views of their segment", sent)
	}
}

func TestAHostsJoinFunction(t *testing.T) {
	r := newArrayRig(t, 1, transform.NewFunc("mean", func(dst, left, right []float64) {
		for i := range dst {
			if dst[i] = (left[i] + right[i]) / 2; dst[i] == -20000 {
				panic("oops")
			}
		}
	}))
	r.create("a", "", ramp(1), 16, 32)
	r.create("b", "", ramp(-3), 30, 21)
	r.create("c", "", ramp(3), 30, 21)
	r.expect(ramp(2), joinJob("a", "c", "mean", protocol.ArrayResult{}))
	err := r.run(joinJob("a", "b", "mean", protocol.ArrayResult{Out: &protocol.ArrayOut{Name: "a"}}), func(*arrowipc.Batch) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("a join that fails late gave %v", err)
	}
	r.expect(ramp(1), readJob("a"))
}

func TestARetriedResizeDescribesTheVersionThatItMade(t *testing.T) {
	r := newArrayRig(t, 1)
	r.create("a", "", ramp(1), 64, 64)
	resize := func(token string, rows int64) protocol.Description {
		d, err := r.Resize(r.Context(), protocol.ArrayResize{Name: "a", Shape: []int64{rows, 192}, Token: token})
		r.must(err)
		return d
	}
	first := resize("first", 200)
	resize("second", 300)
	if again := resize("first", 200); again.Version != first.Version || again.Shape[0] != 200 {
		t.Errorf("the retry got version %d and shape %v, and the first try version %d", again.Version, again.Shape, first.Version)
	}
}
