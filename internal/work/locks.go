package work

import (
	"context"
	"slices"
	"sync"
)

// Locks has a lock for every key. The zero value is ready for use.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// Lock takes the keys in order, and returns the function that frees them.
func (l *Locks) Lock(ctx context.Context, keys ...string) (unlock func(), err error) {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	for i, key := range keys {
		for busy := l.try(key); busy != nil; busy = l.try(key) {
			select {
			case <-busy:
			case <-ctx.Done():
				l.free(keys[:i])
				return nil, ctx.Err()
			}
		}
	}
	return func() { l.free(keys) }, nil
}

func (l *Locks) free(keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		close(l.held[key])
		delete(l.held, key)
	}
}

// try takes key, or returns a channel that is closed when it is freed.
func (l *Locks) try(key string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy, ok := l.held[key]; ok {
		return busy
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[key] = make(chan struct{})
	return nil
}
