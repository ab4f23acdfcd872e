package transform_test

import (
	"context"
	"fmt"
	"log"

	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// Two days of readings, chunked by day, less one row of means, chunked otherwise.
func Example() {
	readings, err := transform.Chunked(transform.NewBlock(layout.Whole([]int64{2, 3}), []int16{11, 22, 33, 9, 18, 27}), []int64{1, 3})
	if err != nil {
		log.Fatal(err)
	}
	means, err := transform.Chunked(transform.NewBlock(layout.Whole([]int64{1, 3}), []float32{10, 20, 30}), []int64{1, 2})
	if err != nil {
		log.Fatal(err)
	}
	subtract, err := transform.ParseFunc("subtract")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := transform.Join{
		Left:  transform.Operand{Source: readings},
		Right: transform.Operand{Source: means},
		Func:  subtract,
	}.Plan()
	if err != nil {
		log.Fatal(err)
	}
	err = plan.Run(context.Background(), func(chunk int64, piece transform.Block) error {
		fmt.Println(chunk, piece.Box, piece.Type, transform.Cells[float32](piece))
		return nil
	}, transform.Options{Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 0 [0:1, 0:3] float32 [1 2 3]
	// 1 [1:2, 0:3] float32 [-1 -2 -3]
}
