package sketch

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/wal"
)

// An export is a batch of runsSchema, and then the batches of each run in turn. A
// node that has no room for a checkpoint adds its logs, as runs of logSchema under logKey.
var runsSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[int64]("key"), arrowipc.NumberField[int64]("rows"))

var logSchema = arrowipc.SchemaOf(nil, arrowipc.NumberField[uint8]("log"))

const (
	logKey   = -1
	logPiece = 1 << 20
)

// Export emits the shard's runs for another node to Import. Writes that are
// acknowledged meanwhile may be left out. The seed is not among the runs: it is
// one of the set's own files.
func (s *Shard) Export(ctx context.Context, emit func(*arrowipc.Batch) error) error {
	if !s.hasLog() {
		return nil
	}
	err := s.rest(ctx, 0, busy)
	withLogs := errors.Is(err, fault.Unavailable)
	if withLogs {
		s.checkpointing.Lock()
		defer s.checkpointing.Unlock()
	} else if err != nil {
		return err
	}
	local := s.shards.local
	hidden, err := local.Open(ctx, store.Ref{Name: s.id.dataset(), Hidden: true})
	if err != nil {
		return err
	}
	defer hidden.Release()
	var keys, rows []int64
	for part := range hidden.Parts() {
		keys, rows = append(keys, part.Key), append(rows, part.Rows)
	}
	var logs [][]byte
	var spec shardSpec
	if err := json.Unmarshal(hidden.Spec, &spec); err != nil {
		return err
	}
	for number := spec.Log; withLogs && number <= s.logNumber; number++ {
		m, err := local.Dir().Map(s.id.log(number))
		if err != nil {
			return fault.Corrupt.Errorf("%s", err.Error())
		}
		defer m.Release()
		s.gate.Lock()
		pieces := wal.Snapshot(m.Bytes())
		s.gate.Unlock()
		var size int64
		for _, piece := range pieces {
			size += int64(len(piece))
			logs = slices.AppendSeq(logs, slices.Chunk(piece, logPiece))
		}
		keys, rows = append(keys, logKey), append(rows, size)
	}
	if len(keys) == 0 {
		return nil
	}
	err = emit(arrowipc.NewBatch(runsSchema, arrowipc.Numbers(keys), arrowipc.Numbers(rows)))
	for part := range hidden.Parts() {
		if err == nil {
			err = exportRun(ctx, local, part, emit)
		}
	}
	for i := 0; i < len(logs) && err == nil; i++ {
		err = emit(arrowipc.NewBatch(logSchema, arrowipc.Numbers(slices.Clone(logs[i]))))
	}
	return err
}

func exportRun(ctx context.Context, st *store.Store, part store.Part, emit func(*arrowipc.Batch) error) error {
	seg, err := st.Segment(ctx, part.File)
	if err != nil {
		return err
	}
	defer seg.Release()
	for i := range seg.NumBatches() {
		batch, err := seg.Batch(i, nil)
		if err == nil {
			err = emit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
