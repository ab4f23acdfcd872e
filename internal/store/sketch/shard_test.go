package sketch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/hllcore"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// node is a store with one set, "s", and that set's shard.
type node struct {
	*Shard
	dir   *pmem.Dir
	opts  Options
	store *store.Store
	ref   Ref
}

func newNode(spec Spec, opts Options, seed func(*store.Tx) (store.Edit, error)) *node {
	n := &node{dir: pmem.Volatile(), opts: opts}
	st := must(store.Open(n.dir, store.Options{ManualSweep: true}))
	tx := must(st.Begin(ctx))
	edit := must(spec.Edit())
	if seed != nil {
		edit = must(seed(tx))
	}
	result := must(tx.Commit(ctx, store.Update{
		Name: "s", Kind: store.Sketches, Edit: func(*store.Snapshot) (store.Edit, error) { return edit, nil },
	}))
	tx.Close()
	check(st.Close())
	n.ref = Ref{Name: "s", Set: result.ID, Contents: spec.Contents}
	check(n.start())
	return n
}

func (n *node) start() (err error) {
	n.store = must(store.Open(n.dir, store.Options{ManualSweep: true, Retention: time.Nanosecond}))
	n.Shard, err = Open(n.store, n.store, n.opts).Get(ctx, n.ref)
	return err
}

func (n *node) stop() {
	n.Release()
	check(errors.Join(n.shards.Close(), n.store.Close()))
}

func (n *node) close() {
	n.stop()
	check(n.dir.Close())
}

// keysOf returns the keys that some numbers stand for.
func (n *node) keysOf(numbers ...int64) *Keys { return keysOf(&n.spec, numbers...) }

func (n *node) estimates(keys ...int64) []float64 {
	out := make([]float64, len(keys))
	check(n.Estimates(ctx, n.keysOf(keys...), out))
	return out
}

func (n *node) sizes() (total Size) {
	v := must(n.View(ctx))
	defer v.Release()
	for _, s := range must(v.Sizes(ctx)) {
		total = Size{total.Keys + s.Keys, total.Bytes + s.Bytes, max(total.Greatest, s.Greatest)}
	}
	return total
}

// addRange adds the items [first, first+count) to each key.
func (n *node) addRange(keys []int64, first, count int64) {
	var rows []int64
	var coupons []hllcore.Coupon
	for _, key := range keys {
		for item := range count {
			rows, coupons = append(rows, key), append(coupons, hllcore.HashInt64(first+item, hllcore.Seed))
		}
	}
	check(n.Add(ctx, *n.keysOf(rows...), coupons))
}

func upTo(n int64) (keys []int64) {
	for key := range n {
		keys = append(keys, key)
	}
	return keys
}

func sketchOf(lgK int, first, count int64) *hllcore.Sketch {
	s := new(hllcore.Sketch)
	s.Reset(lgK)
	for item := range count {
		s.Add(hllcore.HashInt64(first+item, hllcore.Seed))
	}
	return s
}

func TestLookupsAndSeeksAcrossBlocks(t *testing.T) {
	for _, columns := range [][]protocol.KeyColumn{nil, {{Name: "n", Type: "int64"}}} {
		spec := must(NewSpec(12, columns, nil, 1))
		spec.Partitions = 1
		n := newNode(spec, Options{Inline: true}, nil)
		defer n.close()
		var present []int64
		for key := range int64(3 * maxBlockRows) {
			present = append(present, 2*key)
		}
		n.addRange(present, 0, 1)
		check(n.shards.Checkpoint(ctx))
		for key, got := range n.estimates(upTo(6*maxBlockRows + 9)...) {
			if found := key%2 == 0 && key < 6*maxBlockRows; (got == 1) != found || (got == absent) == found {
				t.Fatalf("key %d has the estimate %v", key, got)
			}
		}
		where := fmt.Sprintf("%[1]s IN (0, 131067, 131068, 131070, 393208) OR %[1]s BETWEEN 262130 AND 262150", n.spec.Columns[0].Name)
		if got := n.count(where); got != 4+11 {
			t.Errorf("%d keys match", got)
		}
	}
}

