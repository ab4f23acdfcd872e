// Command plugin is a gRPC server of its own that mounts flightd. Beside
// flightd's operations it serves gRPC's health service, a Flight action, an
// exchange and a join function.
//
//	go run . -data /tmp/plugin
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	arrowflight "github.com/apache/arrow/go/v15/arrow/flight"
	flightgen "github.com/apache/arrow/go/v15/arrow/flight/gen/flight"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/transform"
)

func main() {
	data := flag.String("data", "data", "the data directory")
	address := flag.String("listen", "127.0.0.1:8815", "the address to serve")
	flag.Parse()
	if err := serve(*data, *address); err != nil {
		log.Fatal(err)
	}
}

func serve(data, address string) (err error) {
	service, err := flight.Open(data, flight.Config{
		Fallback: func(r grpc.ServiceRegistrar) { flightgen.RegisterFlightServiceServer(r, &greeter{}) },
		Funcs:    []transform.Func{transform.NewFunc("ndvi", ndvi)},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.Close()) }()
	if err := service.HandleExchange("text.split", split); err != nil {
		return err
	}

	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, server.Stop)
	fmt.Printf("grpc://%s\n", listener.Addr())
	return server.Serve(flight.Listener(listener))
}

// ndvi is the vegetation index of a near-infrared and a red band.
func ndvi(dst, infrared, red []float32) {
	for i := range dst {
		dst[i] = (infrared[i] - red[i]) / (infrared[i] + red[i])
	}
}

// split answers a first column of strings with the lists of their parts.
func split(_ context.Context, x *flight.Exchange) error {
	request := struct {
		Separator string `json:"separator"`
	}{Separator: " "}
	if err := x.Decode(&request); err != nil {
		return err
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "parts", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true}}, nil)
	if err := x.Start(schema); err != nil {
		return err
	}
	out := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	lists := out.Field(0).(*array.ListBuilder)
	for {
		in, err := x.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if in.NumCols() == 0 || in.Column(0).DataType().ID() != arrow.STRING {
			return status.Error(codes.InvalidArgument, "text.split needs a first column of strings")
		}
		texts := in.Column(0).(*array.String)
		for i := range texts.Len() {
			lists.Append(texts.IsValid(i))
			if texts.IsValid(i) {
				lists.ValueBuilder().(*array.StringBuilder).AppendValues(strings.Split(texts.Value(i), request.Separator), nil)
			}
		}
		if err := x.Send(out.NewRecord()); err != nil {
			return err
		}
	}
}

// greeter is the Flight service that this program had before it took in flightd.
type greeter struct{ arrowflight.BaseFlightServer }

func (*greeter) DoAction(action *arrowflight.Action, stream arrowflight.FlightService_DoActionServer) error {
	if action.Type != "greet" {
		return status.Errorf(codes.InvalidArgument, "no action %q", action.Type)
	}
	return stream.Send(&arrowflight.Result{Body: fmt.Appendf(nil, "Hello, %s", action.Body)})
}
