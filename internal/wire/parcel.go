package wire

import (
	"context"
	"math"
	"runtime"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"

	"github.com/flightd/flightd/internal/pmem"
)

// smallPiece is the size up to which bytes are copied rather than lent. gRPC
// never gives back a buffer of this capacity or less.
var smallPiece = sort.Search(math.MaxInt32, func(size int) bool { return !mem.IsBelowBufferPoolingThreshold(size + 1) })

// A parcel keeps the bytes of one outgoing message valid while gRPC holds
// them. gRPC sees it as the pool that each of the message's buffers came from,
// and the last Put ends the leases.
//
// gRPC drops a message without a Put if its connection dies, or if its stream
// is cancelled just as it is queued. Nothing tells when the writer has stopped
// reading it. The only proof is that the parcel has become unreachable, so a
// cleanup ends those leases.
type parcel struct {
	leases  *leases // apart, because a cleanup cannot refer to its object
	out     atomic.Int32
	views   [][]byte
	scratch *[]byte // holds every copied byte
	run     []byte  // the part of scratch that is being appended to
	sent    func()
}

var parcels = sync.Pool{New: func() any {
	p := &parcel{leases: new(leases)}
	runtime.AddCleanup(p, (*leases).end, p.leases)
	return p
}}

// newParcel returns a parcel with room to append copied bytes to its run.
func newParcel(copied int, l *ledger) *parcel {
	p := parcels.Get().(*parcel)
	p.leases.begin(l)
	// The slack keeps the capacity of every run above smallPiece.
	p.scratch = buffers.Get(copied + smallPiece + 1)
	p.run = (*p.scratch)[:0]
	return p
}

// lend adds b, which must be longer than smallPiece, without copying it.
func (p *parcel) lend(b []byte) {
	if len(p.run) > 0 {
		p.views = append(p.views, p.run)
		p.run = p.run[len(p.run):]
	}
	p.views = append(p.views, b)
	p.leases.take(b)
}

// seal hands the message over to gRPC.
func (p *parcel) seal() mem.BufferSlice {
	if len(p.run) > 0 || len(p.views) == 0 {
		p.views = append(p.views, p.run)
	}
	p.out.Store(int32(len(p.views)))
	message := make(mem.BufferSlice, len(p.views))
	for i := range p.views {
		message[i] = mem.NewBuffer(&p.views[i], p)
	}
	return message
}

// Get completes mem.BufferPool. gRPC does not call it.
func (p *parcel) Get(n int) *[]byte { return buffers.Get(n) }

func (p *parcel) Put(*[]byte) {
	if p.out.Add(-1) > 0 {
		return
	}
	p.leases.end()
	if p.sent != nil {
		p.sent()
	}
	buffers.Put(p.scratch)
	clear(p.views)
	p.views, p.scratch, p.run, p.sent = p.views[:0], nil, nil, nil
	parcels.Put(p)
}

// leases is a set of retained mappings, entered in a connection's ledger while
// it is not empty.
type leases struct {
	mu       sync.Mutex // a cleanup is not otherwise ordered after the last use
	mappings []*pmem.Mapping
	ledger   *ledger
}

func (l *leases) begin(in *ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ledger = in
}

// take retains the mapping that holds b, and reports whether there is one.
func (l *leases) take(b []byte) bool {
	m := pmem.Lease(b)
	if m == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.mappings) == 0 && l.ledger != nil {
		l.ledger.open.Add(1)
	}
	l.mappings = append(l.mappings, m)
	return true
}

func (l *leases) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.mappings {
		m.Release()
	}
	if len(l.mappings) > 0 && l.ledger != nil {
		l.ledger.open.Add(-1)
	}
	clear(l.mappings)
	l.mappings, l.ledger = l.mappings[:0], nil
}

// A ledger counts the parcels with leases that are queued on one connection.
type ledger struct{ open atomic.Int64 }

// ledgerOf returns the ledger of a stream's connection, or nil if that is not
// one of ours.
func ledgerOf(ctx context.Context) *ledger {
	if p, ok := peer.FromContext(ctx); ok {
		if a, ok := p.LocalAddr.(localAddr); ok {
			return a.ledger
		}
	}
	return nil
}

// settle recovers the leases of messages that gRPC dropped. A server that sends
// from mappings makes so little garbage that the next collection may be minutes
// away, and until then a dropped dataset would keep its disk space.
// It takes several tries if a handler is slow to let go of its stream.
func (l *ledger) settle() {
	for wait := 50 * time.Millisecond; wait < time.Minute && l.open.Load() > 0; wait *= 4 {
		time.Sleep(wait)
		collect(l)
	}
}

var collecting sync.Mutex

// collect runs the garbage collector for l, and then keeps other callers out
// for long enough that dying clients cannot take more than a tenth of the time.
func collect(l *ledger) {
	collecting.Lock()
	defer collecting.Unlock()
	if l.open.Load() > 0 {
		start := time.Now()
		runtime.GC()
		time.Sleep(9 * time.Since(start))
	}
}
