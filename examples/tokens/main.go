// Command tokens appends a token sequence to a varlen array for each line of its
// input, and meanwhile serves the array as the table "docs". With -read it is
// instead a client, which streams that table and prints each row.
//
//	go run ./examples/tokens -data /tmp/tokens < corpus.txt
//	go run ./examples/tokens -read 127.0.0.1:8815
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/apache/arrow/go/v15/arrow/array"
	"google.golang.org/grpc"

	"github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/flight/client"
	"github.com/flightd/flightd/varlen"
)

func main() {
	data := flag.String("data", "data", "the directory of the array and of the server")
	listen := flag.String("listen", "127.0.0.1:8815", "the address to serve")
	from := flag.String("read", "", "the address of a server to read from")
	flag.Parse()
	var err error
	if *from != "" {
		err = read(*from)
	} else {
		err = serve(*data, *listen)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(data, address string) (err error) {
	tokens, err := varlen.Open[uint16](filepath.Join(data, "tokens"), varlen.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tokens.Close()) }()
	service, err := flight.Open(filepath.Join(data, "flightd"), flight.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, service.Close()) }()
	if err := service.Publish("docs", flight.Column("tokens", tokens)); err != nil {
		return err
	}

	server := grpc.NewServer(service.ServerOptions()...)
	service.Register(server)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, server.Stop)
	go func() {
		if err := appendLines(tokens, os.Stdin); err != nil && ctx.Err() == nil {
			log.Fatal(err)
		}
	}()
	fmt.Printf("grpc://%s\n", listener.Addr())
	return server.Serve(flight.Listener(listener))
}

func appendLines(tokens *varlen.Array[uint16], input io.Reader) error {
	lines := bufio.NewReaderSize(input, 1<<20)
	for pending := 1; ; pending++ {
		line, err := lines.ReadString('\n')
		if line != "" {
			if err := tokens.Append(tokenize(line)); err != nil {
				return err
			}
		}
		// A commit waits for the disk, so let it cover the lines that have arrived.
		if lines.Buffered() == 0 || pending%10_000 == 0 {
			if err := tokens.Commit(); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// tokenize hashes each word into a vocabulary of 65,536.
func tokenize(line string) (ids []uint16) {
	for word := range strings.FieldsSeq(line) {
		ids = append(ids, uint16(crc32.ChecksumIEEE([]byte(word))))
	}
	return ids
}

func read(address string) (err error) {
	c, err := client.Dial(address, client.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	rows, err := c.Table("docs").Scan(context.Background(), client.ScanOptions{})
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	for record, err := range rows.All() {
		if err != nil {
			return err
		}
		lists := record.Column(0).(*array.LargeList)
		ids := lists.ListValues().(*array.Uint16).Uint16Values()
		for i := range lists.Len() {
			start, end := lists.ValueOffsets(i)
			_, _ = fmt.Fprintln(out, ids[start:end]) // Flush reports a failure
		}
	}
	return out.Flush()
}
