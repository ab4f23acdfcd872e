package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/flightd/flightd/internal/engine"
	"github.com/flightd/flightd/internal/engine/sketches"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/store"
	"github.com/flightd/flightd/internal/work"
)

// Defaults for Config.
const (
	DefaultPrefix   = "/flightd/"
	DefaultReplicas = 2
	DefaultSlots    = 12
	DefaultLease    = 5 * time.Second

	DefaultRepairAfter = 5 * time.Minute
)

const (
	maxSlots = store.MaxSlots
	// graceLeases is the store's grace in leases. It only delays the return of
	// space, so it is generous.
	graceLeases = 6
)

// Config says how to join a cluster.
type Config struct {
	Etcd    []string
	EtcdTLS *tls.Config
	// EtcdUser and EtcdPassword default to those in Etcd's URLs.
	EtcdUser, EtcdPassword string
	Prefix                 string
	// Advertise is the URI at which clients and other nodes reach this one.
	Advertise string
	// Replicas and Slots are set by the first node. Later ones take the
	// cluster's if they leave them 0, and are refused if they differ.
	Replicas, Slots int
	// Lease is how long a silent node keeps its slots, in whole seconds.
	Lease time.Duration
	// RepairAfter is how long copies may be missing before a repair starts by itself.
	// Zero means never.
	RepairAfter time.Duration
	// Dial has the credentials that this node presents to others.
	Dial   []grpc.DialOption
	Logger *slog.Logger
}

// Node is this process as a member of a cluster. It implements store.Peers and
// server.Cluster. Set it up with Connect, then Attach, then Start.
type Node struct {
	config   Config
	id       string
	dir      *pmem.Dir
	etcd     *etcdMembers
	catalog  *etcdCatalog
	marks    *marks
	engine   *engine.Engine
	sketches *sketches.Engine
	// store is the engine's, for work that may begin before Attach.
	store     atomic.Pointer[store.Store]
	links     links
	files     fetches
	inherited inheritance
	damage    damage
	slotLocks []slotLock

	view       atomic.Pointer[view]
	refreshing chan struct{}
	// viewReads counts the reads that refresh has begun, and lastViewRead is the number
	// of the last that succeeded. Only the holder of refreshing writes them.
	viewReads    atomic.Int64
	lastViewRead int64
	endEpoch     context.CancelFunc
	// unsureEpoch is an epoch that may have ended. It takes no writes, and the next
	// heartbeat makes sure that it has.
	unsureEpoch atomic.Int64
	// lease is nil while the node has yet to register.
	lease      atomic.Pointer[memberLease]
	publishing sync.Mutex
	// joined is set once the node has compared its marks with its last report.
	joined atomic.Bool

	// ctx ends with the background work, and disconnect ends the calls to etcd.
	ctx              context.Context
	stop, disconnect context.CancelFunc
	working          sync.WaitGroup
}

// Connect finds the cluster in etcd, or founds it. dir will hold this node's
// copies of files, and local is the store that it keeps for itself.
func Connect(ctx context.Context, config Config, dir *pmem.Dir, local *store.Store) (*Node, error) {
	config.Prefix = cmp.Or(config.Prefix, DefaultPrefix)
	config.Lease = cmp.Or(config.Lease, DefaultLease)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Replicas < 0 || config.Slots < 0 || config.Slots > maxSlots || config.Lease < 2*time.Second {
		return nil, fault.Invalid.Errorf("a cluster needs at least 1 replica, 1 to %d slots, and a lease of at least 2s", maxSlots)
	}
	if _, err := parseURI(config.Advertise); err != nil {
		return nil, err
	}
	if err := removeDrafts(dir); err != nil {
		return nil, err
	}
	id, err := nodeID(ctx, local)
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, id: id, dir: dir, links: links{options: config.Dial}, refreshing: make(chan struct{}, 1), endEpoch: func() {}}
	n.damage.wake = make(chan struct{}, 1)
	var connected context.Context
	connected, n.disconnect = context.WithCancel(context.Background())
	n.ctx, n.stop = context.WithCancel(connected)
	if n.etcd, err = newEtcdMembers(connected, config); err != nil {
		return nil, err
	}
	n.catalog = &etcdCatalog{etcd: n.etcd, prefix: config.Prefix, node: id, recovered: n.rejoin}
	if err := n.open(ctx, local.Dir()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	local.OnDamage(func(f store.File) { n.damage.suspectSlot(int(f.Slot)) })
	return n, nil
}

