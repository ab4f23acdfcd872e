package engine

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/task"
)

// Options configure an Engine. The zero value is one node with the defaults.
type Options struct {
	// Nodes runs tasks on their owners. The default runs them all here.
	Nodes task.Nodes
	// MemoryLimit is the size of Engine.Memory. The default is that of budget.Ceilings.
	MemoryLimit int64
	// Inline runs background work in the request that causes it.
	Inline bool
	Logger *slog.Logger
}

// Kind is what the operations on every dataset need of one kind's engine.
type Kind interface {
	// Describe adds the kind's facts.
	Describe(context.Context, *store.Snapshot, *protocol.Description) error
	// Import stores the segments that follow h in an export, and points h's specs and parts
	// at what it has written in tx. It must reject whatever readers could not read safely.
	Import(ctx context.Context, tx *store.Tx, h *store.History, next store.SegmentStream) error
}

// Engine serves the datasets of one store. It is safe for concurrent use.
type Engine struct {
	Store  *store.Store
	Tasks  *task.Router
	Chores *Chores
	// Memory is the heap that all computations share.
	Memory *budget.Pool
	Log    *slog.Logger
	// Kinds is filled in as each kind's engine is made.
	Kinds map[store.Kind]Kind

	soundFile *task.Task[store.File, task.None]
}

// New returns an engine over st. The caller closes st, after the engine.
func New(st *store.Store, opts Options) *Engine {
	log := cmp.Or(opts.Logger, slog.Default())
	e := &Engine{
		Store: st, Tasks: task.NewRouter(opts.Nodes, st.Slots()), Chores: newChores(log, opts.Inline),
		Memory: budget.NewPool(cmp.Or(opts.MemoryLimit, budget.Ceilings.Compute)), Log: log, Kinds: map[store.Kind]Kind{},
	}
	e.soundFile = e.Tasks.Define("backup.file", task.Traits{}, e.emitSoundFile)
	return e
}

// Close stops background work. No request may be running.
func (e *Engine) Close() { e.Chores.close() }
