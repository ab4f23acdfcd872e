package flight_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	flightgen "github.com/apache/arrow/go/v15/arrow/flight/gen/flight"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/layout"
	"github.com/flightd/flightd/transform"
)

// must and check panic on an error, to keep the examples short.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var plainText = grpc.WithTransportCredentials(insecure.NewCredentials())

func Example() {
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	service := must(flight.Open(dir, flight.Config{}))
	defer service.Close()

	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(flight.Listener(listener)) }()
	defer server.Stop()

	ctx := context.Background()
	conn := must(grpc.NewClient(listener.Addr().String(), plainText))
	defer conn.Close()
	fmt.Println(must(grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})).Status)
	c := must(client.Dial(listener.Addr().String(), client.Options{}))
	defer c.Close()
	fmt.Println(must(c.Sketches("visitors").Create(ctx, client.SketchOptions{})).Kind)
	// Output:
	// SERVING
	// sketches
}

// open is the first example's service, with a function that serves it.
func open(config flight.Config) (service *flight.Service, serve func() *client.Client, stop func()) {
	dir := must(os.MkdirTemp("", "example"))
	service = must(flight.Open(dir, config))
	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c := must(client.Dial(listener.Addr().String(), client.Options{}))
	serve = func() *client.Client {
		go func() { _ = server.Serve(flight.Listener(listener)) }()
		return c
	}
	return service, serve, func() {
		server.Stop()
		check(errors.Join(c.Close(), service.Close(), os.RemoveAll(dir)))
	}
}

// clock is a host's own Flight service.
type clock struct{ arrowflight.BaseFlightServer }

func (*clock) DoAction(_ *arrowflight.Action, stream arrowflight.FlightService_DoActionServer) error {
	return stream.Send(&arrowflight.Result{Body: []byte(`"noon"`)})
}

func ExampleConfig_fallback() {
	_, serve, stop := open(flight.Config{
		Fallback: func(r grpc.ServiceRegistrar) { flightgen.RegisterFlightServiceServer(r, &clock{}) },
	})
	defer stop()
	c, ctx := serve(), context.Background()

	var now string
	check(c.Action(ctx, "time", nil, &now))
	fmt.Println(len(must(c.List(ctx))), "datasets at", now)
	// Output: 0 datasets at noon
}

func ExampleConfig_funcs() {
	xor := transform.NewFunc("xor", func(dst, left, right []int32) {
		for i := range dst {
			dst[i] = left[i] ^ right[i]
		}
	})
	_, serve, stop := open(flight.Config{Funcs: []transform.Func{xor}})
	defer stop()
	c, ctx := serve(), context.Background()

	a, shape := c.Array("a"), []int64{4}
	must(a.Create(ctx, client.ArrayFacts{DType: "int32", Shape: shape, Chunks: shape}, false))
	must(a.Write(ctx, client.Seq(transform.NewBlock(layout.Whole(shape), []int32{1, 3, 3, 7})), client.Guard{}))
	neighbours := client.Join{Func: "xor", Shape: []int64{3}, Left: client.Operand{Array: a}, Right: client.Operand{Array: a, Start: []int64{1}}}
	fmt.Println(transform.Cells[int32](must(must(c.Compute(ctx, neighbours)).Block())))
	// Output: [2 0 4]
}

func ExampleService_HandleExchange() {
	service, serve, stop := open(flight.Config{})
	defer stop()
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)

	check(service.HandleExchange("rows.head", func(_ context.Context, x *flight.Exchange) error {
		var request struct {
			Rows uint32 `json:"rows"`
		}
		if err := x.Decode(&request); err != nil {
			return err
		}
		if err := x.Start(schema); err != nil {
			return err
		}
		for {
			record, err := x.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := x.Send(record.NewSlice(0, min(int64(request.Rows), record.NumRows()))); err != nil {
				return err
			}
		}
	}))

	x := must(serve().Exchange(context.Background(), "rows.head", map[string]int{"rows": 2}))
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"n": 7}, {"n": 8}, {"n": 9}]`))
	check(x.Send(must(record, err)))
	x.CloseSend()
	for record, err := range x.All() {
		fmt.Println(must(record, err).Column(0))
	}
	// Output: [7 8]
}
