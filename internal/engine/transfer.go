package engine

import (
	"bufio"
	"cmp"
	"context"
	"slices"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

const (
	// The first and the last frame of an export.
	exportHeader, exportTrailer = "flightd export 1", "end"
	// maxTransferred bounds the datasets of one commit. In a cluster, etcd allows fewer.
	maxTransferred = 1000
)

// ImportedSchema is that of an import's reply.
var ImportedSchema = arrowipc.SchemaOf(nil,
	arrowipc.NewField(protocol.ImportedID, arrowipc.Type{ID: arrowipc.TypeString}), arrowipc.NumberField[int64](protocol.ImportedVersion))

// Exporter is a Kind whose contents are not the segments that its parts reference.
type Exporter interface {
	// Export writes the contents of h's dataset, for the kind's own Import.
	Export(ctx context.Context, h *store.History, w *ExportWriter) error
}

func checkTransferCount(count int) error {
	if count < 1 || count > maxTransferred {
		return fault.Invalid.Errorf("the request lists %d datasets, and takes 1 to %d", count, maxTransferred)
	}
	return nil
}

// Export emits the newest and the tagged versions of some datasets, with each file once.
func (e *Engine) Export(ctx context.Context, r protocol.Export, emit task.Emit) error {
	w := &ExportWriter{emit: emit}
	if err := checkTransferCount(len(r.Names)); err != nil {
		return err
	}
	err := w.writeFrame([]byte(exportHeader))
	if err == nil {
		err = e.Store.ExportHistories(ctx, r.Names, func(h *store.History) error { return e.exportDataset(ctx, h, w) })
	}
	if err == nil {
		err = w.writeFrame([]byte(exportTrailer))
	}
	if err != nil {
		return err
	}
	return w.flush()
}

func (e *Engine) exportDataset(ctx context.Context, h *store.History, w *ExportWriter) error {
	kind, hasOwnExport := e.Kinds[h.Kind].(Exporter)
	if hasOwnExport {
		h.MapParts(func(store.Part) []store.Part { return nil })
	}
	encoded, err := h.Encode()
	if err == nil {
		err = w.writeFrame(encoded)
	}
	if err != nil {
		return err
	} else if hasOwnExport {
		return kind.Export(ctx, h, w)
	}
	for _, f := range h.ListFiles() {
		seg, err := e.Store.Segment(ctx, f)
		if err != nil {
			return err
		}
		err = w.WriteSegment(seg.Schema(), func(emit task.Emit) error { return store.ReadBatches(ctx, seg).Each(emit) })
		if seg.Release(); err != nil {
			return err
		}
	}
	return nil
}

// Import commits the datasets of an export at once, or none of them. It calls start with
// ImportedSchema once the names have passed their checks, and returns the reply.
func (e *Engine) Import(ctx context.Context, r protocol.Import, start func(*arrowipc.Schema) error, input Input) (*arrowipc.Batch, error) {
	if err := cmp.Or(checkTransferCount(len(r.Names)), checkTransferCount(len(r.Names)+len(r.Drop))); err != nil {
		return nil, err
	}
	if err := e.Store.CheckImport(ctx, store.Import(r)); err != nil {
		return nil, err
	}
	if err := start(ImportedSchema); err != nil {
		return nil, err
	}
	tx, err := e.Store.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Close()
	reader := &importReader{bufio.NewReader(&pieceReader{input: input}), e.Memory}
	if err := reader.expectFrame(exportHeader); err != nil {
		return nil, err
	}
	var histories []*store.History
	defer func() { e.dropImportStages(ctx, histories) }()
	for _, name := range r.Names {
		h, err := e.importDataset(ctx, tx, name, reader)
		if h != nil {
			histories = append(histories, h)
		}
		if err != nil {
			return nil, Named("dataset", name, err)
		}
	}
	if err := reader.expectFrame(exportTrailer); err != nil {
		return nil, err
	}
	results, err := tx.CommitImport(ctx, store.Import(r), histories)
	ids, versions := make([]string, len(results)), make([]int64, len(results))
	for i, result := range results {
		ids[i], versions[i] = result.ID.String(), result.Version
	}
	return arrowipc.NewBatch(ImportedSchema, arrowipc.Strings(ids...), arrowipc.Numbers(versions)), err
}

// importDataset returns the history that it has read even if it then fails.
func (e *Engine) importDataset(ctx context.Context, tx *store.Tx, name string, reader *importReader) (*store.History, error) {
	encoded, err := reader.readFrame(maxHistoryBytes)
	if err != nil {
		return nil, err
	}
	h, err := store.DecodeHistory(name, encoded)
	if err != nil {
		return nil, err
	}
	kind, known := e.Kinds[h.Kind]
	if !known {
		return nil, fault.Invalid.Errorf("the kind %.64q is unknown", h.Kind)
	}
	return h, kind.Import(ctx, tx, h, func() (*arrowipc.Schema, store.Batches, error) { return reader.readSegment(ctx) })
}

func (r *importReader) expectFrame(expected string) error {
	size, err := r.readSize(maxHistoryBytes)
	if err != nil {
		return err
	}
	frame, err := r.readBytes(min(size, 64))
	if err == nil && string(frame) != expected {
		err = fault.Invalid.Errorf("the input has %q where an export of the listed names has %q", frame, expected)
	}
	return err
}

func (e *Engine) dropImportStages(ctx context.Context, histories []*store.History) {
	var stages []string
	for _, h := range histories {
		stages = append(stages, h.Stage)
	}
	stages = slices.DeleteFunc(stages, func(stage string) bool { return stage == "" })
	if err := e.Store.DropStages(context.WithoutCancel(ctx), stages); err != nil {
		e.Log.Warn("dropping the stages of an import failed", "error", err)
	}
}
