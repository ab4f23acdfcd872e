package service

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/internal/budget"
	"github.com/flightd/flightd/internal/fault"
	"github.com/flightd/flightd/internal/wire"
)

const (
	// freeBytes is what a call may hold of each pool without asking, so that small
	// lookups never queue behind large uploads.
	freeBytes = 128 << 10
	// memoryPatience bounds a wait for a pool.
	memoryPatience = time.Minute
	// bytesPerValue is the heap that an exchange uses for each value of its input: as a
	// key, a hash, a place in a sort and an answer.
	bytesPerValue = 32
)

// holding is what one call holds of one pool.
type holding struct {
	pool  *budget.Pool // nil without a budget
	bytes atomic.Int64
}

// reserve waits for more bytes, from the pool or else from overdraw. release may be called more than once.
func (h *holding) reserve(ctx context.Context, bytes int64, overdraw waiter) (release func(), err error) {
	total, giveBack := h.bytes.Add(bytes), func() {}
	if h.pool != nil && total > freeBytes {
		giveBack = h.pool.TryReserve(bytes)
	}
	if giveBack == nil {
		patient, cancel := context.WithTimeout(ctx, memoryPatience)
		defer cancel()
		giveBack = sooner(patient, func(ctx context.Context) func() {
			release, _ := h.pool.Reserve(ctx, bytes) // it fails only when ctx ends
			return release
		}, overdraw)
	}
	if giveBack == nil {
		h.bytes.Add(-bytes)
		return nil, cmp.Or(context.Cause(ctx), fault.Unavailable.Errorf("other calls have held the server's memory for %v; try again", memoryPatience))
	}
	return sync.OnceFunc(func() { h.bytes.Add(-bytes); giveBack() }), nil
}

// message is a received message, and the memory that it holds.
type message struct {
	*wire.Data
	release func()
}

// receive waits for a message, and for the memory to hold it.
func (c *Call) receive(ctx context.Context) (m message, err error) {
	m.release = func() {}
	if c.service.received == nil {
		m.Data, err = wire.Recv(c.stream)
		return m, err
	}
	m.Data, err = wire.RecvAdmitted(c.stream, func(size int) error {
		if limit := c.service.config.MaxMessage; int64(size) > limit && !c.fromNode {
			return status.Errorf(codes.ResourceExhausted, "received a message larger than max (%d vs. %d); send smaller batches", size, limit)
		}
		c.queued.Store(true)
		release, err := c.messages.reserve(ctx, int64(size), c.overdraft.forMessage)
		c.receiving.restart()
		c.queued.Store(false)
		if err == nil {
			m.release = release
		}
		return err
	})
	if err != nil {
		m.release()
	}
	return m, err
}

// admitBatch reserves what a batch will take beyond its message, until the next message.
func (c *Call) admitBatch(bytes, values int64) error {
	if c.method == doExchange {
		bytes += bytesPerValue * values
	}
	if pool := c.batches.pool; pool != nil && bytes+c.batches.bytes.Load() > pool.Limit {
		return fault.Invalid.Errorf("a batch needs %d bytes of memory, with its dictionaries, and the server has %d for all; send smaller batches",
			bytes+c.batches.bytes.Load(), pool.Limit)
	}
	overdraw := never
	if c.batches.bytes.Load() > freeBytes {
		overdraw = c.overdraft.forBatch
	}
	release, err := c.batches.reserve(c.ctx, bytes, overdraw)
	if err == nil {
		c.untilNext = append(c.untilNext, release)
	}
	return err
}

// admitDictionaries reserves for a stream's dictionaries until the call ends. It is the
// call's only reservation when it returns.
func (c *Call) admitDictionaries() error {
	c.releaseBatch()
	// One that grows by deltas, or is replaced, exists twice for a while.
	err := c.admitBatch(max(2*(c.decoder.Held()+c.inline.getDictionaryBytes())-c.batches.bytes.Load(), 0), 0)
	c.untilEnd, c.untilNext = append(c.untilEnd, c.untilNext...), nil
	if c.batches.bytes.Load() > freeBytes {
		c.overdraft.noteDictionaries()
	}
	return err
}

func (c *Call) releaseBatch() {
	for _, release := range c.untilNext {
		release()
	}
	c.untilNext = c.untilNext[:0]
}

// releaseMemory is called once the handler has returned.
func (c *Call) releaseMemory() {
	c.untilNext, c.untilEnd = append(c.untilNext, c.untilEnd...), nil
	c.releaseBatch()
}

// HoldsMemory notes that the call takes part of the engine's memory limit, so it may
// not dawdle for long while others wait for that.
func (c *Call) HoldsMemory() { c.holdsMemory.Store(true) }

// hoards reports whether the call should end because its client is keeping others from
// memory: it has stalled, or it is slow and they have waited long.
func (c *Call) hoards() bool {
	slow := !c.queued.Load() && c.sending.sum()+c.receiving.sum() > time.Since(c.began)*3/4
	for pool, holds := range map[*budget.Pool]bool{
		c.service.engine.Memory: c.holdsMemory.Load(), c.messages.pool: c.messages.bytes.Load() > freeBytes, c.batches.pool: c.batches.bytes.Load() > freeBytes,
	} {
		if pool != nil && holds && (c.stalled() >= evictAfter && pool.Wanted() || slow && pool.Starved(evictAfter)) {
			return true
		}
	}
	return false
}
