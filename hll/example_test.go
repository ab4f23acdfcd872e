package hll_test

import (
	"fmt"
	"log"

	"github.com/flightd/flightd/hll"
)

func Example() {
	var monday, tuesday hll.Sketch
	for user := range int64(60_000) {
		monday.AddInt64(user)
		tuesday.AddInt64(user + 40_000)
	}

	// These bytes are what Spark's hll_sketch_estimate and hll_union take.
	data, _ := tuesday.MarshalBinary()
	var both hll.Sketch
	if err := both.UnmarshalBinary(data); err != nil {
		log.Fatal(err)
	}
	if err := both.Merge(&monday); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("about %.0f users, in %d bytes\n", both.Estimate(), len(data))
	// Output: about 102879 users, in 4136 bytes
}
