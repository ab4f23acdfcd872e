package service

import (
	"context"
	"sync"
	"sync/atomic"
)

// overdraft lets a call that holds part of the pool of batches go on while the pools are used
// up. It cannot just queue, because the calls ahead of it may be waiting for what it holds.
// One call at a time has the turn, and takes one message and one batch beyond the pools.
type overdraft struct {
	turn    gate // shared by all calls
	asking  gate // the handler and the inbox share the turn, so one asks for it at a time
	message gate
	uses    atomic.Int32 // of the turn

	// Only dictionaries are held from one message to the next.
	hasDictionaries  <-chan struct{}
	noteDictionaries func()
}

func newOverdraft(turn gate) *overdraft {
	noted := make(chan struct{})
	return &overdraft{
		turn: turn, asking: newGate(), message: newGate(),
		hasDictionaries: noted, noteDictionaries: sync.OnceFunc(func() { close(noted) }),
	}
}

// waiter waits for some memory. If it returns no release, ctx has ended.
type waiter func(ctx context.Context) (release func())

// never is a [waiter] for a call that has to queue.
func never(ctx context.Context) func() {
	<-ctx.Done()
	return nil
}

// forBatch is a [waiter].
func (o *overdraft) forBatch(ctx context.Context) func() {
	if !o.asking.enter(ctx) {
		return nil
	}
	defer o.asking.leave()
	if o.uses.Add(1) == 1 && !o.turn.enter(ctx) {
		o.uses.Add(-1)
		return nil
	}
	return func() {
		if o.uses.Add(-1) == 0 {
			o.turn.leave()
		}
	}
}

// forMessage is a [waiter].
func (o *overdraft) forMessage(ctx context.Context) func() {
	select {
	case <-o.hasDictionaries:
	case <-ctx.Done():
		return nil
	}
	if !o.message.enter(ctx) {
		return nil
	}
	release := o.forBatch(ctx)
	if release == nil {
		o.message.leave()
		return nil
	}
	return func() { release(); o.message.leave() }
}

// sooner returns the release of whichever waiter is served first, or of a if both are.
func sooner(ctx context.Context, a, b waiter) (release func()) {
	ctx, cancel := context.WithCancel(ctx)
	fromB := make(chan func())
	go func() { release := b(ctx); cancel(); fromB <- release }()
	release = a(ctx)
	cancel()
	other := <-fromB
	if release == nil {
		return other
	} else if other != nil {
		other()
	}
	return release
}

// gate is a lock whose waiters can give up.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) enter(ctx context.Context) bool {
	select {
	case g <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (g gate) leave() { <-g }
