package transform

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flightd/flightd/internal/work"
	"github.com/flightd/flightd/layout"
)

// unit is a box of work. If the work is ordered, after is closed once the unit
// before it has succeeded.
type unit struct {
	layout.Box
	after, done chan struct{}
}

// wait returns when the unit's results may be given.
func (u unit) wait(ctx context.Context) error {
	if u.after != nil {
		select {
		case <-u.after:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// parallel shares boxes among goroutines. Each calls start once, and gives its
// boxes to the function that start returns.
func parallel(ctx context.Context, workers int, ordered bool, boxes iter.Seq[layout.Box], start func(context.Context) func(unit) error) error {
	pull, stop := iter.Pull(boxes)
	defer stop()
	var mu sync.Mutex
	var last chan struct{}
	next := func() (u unit, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if u.Box, ok = pull(); ordered {
			u.after, u.done = last, make(chan struct{})
			last = u.done
		}
		return u, ok
	}
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() (err error) {
			// No caller could recover from a panic on this goroutine.
			defer func() {
				if r := recover(); r != nil {
					err = fmt.Errorf("the computation panicked: %v", r)
				}
			}()
			do := start(ctx)
			for u, ok := next(); ok; u, ok = next() {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(u); err != nil {
					return err
				}
				if ordered {
					close(u.done)
				}
				work.Yield()
			}
			return nil
		})
	}
	return group.Wait()
}
