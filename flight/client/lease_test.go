package client_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/internal/daemon"
)

func TestPinRenewsItsVersionWhileReachable(t *testing.T) {
	var config daemon.Config
	config.Store.Retention = time.Second
	c, ctx := dial(t, serve(t, config), client.Options{}), t.Context()
	a := c.Array("a")
	waitForVersionCount := func(expected int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); len(must(c.Versions(ctx, "a"))) != expected; time.Sleep(50 * time.Millisecond) {
			if runtime.GC(); time.Now().After(deadline) {
				t.Fatalf("versions = %v, expected %d of them", must(c.Versions(ctx, "a")), expected)
			}
		}
	}
	must(a.Create(ctx, client.ArrayFacts{DType: "int64", Shape: []int64{1}, Chunks: []int64{1}}, false))
	pinned := must(a.Pin(ctx))
	must(a.Resize(ctx, []int64{2}, client.Guard{}))
	must(a.Resize(ctx, []int64{3}, client.Guard{}))
	waitForVersionCount(2)
	if d := must(pinned.Describe(ctx)); d.Version != 1 {
		t.Errorf("the pinned handle has version %d, expected 1", d.Version)
	}
	waitForVersionCount(1)
}
