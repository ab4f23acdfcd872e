package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/attach"
	"github.com/flightd/flightd/internal/cluster"
	"github.com/flightd/flightd/internal/protocol"
	"github.com/flightd/flightd/internal/server"
	"github.com/flightd/flightd/internal/service"
	"github.com/flightd/flightd/internal/version"
	"github.com/flightd/flightd/internal/wire"
	"github.com/flightd/flightd/internal/work"
)

const (
	flightService = "arrow.flight.protocol.FlightService"
	// connectTimeout is the time that a new connection has to start talking.
	connectTimeout = 20 * time.Second
	// maxHeaders has room for any credential. gRPC's default is 16 MiB.
	maxHeaders = 64 << 10
	// maxRequest bounds the messages that gRPC receives by itself. The service receives
	// those of uploads and exchanges, once it has the memory for them.
	maxRequest = protocol.MaxRequest * 5 / 4
)

// Daemon is a running server.
type Daemon struct {
	config  Config
	log     *slog.Logger
	address net.Addr         // nil if the server is embedded
	leases  *attach.Listener // nil if no client can attach

	server  *server.Server
	node    *cluster.Node // nil on one node
	health  *health.Server
	metrics *metrics
	servers []*grpc.Server

	failed  chan error     // the first listener to break
	closers []func() error // in the order of opening
}

// Start opens the data directory and serves it. The caller must call Wait.
func Start(config Config) (*Daemon, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &Daemon{config: config, log: config.Logger, health: health.NewServer(), failed: make(chan error, 1)}
	if err := d.start(); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *Daemon) start() error {
	// A mistake in the configuration leaves the directory untouched.
	c := &d.config
	address, addressErr := c.address()
	policy, policyErr := c.policy()
	secure, tlsErr := c.tls()
	mounts, mountErr := d.openMounts()
	if err := errors.Join(addressErr, policyErr, tlsErr, mountErr, c.checkAdvertise(), c.checkReadOnly()); err != nil {
		return err
	}
	if err := d.bindLeaseSocket(); err != nil {
		return err
	}
	if err := d.open(policy); err != nil {
		return err
	}
	if err := d.publish(mounts); err != nil {
		return err
	}
	d.metrics = newMetrics(d)
	d.health.SetServingStatus(flightService, grpc_health_v1.HealthCheckResponse_SERVING)

	facts := []any{"pid", os.Getpid()}
	if !c.Embedded {
		listener, err := net.ListenTCP("tcp", address)
		if err != nil {
			return err
		}
		d.address = listener.Addr()
		d.serve(listener, secure)
		facts = []any{"address", d.address.String()}
	}
	facts = append(facts, "data", c.Data, "read-only", c.Dir.ReadOnly, "memory", d.server.Dir.Kind().String(),
		"max-memory", d.server.Shares.Total, "tls", secure != nil, "credentials", policy != nil, "version", version.Current)
	if c.Socket != "" {
		listener, err := c.listenUnix()
		if err != nil {
			return err
		}
		d.serve(listener, nil)
		facts = append(facts, "socket", c.Socket)
	}
	if c.Metrics != "" {
		address, err := d.serveMetrics()
		if err != nil {
			return err
		}
		facts = append(facts, "metrics", address.String())
	}
	if d.node != nil {
		d.onClose(func() error { d.node.Stop(); return nil })
		if err := d.node.Start(context.Background()); err != nil {
			return err
		}
	}
	if c.ScrubInterval > 0 && !c.Dir.ReadOnly {
		d.startScrub()
	}
	if d.leases != nil {
		if err := d.serveLeases(); err != nil {
			return err
		}
	}
	d.log.Info("serving", facts...)
	return nil
}

