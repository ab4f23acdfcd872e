// Command arrow18host is a program on Arrow Go v18 that mounts flightd. It serves its own
// Flight SQL service beside flightd's operations, publishes a varlen array, and reads list
// columns from flightd's client as v18 arrays that share the client's buffers.
//
//	go run . -data /tmp/arrow18host
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	flightgen "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/varlen"
)

func main() {
	dataDirectory := flag.String("data", "data", "the data directory")
	flag.Parse()
	if err := run(context.Background(), *dataDirectory); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dataDirectory string) (err error) {
	service, err := flight.Open(dataDirectory, flight.Config{
		Fallback: func(r grpc.ServiceRegistrar) {
			flightgen.RegisterFlightServiceServer(r, flightsql.NewFlightServer(&sqlServer{}))
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.Close()) }()

	tokens, err := varlen.Volatile[int32]()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tokens.Close()) }()
	if err := tokens.AppendRows([]int32{1, 2, 3, 4}, []int64{3, 0, 1}); err != nil {
		return err
	}
	if err := errors.Join(tokens.Commit(), service.Publish("live", flight.Column("tokens", tokens))); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	go func() { _ = server.Serve(flight.Listener(listener)) }() // returns at Stop
	defer server.Stop()

	address := listener.Addr().String()
	return errors.Join(readTables(ctx, address), querySQL(ctx, address))
}

// readTables prints the published table, which arrives over the socket, and a stored copy
// of it, whose records are views of the server's files.
func readTables(ctx context.Context, address string) (err error) {
	c, err := client.Dial(address, client.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	live, err := c.Table("live").Scan(ctx, client.ScanOptions{})
	if err != nil {
		return err
	}
	if _, err := c.Table("stored").Put(ctx, live.Schema(), live.All(), client.PutOptions{Mode: client.Overwrite}); err != nil {
		return err
	}
	return errors.Join(printLists(ctx, c, "live"), printLists(ctx, c, "stored"))
}

func printLists(ctx context.Context, c *client.Client, tableName string) error {
	reader, err := c.Table(tableName).Scan(ctx, client.ScanOptions{})
	if err != nil {
		return err
	}
	for record, err := range reader.All() {
		if err != nil {
			return err
		}
		lists := viewInt32Lists(record.Column(0))
		fmt.Printf("%s: %v, same memory: %t\n", tableName, lists, isSameMemory(record.Column(0), lists))
		lists.Release()
	}
	return nil
}
