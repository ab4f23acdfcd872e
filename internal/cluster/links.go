package cluster

import (
	"net"
	"net/url"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/wire"
)

// quickReconnect finds a peer that is back within a second. gRPC's default
// waits up to two minutes.
var quickReconnect = grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: etcdTimeout,
})

func parseURI(uri string) (address string, err error) {
	u, err := url.Parse(uri)
	if err != nil || u.Port() == "" || u.Hostname() == "" || net.ParseIP(u.Hostname()).IsUnspecified() {
		return "", fault.Invalid.Errorf("a node of a cluster must advertise an address that others can reach, such as grpc://HOST:PORT, not %q", uri)
	}
	return u.Host, nil
}

// links are the connections to other nodes.
type links struct {
	options []grpc.DialOption

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn // by URI
}

func (l *links) to(uri string) (*grpc.ClientConn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if conn, ok := l.conns[uri]; ok {
		return conn, nil
	}
	address, err := parseURI(uri)
	if err != nil {
		return nil, err
	}
	conn, err := wire.Dial("tcp", address, append([]grpc.DialOption{quickReconnect}, l.options...)...)
	if err != nil {
		return nil, err
	}
	if l.conns == nil {
		l.conns = map[string]*grpc.ClientConn{}
	}
	l.conns[uri] = conn
	return conn, nil
}

// keep closes the connections to nodes that are not alive in v. That is what
// ends calls to a node that is cut off, and would never answer. It also closes
// those that are waiting to dial again, which would fail calls to a node that has
// just restarted.
func (l *links) keep(v *view) {
	live := map[string]bool{}
	for node := range v.live {
		live[v.Nodes[node].URI] = true
	}
	l.keepIf(func(uri string) bool { return live[uri] })
}

func (l *links) keepIf(wanted func(uri string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uri, conn := range l.conns {
		if !wanted(uri) || conn.GetState() == connectivity.TransientFailure {
			_ = conn.Close() // fails only if it is closed
			delete(l.conns, uri)
		}
	}
}

// redial makes the next call to a node that could not be reached try it at once.
func (l *links) redial() { l.keepIf(func(string) bool { return true }) }
