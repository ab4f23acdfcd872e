// Command stockserver serves an Arrow stream from RAM as most Go programs
// would, with Arrow Go's record writer. It reads the stream from standard
// input, prints its port, and answers any ticket with the same batches.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
)

type service struct {
	flight.BaseFlightServer
	schema  *arrow.Schema
	records []arrow.Record
}

func (s *service) DoGet(_ *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	w := flight.NewRecordWriter(stream, ipc.WithSchema(s.schema))
	for _, record := range s.records {
		if err := w.Write(record); err != nil {
			return err
		}
	}
	return w.Close()
}

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	r, err := ipc.NewReader(bufio.NewReader(os.Stdin))
	if err != nil {
		return err
	}
	s := &service{schema: r.Schema()}
	for r.Next() {
		r.Record().Retain()
		s.records = append(s.records, r.Record())
	}
	if err := r.Err(); err != nil {
		return err
	}
	server := flight.NewServerWithMiddleware(nil)
	server.RegisterFlightService(s)
	if err := server.Init("127.0.0.1:0"); err != nil {
		return err
	}
	fmt.Println(server.Addr().(*net.TCPAddr).Port)
	return server.Serve()
}
