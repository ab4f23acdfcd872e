package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flightd/flightd/internal/catalog"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/work"
)

// Defaults for Options.
const (
	DefaultRetention   = 5 * time.Minute
	DefaultStageExpiry = 24 * time.Hour
)

// Options configure a Store. The zero value is one node with the defaults.
type Options struct {
	// Retention is how long a version stays readable after it was replaced or
	// last read.
	Retention time.Duration
	// StageExpiry is how long a stage waits for its commit.
	StageExpiry time.Duration
	// ManualSweep leaves it to the caller to run Sweep.
	ManualSweep bool
	Logger      *slog.Logger
	// Shared, if set, makes this store one node's view of a cluster's.
	Shared *Shared
}

// Shared is what the nodes of a cluster have in common.
type Shared struct {
	// Name identifies the catalog. It is stamped on the directory, because a
	// sweep against any other catalog would find every file unused.
	Name    string
	Catalog catalog.Catalog
	Peers   Peers
	// Grace is how long a node's pins and open transactions outlive its last
	// word. Nodes renew them in the catalog several times in each Grace.
	Grace time.Duration
}

// Peers moves files between this node's directory and the others'.
type Peers interface {
	// Slots is the number of slots, fixed for the life of the cluster.
	Slots() int
	// Replicate makes each file durable on all owners of its slot, whichever
	// node has it now. A commit is conditional on the changes that it returns,
	// and calls it again if one of them conflicts.
	Replicate(ctx context.Context, files []File) ([]catalog.Change, error)
	// Fetch copies a file into this node's directory, unless it is there.
	Fetch(ctx context.Context, f File) error
	// Replace puts a sound copy from another node in place of this node's.
	Replace(ctx context.Context, f File) error
	// Keeps reports whether this node should keep its copy of a file in use.
	Keeps(f File) bool
	// Release returns the files that may be unlinked now: of those that nothing needs,
	// and of the spare copies that Keeps did not want.
	Release(ctx context.Context, unused, spare []File) []File
	// SaveCatalog puts the catalog on this node's disk, or fails if it cannot be trusted.
	SaveCatalog(ctx context.Context) error
}

// Store holds the datasets of one data directory.
type Store struct {
	opts     Options
	dir      *pmem.Dir
	memory   *pmem.Dir
	catalog  catalog.Catalog
	local    *catalog.Local    // nil in a cluster
	follower *catalog.Follower // set in place of local if dir is unlocked
	peers    Peers             // nil on one node
	grace    time.Duration
	opened   time.Time
	roots    rootCache
	records  recordCache
	states   stateCache
	segments segmentCache
	// names queues this node's commits to the same dataset, so that they do not
	// conflict in the catalog and redo their edits.
	names work.Locks

	published publications

	finders finders

	mu       sync.Mutex
	pins     map[pin]int
	awaited  map[pin]bool // pins that held the last sweep up
	promised map[ID]time.Time
	open     map[ID]bool // transactions
	onDamage func(File)
	hooks    []func(context.Context) error

	// trackers is guarded by trackersLock, and is discarded once trackersInvalid is set.
	trackers        map[ID]*fileTracker
	trackersInvalid atomic.Bool
	// catalogHasPurged is set while the log of a local catalog may hold a purged record.
	catalogHasPurged atomic.Bool

	sweeping sync.Mutex
	wakeups  chan struct{}
	stop     context.CancelFunc
	workers  sync.WaitGroup
}

// Open opens the store in dir, or starts one if dir is empty. It reads no
// dataset. The caller closes dir, after the store.
func Open(dir *pmem.Dir, opts Options) (*Store, error) {
	opts.Retention = cmp.Or(opts.Retention, DefaultRetention)
	opts.StageExpiry = cmp.Or(opts.StageExpiry, DefaultStageExpiry)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &Store{
		opts: opts, dir: dir, memory: pmem.Volatile(), opened: time.Now(),
		states: stateCache{newest: map[ID]*state{}},
		pins:   map[pin]int{}, promised: map[ID]time.Time{}, open: map[ID]bool{},
		wakeups: make(chan struct{}, 1),
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	if err := s.openCatalog(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if s.follower != nil {
		s.workers.Go(func() { s.releaseRemovedFiles(ctx) })
	} else if !opts.ManualSweep {
		s.workers.Go(func() { s.keepSweeping(ctx) })
	}
	if s.peers != nil {
		s.workers.Go(func() { s.keepRenewing(ctx) })
	}
	return s, nil
}

// Close stops background work and unmaps the segments that nobody retains.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	for _, name := range s.PublishedNames() {
		_ = s.Unpublish(name) // fails only if it has been already
	}
	s.segments.evict(func(File) bool { return true })
	if s.follower != nil {
		s.follower.Close()
	}
	err := s.memory.Close()
	if s.local != nil {
		err, s.local = errors.Join(err, s.local.Close()), nil
	}
	return err
}

// Dir is the data directory. The store leaves alone the files in it that are
// not segments.
func (s *Store) Dir() *pmem.Dir { return s.dir }

// Slots is the number of slots that files are spread over.
func (s *Store) Slots() int {
	if s.peers == nil {
		return 1
	}
	return s.peers.Slots()
}
