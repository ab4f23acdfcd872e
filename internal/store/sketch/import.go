package sketch

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/segment"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
)

// Logs has the numbers of each shard's logs, so that moving many shards lists the
// directory once. It holds for shards that take no writes meanwhile.
type Logs map[shardID][]int64

// Logs lists this node's logs.
func (all *Shards) Logs() (Logs, error) {
	names, err := all.local.Dir().List()
	logs := Logs{}
	for _, name := range names {
		if id, number, ok := parseLog(name); ok {
			logs[id] = append(logs[id], number)
		}
	}
	return logs, err
}

// Slots lists those of which this node keeps any sketches.
func (all *Shards) Slots(ctx context.Context) ([]int, error) {
	logs, logsErr := all.Logs()
	hidden, err := all.local.ListHidden(ctx, datasetPrefix)
	slots := map[int]bool{}
	for id := range logs {
		slots[id.slot] = true
	}
	for _, ref := range hidden {
		if id, ok := parseDataset(ref.Name); ok {
			slots[id.slot] = true
		}
	}
	return slices.Sorted(maps.Keys(slots)), errors.Join(logsErr, err)
}

// checkpointsAhead is more than a shard starts by itself after its last write.
const checkpointsAhead = 4

// of includes the logs that checkpoints may have started since the listing.
func (l Logs) of(id shardID) []int64 {
	numbers := slices.Sorted(slices.Values(l[id]))
	for i := 0; i < checkpointsAhead && len(numbers) > 0; i++ {
		numbers = append(numbers, numbers[len(numbers)-1]+1)
	}
	return numbers
}

// Import replaces this node's shard with what export emits, all at once. The shard must
// take no writes meanwhile.
func (all *Shards) Import(ctx context.Context, ref Ref, logs Logs, export func(emit func(*arrowipc.Batch) error) error) error {
	tx, err := all.local.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	in := importer{tx: tx, shard: &Shard{shards: all, id: shardID{ref.Contents, ref.Slot}}}
	old := logs.of(in.shard.id)
	if len(old) > 0 {
		in.first = old[len(old)-1] + 2 // a replay of the old logs stops at the gap
	}
	if err = export(in.take); err == nil && in.keys == nil {
		return all.Discard(ctx, ref, logs)
	}
	if err == nil && in.taken != len(in.keys) {
		err = fault.Corrupt.Errorf("the copy of sketch set %q has %d of its %d runs", ref.Name, in.taken, len(in.keys))
	}
	if err == nil && in.logs == nil {
		err = in.takeLog(wal.Encode(nil), true)
	}
	if err != nil {
		return errors.Join(err, in.abort())
	}
	u := in.shard.update(in.first, store.Edit{Put: in.parts})
	u.Mode = store.Overwrite
	return all.whileClosed(ctx, in.shard.id, func() error {
		if _, err := tx.Commit(ctx, u); err != nil {
			return err
		}
		return all.removeLogs(in.shard.id, old)
	})
}

type importer struct {
	tx         *store.Tx
	shard      *Shard
	keys, rows []int64
	taken      int
	writer     *store.Writer
	parts      []store.Part
	// first is the number of the first of logs.
	first int64
	logs  []int64
	log   *pmem.Writer
}

func (in *importer) take(b *arrowipc.Batch) (err error) {
	if in.keys == nil {
		in.keys, in.rows = slices.Clone(arrowipc.Values[int64](b.Columns[0])), slices.Clone(arrowipc.Values[int64](b.Columns[1]))
		for _, key := range in.keys { // the next run must sort after those that are copied
			in.first = max(in.first, max(key, 0)&(1<<runShift-1)+1)
		}
		return nil
	}
	in.rows[in.taken] -= int64(b.Rows)
	key, last := in.keys[in.taken], in.rows[in.taken] <= 0
	if last {
		in.taken++
	}
	if key == logKey {
		return in.takeLog([][]byte{arrowipc.Values[uint8](b.Columns[0])}, last)
	}
	if in.writer == nil {
		if in.writer, err = in.tx.Create(in.shard.id.slot, false, b.Schema); err != nil {
			return err
		}
	}
	if err := in.writer.Append(b); err != nil || !last {
		return err
	}
	part, err := in.writer.Finish()
	part.Key = key
	in.writer, in.parts = nil, append(in.parts, part)
	return err
}

