// Package work runs the goroutines of a request, so that their failures fail
// the request and not the process.
package work

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/flightd/flightd/internal/pmem"
)

// Panic is the error of work that panicked.
type Panic struct {
	Value any
	Stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Protect runs work so that a panic, or a fault in a mapped file, fails it
// alone. Every goroutine that serves a request starts with it.
func Protect(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{value, debug.Stack()}
		}
	}()
	return pmem.Guard(work)
}

// Parallel runs work for each i below n, on at most the given number of
// goroutines, and stops at the first error.
func Parallel(ctx context.Context, n, goroutines int, work func(ctx context.Context, i int) error) error {
	if n == 1 {
		return work(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	drain := func() error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := work(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}
	for range min(n, goroutines) {
		group.Go(func() error { return Protect(drain) })
	}
	return group.Wait()
}
