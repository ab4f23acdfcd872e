// Command roundtrip asks a server for one random key or row at a time, and prints
// the median and the 99th percentile of the waits in microseconds.
//
//	roundtrip ADDRESS get|take|echo NAME SIZE REQUESTS [PAUSE]
//
// With a pause between the requests, it stops early once its input ends. With no
// arguments it prints an address, and is the server for echo there.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/flightd/flightd/flight/client"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func lookupOf(ctx context.Context, address, op, name string, size int64) (roundTrip func()) {
	c := must(client.Dial(address, client.Options{NoMapping: true}))
	var lookup *client.Lookup
	if op == "get" {
		lookup = must(c.Sketches(name).Lookup(ctx, client.GetOptions{}))
	} else {
		lookup = must(c.Table(name).Lookup(ctx, client.TakeOptions{}))
	}
	return func() { must(lookup.Get([]int64{rand.Int64N(size)})) }
}

func main() {
	var roundTrip func()
	switch ctx := context.Background(); {
	case len(os.Args) == 1:
		log.Fatal(serveEcho())
	case len(os.Args) < 6:
		log.Fatal("usage: roundtrip ADDRESS get|take|echo NAME SIZE REQUESTS [PAUSE]")
	case os.Args[2] == "echo":
		roundTrip = echoOf(ctx, os.Args[1])
	default:
		roundTrip = lookupOf(ctx, os.Args[1], os.Args[2], os.Args[3], must(strconv.ParseInt(os.Args[4], 10, 64)))
	}
	var pause time.Duration
	var stopped atomic.Bool
	if len(os.Args) > 6 {
		pause = must(time.ParseDuration(os.Args[6]))
		go func() {
			must(io.ReadAll(os.Stdin))
			stopped.Store(true)
		}()
	}
	var waits []time.Duration
	for requests := must(strconv.Atoi(os.Args[5])); len(waits) < requests && !stopped.Load(); time.Sleep(pause) {
		start := time.Now()
		roundTrip()
		waits = append(waits, time.Since(start))
	}
	slices.Sort(waits)
	fmt.Println(1e6*waits[len(waits)/2].Seconds(), 1e6*waits[len(waits)*99/100].Seconds())
}
