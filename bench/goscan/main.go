// Command goscan scans the table "lists" once for each line of its input, with
// the client that the line names, and prints the seconds taken and a checksum.
// For the line "lookups" it prints the mean seconds that taking one row takes.
// With the server's authority, "ours" and "lookups" use TLS.
//
//	goscan HOST:PORT [CA.pem]
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/flightd/flightd/flight/client"
)

func main() {
	address, options := os.Args[1], client.Options{NoMapping: true}
	if len(os.Args) > 2 {
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		options.TLS.RootCAs.AppendCertsFromPEM(must(os.ReadFile(os.Args[2])))
	}
	remote := must(client.Dial(address, options))
	scans := map[string]func(visit func(arrow.Record)){
		"ours":   ours(remote),
		"mapped": ours(must(client.Dial(address, client.Options{}))),
		"stock":  stock(must(flight.NewClientWithMiddleware(address, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials())))),
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() == "lookups" {
			fmt.Println(lookUp(remote.Table("lists")).Seconds(), 0)
			continue
		}
		var checksum float64
		start := time.Now()
		scans[lines.Text()](func(r arrow.Record) {
			// One value from each cache line: it brings in every byte, so that a
			// mapped scan does not win by touching nothing.
			values := r.Column(0).(*array.List).ListValues().(*array.Float32).Float32Values()
			var sum float64
			for i := 0; i < len(values); i += 16 {
				sum += float64(values[i])
			}
			checksum += sum
		})
		fmt.Println(time.Since(start).Seconds(), checksum)
	}
}

func lookUp(table client.Table) time.Duration {
	const requests = 3000
	rows := must(table.Describe(context.Background())).Rows
	lookup := must(table.Lookup(context.Background(), client.TakeOptions{}))
	defer lookup.Close()
	start := time.Now()
	for range requests {
		must(lookup.Get([]int64{rand.Int64N(rows)}))
	}
	return time.Since(start) / requests
}

func ours(c *client.Client) func(func(arrow.Record)) {
	return func(visit func(arrow.Record)) {
		for record, err := range must(c.Table("lists").Scan(context.Background(), client.ScanOptions{})).All() {
			visit(must(record, err))
		}
	}
}

func stock(c flight.Client) func(func(arrow.Record)) {
	return func(visit func(arrow.Record)) {
		ticket := &flight.Ticket{Ticket: []byte(`{"op": "table.scan", "name": "lists"}`)}
		r := must(flight.NewRecordReader(must(c.DoGet(context.Background(), ticket))))
		defer r.Release()
		for r.Next() {
			visit(r.Record())
		}
		must(r, r.Err())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
