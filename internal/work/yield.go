package work

import (
	"runtime"
	"sync/atomic"
	"time"
)

// expectFor is how long after one request another is expected.
const expectFor = 250 * time.Millisecond

var (
	started     = time.Now()
	expectUntil atomic.Int64 // since started
)

// ExpectRequests tells computations that a client has just sent a batch to an exchange. A computation's
// own call does not count, since yielding would slow it for nobody.
func ExpectRequests() { expectUntil.Store(int64(time.Since(started) + expectFor)) }

// Yield lets small calls run between the pieces of a large job. Without [LeaveRoom] they
// wait for Go's scheduler, for up to 10 ms. With it they have threads, but the kernel may leave
// those waiting for its next tick. Yielding to the kernel also gives way to other programs,
// so that is done only while requests are expected.
func Yield() {
	if spare.Load() == 0 {
		runtime.Gosched()
	} else if int64(time.Since(started)) < expectUntil.Load() {
		yieldCore()
	}
}