func (in *importer) takeLog(pieces [][]byte, last bool) (err error) {
	dir := in.shard.shards.local.Dir()
	if in.log == nil {
		in.logs = append(in.logs, in.first+int64(len(in.logs)))
		if in.log, err = dir.Create(in.shard.id.log(in.logs[len(in.logs)-1])); err != nil {
			return err
		}
	}
	if err := in.log.WriteBuffers(pieces); err != nil || !last {
		return err
	}
	err, in.log = in.log.Close(), nil
	if err != nil {
		return err
	}
	// Opening a log checks it, and makes it durable.
	log, err := wal.Open(dir, in.shard.id.log(in.logs[len(in.logs)-1]), func([]byte) error { return nil })
	if err != nil {
		return err
	}
	return log.Close()
}

func (in *importer) abort() (err error) {
	if in.log != nil {
		err = in.log.Close()
	}
	return errors.Join(err, in.shard.shards.removeLogs(in.shard.id, in.logs))
}

// Discard removes this node's copy of a shard.
func (all *Shards) Discard(ctx context.Context, ref Ref, logs Logs) error {
	id := shardID{ref.Contents, ref.Slot}
	return all.whileClosed(ctx, id, func() error {
		_, err := all.local.Apply(ctx, store.Update{Name: id.dataset(), Hidden: true, Mode: store.Drop})
		if err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
		return all.removeLogs(id, logs.of(id))
	})
}

// whileClosed waits for a shard's last read or checkpoint, and keeps others out of it.
func (all *Shards) whileClosed(ctx context.Context, id shardID, do func() error) error {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		all.mu.Lock()
		s := all.open[id]
		if s != nil && s.users > 0 {
			all.mu.Unlock()
			continue
		}
		defer all.mu.Unlock()
		if s != nil {
			delete(all.open, id)
			if err := s.close(); err != nil {
				return err
			}
		}
		return do()
	}
	return ctx.Err()
}

func (all *Shards) removeLogs(id shardID, numbers []int64) error {
	if len(numbers) == 0 {
		return nil
	}
	for _, number := range numbers {
		if err := all.local.Dir().Remove(id.log(number)); err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
	}
	return all.local.Dir().Sync()
}

// Verify reads all of this node's copy of a shard anew. Damage is fault.Corrupt.
func (all *Shards) Verify(ctx context.Context, ref Ref) error {
	id := shardID{ref.Contents, ref.Slot}
	all.mu.Lock()
	_, wasOpen := all.open[id]
	all.mu.Unlock()
	s, err := all.Get(ctx, ref) // which replays the logs, unless it was open
	if err != nil {
		return err
	}
	// What is in memory is right, so a checkpoint ends any damage to the logs.
	if wasOpen && s.hasLog() && errors.Is(s.verifyLog(), fault.Corrupt) {
		if err = s.rest(ctx, 0, resting); err == nil {
			err = s.verifyLog()
		}
	}
	s.Release()
	// A seed that has been replaced is mapped anew only when the shard opens.
	if err == nil && (!wasOpen || s.spec.Graph != nil) {
		err = all.closeIf(func(open *Shard) bool { return open == s })
	}
	if err != nil {
		return err
	}
	hidden, err := all.local.Open(ctx, store.Ref{Name: id.dataset(), Hidden: true})
	if errors.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer hidden.Release()
	for _, f := range hidden.Files() {
		if err := segment.Check(all.local.Dir(), f.String()); errors.Is(err, fault.NotFound) {
			return fault.Corrupt.Errorf("file %s is missing", f)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Shard) verifyLog() error {
	s.gate.Lock()
	defer s.gate.Unlock()
	return s.log.Verify()
}
