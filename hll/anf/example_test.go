package anf_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flightd/flightd/hll/anf"
)

func Example() {
	// The path 10 - 20 - 30 - 40.
	edges := func(add func(source, target []int64) error) error {
		return add([]int64{10, 20, 30}, []int64{20, 30, 40})
	}
	result, err := anf.Run(context.Background(), edges, anf.Options{LgK: 12, Direction: anf.Both})
	if err != nil {
		log.Fatal(err)
	}
	defer result.Close()

	for i, id := range result.IDs {
		fmt.Printf("node %d: closeness %.2f, harmonic %.1f\n", id, result.Closeness(i), result.Harmonic[i])
	}
	fmt.Printf("mean distance %.2f\n", result.Neighbourhood.MeanDistance())
	// Output:
	// node 10: closeness 0.50, harmonic 1.8
	// node 20: closeness 0.75, harmonic 2.5
	// node 30: closeness 0.75, harmonic 2.5
	// node 40: closeness 0.50, harmonic 1.8
	// mean distance 1.67
}
