package main

import (
	"context"
	"fmt"
	"net"

	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// A fixed window spares gRPC the pings by which it would choose one.
const window = 4 << 20

// echo shows what grpc-go itself costs: it returns each message, and decodes no Arrow.
type echo struct{ flight.BaseFlightServer }

func (*echo) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	for {
		message, err := stream.Recv()
		if err == nil {
			err = stream.Send(message)
		}
		if err != nil {
			return err
		}
	}
}

func serveEcho() error {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))
	flight.RegisterFlightServiceServer(server, new(echo))
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

func echoOf(ctx context.Context, address string) (roundTrip func()) {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window)))
	stream := must(flight.NewClientFromConn(conn, nil).DoExchange(ctx))
	message := &flight.FlightData{DataBody: make([]byte, 8)}
	return func() {
		must(0, stream.Send(message))
		must(stream.Recv())
	}
}
