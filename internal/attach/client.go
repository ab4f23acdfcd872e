package attach

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/flightd/flightd/internal/fault"
)

// The requests on a lease socket.
const (
	requestAttach = 'a'
	requestStop   = 's'
)

// replyTimeout covers a server that is draining its calls before it exits.
const replyTimeout = time.Minute

// ErrNoServer means that no server has the data directory, or that it has just exited.
var ErrNoServer = errors.New("no server is running")

// Status describes a running server.
type Status struct {
	// Socket is the path of its Flight socket.
	Socket string `json:"socket"`
	// Address is the TCP address of "flightd serve". An embedded server has none.
	Address string `json:"address,omitzero"`
	PID     int    `json:"pid"`
	Version string `json:"version"`
}

// String tells a user what holds the data directory, and how to free it.
func (s *Status) String() string {
	if s.Address != "" {
		return fmt.Sprintf("flightd serve (process %d) listens on %s", s.PID, s.Address)
	}
	return fmt.Sprintf("its embedded server (process %d) has clients", s.PID)
}

// Lease keeps an embedded server running until it is closed.
type Lease struct {
	Status
	io.Closer
}

// Dial takes a lease on the running server. It waits for one that is starting or exiting.
func Dial(ctx context.Context, paths Paths) (*Lease, error) {
	return sendRequest(ctx, paths, requestAttach)
}

// StopIdle makes an embedded server that has no clients exit now, and waits until it has
// unlocked the data directory. It returns the status of a server that keeps running.
func StopIdle(ctx context.Context, paths Paths) (*Status, error) {
	reply, err := sendRequest(ctx, paths, requestStop)
	if errors.Is(err, ErrNoServer) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &reply.Status, reply.Close()
}

func sendRequest(ctx context.Context, paths Paths, request byte) (*Lease, error) {
	conn, err := net.Dial("unix", paths.leaseSocket())
	if err != nil {
		return nil, classifyDisconnect(err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout,
		fault.Unavailable.Errorf("the server at %s did not reply within %v", paths.leaseSocket(), replyTimeout))
	defer cancel()
	stopWaiting := context.AfterFunc(ctx, func() { _ = conn.Close() })

	lease := &Lease{Closer: conn}
	var line []byte
	if _, err = conn.Write([]byte{request}); err == nil {
		line, err = bufio.NewReader(conn).ReadBytes('\n')
	}
	if !stopWaiting() {
		return nil, context.Cause(ctx)
	}
	if err == nil {
		err = json.Unmarshal(line, &lease.Status)
	}
	if err != nil {
		_ = conn.Close()
		return nil, classifyDisconnect(err)
	}
	return lease, nil
}

// classifyDisconnect returns ErrNoServer for the errors of a socket that nothing serves.
func classifyDisconnect(err error) error {
	for _, target := range []error{fs.ErrNotExist, io.EOF, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, syscall.ENOTCONN} {
		if errors.Is(err, target) {
			return ErrNoServer
		}
	}
	return err
}
