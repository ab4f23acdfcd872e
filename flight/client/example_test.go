package client_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// must panics on an error, to keep the examples short.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs a server in this process, and returns a client of it.
func start() (c *client.Client, stop func()) {
	dir := must(os.MkdirTemp("", "example"))
	service := must(flight.Open(dir, flight.Config{}))
	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(flight.Listener(listener)) }()

	c = must(client.Dial(listener.Addr().String(), client.Options{}))
	return c, func() {
		_ = c.Close()
		server.Stop()
		_, _ = service.Close(), os.RemoveAll(dir)
	}
}

func Example() {
	c, stop := start()
	defer stop()
	ctx := context.Background()

	schema := arrow.NewSchema([]arrow.Field{{Name: "tokens", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32)}}, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader(`[{"tokens": [1, 2, 3]}, {"tokens": []}, {"tokens": [4]}]`))
	docs := c.Table("docs")
	must(docs.Put(ctx, schema, client.Seq(must(record, err)), client.PutOptions{Mode: client.Overwrite}))

	for record, err := range must(docs.Scan(ctx, client.ScanOptions{})).All() {
		fmt.Println(must(record, err).Column(0))
	}
	fmt.Println(must(docs.Take(ctx, []int64{2, 0}, client.TakeOptions{}))[0].Column(0))
	// Output:
	// [[1 2 3] [] [4]]
	// [[4] [1 2 3]]
}

func ExampleSketches() {
	c, stop := start()
	defer stop()
	ctx := context.Background()

	visitors := c.Sketches("visitors")
	must(visitors.Create(ctx, client.SketchOptions{}))
	must(visitors.AddStrings(ctx, []int64{7, 7, 7, 8}, []string{"ann", "bob", "ann", "ann"}))
	fmt.Printf("%.0f\n", must(visitors.Estimates(ctx, []int64{7, 8, 9})))
	// Output: [2 1 0]
}

func ExampleJoin() {
	c, stop := start()
	defer stop()
	ctx := context.Background()

	shape := []int64{2, 2}
	for name, cells := range map[string][]float32{"u": {3, 5, 8, 7}, "v": {4, 12, 15, 24}} {
		must(c.Array(name).Create(ctx, client.ArrayFacts{DType: "float32", Shape: shape, Chunks: shape}, false))
		must(c.Array(name).Write(ctx, client.Seq(transform.NewBlock(layout.Whole(shape), cells)), client.Guard{}))
	}
	join := client.Join{Func: "hypot", Left: client.Operand{Array: c.Array("u")}, Right: client.Operand{Array: c.Array("v")}}
	must(c.Store(ctx, join, client.Out{Name: "speed"}, nil))
	fmt.Println(transform.Cells[float32](must(c.Array("speed").Read(ctx, layout.Box{}))))
	// Output: [5 13 17 25]
}
