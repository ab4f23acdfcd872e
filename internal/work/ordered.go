package work

import (
	"context"
	"sync"
)

// ahead is how many results a goroutine of Ordered may have waiting.
const ahead = 2

// Ordered runs produce for each i below n, on about the given number of
// goroutines, and passes all that they yield to consume: on this goroutine, and
// in the order of i. It stops at the first error, and returns once all have ended.
func Ordered[T any](ctx context.Context, n, goroutines int, produce func(ctx context.Context, i int, yield func(T) error) error, consume func(T) error) error {
	if n == 1 {
		return produce(ctx, 0, consume)
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, errs := make([]chan T, n), make([]error, n)
	start := func(i int) {
		results[i] = make(chan T, ahead)
		yield := func(result T) error {
			select {
			case results[i] <- result:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		running.Go(func() {
			defer close(results[i])
			errs[i] = Protect(func() error { return produce(ctx, i, yield) })
		})
	}
	for i, started := 0, 0; i < n; i++ {
		// With twice as many under way, a core is seldom idle for one slow turn.
		for ; started < min(n, i+2*goroutines); started++ {
			start(started)
		}
		for result := range results[i] {
			if err := consume(result); err != nil {
				return err
			}
		}
		if errs[i] != nil {
			return errs[i]
		}
	}
	return nil
}