// nodeID is the id of a hidden dataset, so that it lasts exactly as long as the
// node's data does. A node that lost its disk is a new node.
func nodeID(ctx context.Context, local *store.Store) (string, error) {
	created, err := local.Apply(ctx, store.Update{
		Name: "node", Hidden: true, Mode: store.Create, Token: "node",
		Edit: func(*store.Snapshot) (store.Edit, error) { return store.Edit{}, nil },
	})
	return created.ID.String(), err
}

// Shared implements server.Cluster.
func (n *Node) Shared() *store.Shared {
	return &store.Shared{Name: n.catalog.identity.Load().ID.String(), Catalog: n.catalog, Peers: n, Grace: n.grace()}
}

func (n *Node) grace() time.Duration { return graceLeases * n.config.Lease }

// Start makes the node a member. It must be serving already: a cluster that has
// no data yet gives it its share of the slots at once. A node that has halted
// starts too, so that it can take part in the recovery.
func (n *Node) Start(ctx context.Context) error {
	pulse := n.config.Lease / 5
	n.every(pulse, nil, "lease renewal failed", n.renewLease)
	if err := n.register(ctx); err != nil && n.catalog.halted() == nil {
		return err
	}
	n.every(pulse, nil, "out of touch with the cluster", n.beat)
	n.every(pulse, nil, "this node's state cannot be reported", func(ctx context.Context) error { return n.publish(ctx, false) })
	n.every(n.grace(), nil, "the catalog cannot be saved", n.catalog.save)
	n.every(pulse, n.damage.wake, "a copy cannot be healed", n.heal)
	n.every(n.grace(), nil, "the sketches of former slots cannot be removed", n.discardLeftovers)
	if n.config.RepairAfter > 0 {
		n.every(pulse, nil, "missing copies cannot be restored", n.repairWhenDue())
	}
	if err := n.catalog.halted(); err != nil {
		n.config.Logger.Error("halted", "error", err)
		return nil
	}
	_ = n.verifySlots(ctx, false) // heal goes on with the rest, and reports on it
	datasets, err := n.engine.Store.List(ctx)
	if err != nil || len(datasets) > 0 {
		return err
	}
	if err := n.repair(ctx); err != nil {
		n.config.Logger.Warn("slots were not spread; run flightd cluster repair", "error", err)
	}
	return nil
}

// every runs background work after each pause, or when woken. It logs a failure once,
// and then that it has passed.
func (n *Node) every(pause time.Duration, wake <-chan struct{}, trouble string, do func(context.Context) error) {
	n.working.Go(func() {
		for failing := false; ; {
			select {
			case <-n.ctx.Done():
				return
			case <-time.After(pause):
			case <-wake:
			}
			err := work.Protect(func() error { return do(n.ctx) })
			if err != nil && !failing && n.ctx.Err() == nil {
				n.config.Logger.Error(trouble, "error", err)
			} else if err == nil && failing {
				n.config.Logger.Info("no longer so: " + trouble)
			}
			failing = err != nil
		}
	})
}

// Stop ends the background work, which uses the server.
func (n *Node) Stop() {
	n.stop()
	n.working.Wait()
}

// Close leaves the cluster, once the server takes no more writes. The lease is left
// to run out, so that a quick restart keeps its slots.
func (n *Node) Close() (err error) {
	n.Stop()
	n.lease.Store(nil)
	if n.joined.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), n.config.Lease/2)
		_ = n.publish(ctx, true) // or else the next start is treated as one after a crash
		cancel()
	}
	n.links.keep(&view{})
	n.disconnect()
	n.etcd.close()
	if n.catalog.saved != nil {
		err = n.catalog.saved.log.Close()
	}
	if n.marks != nil {
		err = errors.Join(err, n.marks.file.Close())
	}
	return err
}
