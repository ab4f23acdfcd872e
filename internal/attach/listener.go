package attach

import (
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// IdleTimeout is how long an embedded server outlasts its last lease. It lets
	// consecutive commands share one server.
	IdleTimeout = 3 * time.Second
	// stopTimeout is how long a stop request waits for the last lease to end.
	stopTimeout = time.Second
	// checkInterval is the time between two checks that a server can still be found.
	checkInterval = time.Second
	// acceptBackoff follows a failed accept, whose usual cause is the limit on file descriptors.
	acceptBackoff = 50 * time.Millisecond
)

// ErrRunning is why Listen fails if another server has the lease socket.
var ErrRunning = errors.New("another server is running")

// Listener is a server's lease socket.
type Listener struct {
	paths        Paths
	flightSocket string
	listener     *net.UnixListener
	socketInfo   os.FileInfo

	// Serve sets these before it closes serving.
	status   []byte
	validate func() error // nil unless the server is embedded

	serving, stopping, closed chan struct{}

	mu           sync.Mutex
	leases       map[net.Conn]struct{}
	idleSince    time.Time
	stopRequests int
	stopReason   string // set when stopping is closed
}

// Listen binds the lease socket. Its clients wait until Serve or Close.
func Listen(paths Paths) (*Listener, error) {
	// The lock makes one step of finding the socket stale and replacing it.
	directory, err := os.Open(filepath.Dir(paths.prefix))
	if err != nil {
		return nil, err
	}
	defer func() { _ = directory.Close() }()
	if err := unix.Flock(int(directory.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	if conn, err := net.Dial("unix", paths.leaseSocket()); err == nil {
		_ = conn.Close()
		return nil, ErrRunning
	} else if !errors.Is(classifyDisconnect(err), ErrNoServer) {
		return nil, err
	}
	if err := removeStaleSockets(directory, paths); err != nil {
		return nil, err
	}
	l := &Listener{
		paths: paths, flightSocket: paths.prefix + "-" + rand.Text()[:socketIDLength], leases: map[net.Conn]struct{}{},
		serving: make(chan struct{}), stopping: make(chan struct{}), closed: make(chan struct{}),
	}
	if l.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: paths.leaseSocket()}); err != nil {
		return nil, err
	}
	if l.socketInfo, err = os.Stat(paths.leaseSocket()); err != nil {
		return nil, errors.Join(err, l.listener.Close())
	}
	go l.acceptConnections()
	return l, nil
}

// removeStaleSockets removes the sockets of a server that was killed.
func removeStaleSockets(directory *os.File, paths Paths) error {
	names, err := directory.Readdirnames(0)
	for _, name := range names {
		if path := filepath.Join(directory.Name(), name); strings.HasPrefix(path, paths.prefix) && path != paths.Log() {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// FlightSocket returns the path at which the server must listen for Flight calls.
func (l *Listener) FlightSocket() string { return l.flightSocket }

// Serve starts to grant leases. A server with a validate function is embedded: it is told
// to stop when it is idle, or when validate fails because its data directory is gone.
func (l *Listener) Serve(status Status, validate func() error) error {
	status.Socket, status.PID = l.flightSocket, os.Getpid()
	line, err := json.Marshal(status)
	if err != nil {
		return err
	}
	l.status, l.validate, l.idleSince = append(line, '\n'), validate, time.Now()
	close(l.serving)
	if validate != nil {
		go l.monitor()
	}
	return nil
}

// Stopping is closed once the listener grants no more leases.
func (l *Listener) Stopping() <-chan struct{} { return l.stopping }

// Stop ends all leases, and returns the reason of the first Stop. New clients wait until Close.
func (l *Listener) Stop(reason string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopLocked(reason)
	return l.stopReason
}

func (l *Listener) stopLocked(reason string) {
	if l.stopReason != "" {
		return
	}
	l.stopReason = reason
	close(l.stopping)
	for conn := range l.leases {
		_ = conn.Close()
	}
}

// Close lets another server start. The data directory must have been closed.
func (l *Listener) Close() error {
	l.Stop("closed")
	l.listener.SetUnlinkOnClose(l.ownsSocket())
	defer close(l.closed)
	return l.listener.Close()
}

func (l *Listener) ownsSocket() bool {
	info, err := os.Stat(l.paths.leaseSocket())
	return err == nil && os.SameFile(info, l.socketInfo)
}

func (l *Listener) acceptConnections() {
	for {
		conn, err := l.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptBackoff)
		default:
			go l.handleConnection(conn)
		}
	}
}

func (l *Listener) handleConnection(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var request [1]byte
	if _, err := io.ReadFull(conn, request[:]); err != nil {
		return
	}
	select {
	case <-l.serving:
	case <-l.closed:
		return
	}
	switch {
	case request[0] == requestAttach && l.addLease(conn):
		defer l.removeLease(conn)
		if _, err := conn.Write(l.status); err == nil {
			_, _ = io.Copy(io.Discard, conn) // until the client closes or exits
		}
	case request[0] == requestStop && !l.stopWhenIdle():
		_, _ = conn.Write(l.status)
	default:
		<-l.closed
	}
}

func (l *Listener) addLease(conn net.Conn) bool {
	l.stopIfUnreachable()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopReason == "" {
		l.leases[conn] = struct{}{}
	}
	return l.stopReason == ""
}

func (l *Listener) removeLease(conn net.Conn) {
	l.mu.Lock()
	delete(l.leases, conn)
	l.idleSince = time.Now()
	l.mu.Unlock()
	l.stopIfIdle()
}

// stopWhenIdle reports whether the server is stopping. It allows for a client that has
// exited, and whose lease has not been seen to end yet.
func (l *Listener) stopWhenIdle() bool {
	addRequests := func(count int) (stopping bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.stopRequests += count
		return l.stopReason != ""
	}
	addRequests(1)
	if l.validate != nil {
		l.stopIfIdle()
		select {
		case <-l.stopping:
		case <-time.After(stopTimeout):
		}
	}
	return addRequests(-1)
}

func (l *Listener) stopIfIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.validate != nil && len(l.leases) == 0 && (l.stopRequests > 0 || time.Since(l.idleSince) >= IdleTimeout) {
		l.stopLocked("no clients")
	}
}

// stopIfUnreachable keeps an embedded server from serving a data directory that was
// deleted or moved, and from locking one for which new clients cannot find it.
func (l *Listener) stopIfUnreachable() {
	if l.validate == nil {
		return
	}
	if err := l.validate(); err != nil {
		l.Stop(err.Error())
	} else if _, err := os.Stat(l.flightSocket); err != nil || !l.ownsSocket() {
		l.Stop("socket removed")
	}
}

func (l *Listener) monitor() {
	for {
		select {
		case <-l.stopping:
			return
		case <-time.After(checkInterval):
			l.stopIfUnreachable()
			l.stopIfIdle()
		}
	}
}
