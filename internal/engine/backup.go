package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
)

const backupPiece = 1 << 20

// BackupSchema is that of the batches that Backup emits.
var BackupSchema = arrowipc.SchemaOf(nil,
	arrowipc.NewField(protocol.BackupFile, arrowipc.Type{ID: arrowipc.TypeString}),
	arrowipc.NewField(protocol.BackupData, arrowipc.Type{ID: arrowipc.TypeBinary}))

// OwnStateKind is a Kind of which a cluster's nodes keep more than the store's files.
type OwnStateKind interface {
	// BackupOwnState emits those files of an instant's datasets, and returns their records.
	BackupOwnState(ctx context.Context, at *store.Instant, have []store.File, emit task.Emit) ([]catalog.Record, error)
}

// BackupHeader is BackupSchema with metadata that names the published tables,
// which a backup leaves out.
func (e *Engine) BackupHeader() *arrowipc.Schema {
	var metadata [][2]string
	if names := e.Store.PublishedNames(); names != nil {
		metadata = [][2]string{{protocol.BackupLeftOut, strings.Join(names, "\n")}}
	}
	return arrowipc.SchemaOf(metadata, BackupSchema.Fields...)
}

// Backup emits the files of a single node's data directory that has all the datasets.
// The format file comes last, so a copy that has it is complete.
func (e *Engine) Backup(ctx context.Context, r protocol.Backup, emit task.Emit) error {
	var have []store.File
	for _, name := range r.Have {
		f, ok := store.ParseFile(name)
		if !ok {
			return fault.Invalid.Errorf("have lists %.100q, which is not the name of a segment", name)
		}
		have = append(have, f)
	}
	isLog := sketch.IsLog
	if !e.Tasks.Alone() {
		isLog = nil
	}
	at, err := e.Store.Fix(ctx, nil, isLog)
	if err != nil {
		return err
	}
	defer at.Release()
	records := at.Records()
	for _, kind := range e.Kinds { // first, since the instant does not keep these files
		if kind, ok := kind.(OwnStateKind); ok && !e.Tasks.Alone() {
			own, err := kind.BackupOwnState(ctx, at, have, emit)
			if err != nil {
				return err
			}
			records = append(records, own...)
		}
	}
	err = EmitInstant(ctx, at, have, emit, func(f store.File) error {
		if e.Tasks.Alone() {
			return EmitSegment(e.Store, f, emit)
		}
		_, err := e.soundFile.Read(ctx, int(f.Slot), f, emit)
		if errors.Is(err, fault.Corrupt) && !errors.Is(err, fault.Unavailable) {
			return nil // on every owner; the backup's check reports it as missing
		}
		return err
	})
	if err != nil {
		return err
	}
	pieces, err := catalog.Encode(records)
	if err == nil {
		err = emitFile(catalog.FileName, pieces, emit)
	}
	if err != nil {
		return err
	}
	return emitFile(store.FormatFile, [][]byte{at.Format()}, emit)
}

// EmitInstant emits an instant's logs, and has send emit its segments. One that the
// receiver has is a single row without data.
func EmitInstant(ctx context.Context, at *store.Instant, have []store.File, emit task.Emit, send func(store.File) error) error {
	files, err := at.Files(ctx)
	had := make(map[store.File]bool, len(have))
	for _, f := range have {
		had[f] = true
	}
	for i := 0; i < len(files) && err == nil; i++ {
		if had[files[i]] {
			err = emitPiece(files[i].String(), nil, emit)
		} else {
			err = send(files[i])
		}
	}
	for i := 0; i < len(at.Logs) && err == nil; i++ {
		err = emitFile(at.Logs[i].Name, at.Logs[i].Pieces, emit)
	}
	return err
}

// EmitSegment emits a file as it is, damaged or not, unless it is missing.
func EmitSegment(st *store.Store, f store.File, emit task.Emit) error {
	m, err := st.Dir().Map(f.String())
	if errors.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer m.Release()
	return emitFile(f.String(), [][]byte{m.Bytes()}, emit)
}

// emitSoundFile fails before it emits anything of a damaged copy, so that another is used.
func (e *Engine) emitSoundFile(ctx context.Context, f store.File, emit task.Emit) (task.None, error) {
	seg, err := e.Store.Segment(ctx, f)
	if err != nil {
		return task.None{}, err
	}
	defer seg.Release()
	if err := seg.Verify(); err != nil {
		return task.None{}, err
	}
	return task.None{}, emitFile(f.String(), [][]byte{seg.Bytes()}, emit)
}

func emitFile(name string, pieces [][]byte, emit task.Emit) error {
	for _, piece := range pieces {
		for data := range slices.Chunk(piece, backupPiece) {
			if err := emitPiece(name, data, emit); err != nil {
				return err
			}
		}
	}
	return nil
}

func emitPiece(name string, data []byte, emit task.Emit) error {
	return emit(arrowipc.NewBatch(BackupSchema, arrowipc.Strings(name), arrowipc.Binaries([]int32{0, int32(len(data))}, data)))
}
