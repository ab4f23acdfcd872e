package service_test

import (
	"context"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/flight"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	flightd "github.com/flightd/flightd/flight"
	"github.com/flightd/flightd/internal/pmem"
	"github.com/flightd/flightd/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve returns Arrow Go's own client, with its defaults, for a new server.
func serve(t *testing.T, options ...grpc.ServerOption) flight.Client {
	service := must(flightd.Open(t.TempDir(), flightd.Config{}))
	server := grpc.NewServer(append(service.ServerOptions(), options...)...)
	service.Register(server)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(flightd.Listener(listener)) }()
	client := must(flight.NewClientWithMiddleware(listener.Addr().String(), nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() {
		err := client.Close()
		server.Stop()
		if err := errors.Join(err, service.Close()); err != nil {
			t.Error(err)
		}
	})
	return client
}

func recordOf(names []string, columns ...arrow.Array) arrow.Record {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: columns[i].DataType(), Nullable: true}
	}
	return array.NewRecord(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

// embeddings has 1 KiB of floats in an average row.
func embeddings(rows int) arrow.Record {
	ids, lists := array.NewInt64Builder(memory.DefaultAllocator), array.NewListBuilder(memory.DefaultAllocator, arrow.PrimitiveTypes.Float32)
	for i := range rows {
		ids.Append(int64(i))
		lists.Append(i%100 != 7)
		for j := range i * 31 % 512 {
			lists.ValueBuilder().(*array.Float32Builder).Append(float32(i + j))
		}
	}
	return recordOf([]string{"id", "values"}, ids.NewArray(), lists.NewArray())
}

func put(client flight.Client, record arrow.Record, damage func(*flight.FlightData)) error {
	stream := must(client.DoPut(context.Background()))
	w := flight.NewRecordWriter(damaging{stream, damage}, ipc.WithSchema(record.Schema()))
	w.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorPATH, Path: []string{"t"}})
	_, _, _ = w.Write(record), w.Close(), stream.CloseSend() // Recv has the reason
	_, err := stream.Recv()
	return err
}

type damaging struct {
	flight.DataStreamWriter
	damage func(*flight.FlightData)
}

func (d damaging) Send(data *flight.FlightData) error {
	if d.damage != nil && len(data.DataBody) > 0 {
		d.damage(data)
	}
	return d.DataStreamWriter.Send(data)
}

func scan(client flight.Client, fields string) flight.DataStreamReader {
	return must(client.DoGet(context.Background(), &flight.Ticket{Ticket: []byte(`{"op":"table.scan","name":"t"` + fields + `}`)}))
}

func assertStream(t *testing.T, stream flight.DataStreamReader, want arrow.Record) {
	t.Helper()
	r, row := must(flight.NewRecordReader(stream)), int64(0)
	for r.Next() {
		got := r.Record()
		if !array.RecordEqual(got, want.NewSlice(row, row+got.NumRows())) {
			t.Fatalf("the batch at row %d differs", row)
		}
		row += got.NumRows()
	}
	if r.Err() != nil || row != want.NumRows() {
		t.Fatalf("read %d of %d rows: %v", row, want.NumRows(), r.Err())
	}
}

func TestStockClientReadsA20MiBBatchAndTakesRows(t *testing.T) {
	client, table := serve(t), embeddings(21_000)
	must(0, put(client, table, nil))
	assertStream(t, scan(client, ""), table)
	assertStream(t, scan(client, `,"start":3,"stop":11,"compression":"zstd"`), table.NewSlice(3, 11))

	rows := array.NewInt32Builder(memory.DefaultAllocator)
	for row := range int32(10_000) { // more than 4 MiB
		rows.Append(500 + row)
	}
	request, exchange := recordOf([]string{"row"}, rows.NewArray()), must(client.DoExchange(t.Context()))
	w := flight.NewRecordWriter(exchange, ipc.WithSchema(request.Schema()))
	w.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: []byte(`{"op":"table.take","name":"t"}`)})
	must(0, errors.Join(w.Write(request), exchange.CloseSend()))
	assertStream(t, exchange, table.NewSlice(500, 10_500))
}

