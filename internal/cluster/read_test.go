package cluster

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

// drainedNode owns the only slot when a task starts, and loses it as the task
// looks its set up in the catalog, on the way to its shard.
type drainedNode struct {
	*Node
	catalog.Catalog
	reading bool
}

func (n *drainedNode) place(owner string) {
	n.view.Store(&view{Slots: []slot{{Owners: []string{owner}}}})
}

func (n *drainedNode) Read(ctx context.Context, slot int, call task.Call, emit task.Emit) error {
	n.reading = true
	return n.readHere(ctx, slot, call, emit)
}

func (n *drainedNode) Get(ctx context.Context, key string) (catalog.Record, error) {
	if n.reading {
		n.place("another")
	}
	return n.Catalog.Get(ctx, key)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newDrainedNode(t *testing.T) *drainedNode {
	shared, own := pmem.Volatile(), pmem.Volatile()
	n := &drainedNode{Node: &Node{id: "this", slotLocks: make([]slotLock, 1)}, Catalog: must(catalog.OpenLocal(shared))}
	n.place(n.id)
	lease := new(memberLease)
	lease.extend(time.Now(), 3600)
	lease.registered.Store(true)
	n.lease.Store(lease)
	st := must(store.Open(shared, store.Options{ManualSweep: true, Shared: &store.Shared{Name: "test", Catalog: n, Peers: n, Grace: time.Hour}}))
	local := must(store.Open(own, store.Options{ManualSweep: true}))
	n.engine = engine.New(st, engine.Options{Nodes: n, Inline: true})
	n.sketches = sketches.New(n.engine, local, sketch.Options{Inline: true})
	t.Cleanup(func() {
		must(0, errors.Join(n.sketches.Close(), st.Close(), local.Close(), shared.Close(), own.Close()))
	})
	must(n.sketches.Create(t.Context(), protocol.CreateSketches{Name: "s"}))
	return n
}

// A node discards its shards once it has left their slot, and a shard that was
// discarded opens as an empty one.
func TestANodeThatLeavesASlotDuringAReadGivesNoAnswer(t *testing.T) {
	refuse := func(*arrowipc.Batch) error { return errors.New("rows were emitted") }

	lookup := must(newDrainedNode(t).sketches.Get(t.Context(), protocol.GetSketches{Name: "s"}))
	keys := arrowipc.NewBatch(arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("key")), arrowipc.Numbers([]int64{1}))
	if err := lookup.Answer(t.Context(), keys, refuse); !errors.Is(err, fault.Unavailable) {
		t.Errorf("the lookup: %v", err)
	}

	scan := protocol.ScanSketches{Name: "s"}
	err := newDrainedNode(t).sketches.Scan(t.Context(), scan, func(*arrowipc.Schema) error { return nil }, refuse)
	if !errors.Is(err, fault.Unavailable) {
		t.Errorf("the scan: %v", err)
	}
}
