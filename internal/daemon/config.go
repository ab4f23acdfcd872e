// Package daemon gives a server the listeners, metrics and shutdown of "flightd serve".
package daemon

import (
	"crypto/tls"
	"net"
	"net/url"
	"time"

	"github.com/flightd/flightd/internal/access"
	"github.com/flightd/flightd/internal/cluster"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/server"
)

// Config describes a server. Only Data and Listen are required. Errors name
// its fields as the flags that set them.
type Config struct {
	Data string
	server.Config
	Mounts []string // NAME=DIR, of varlen arrays

	Listen    string // HOST:PORT
	Socket    string // the path of a Unix socket, which never has TLS
	Metrics   string // HOST:PORT for Prometheus and pprof
	Advertise string // the URI in endpoints

	// Attachable lets this user's processes find the server by its data directory.
	Attachable bool
	// Embedded serves only those processes, in place of Listen, and stops when none is left.
	Embedded bool

	// At most one of these is set. Their format is package access's.
	Credentials, CredentialsFile string
	TLSCert, TLSKey, TLSClientCA string
	// Insecure allows Listen beyond loopback without both TLS and a way to tell
	// who calls.
	Insecure bool

	// Cluster is used if it names etcd. TLSPeerCA signs the certificates of etcd
	// and of the other nodes; the default is TLSClientCA, or else the system's.
	Cluster   cluster.Config
	TLSPeerCA string

	// ScrubInterval is the time over which everything is read once. Zero means never.
	ScrubInterval time.Duration
	// DrainTimeout is how long calls may go on once a shutdown has begun.
	DrainTimeout time.Duration
}

// policy returns nil if there are no credentials.
func (c *Config) policy() (*access.Policy, error) {
	switch {
	case c.Credentials != "" && c.CredentialsFile != "":
		return nil, fault.Invalid.Errorf("both FLIGHTD_CREDENTIALS and --credentials-file are set; use one")
	case c.Credentials != "":
		return access.Parse(c.Credentials)
	case c.CredentialsFile != "":
		return access.Load(c.CredentialsFile, c.Logger)
	}
	return nil, nil
}

// tls returns nil for plain text.
func (c *Config) tls() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" && c.TLSClientCA == "" {
		return nil, nil
	}
	return access.ServerTLS(c.TLSCert, c.TLSKey, c.TLSClientCA, c.Logger)
}

// address resolves Listen, and refuses it if it would expose the data.
func (c *Config) address() (*net.TCPAddr, error) {
	if c.Embedded {
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, fault.Invalid.Errorf("--listen %q is not a HOST:PORT of this machine: %w", c.Listen, err)
	}
	identifies := c.Credentials != "" || c.CredentialsFile != "" || c.TLSClientCA != ""
	if !address.IP.IsLoopback() && !c.Insecure && (c.TLSCert == "" || !identifies) {
		return nil, fault.Invalid.Errorf("--listen %q reaches beyond this machine, which needs TLS (--tls-cert, --tls-key) "+
			"and credentials (--credentials-file, FLIGHTD_CREDENTIALS or --tls-client-ca); or say --insecure", c.Listen)
	}
	return address, nil
}

func (c *Config) checkReadOnly() error {
	if c.Dir.ReadOnly && (len(c.Cluster.Etcd) > 0 || c.Dir.Group != "" || c.Dir.RequireDAX) {
		return fault.Invalid.Errorf("--read-only cannot be used with --etcd, --group or --require-dax, which write to the directory")
	}
	return nil
}

func (c *Config) checkAdvertise() error {
	if c.Advertise == "" && len(c.Cluster.Etcd) == 0 {
		return nil
	}
	u, err := url.Parse(c.Advertise)
	if err != nil || u.Scheme != "grpc" && u.Scheme != "grpc+tcp" && u.Scheme != "grpc+tls" || u.Hostname() == "" || u.Port() == "" {
		return fault.Invalid.Errorf("--advertise %q must be grpc://HOST:PORT or grpc+tls://HOST:PORT", c.Advertise)
	}
	if net.ParseIP(u.Hostname()).IsUnspecified() {
		return fault.Invalid.Errorf("--advertise %q must have an address at which clients can reach this server", c.Advertise)
	}
	if c.TLSCert != "" && u.Scheme != "grpc+tls" {
		return fault.Invalid.Errorf("--advertise %q must start with grpc+tls://, since the server has TLS", c.Advertise)
	}
	return nil
}
