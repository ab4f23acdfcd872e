package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/arrowipc"
	"github.com/flightd/flightd/internal/wire"
)

// Options configure a Client. The zero value suits a server without
// credentials.
type Options struct {
	// Token, or else User and Password, go with every call.
	Token          string
	User, Password string
	// TLS turns TLS on for every TCP address. Without it, an address that starts
	// with grpc+tls:// is checked against the system's authorities.
	TLS *tls.Config
	// Compression is "zstd" or "lz4" for uploads and bulk replies. It pays on
	// slow links only.
	Compression string
	// NoMapping makes scans use the socket even on the server's host.
	NoMapping bool
}

// Client is a connection to a server or a cluster. It is safe for concurrent
// use.
type Client struct {
	options     Options
	compression arrowipc.Compression
	seeds       []*grpc.ClientConn
	seed        atomic.Uint32 // the one in use, modulo their number
	local       bool          // the seeds are Unix sockets
	noMapping   atomic.Bool

	mu    sync.Mutex
	nodes map[address]*grpc.ClientConn // nil once closed
}

// Dial returns a client of the server at an address: HOST:PORT,
// grpc://HOST:PORT, grpc+tls://HOST:PORT or grpc+unix://PATH. Several nodes of
// one cluster may be given, separated by commas. It connects when first used,
// and again whenever it has to.
func Dial(addresses string, options Options) (*Client, error) {
	c := &Client{options: options, nodes: map[address]*grpc.ClientConn{}}
	c.noMapping.Store(options.NoMapping)
	switch options.Compression {
	case "":
	case "zstd":
		c.compression = arrowipc.Zstd
	case "lz4":
		c.compression = arrowipc.LZ4
	default:
		return nil, invalidf(`compression is %q, and must be "zstd" or "lz4"`, options.Compression)
	}
	if strings.ContainsFunc(options.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, invalidf("the token must be printable ASCII without white space")
	}
	for uri := range strings.SplitSeq(addresses, ",") {
		a, err := parseAddress(strings.TrimSpace(uri))
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		if a.tls && c.options.TLS == nil { // no location may then talk us out of it
			c.options.TLS = new(tls.Config)
		}
		conn, err := c.node(a)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.seeds, c.local = append(c.seeds, conn), a.network == "unix"
	}
	return c, nil
}

// Close ends all calls. Records that were returned or retained stay valid.
func (c *Client) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.nodes {
		err = errors.Join(err, conn.Close())
	}
	c.nodes = nil
	return err
}

type address struct {
	network, target string
	tls             bool
}

func parseAddress(uri string) (address, error) {
	scheme, target, found := strings.Cut(uri, "://")
	if !found {
		scheme, target = "grpc", uri
	}
	switch scheme {
	case "grpc+unix":
		if target != "" {
			return address{network: "unix", target: target}, nil
		}
	case "grpc", "grpc+tcp", "grpc+tls":
		target = strings.TrimSuffix(target, "/")
		if _, port, err := net.SplitHostPort(target); err == nil && port != "" {
			return address{"tcp", target, scheme == "grpc+tls"}, nil
		}
	}
	return address{}, invalidf("the address %q must be HOST:PORT, grpc://HOST:PORT, grpc+tls://HOST:PORT or grpc+unix://PATH", uri)
}

// reconnect finds a restarted server sooner than gRPC's default, which backs
// off to two minutes.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// node returns the one connection to an address.
func (c *Client) node(a address) (*grpc.ClientConn, error) {
	a.tls = a.tls || a.network == "tcp" && c.options.TLS != nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes == nil {
		return nil, invalidf("the client is closed")
	}
	if conn, ok := c.nodes[a]; ok {
		return conn, nil
	}
	transport := insecure.NewCredentials()
	if a.tls {
		transport = credentials.NewTLS(c.options.TLS)
	}
	options := append(new(versionCheck).dialOptions(), grpc.WithTransportCredentials(transport), grpc.WithConnectParams(reconnect))
	if o := c.options; o.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(access.Bearer(o.Token)))
	} else if o.User != "" {
		options = append(options, grpc.WithPerRPCCredentials(access.Basic(o.User, o.Password)))
	}
	conn, err := wire.Dial(a.network, a.target, options...)
	if err != nil {
		return nil, invalidf("the address %q: %v", a.target, err)
	}
	c.nodes[a] = conn
	return conn, nil
}

// once makes a call through the seed in use, and turns to the next if that one
// is unavailable.
func (c *Client) once(call func(*grpc.ClientConn) error) error {
	seed := c.seed.Load()
	err := call(c.seeds[seed%uint32(len(c.seeds))])
	if errors.Is(err, ErrUnavailable) {
		c.seed.CompareAndSwap(seed, seed+1)
	}
	return err
}

// retry is once for a call that can be repeated. It tries each seed a few
// times, for about a second and a half in all.
func (c *Client) retry(ctx context.Context, call func(*grpc.ClientConn) error) (err error) {
	for pause := 100 * time.Millisecond; ; pause *= 2 {
		for range c.seeds {
			if err = c.once(call); !errors.Is(err, ErrUnavailable) {
				return err
			}
		}
		if pause > time.Second {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}
