package sketch

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
)

func TestAReadOnlyShardEqualsItsWriterAfterEveryStep(t *testing.T) {
	spec := must(NewSpec(12, nil, nil, 1))
	spec.Partitions = 2
	writer := &node{dir: must(pmem.Open(t.TempDir(), pmem.Options{})), opts: Options{Inline: true}}
	st := must(store.Open(writer.dir, store.Options{ManualSweep: true}))
	created := must(st.Apply(ctx, store.Update{Name: "s", Kind: store.Sketches, Edit: func(*store.Snapshot) (store.Edit, error) { return spec.Edit() }}))
	writer.ref = Ref{Name: "s", Set: created.ID, Contents: spec.Contents}
	check(errors.Join(st.Close(), writer.start()))
	defer writer.close()

	dir := must(pmem.Open(writer.dir.Path(""), pmem.Options{ReadOnly: true, NoLock: true}))
	readerStore := must(store.Open(dir, store.Options{}))
	shards := Open(readerStore, readerStore, Options{Inline: true})
	defer func() { check(errors.Join(shards.Close(), readerStore.Close(), dir.Close())) }()

	keys := upTo(6)
	drawKeys := rapid.SliceOfN(rapid.SampledFrom(keys), 1, 3)
	for seed := range 300 {
		switch rapid.IntRange(0, 9).Example(seed) {
		case 0:
			check(writer.shards.Checkpoint(ctx))
			check(writer.store.Sweep(ctx))
		case 1: // the first half of a checkpoint, after which there are two logs
			if writer.hasLog() {
				check(writer.freeze(ctx))
			}
		case 2: // the next log exists, and appends still go to the current one
			if writer.hasLog() {
				check(must(writer.newLog(writer.logNumber + 1)).Close())
			}
		case 3, 4:
			check(writer.Delete(ctx, *writer.keysOf(drawKeys.Example(seed)...)))
		default:
			writer.addRange(drawKeys.Example(seed), int64(seed), 3)
		}
		if seed%7 > 3 { // the reader falls several steps behind
			continue
		}
		reader := &node{Shard: must(shards.Get(ctx, writer.ref))}
		if actual, expected := reader.estimates(keys...), writer.estimates(keys...); !slices.Equal(actual, expected) {
			t.Fatalf("step %d: estimates = %v, expected %v", seed, actual, expected)
		}
		if actual, expected := reader.sizes().Keys, writer.sizes().Keys; actual != expected {
			t.Fatalf("step %d: a view has %d keys, expected %d", seed, actual, expected)
		}
		reader.Release()
	}
}