func TestStockClientReadsADictionaryAboveItsMessageLimit(t *testing.T) {
	words, indices := array.NewStringBuilder(memory.DefaultAllocator), array.NewInt32Builder(memory.DefaultAllocator)
	for i := range 26 {
		words.Append(strings.Repeat(string(rune('a'+i)), 400_000))
		indices.Append(int32(25 - i))
	}
	column := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}, indices.NewArray(), words.NewArray())
	client, table := serve(t), recordOf([]string{"word"}, column)
	must(0, put(client, table, nil))
	assertStream(t, scan(client, ""), table)
}

func TestMalformedUploadsLeaveTheTableUnharmed(t *testing.T) {
	client, table := serve(t), embeddings(50)
	must(0, put(client, table, nil))
	for name, damage := range map[string]func(*flight.FlightData){
		"short body":   func(d *flight.FlightData) { d.DataBody = d.DataBody[:100] },
		"short header": func(d *flight.FlightData) { d.DataHeader = d.DataHeader[:30] },
		"no header":    func(d *flight.FlightData) { d.DataHeader = nil },
		"bad offsets":  func(d *flight.FlightData) { copy(d.DataBody[500:], "\xff\xff\xff\x7f") },
	} {
		if err := put(client, table, damage); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), `"t"`) {
			t.Errorf("%s: %v", name, err)
		}
	}
	assertStream(t, scan(client, ""), table)
}

// bodyCounter notes where the bodies that a handler gives to gRPC lie. That the
// codec passes them on as they are is tested in package wire.
type bodyCounter struct {
	grpc.ServerStream
	mapped, heap *atomic.Int64
}

func (s bodyCounter) SendMsg(m any) error {
	if field := reflect.ValueOf(m).Elem().FieldByName("Data"); field.IsValid() {
		for _, piece := range field.Interface().(wire.Data).Body {
			if mapping := pmem.Lease(piece); mapping != nil {
				s.mapped.Add(int64(len(piece)))
				mapping.Release()
			} else {
				s.heap.Add(int64(len(piece)))
			}
		}
	}
	return s.ServerStream.SendMsg(m)
}

func TestScansHandGRPCTheMapping(t *testing.T) {
	var mapped, heap atomic.Int64
	client := serve(t, grpc.StreamInterceptor(func(service any, s grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return handler(service, bodyCounter{s, &mapped, &heap})
	}))
	table := embeddings(8000)
	must(0, put(client, table, nil))
	offsets := table.Column(1).(*array.List).Offsets()
	floats := func(start, stop int) int64 { return 4 * int64(offsets[stop]-offsets[start]) }
	for fields, values := range map[string]int64{
		``:                          floats(0, 8000) + 8*8000,
		`,"columns":["values"]`:     floats(0, 8000),
		`,"columns":["id"]`:         8 * 8000,
		`,"start":1003,"stop":6001`: floats(1003, 6001) + 8*4998,
		`,"columns":["values","id"],"start":5,"stop":9`: floats(5, 9) + 8*4,
	} {
		mapped.Store(0)
		heap.Store(0)
		stream, messages := scan(client, fields), int64(0)
		for _, err := stream.Recv(); !errors.Is(err, io.EOF); _, err = stream.Recv() {
			must(0, err)
			messages++
		}
		// Besides padding, only the offsets and validity of a batch that is cut
		// at its start are not the stored bytes.
		if allowed := messages*4*64 + 2048; mapped.Load() < values || heap.Load() > allowed {
			t.Errorf("scan%s: %d mapped bytes for %d of values, and %d from the heap where %d are allowed", fields, mapped.Load(), values, heap.Load(), allowed)
		}
	}
}
