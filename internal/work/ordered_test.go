package work

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
)

func TestOrderedKeepsOrderAndStopsEverything(t *testing.T) {
	var running atomic.Int64
	produce := func(_ context.Context, i int, yield func(int) error) (err error) {
		running.Add(1)
		defer running.Add(-1)
		for j := 0; j < 10 && err == nil; j++ {
			err = yield(10*i + j)
		}
		return err
	}
	enough, next := errors.New("enough"), 0
	err := Ordered(t.Context(), 100, 3, produce, func(got int) error {
		if got != next {
			t.Fatalf("got %d, want %d", got, next)
		}
		if next++; next == 555 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || running.Load() != 0 {
		t.Errorf("got %v, with %d still running", err, running.Load())
	}
}
