package attach

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

func makePaths(t *testing.T) Paths {
	parent, err := os.MkdirTemp("/tmp", "") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(parent) })
	t.Setenv("FLIGHTD_RUNTIME_DIR", parent)
	paths, err := FindPaths(t.TempDir(), false)
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestOneOfConcurrentServersIsElected(t *testing.T) {
	paths := makePaths(t)
	if err := os.WriteFile(paths.leaseSocket(), nil, 0o600); err != nil { // refuses connections, like a stale socket
		t.Fatal(err)
	}
	var elected atomic.Int32
	var servers sync.WaitGroup
	for range 16 {
		servers.Go(func() {
			if listener, err := Listen(paths); err == nil {
				elected.Add(1)
				t.Cleanup(func() { _ = listener.Close() })
			} else if !errors.Is(err, ErrRunning) {
				t.Error(err)
			}
		})
	}
	if servers.Wait(); elected.Load() != 1 {
		t.Fatalf("%d servers were elected, expected 1", elected.Load())
	}
}

func TestAClientThatRacesAnIdleStopGetsALeaseOrAnUnlockedDirectory(t *testing.T) {
	paths := makePaths(t)
	for range 200 {
		listener, err := Listen(paths)
		if err != nil {
			t.Fatal(err)
		}
		err = errors.Join(os.WriteFile(listener.FlightSocket(), nil, 0o600), listener.Serve(Status{}, func() error { return nil }))
		if err != nil {
			t.Fatal(err)
		}
		var unlocked atomic.Bool
		var others sync.WaitGroup
		others.Go(func() {
			<-listener.Stopping()
			unlocked.Store(true)
			_ = listener.Close()
		})
		others.Go(func() { _, _ = StopIdle(t.Context(), paths) })

		switch lease, err := Dial(t.Context(), paths); {
		case err == nil:
			if unlocked.Load() {
				t.Error("the server stopped during a lease")
			}
			_ = lease.Close()
		case !errors.Is(err, ErrNoServer) || !unlocked.Load():
			t.Errorf("Dial failed with %v, and unlocked = %v", err, unlocked.Load())
		}
		others.Wait()
	}
}