// count returns how many keys match a condition.
func (n *node) count(where string) (keys int) {
	v := must(n.View(ctx))
	defer v.Release()
	sel := must(n.spec.Columns.Select(AllKeys, protocol.Condition{Where: where}))
	check(v.Scan(ctx, sel, true, func(Key, float64, *hllcore.Sketch) error { keys++; return nil }))
	return keys
}

// forget restarts the node, and returns a count of the blocks whose sketches have
// been read since.
func (n *node) forget() func() (read, all int) {
	n.stop()
	check(n.start())
	return func() (read, all int) {
		for i := range n.partitions {
			for _, r := range n.partitions[i].runs {
				for i := range r.blocks {
					if b := r.blocks[i].Load(); b != nil && b.states.Load() != nil {
						read++
					}
					all++
				}
			}
		}
		return read, all
	}
}

func TestACheckpointUnderLoadReadsNoSketch(t *testing.T) {
	n := newNode(must(NewSpec(12, nil, nil, 1)), Options{Inline: true}, nil)
	defer n.close()
	keys := upTo(1000)
	n.addRange(keys, 0, 300)
	check(n.shards.Checkpoint(ctx))
	blocks := n.forget()
	n.addRange(keys, 299, 3)
	check(n.checkpoint(ctx, false))
	if read, all := blocks(); read != 0 || all != 32 {
		t.Errorf("the checkpoint read %d of %d blocks", read, all)
	}
	want := []float64{sketchOf(12, 0, 302).Estimate()}
	if got := slices.Compact(n.estimates(keys...)); !slices.Equal(got, want) {
		t.Errorf("estimates %v, want %v", got, want)
	}

	// At rest the estimates are stored again.
	check(n.shards.Checkpoint(ctx))
	blocks = n.forget()
	got := slices.Compact(n.estimates(keys...))
	if read, _ := blocks(); read != 0 || !slices.Equal(got, want) || n.partitions[0].runs.settled() != len(n.partitions[0].runs) {
		t.Errorf("at rest, the estimates %v took %d blocks of sketches", got, read)
	}
}

func TestAConditionReadsOnlyWhatItNeeds(t *testing.T) {
	columns := []protocol.KeyColumn{{Name: "n", Type: "int64"}, {Name: "day", Type: "date32"}}
	n := newNode(must(NewSpec(12, columns, nil, 1)), Options{Inline: true}, nil)
	defer n.close()
	for day, items := range []int64{90, 9, 1} {
		var keys Keys
		var coupons []hllcore.Coupon
		for i := range 500 * items {
			keys.Append(Key{Encoded: appendNumber(appendNumber(nil, 8, i%500), 4, int64(day))})
			coupons = append(coupons, hllcore.HashInt64(i, hllcore.Seed))
		}
		check(errors.Join(n.Add(ctx, keys, coupons), n.checkpoint(ctx, true)))
	}
	for where, want := range map[string][2]int{"day >= '1970-01-03'": {500, 16}, "n = 7": {3, 3}, "n = 7 AND day < '1970-01-02'": {1, 1}} {
		blocks := n.forget()
		keys := n.count(where)
		if read, all := blocks(); [2]int{keys, read} != want || all != 48 {
			t.Errorf("%s found %d keys in %d of %d blocks, want %v", where, keys, read, all, want)
		}
	}
}

func TestCheckpointsCostWhatChangedAndDeletesFreeSpace(t *testing.T) {
	n := newNode(must(NewSpec(12, nil, []int64{0, 200}, 1)), Options{Inline: true}, nil)
	defer n.close()
	grown := func(change func()) int64 {
		before := n.sizes().Bytes
		change()
		check(n.shards.Checkpoint(ctx))
		return n.sizes().Bytes - before
	}
	keys := upTo(200)
	dense := grown(func() { n.addRange(keys, 0, 2000) })
	if bytes := grown(func() { n.addRange(keys, 0, 2000) }); bytes != 0 {
		t.Errorf("adding the same items again wrote %d bytes", bytes)
	}
	if bytes := grown(func() { n.addRange(keys, 2000, 3) }); bytes <= 0 || bytes > dense/20 {
		t.Errorf("three items a key wrote %d bytes, beside %d for the sketches", bytes, dense)
	}
	if bytes := grown(func() { check(n.Delete(ctx, *n.keysOf(keys[50:]...))) }); bytes > -dense/2 {
		t.Errorf("deleting most keys changed %d bytes by %d", dense, bytes)
	}
}

