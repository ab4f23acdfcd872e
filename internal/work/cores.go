package work

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// spare is the part of GOMAXPROCS that no computation counts on.
var spare atomic.Int64

// Cores is how many goroutines a computation should use.
func Cores() int { return max(runtime.GOMAXPROCS(0)-int(spare.Load()), 1) }

// LeaveRoom lets more goroutines run at once than there are cores. While all that may run
// are computing, Go looks at the network only every 10 ms. With room to spare a thread
// always waits on it, and the kernel runs that thread as soon as a small call arrives.
var LeaveRoom = sync.OnceFunc(func() {
	cores := runtime.GOMAXPROCS(0)
	spare.Store(int64(cores + 2))
	runtime.GOMAXPROCS(2*cores + 2)
})
