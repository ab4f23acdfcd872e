package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"

	"github.com/flightd/flightd/internal/fault"
)

// ServerTLS returns a server's configuration from PEM files. If clientCA is not
// empty, clients need a certificate that it has signed. Changes to the files
// apply to new connections.
func ServerTLS(cert, key, clientCA string, log *slog.Logger) (*tls.Config, error) {
	pair, err := watchPair(cert, key, log)
	if err != nil {
		return nil, err
	}
	var authorities *watched[*x509.CertPool]
	if clientCA != "" {
		if authorities, err = watch(log, parseAuthorities, clientCA); err != nil {
			return nil, err
		}
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := &tls.Config{
			Certificates: []tls.Certificate{pair.get()},
			MinVersion:   tls.VersionTLS12,
			NextProtos:   []string{"h2"}, // gRPC clients insist on ALPN
			// A resumed session would outlast a change of certificate or
			// authority, and connections are too long-lived to gain from it.
			SessionTicketsDisabled: true,
		}
		if authorities != nil {
			c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, authorities.get()
		}
		return c, nil
	}}, nil
}

// ClientTLS returns a client's configuration from PEM files. An empty ca means
// the system's authorities, and an empty cert and key no certificate. Changes
// to those two apply to new connections.
func ClientTLS(ca, cert, key string, log *slog.Logger) (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		authorities, err := watch(log, parseAuthorities, ca)
		if err != nil {
			return nil, err
		}
		c.RootCAs = authorities.get()
	}
	if cert != "" || key != "" {
		pair, err := watchPair(cert, key, log)
		if err != nil {
			return nil, err
		}
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return new(pair.get()), nil
		}
	}
	return c, nil
}

func watchPair(cert, key string, log *slog.Logger) (*watched[tls.Certificate], error) {
	if cert == "" || key == "" {
		return nil, fault.Invalid.Errorf("TLS needs both a certificate and its key")
	}
	return watch(log, func(files [][]byte) (tls.Certificate, error) { return tls.X509KeyPair(files[0], files[1]) }, cert, key)
}

func parseAuthorities(files [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(files[0]) {
		return nil, errors.New("no PEM certificate found")
	}
	return pool, nil
}