func TestConcurrentWritersAndReaders(t *testing.T) {
	n := newNode(must(NewSpec(14, nil, nil, 1)), Options{OverlayBytes: 64 << 10}, nil)
	defer n.close()
	const writers, batches = 4, 60
	keys := upTo(500)
	var group sync.WaitGroup
	for writer := range int64(writers) {
		group.Go(func() {
			for batch := range int64(batches) {
				n.addRange(keys, writer*batches+batch, 1)
				if least := slices.Min(n.estimates(keys...)); least < float64(batch+1) {
					t.Errorf("a key has %v items after %d were acknowledged", least, batch+1)
				}
				if batch%10 == writer && n.sizes().Keys != int64(len(keys)) {
					t.Error("a view lost keys")
				}
			}
		})
	}
	group.Wait()
	n.stop()
	check(n.start())
	if got, want := slices.Compact(n.estimates(keys...)), sketchOf(14, 0, writers*batches).Estimate(); len(got) != 1 || got[0] != want {
		t.Errorf("estimates %v, want %v", got, want)
	}
}

func (n *node) logs() []string {
	return slices.DeleteFunc(must(n.dir.List()), func(name string) bool { return !strings.HasSuffix(name, logSuffix) })
}

func TestAMissingLogIsDamage(t *testing.T) {
	n := newNode(must(NewSpec(12, nil, nil, 1)), Options{Inline: true}, nil)
	n.addRange(upTo(3), 0, 1)
	n.stop()
	check(n.dir.Remove(n.logs()[0]))
	if err := n.start(); !errors.Is(err, fault.Corrupt) {
		t.Errorf("opening gave %v", err)
	}
	check(errors.Join(n.store.Close(), n.dir.Close()))
}

func TestADroppedSetLeavesOnlyItsPinnedView(t *testing.T) {
	mapped, _ := pmem.Live()
	n := newNode(must(NewSpec(12, nil, nil, 1)), Options{Inline: true}, nil)
	n.addRange(upTo(100), 0, 1)
	check(n.shards.Checkpoint(ctx))
	n.addRange(upTo(120), 0, 1)
	id, expiry := store.NewID(), time.Now().Add(time.Hour)
	must(n.Pin(ctx, id, expiry)).Release()
	n.Release()
	must(n.store.Apply(ctx, store.Update{Name: "s", Mode: store.Drop}))
	check(n.store.Sweep(ctx))

	if _, err := n.shards.Get(ctx, n.ref); !errors.Is(err, fault.NotFound) {
		t.Errorf("opening the shard gave %v", err)
	}
	for _, name := range must(n.dir.List()) {
		if _, segment := store.ParseFile(name); segment || strings.HasSuffix(name, logSuffix) {
			t.Errorf("%s is left", name)
		}
	}
	v, rows := must(n.shards.Pinned(id)), 0
	check(v.Scan(ctx, &Selection{Keys: AllKeys}, true, func(Key, float64, *hllcore.Sketch) error { rows++; return nil }))
	if v.Release(); rows != 120 {
		t.Errorf("the view has %d keys, want 120", rows)
	}
	check(n.shards.tidy(expiry.Add(time.Second)))
	if _, err := n.shards.Pinned(id); !errors.Is(err, fault.NotFound) {
		t.Errorf("an expired view gave %v", err)
	}
	check(errors.Join(n.shards.Close(), n.store.Close(), n.dir.Close()))
	if left, _ := pmem.Live(); left != mapped {
		t.Errorf("%d mappings are left", left-mapped)
	}
}

func TestAnUnusedShardIsCheckpointedAndClosed(t *testing.T) {
	n := newNode(must(NewSpec(12, nil, nil, 1)), Options{Inline: true}, nil)
	defer n.close()
	n.addRange(upTo(5), 0, 1)
	n.Release()
	check(n.shards.tidy(time.Now().Add(2 * closeAfter)))
	if len(n.shards.open) != 0 {
		t.Error("the shard is still open")
	}
	n.Shard = must(n.shards.Get(ctx, n.ref))
	if got := n.estimates(4, 5); n.logBytes.Load() != 0 || !slices.Equal(got, []float64{1, absent}) {
		t.Errorf("estimates %v after replaying %d bytes", got, n.logBytes.Load())
	}
}
