package access

import (
	"context"
	"encoding/base64"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/flightd/flightd/internal/fault"
)

const (
	authorization = "authorization"
	// Clients that authenticate in the handshake's messages return its token here.
	handshakeToken = "auth-token-bin"
)

var (
	errMissing = fault.Unauthenticated.Errorf(`this server needs credentials: the header "authorization: Bearer TOKEN", or a user and password`)
	errWrong   = fault.Unauthenticated.Errorf("the token, or the user and password, are not valid")
)

// Policy is the credentials that a server accepts. A nil Policy allows every
// call.
type Policy struct {
	ring     func() keyring
	throttle throttle
}

// Parse returns the policy of a text with at least one credential.
func Parse(text string) (*Policy, error) {
	ring, err := parseKeyring(text)
	if err != nil {
		return nil, err
	}
	return nonEmpty(&Policy{ring: func() keyring { return ring }})
}

// Load returns the policy of a file with at least one credential, and follows
// changes to it. A file that is later emptied lets nobody in.
func Load(path string, log *slog.Logger) (*Policy, error) {
	w, err := watch(log, func(files [][]byte) (keyring, error) { return parseKeyring(string(files[0])) }, path)
	if err != nil {
		return nil, err
	}
	return nonEmpty(&Policy{ring: w.get})
}

func nonEmpty(p *Policy) (*Policy, error) {
	if len(p.ring()) == 0 {
		return nil, fault.Invalid.Errorf("the credentials are empty; an entry looks like write:TOKEN or read:USER:PASSWORD")
	}
	return p, nil
}

// Rights returns those of the call that ctx belongs to, or fault.Unauthenticated.
func (p *Policy) Rights(ctx context.Context) (*Rights, error) {
	if p == nil {
		return nil, nil
	}
	c, err := p.try(ctx, headerOf(ctx))
	if err != nil {
		return nil, err
	}
	return &c.Rights, nil
}

// AllowNode fails unless r may make the calls that nodes make to each other. If there is
// a credential for that, no other may.
func (p *Policy) AllowNode(r *Rights) error {
	if r != nil && !r.node && slices.ContainsFunc(p.ring(), func(c credential) bool { return c.node }) {
		return fault.Denied.Errorf("only the node credential may make the calls between nodes")
	}
	return r.All(true)
}

// try is identify at the rate that the caller may guess.
func (p *Policy) try(ctx context.Context, header string) (c *credential, err error) {
	if header == "" {
		return nil, errMissing
	}
	err = p.throttle.guess(ctx, header, func() (err error) {
		c, err = p.identify(header)
		return err
	})
	return c, err
}

// headerOf returns the last header sent, since Arrow's Go client appends a
// session's to the one it had.
func headerOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, authorization); len(values) > 0 {
		return values[len(values)-1]
	}
	if values := metadata.ValueFromIncomingContext(ctx, handshakeToken); len(values) > 0 && values[0] != "" {
		return string(Bearer(values[0]))
	}
	return ""
}

func (p *Policy) identify(header string) (*credential, error) {
	scheme, value, _ := strings.Cut(header, " ")
	value = strings.TrimSpace(value)
	switch strings.ToLower(scheme) {
	case "bearer":
		if session, ok := strings.CutPrefix(value, sessionPrefix); ok {
			return p.ring().bySession(session, time.Now())
		}
		header = string(Bearer(value))
	case "basic":
		// Arrow's Go client leaves the padding off, and the others do not.
		pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
		if err != nil {
			return nil, errWrong
		}
		user, password, _ := strings.Cut(string(pair), ":")
		header = string(Basic(user, password))
	default:
		return nil, errMissing
	}
	if c := p.ring().bySecret(header); c != nil {
		return c, nil
	}
	return nil, errWrong
}

// Header is the value of an authorization header, as credentials for a gRPC
// client's calls.
type Header string

// Bearer presents a token.
func Bearer(token string) Header { return Header("Bearer " + token) }

// Basic presents a user and password.
func Basic(user, password string) Header {
	return Header("Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (h Header) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{authorization: string(h)}, nil
}

// RequireTransportSecurity is false, to allow loopback and Unix sockets.
func (Header) RequireTransportSecurity() bool { return false }

// Peer returns what a node presents to others with the same policy: the first node
// credential, or else the first that may write everything, as it is at the time of each call.
func (p *Policy) Peer() credentials.PerRPCCredentials { return peerCredentials{p} }

type peerCredentials struct{ policy *Policy }

func (p peerCredentials) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if p.policy == nil {
		return nil, nil
	}
	for _, c := range p.policy.ring() {
		if p.policy.AllowNode(&c.Rights) == nil {
			return Header(c.header).GetRequestMetadata(ctx)
		}
	}
	return nil, fault.Denied.Errorf("calls between nodes need a node credential, or one that may write everything, and there is none")
}

func (peerCredentials) RequireTransportSecurity() bool { return false }
