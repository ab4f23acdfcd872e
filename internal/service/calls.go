package service

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/work"
)

// evictAfter is how long a client must have stalled before its call gives way
// to another that needs its place or its memory.
const evictAfter = 10 * time.Second

var errShutdown = fault.Unavailable.Errorf("the server is shutting down")

// Outcome describes a finished call.
type Outcome struct {
	Method, Op     string
	Code           codes.Code
	Duration       time.Duration
	Sent, Received int64 // bytes of batches
}

// calls is the set of calls in progress.
type calls struct {
	// buffered is the input that all calls hold.
	buffered atomic.Int64
	handlers sync.WaitGroup

	mu        sync.Mutex
	open      map[*Call]struct{}
	fromNodes int // of the open ones
	closed    bool
	// draining refuses clients, and still serves other nodes.
	draining bool
}

// serve runs a handler as a call, and returns its gRPC error.
func (s *Service) serve(c *Call, need Need, handle func() error) error {
	err := c.authorize(need)
	if err == nil {
		err = s.attend(c, handle)
	}
	return s.finish(c, err)
}

// attend runs part of a call within the limits on calls and on stalling.
//
// The part has a goroutine of its own because gRPC's Send and Recv can only be
// interrupted by returning from the method, which ends a stalled call.
func (s *Service) attend(c *Call, part func() error) error {
	if err := s.calls.admit(c, s.config.MaxCalls); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		defer s.calls.handlers.Done()
		err := work.Protect(part)
		c.releaseMemory()
		s.calls.remove(c)
		done <- err
	}()
	return c.supervise(done)
}

// finish ends a call, and returns its gRPC error.
func (s *Service) finish(c *Call, err error) error {
	c.cancel(err)

	result := toStatus(err)
	if crash, ok := errors.AsType[*work.Panic](err); ok {
		s.config.Logger.Error("a call panicked", "op", c.op, "panic", crash.Value, "stack", string(crash.Stack))
	} else if result.Code() == codes.Internal {
		s.config.Logger.Error("a call failed", "op", c.op, "error", err)
	}
	if s.config.Observe != nil {
		s.config.Observe(Outcome{string(c.method), c.op, result.Code(), time.Since(c.began), c.sent.Load(), c.received.Load()})
	}
	return result.Err()
}

// supervise waits for the handler, or for a reason to end the call without it.
func (c *Call) supervise(done <-chan error) error {
	limit := c.service.config.StallTimeout
	timer := time.NewTimer(min(limit, evictAfter))
	defer timer.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-timer.C:
			stalled := c.stalled()
			if stalled >= limit {
				return fault.Unavailable.Errorf("the client neither sent nor read for %v, which is the server's limit", limit)
			}
			if c.hoards() {
				return fault.Unavailable.Errorf("the client kept this call waiting for over %v, and others were waiting for its memory", evictAfter)
			}
			timer.Reset(min(limit-stalled, time.Second))
		}
	}
}

func (cs *calls) admit(c *Call, limit int) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.closed || cs.draining && !c.fromNode {
		return errShutdown
	}
	if len(cs.open)-cs.fromNodes >= limit && !c.fromNode {
		var victim *Call
		longest := evictAfter
		for other := range cs.open {
			if stalled := other.stalled(); stalled > longest && !other.fromNode {
				victim, longest = other, stalled
			}
		}
		if victim == nil {
			return fault.Unavailable.Errorf("the server has %d calls in progress, which is its limit; try again", limit)
		}
		victim.cancel(fault.Unavailable.Errorf("the server reached its limit of %d calls, and ended this one, which had been idle longest", limit))
		delete(cs.open, victim)
	}
	if cs.open[c] = struct{}{}; c.fromNode {
		cs.fromNodes++
	}
	cs.handlers.Add(1)
	return nil
}

func (cs *calls) remove(c *Call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if delete(cs.open, c); c.fromNode {
		cs.fromNodes--
	}
}

func (cs *calls) count() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.open)
}

// Drain refuses the further calls of clients, and returns how many are left.
func (s *Service) Drain() (left int) {
	s.calls.mu.Lock()
	defer s.calls.mu.Unlock()
	s.calls.draining = true
	for c := range s.calls.open {
		if !c.fromNode {
			left++
		}
	}
	return left
}

func (cs *calls) close() {
	cs.mu.Lock()
	cs.closed = true
	for c := range cs.open {
		c.cancel(errShutdown)
	}
	cs.mu.Unlock()
	cs.handlers.Wait()
}

// stopwatch measures how long something has been waiting for the client.
type stopwatch struct{ since, earlier atomic.Int64 }

var epoch = time.Now()

func (w *stopwatch) start() { w.since.Store(int64(time.Since(epoch)) + 1) }
func (w *stopwatch) stop()  { w.earlier.Add(int64(w.elapsed())); w.since.Store(0) }

// restart forgets the wait in progress, if there is one.
func (w *stopwatch) restart() {
	if since := w.since.Load(); since != 0 {
		w.since.CompareAndSwap(since, int64(time.Since(epoch))+1)
	}
}

// sum is all the waiting so far.
func (w *stopwatch) sum() time.Duration { return time.Duration(w.earlier.Load()) + w.elapsed() }

func (w *stopwatch) elapsed() time.Duration {
	if since := w.since.Load(); since != 0 {
		return time.Since(epoch) - time.Duration(since)
	}
	return 0
}
