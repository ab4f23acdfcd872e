package wire

import (
	"net"
	"os"
	"sync"
	"time"
)

const (
	// Write waits once this much is queued. As much again may be in the hands
	// of the kernel.
	maxQueued = 1 << 20
	// Over loopback, the kernel's own larger buffer gains nothing and makes
	// gRPC's C++ client read so far ahead that it spends its time on page faults.
	loopbackBuffer = 512 << 10
	// Copied bytes are packed into blocks of this size.
	blockSize = 64 << 10
	// A closed connection has this long to send what was queued.
	linger = time.Second
)

// Listener returns l with connections that gather writes. A server with
// [ServerOptions] needs it for speed, with or without TLS.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if tcp, ok := c.(*net.TCPConn); ok && tcp.LocalAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = tcp.SetWriteBuffer(loopbackBuffer) // only speed depends on it
	}
	return gather(c), nil
}

// conn stands in for gRPC's write buffer, which copies everything. gRPC writes
// a 9-byte header and at most 16 KiB at a time; conn queues mapped slices as
// they are, copies the others, and sends many frames in one writev.
//
// gRPC never says when it has finished writing, so a goroutine sends whatever
// is queued as soon as it can. Batches form while it is in the kernel.
type conn struct {
	net.Conn
	ledger *ledger

	writing sync.Mutex    // one Write at a time waits for room
	work    chan struct{} // the queue is not empty, or err is set
	room    chan struct{} // the queue was emptied, or err or deadline changed

	mu       sync.Mutex
	queue    *queue
	deadline time.Time
	err      error // what Write returns from now on
	closed   bool
}

func gather(socket net.Conn) *conn {
	setUserTimeout(socket)
	c := &conn{
		Conn:   socket,
		ledger: new(ledger),
		work:   make(chan struct{}, 1),
		room:   make(chan struct{}, 1),
		queue:  new(queue),
	}
	go c.flush()
	return c
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.queue.size >= maxQueued {
		c.awaitRoom()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.queue.size == 0 {
		signal(c.work)
	}
	c.queue.add(b)
	return len(b), nil
}

// awaitRoom is called with c.mu held, and gives it up while it waits.
func (c *conn) awaitRoom() {
	var expired <-chan time.Time
	if !c.deadline.IsZero() {
		left := time.Until(c.deadline)
		if left <= 0 {
			c.err = os.ErrDeadlineExceeded
			return
		}
		expired = time.After(left)
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-c.room:
	case <-expired:
	}
}

// flush sends the queue until the connection is closed. It owns the socket's
// write side, and closes the socket.
func (c *conn) flush() {
	q := new(queue)
	var failed error
	for closed := false; !closed; {
		<-c.work
		c.mu.Lock()
		q, c.queue, closed = c.queue, q, c.closed
		c.mu.Unlock()
		signal(c.room)

		if failed == nil {
			if failed = q.writeTo(c.Conn); failed != nil {
				c.fail(failed)
			}
		}
		q.reset()
	}
	_ = c.Conn.Close() // Close has returned; there is nobody to tell
	c.ledger.settle()
}

// fail stops both directions. gRPC leaves it to its reader to notice a broken
// connection, but a write can fail on a healthy socket: from a truncated file.
func (c *conn) fail(err error) {
	c.mu.Lock()
	c.err = err
	c.mu.Unlock()
	signal(c.room)
	_ = c.Conn.Close() // err says more
}

// Close returns at once. What is queued is still sent, as from a socket's own
// buffer.
func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed, c.err = true, net.ErrClosed
	signal(c.work)
	signal(c.room)
	// These fail only on a socket that fail has closed already.
	_ = c.SetReadDeadline(time.Now())
	_ = c.Conn.SetWriteDeadline(time.Now().Add(linger))
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetWriteDeadline(t); err != nil {
		return err
	}
	return c.SetReadDeadline(t)
}

// SetWriteDeadline limits the wait for room in the queue. It must not reach
// the socket: TLS sets a deadline in the past right after its last Write.
func (c *conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = t
	signal(c.room)
	return nil
}

// LocalAddr is how a stream finds its connection's ledger: of a connection,
// gRPC shows handlers only the addresses.
func (c *conn) LocalAddr() net.Addr { return localAddr{c.Conn.LocalAddr(), c.ledger} }

type localAddr struct {
	net.Addr
	ledger *ledger
}

// A queue is the argument of one writev, and what keeps its bytes valid.
type queue struct {
	size   int
	pieces net.Buffers
	unsent net.Buffers // a field so that WriteTo's receiver is not allocated
	leases leases
	blocks []*[]byte
	free   []byte // the unused end of the last block
	copied bool   // the last piece ends where free begins
}

func (q *queue) add(b []byte) {
	q.size += len(b)
	if len(b) > smallPiece && q.leases.take(b) {
		q.pieces, q.copied = append(q.pieces, b), false
		return
	}
	for len(b) > 0 {
		if len(q.free) == 0 {
			block := buffers.Get(blockSize)
			q.blocks, q.free, q.copied = append(q.blocks, block), *block, false
		}
		if !q.copied {
			q.pieces, q.copied = append(q.pieces, q.free[:0]), true
		}
		n := copy(q.free, b)
		last := &q.pieces[len(q.pieces)-1]
		*last, q.free, b = (*last)[:len(*last)+n], q.free[n:], b[n:]
	}
}

func (q *queue) writeTo(socket net.Conn) error {
	q.unsent = q.pieces
	_, err := q.unsent.WriteTo(socket)
	return err
}

func (q *queue) reset() {
	q.leases.end()
	for _, block := range q.blocks {
		buffers.Put(block)
	}
	clear(q.blocks)
	clear(q.pieces)
	q.size, q.pieces, q.blocks, q.free, q.copied = 0, q.pieces[:0], q.blocks[:0], nil, false
}
