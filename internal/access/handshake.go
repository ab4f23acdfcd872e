package access

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/gen/flight"
	"github.com/flightd/flightd/internal/wire"
)

// handshakeTimeout keeps strangers from holding streams open.
const handshakeTimeout = 10 * time.Second

const maxLogin = 64 << 10

// Handshake serves Flight's two forms of login, and answers each in kind: an
// authorization header, or a BasicAuth message. A user gets a session token,
// and a token is given back. A nil Policy accepts anything.
func (p *Policy) Handshake(stream flight.FlightService_HandshakeServer) error {
	done := make(chan error, 1)
	go func() { done <- p.handshake(stream) }() // only returning interrupts a Recv
	select {
	case err := <-done:
		return err
	case <-time.After(handshakeTimeout):
		return fault.Unauthenticated.Errorf("the client did not finish its handshake within %v", handshakeTimeout)
	}
}

func (p *Policy) handshake(stream flight.FlightService_HandshakeServer) error {
	inHeader := len(metadata.ValueFromIncomingContext(stream.Context(), authorization)) > 0
	header := headerOf(stream.Context())
	if !inHeader {
		payload, err := recvLogin(stream)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		var login flight.BasicAuth
		if proto.Unmarshal(payload, &login) == nil && login.Username != "" {
			header = string(Basic(login.Username, login.Password))
		}
	}
	token, err := p.login(stream.Context(), header)
	if err != nil {
		return err
	}
	if err := stream.SendHeader(metadata.Pairs(authorization, string(Bearer(token)))); err != nil {
		return err
	}
	if !inHeader {
		if err := stream.Send(&flight.HandshakeResponse{Payload: []byte(token)}); err != nil {
			return err
		}
	}
	// The C++ client fails if the call ends before it has closed its side.
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// recvLogin receives the payload of a stranger's message, unless that declares more than
// a login needs.
func recvLogin(stream flight.FlightService_HandshakeServer) ([]byte, error) {
	data, err := wire.RecvAdmitted(stream, func(size int) error {
		if size > maxLogin {
			return fault.Unauthenticated.Errorf("a handshake's message may have %d bytes, and this one has %d", maxLogin, size)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return data.Header, nil // the field of FlightData that has the payload's number
}

func (p *Policy) login(ctx context.Context, header string) (token string, err error) {
	if p == nil {
		return "anonymous", nil
	}
	c, err := p.try(ctx, header)
	if err != nil {
		return "", err
	}
	// A session is not renewed, or a stolen one would never expire.
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(token), nil
	}
	return c.session(time.Now()), nil
}
