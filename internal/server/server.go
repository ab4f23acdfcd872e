// Package server wires a data directory, its store, the engines and the Flight
// service together. The daemon and the plugin add only their listeners.
package server

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/arrays"
	"github.com/flightd/flightd/internal/engine/graphs"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/engine/tables"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/store/sketch"
	"github.com/flightd/flightd/internal/task"
	"github.com/flightd/flightd/transform"
)

// Config describes a server. The zero value is one node with the defaults.
type Config struct {
	Dir     pmem.Options
	Store   store.Options
	Engine  engine.Options
	Service service.Config
	// SketchMemory is the bytes of recent writes at which a sketch set starts a
	// checkpoint: see sketch.Options.
	SketchMemory int64
	// MaxMemory bounds the heap of everything together, and sets the limits that are
	// zero. DefaultMemory stands in for it, and rises to fit the limits that are set.
	// Without either there is no bound.
	MaxMemory, DefaultMemory int64
	// Funcs are the host's own functions over arrays.
	Funcs []transform.Func
	// Join, if set, finds this node's cluster. dir will hold the node's copies of
	// files, and local is the store that it keeps for itself.
	Join func(dir *pmem.Dir, local *store.Store) (Cluster, error)
	// Logger is that of every part.
	Logger *slog.Logger
}

// Cluster is this node's membership of a cluster.
type Cluster interface {
	task.Nodes
	// Shared is the option that opens a store as this node's view of the cluster's.
	Shared() *store.Shared
	// Attach adds the cluster's operations to a server that is not serving yet.
	Attach(*Server)
	Close() error
}

// Server is an open data directory and the service over it.
type Server struct {
	Dir *pmem.Dir
	service.Engines
	Service *service.Service
	// Shares is zero without a budget.
	Shares budget.Shares

	local   *store.Store
	closers []func() error // in the order of opening
}

// Open opens a data directory, creating it if need be, and keeps other processes out
// of it until Close.
func Open(path string, config Config) (*Server, error) {
	// A directory of a later format is refused before it gets a lock file.
	if unlocked, err := pmem.Open(path, pmem.Options{ReadOnly: true, NoLock: true}); err == nil {
		_, err := store.ClusterOf(unlocked)
		if closeErr := unlocked.Close(); errors.Is(err, fault.Invalid) {
			return nil, errors.Join(err, closeErr)
		}
	}
	dir, err := pmem.Open(path, config.Dir)
	if err != nil {
		return nil, err
	}
	return Over(dir, config)
}

// Over is Open for a directory that is open already. It takes the directory over.
func Over(dir *pmem.Dir, config Config) (*Server, error) {
	s := &Server{Dir: dir, closers: []func() error{dir.Close}}
	if err := s.open(config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) open(c Config) (err error) {
	c.Store.Logger, c.Engine.Logger, c.Service.Logger = c.Logger, c.Logger, c.Logger
	if s.Shares, err = c.divide(); err != nil {
		return err
	}
	var cluster Cluster
	var local *store.Store
	if c.Join != nil {
		if local, err = s.openLocal(c); err != nil {
			return err
		}
		if cluster, err = c.Join(s.Dir, local); err != nil {
			return err
		}
		s.closers = append(s.closers, cluster.Close)
		c.Store.Shared, c.Engine.Nodes = cluster.Shared(), cluster
	}
	shared, err := s.openStore(s.Dir, c.Store)
	if err != nil {
		return err
	}
	if local == nil {
		local = shared
	}
	s.local = local
	shared.LimitStatistics(s.Shares.Statistics)

	s.Engine = engine.New(shared, c.Engine)
	s.Tables, s.Arrays = tables.New(s.Engine), arrays.New(s.Engine, c.Funcs)
	s.Sketches = sketches.New(s.Engine, local, sketch.Options{TotalBytes: s.Shares.Sketches, OverlayBytes: c.SketchMemory, Inline: c.Engine.Inline})
	s.Graphs = graphs.New(s.Tables)
	s.Service = service.New(s.Engines, c.Service)
	s.closers = append(s.closers, func() error {
		s.Service.Close()
		s.Engine.Close()
		return s.Sketches.Close()
	})
	if cluster != nil {
		cluster.Attach(s)
	}
	return nil
}

// divide fills in the limits from the budget, if there is one.
func (c *Config) divide() (s budget.Shares, err error) {
	if c.MaxMemory == 0 && c.DefaultMemory == 0 {
		return s, nil
	}
	l := &c.Service.Limits
	s, err = budget.Divide(budget.Limits{
		Total: c.MaxMemory, Compute: c.Engine.MemoryLimit, Sketches: 4 * c.SketchMemory,
		Message: l.MaxMessage, Decoded: l.IPC.MaxDecoded, Unanswered: l.MaxUnanswered, Calls: l.MaxCalls,
	}, c.DefaultMemory)
	c.Engine.MemoryLimit, c.Service.Received, c.Service.Batches = s.Compute, s.Received, s.Batches
	l.MaxMessage, l.IPC.MaxDecoded, l.MaxUnanswered, l.MaxCalls = s.Message, s.Decoded, s.Unanswered, s.Calls
	return s, err
}

// openLocal opens the store of what no other node refers to.
func (s *Server) openLocal(c Config) (*store.Store, error) {
	if err := store.CheckShared(s.Dir); err != nil {
		return nil, err
	}
	dir, err := pmem.Open(filepath.Join(s.Dir.Path(""), store.LocalDir), c.Dir)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, dir.Close)
	return s.openStore(dir, c.Store)
}

func (s *Server) openStore(dir *pmem.Dir, options store.Options) (*store.Store, error) {
	st, err := store.Open(dir, options)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, st.Close)
	// Only now is dir known to be a data directory, whose modes are ours to change.
	return st, dir.RevokeGroupAccess()
}

// Close ends the calls in progress and closes the directory. It may be called again.
func (s *Server) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.closers = nil
	return err
}