// open sets d.server and, in a cluster, d.node.
func (d *Daemon) open(policy *access.Policy) (err error) {
	c := &d.config
	c.Service.Access, c.Service.Advertise, c.Service.Observe = policy, c.Advertise, d.observe
	if len(c.Cluster.Etcd) > 0 {
		if err := c.prepareCluster(policy); err != nil {
			return err
		}
		c.Join = d.join
	}
	if c.DefaultMemory, err = defaultMemory(); err != nil {
		return err
	}
	if d.server, err = server.Open(c.Data, c.Config); err == nil {
		d.onClose(d.server.Close)
		limitGarbage(d.server.Shares.Total)
		work.LeaveRoom()
	}
	return err
}

// serve gives each listener a gRPC server, because TLS is set per server.
func (d *Daemon) serve(listener net.Listener, secure *tls.Config) {
	options := append(wire.ServerOptions(maxRequest, d.server.Shares.Window),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.MaxHeaderListSize(maxHeaders),
	)
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	rpc := grpc.NewServer(options...)
	d.server.Service.Register(rpc)
	grpc_health_v1.RegisterHealthServer(rpc, d.health)
	d.servers = append(d.servers, rpc)
	d.onClose(func() error { rpc.Stop(); return nil })
	go func() { d.fail(rpc.Serve(wire.Listener(listener))) }()
}

func (d *Daemon) fail(err error) {
	select {
	case d.failed <- err:
	default:
	}
}

func (d *Daemon) observe(o service.Outcome) {
	d.metrics.observe(o)
	if d.log.Enabled(context.Background(), slog.LevelDebug) {
		d.log.Debug("call", "method", o.Method, "op", o.Op, "code", o.Code.String(), "duration", o.Duration, "sent", o.Sent, "received", o.Received)
	}
}

// Addr returns the TCP address that the server listens on.
func (d *Daemon) Addr() net.Addr { return d.address }

// Wait serves until ctx ends, a listener breaks or an embedded server is no longer
// needed, and then shuts down.
func (d *Daemon) Wait(ctx context.Context) (err error) {
	var unneeded <-chan struct{}
	if d.leases != nil {
		unneeded = d.leases.Stopping()
	}
	select {
	case <-ctx.Done():
	case <-unneeded:
	case err = <-d.failed:
	}
	if d.leases != nil {
		d.log.Info("stopping", "reason", d.leases.Stop("shutdown"))
	}
	d.drain()
	if err = errors.Join(err, d.close()); err == nil {
		d.log.Info("stopped")
	}
	return err
}

// drain refuses new calls, and gives those in progress time to finish.
func (d *Daemon) drain() {
	d.log.Info("draining", "calls", d.server.Service.Calls(), "timeout", d.config.DrainTimeout)
	d.health.Shutdown()
	const lastWords, poll = time.Second, 20 * time.Millisecond
	deadline := time.Now().Add(d.config.DrainTimeout)
	if d.node != nil {
		// Every write to this node's slots needs it, so it serves other nodes to the last.
		for d.server.Service.Drain() > 0 && time.Now().Before(deadline) {
			time.Sleep(poll)
		}
		deadline = time.Now().Add(lastWords)
	}
	var stopping sync.WaitGroup
	for _, rpc := range d.servers {
		stopping.Go(rpc.GracefulStop)
	}
	drained := make(chan struct{})
	go func() { stopping.Wait(); close(drained) }()

	// Connections can outlast the calls: a health watch never ends, and an idle
	// pyarrow client does not answer a GOAWAY. They get a moment to take the
	// last replies, and the reason why their calls were ended.
	for d.server.Service.Calls() > 0 && time.Now().Before(deadline) {
		time.Sleep(poll)
	}
	if calls := d.server.Service.Calls(); calls > 0 {
		d.log.Warn("ending the calls that are left", "calls", calls)
	}
	d.server.Service.Close()
	select {
	case <-drained:
	case <-time.After(lastWords):
	}
}

func (d *Daemon) onClose(f func() error) { d.closers = append(d.closers, f) }

func (d *Daemon) close() (err error) {
	for _, f := range slices.Backward(d.closers) {
		err = errors.Join(err, f())
	}
	return err
}
